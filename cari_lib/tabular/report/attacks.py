"""Attack curves, with a radius that means the same for every network."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from cari_lib.attacks import REACH
from cari_lib.datasets.dataset import Rows
from cari_lib.methods import CE, Base
from cari_lib.methods.method import Batch
from cari_lib.robustness import Attack, MaskedGradientWarning, bracket_curve
from cari_lib.robustness.evaluation import evaluate
from cari_lib.robustness.search import margin
from cari_lib.tabular.estimators.columns import Numbers
from cari_lib.tabular.estimators.preprocessing import Preprocessor
from cari_lib.training import Fit

ATTACKED_ROWS = 1000


def choose_attack(preprocessor: Preprocessor, train: Rows) -> Attack:
    """On every measurement at once, in standard deviations. Without any, on the code."""
    columns = (preprocessor.columns[place] for place in preprocessor.feature_sources)
    measured = [
        isinstance(column, Numbers) and len(np.unique(values)) > 2  # a flag has no small change
        for column, values in zip(columns, train.features[:10_000].T, strict=True)
    ]
    if not any(measured):
        return Attack(0, "inf", relative="spread")
    return Attack(0, "inf", space="input", frozen=np.flatnonzero(~np.array(measured)).tolist())


def attack_curve(
    fit: Fit, rows: Rows, attack: Attack, radii: Sequence[float]
) -> Iterator[tuple[float, dict[str, float]]]:
    """The scores at each radius, from 0 up. The library's own networks are also certified."""
    rows = rows[np.random.default_rng(0).permutation(len(rows))[:ATTACKED_ROWS]]
    if isinstance(fit.run.method, Base | CE):
        yield 0.0, _as_attacked(evaluate(fit, rows))
        with warnings.catch_warnings():  # the scores hold the share of such rows
            warnings.simplefilter("ignore", MaskedGradientWarning)
            curve = bracket_curve(fit, rows, attack, radii)
        yield from ((point.attack.beta, point.scores()) for point in curve)
    elif attack.space == "input":
        for beta in (0.0, *radii):
            rows_found = _search(fit, rows, replace(attack, beta=beta)) if beta else rows
            yield beta, _as_attacked(evaluate(fit, rows_found))


def _as_attacked(scores: dict[str, float]) -> dict[str, float]:
    return {f"adv_{name}": value for name, value in scores.items()}


@torch.enable_grad()
def _search(fit: Fit, rows: Rows, attack: Attack) -> Rows:
    """PGD by autograd, for a network whose layers the library does not know."""
    networks = fit.require_networks()
    start, ids, labels = Batch.of([rows], next(networks.parameters()).device)
    reach = start.new_full((start.shape[1], 1), attack.beta)
    reach[list(attack.frozen)] = 0
    x, worst, least = start, start, start.new_full((len(rows),), torch.inf)
    for _ in range(attack.steps + 1):
        x = x.detach().requires_grad_()
        lead = margin(networks.head(networks.represent(x, ids))[0].T, labels[0])
        (slope,) = torch.autograd.grad(lead.sum(), x)
        worst, least = x.detach().where(lead < least, worst), least.minimum(lead.detach())
        x = (x - REACH / attack.steps * reach * slope.sign()).clamp(start - reach, start + reach)
    return replace(rows, features=worst[0].T.cpu().numpy())
