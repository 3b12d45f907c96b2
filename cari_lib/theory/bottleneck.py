"""The information-bottleneck curve of a finite model, by the Blahut-Arimoto iteration."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from cari_lib.helpers.checks import check_count, check_number
from cari_lib.theory.encoders import input_label_table
from cari_lib.theory.finite import Joint, Names, as_names
from cari_lib.theory.information import Table, mutual_information

__all__ = ["BottleneckCurve", "bottleneck_curve"]

MAX_VALUES = 128
MAX_STEPS = 5000
SETTLED = 1e-13  # nats gained in a step
TINY = 1e-300  # keeps the logarithm of an unused code finite


@dataclass(frozen=True, eq=False)
class BottleneckCurve:
    """One stochastic encoder for each weight, and its place on the information plane."""

    weights: Table
    input_information: Table  # I(Z; X)
    label_information: Table  # I(Z; Y)
    tables: Table  # tables[i] is q(z | x) at weights[i], ready for `Joint.draw`


def bottleneck_curve(
    joint: Joint,
    inputs: Names,
    label: str,
    weights: Iterable[float],
    *,
    restarts: int = 4,
    seed: int = 0,
) -> BottleneckCurve:
    """For each weight, search for the stochastic encoder that maximises I(Z; Y) - weight * I(Z; X).

    The iteration climbs to a local optimum. It starts from the constant encoder, the identity and
    `restarts` random ones, and the best is kept. Each point belongs to an actual encoder, so it
    never lies above the true curve. The inputs may take at most 128 values.
    """
    table = input_label_table(joint, inputs, label)
    if (size := len(table)) > MAX_VALUES:
        raise ValueError(
            f"the inputs {list(as_names(inputs))} take {size:,} values, too many for the "
            f"bottleneck curve; the limit is {MAX_VALUES}"
        )
    if not np.iterable(weights) or not (weights := list(weights)):
        raise ValueError(f"weights must be a list of at least one number, not {weights!r}")
    weights = [check_number("each weight", weight, above=True) for weight in weights]
    generator = np.random.default_rng(check_count("seed", seed, 0))
    drawn = generator.dirichlet(np.full(size, 0.3), (check_count("restarts", restarts, 0), size))
    starts = np.stack([np.full((size, size), 1 / size), np.eye(size), *drawn])

    best = np.stack([_climb(table, starts, weight) for weight in weights])
    cost, value = np.transpose([_position(table, encoder) for encoder in best])
    shape = (len(weights), *joint.marginal(inputs).shape, size)
    return BottleneckCurve(np.array(weights), cost, value, best.reshape(shape))


def _climb(table: Table, encoders: Table, weight: float) -> Table:
    """Improve each of `encoders[start, x, z]` until none gains, and return the best."""
    p_x = table.sum(1)
    y_given_x = table / np.maximum(p_x, TINY)[:, None]
    previous = np.full(len(encoders), -np.inf)
    for _ in range(MAX_STEPS):
        p_yz = np.maximum(table.T @ encoders, TINY)
        p_z = p_yz.sum(1, keepdims=True)
        # q(z | x) is proportional to p(z) exp(-KL(p(y | x) || p(y | z)) / weight).
        logits = np.log(p_z) + y_given_x @ np.log(p_yz / p_z) / weight
        peak = logits.max(2, keepdims=True)
        encoders = np.exp(logits - peak)
        totals = encoders.sum(2, keepdims=True)
        encoders /= totals
        # A lower bound on the objective less H(Y), which no step decreases.
        bound = weight * (peak + np.log(totals))[..., 0] @ p_x
        if (bound - previous).max() < SETTLED:
            break
        previous = bound
    return encoders[bound.argmax()]


def _position(table: Table, encoder: Table) -> tuple[float, float]:
    cost = mutual_information(table.sum(1)[:, None] * encoder)
    return cost, mutual_information(table.T @ encoder)
