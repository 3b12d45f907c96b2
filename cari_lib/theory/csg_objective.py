"""The lower bound behind CSG's three objectives, computed exactly on a finite latent space."""

import math
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import ArrayLike

from cari_lib.helpers.checks import check_count
from cari_lib.theory.information import Table, check_distribution, kl_divergence

__all__ = ["DiscreteCSG"]

MAX_SAMPLE_CELLS = 1_000_000


class DiscreteCSG:
    """One observation (x, y) under a CSG whose latent z takes finitely many values.

    Every table, here and in the methods, has one positive entry for each value of z.

    Args:
        prior: The training prior p(z).
        input_likelihood: p(x | z) at the observed x. It may be a density, and so exceed 1.
        label_likelihood: p(y | s) at the observed y.
    """

    def __init__(
        self, prior: ArrayLike, input_likelihood: ArrayLike, label_likelihood: ArrayLike
    ) -> None:
        self.prior = check_distribution("prior", prior)
        self.prior = self._positive("prior", self.prior)
        self.input_likelihood = self._positive("input_likelihood", input_likelihood)
        self.label_likelihood = self._positive("label_likelihood", label_likelihood)

    @property
    def log_evidence(self) -> float:
        """ln p(x, y)."""
        return math.log(self.prior @ (self.input_likelihood * self.label_likelihood))

    def posterior(self, prior: ArrayLike) -> Table:
        """The distribution of z given x alone, under any prior."""
        joint = self._distribution("prior", prior) * self.input_likelihood
        return joint / joint.sum()

    def bound(self, encoder: ArrayLike, test_prior: ArrayLike) -> float:
        """The objective, for the encoder q(z | x)."""
        q, weight, ratio = self._terms(encoder, test_prior)
        prediction = q @ weight
        return float(np.log(prediction) + q @ (weight * np.log(ratio)) / prediction)

    def gap(self, encoder: ArrayLike, test_prior: ArrayLike) -> float:
        """The KL divergence from the reweighted encoder to the posterior p(z | x, y)."""
        q, weight, _ = self._terms(encoder, test_prior)
        joint = self.prior * self.input_likelihood * self.label_likelihood
        return kl_divergence(q * weight / (q @ weight), joint / joint.sum())

    def mean_estimate(
        self, encoder: ArrayLike, test_prior: ArrayLike, draws: int, *, shared: bool = True
    ) -> float:
        """The exact mean of the bound's Monte Carlo estimate, summed over all possible samples.

        With `shared=False`, the prediction and the weighted term each get draws of their own.
        """
        q, weight, ratio = self._terms(encoder, test_prior)
        frequencies, chance = _all_samples(q, check_count("draws", draws))
        prediction = frequencies @ weight
        weighted_term = frequencies @ (weight * np.log(ratio))
        if not shared:
            weighted_term = chance @ weighted_term
        return float(chance @ (np.log(prediction) + weighted_term / prediction))

    def _terms(self, encoder: ArrayLike, test_prior: ArrayLike) -> tuple[Table, Table, Table]:
        q = self._distribution("encoder", encoder)
        test = self._distribution("test_prior", test_prior)
        return q, self.label_likelihood * self.prior / test, test * self.input_likelihood / q

    def _distribution(self, name: str, table: ArrayLike) -> Table:
        return self._positive(name, check_distribution(name, table))

    def _positive(self, name: str, table: ArrayLike) -> Table:
        values = np.array(table, dtype=float)
        if values.shape != (self.prior.size,):
            raise ValueError(
                f"{name} must list {self.prior.size} numbers, one for each value of z, "
                f"not have the shape {values.shape}"
            )
        if not (np.isfinite(values) & (values > 0)).all():
            raise ValueError(f"{name} must be positive and finite for every z, not {values}")
        return values


def _all_samples(q: Table, draws: int) -> tuple[Table, Table]:
    """Each unordered sample from `q`, as the frequencies of the values, and its probability."""
    cells = math.comb(draws + q.size - 1, draws) * max(draws, q.size)
    if cells > MAX_SAMPLE_CELLS:
        raise ValueError(
            f"listing every sample of {draws} draws from {q.size} values takes {cells:,} cells; "
            f"the limit is {MAX_SAMPLE_CELLS:,}"
        )
    samples = combinations_with_replacement(range(q.size), draws)
    counts = np.array([np.bincount(sample, minlength=q.size) for sample in samples])
    log_factorial = np.array([math.lgamma(count + 1) for count in range(draws + 1)])
    log_orderings = log_factorial[draws] - log_factorial[counts].sum(axis=1)
    return counts / draws, np.exp(log_orderings + counts @ np.log(q))
