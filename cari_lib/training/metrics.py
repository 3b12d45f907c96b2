"""Scores of `logits`, rows x classes, against the labels `y`. Both may have further leading axes.

They stay on the device. Classes that a split lacks are left out of the averages.
"""

import torch
from torch import Tensor

__all__ = ["METRICS", "accuracy", "auc", "balanced_accuracy", "score_logits"]


def accuracy(logits: Tensor, y: Tensor) -> Tensor:
    return (logits.argmax(dim=-1) == y).double().mean(dim=-1)


def balanced_accuracy(logits: Tensor, y: Tensor) -> Tensor:
    """The mean recall of the classes. With two classes, it is the AUC of the predicted labels."""
    members = _members(logits, y)
    recalled = members & (logits.argmax(dim=-1) == y)[..., None, :]
    return (recalled.sum(dim=-1).double() / members.sum(dim=-1)).nanmean(dim=-1)


def auc(logits: Tensor, y: Tensor) -> Tensor:
    """Area under the ROC curve, from scores. Past two classes, the one-against-rest mean."""
    members = _members(logits, y)
    if logits.shape[-1] == 2:  # the margin keeps its order where a probability would round to 1
        scores, members = logits.diff(dim=-1), members[..., 1:, :]
    else:
        scores = logits.double().contiguous().log_softmax(dim=-1)
    scores = scores.mT.contiguous()
    ordered = scores.sort(dim=-1).values
    below, up_to = (torch.searchsorted(ordered, scores, right=right) for right in (False, True))
    ranks = (below + up_to + 1).double() / 2  # tied scores share their mean rank
    positives = members.sum(dim=-1).double()
    wins = (ranks * members).sum(dim=-1) - positives * (positives + 1) / 2
    area = (wins / (positives * (y.shape[-1] - positives))).nanmean(dim=-1)
    return area.where(logits.isfinite().flatten(-2).all(dim=-1), torch.nan)


def _members(logits: Tensor, y: Tensor) -> Tensor:
    return y[..., None, :] == torch.arange(logits.shape[-1], device=y.device)[:, None]


METRICS = {"auc": auc, "balanced_accuracy": balanced_accuracy, "accuracy": accuracy}


def score_logits(logits: Tensor, y: Tensor) -> dict[str, float]:
    """Every metric of a single model, on the host."""
    return {name: metric(logits, y).item() for name, metric in METRICS.items()}
