"""Entropy, divergence and mutual information of probability tables, in nats."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

__all__ = ["entropy", "kl_divergence", "mutual_information"]

Table = NDArray[np.float64]

SUM_TOLERANCE = 1e-6  # admits a softmax computed in single precision


def entropy(p: ArrayLike) -> float:
    """The entropy of a distribution over the cells of an array of any shape."""
    return float(entropy_terms(check_distribution("p", p)).sum())


def kl_divergence(p: ArrayLike, q: ArrayLike) -> float:
    """KL(p || q), which is infinite if `q` rules out a cell that `p` allows."""
    p, q = check_distribution("p", p), check_distribution("q", q)
    if p.shape != q.shape:
        raise ValueError(f"p and q must have the same shape, not {p.shape} and {q.shape}")
    possible = p > 0
    with np.errstate(divide="ignore"):
        return max(0.0, float(p[possible] @ (np.log(p[possible]) - np.log(q[possible]))))


def mutual_information(table: ArrayLike) -> float:
    """I(A; B), where `table[a, b]` is the probability that A = a and B = b."""
    p = check_distribution("table", table)
    if p.ndim != 2:
        raise ValueError(f"table must have two axes, one for each variable, not {p.ndim}")
    margins = entropy_terms(p.sum(0)).sum() + entropy_terms(p.sum(1)).sum()
    return max(0.0, float(margins - entropy_terms(p).sum()))


def entropy_terms(p: Table) -> Table:
    """-p ln p for each cell, with 0 ln 0 = 0."""
    return 0.0 - p * np.log(np.where(p > 0, p, 1.0))


def check_distribution(name: str, table: ArrayLike, *, conditional: bool = False) -> Table:
    """Return a normalised copy of a table that sums to 1 (along its last axis, if conditional)."""
    try:
        p = np.array(table, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular table of numbers") from error
    if p.ndim == 0 or p.size == 0:
        raise ValueError(f"{name} must list the probability of each value, not be {table!r}")
    if (invalid := ~(np.isfinite(p) & (p >= 0))).any():
        raise ValueError(f"{name} is not a distribution: it holds {p[invalid][0]:g}")
    totals = p.sum(axis=-1 if conditional else None, keepdims=True)
    if (wrong := abs(totals - 1) > SUM_TOLERANCE).any():
        row = np.argwhere(wrong)[0, :-1].tolist()
        part = f"its row {row}" if conditional and row else "it"
        raise ValueError(f"{name} is not a distribution: {part} sums to {totals[wrong][0]:.12g}")
    return p / totals
