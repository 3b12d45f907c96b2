"""Codes, predictions and scores of a trained run, clean or under attack."""

import numpy as np
import torch

from cari_lib.attacks import noise_attack, pgd
from cari_lib.datasets.dataset import Rows
from cari_lib.layers import TwoLayers
from cari_lib.robustness.brackets import bracket
from cari_lib.robustness.threat import Attack
from cari_lib.training import Fit
from cari_lib.training.metrics import METRICS, score_logits

__all__ = ["Attack", "encode", "evaluate"]


def evaluate(fit: Fit, rows: Rows, attack: Attack | None = None) -> dict[str, float]:
    """AUC, balanced accuracy and accuracy; under an attack their names start with "adv_".

    An attack with `certify` adds the rest of `Bracket.scores`.
    """
    networks = fit.require_networks()
    if attack and not (attack.is_plain and isinstance(networks.head, TwoLayers)):
        if attack.kind == "noise":
            raise ValueError(f"the noise attack is for CaRI's family, not {fit.run.method.name}")
        both_ends = bracket(fit, rows, attack).scores()
        return both_ends if attack.certify else {f"adv_{n}": both_ends[f"adv_{n}"] for n in METRICS}
    codes, labels = networks.represent_rows(rows)
    if attack:
        assert isinstance(networks.head, TwoLayers)
        beta, generator = codes[0].new_full((1,), attack.beta), torch.Generator().manual_seed(0)
        for z, y in zip(codes, labels, strict=True):
            if attack.kind == "pgd":
                z += pgd(networks.head, z, y, beta=beta, norm=attack.norm, steps=attack.steps)
            else:
                noise = torch.randn(z.shape, generator=generator).to(z)
                z += noise_attack(networks.head, z, y, noise, beta=beta, norm=attack.norm)
    scores = score_logits(torch.cat([networks.head(z) for z in codes], 2), torch.cat(labels, 1))
    return {f"adv_{name}" if attack else name: value for name, value in scores.items()}


def encode(fit: Fit, rows: Rows) -> np.ndarray:
    """The representation of each row, rows x code: the mean of q(z | x)."""
    codes, _ = fit.require_networks().represent_rows(rows)
    return torch.cat(codes, dim=2)[0].T.cpu().numpy()


def log_probabilities(fit: Fit, rows: Rows) -> np.ndarray:
    """Rows x classes."""
    networks = fit.require_networks()
    code = torch.tensor(encode(fit, rows).T[None]).to(next(networks.parameters()))
    with torch.no_grad():
        return networks.head(code)[0].log_softmax(dim=0).T.cpu().numpy()


def against_truth(log_p: np.ndarray, rows: Rows) -> dict[str, float]:
    """The log-loss, and the mean total-variation distance from p(y | parents)."""
    return {
        "loss": -log_p[np.arange(len(rows)), rows.labels].mean(),
        "distance": np.abs(np.exp(log_p) - rows.truth).sum(axis=1).mean() / 2,
    }
