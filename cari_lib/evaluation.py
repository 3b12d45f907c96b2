"""Codes, predictions and scores of a trained run, clean or under attack."""

import numpy as np
import torch
from torch import Tensor

from cari_lib.attacks import pgd
from cari_lib.checks import check_number
from cari_lib.datasets.dataset import Rows
from cari_lib.methods.method import Batch, Networks
from cari_lib.metrics import METRICS
from cari_lib.training import Fit

__all__ = ["encode", "evaluate"]

ATTACK_STEPS = 20  # four times the training attack's, so that no model meets only what it knows
BLOCK_ROWS = 4096


def evaluate(
    fit: Fit, rows: Rows, *, beta: float = 0.0, norm: str = "2", steps: int = ATTACK_STEPS
) -> dict[str, float]:
    """AUC, balanced accuracy and accuracy, with each code attacked within the radius `beta`."""
    return score_networks(_networks_of(fit), rows, check_number("beta", beta), str(norm), steps)


def encode(fit: Fit, rows: Rows) -> np.ndarray:
    """The representation of each row, rows x code: the mean of q(z | x)."""
    codes, _ = represent(_networks_of(fit), rows)
    return torch.cat(codes, dim=2)[0].T.cpu().numpy()


def score_networks(
    networks: Networks, rows: Rows, beta: float = 0.0, norm: str = "2", steps: int = ATTACK_STEPS
) -> dict[str, float]:
    codes, labels = represent(networks, rows)
    if beta > 0:
        radius = codes[0].new_full((1,), beta)
        for z, y in zip(codes, labels, strict=True):
            z += pgd(networks.head, z, y, beta=radius, norm=norm, steps=steps)
    return score_logits(torch.cat([networks.head(z) for z in codes], 2), torch.cat(labels, 1))


def score_logits(logits: Tensor, y: Tensor) -> dict[str, float]:
    return {name: metric(logits, y).item() for name, metric in METRICS.items()}


def represent(networks: Networks, rows: Rows) -> tuple[list[Tensor], list[Tensor]]:
    """One run's codes and the labels, in blocks of rows."""
    batch = Batch.of([rows], next(networks.parameters()).device)
    features, ids, labels = (part.split(BLOCK_ROWS, dim=-1) for part in batch)
    return list(map(networks.represent, features, ids)), list(labels)


def _networks_of(fit: Fit) -> Networks:
    if fit.networks is None:
        raise ValueError(f"this run failed, and has no model: {fit.failure}")
    return fit.networks
