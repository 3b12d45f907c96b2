"""The linear-Gaussian CSG, in which every quantity of the theory has a closed form."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cari_lib.helpers.checks import check_number
from cari_lib.theory.csg_shift import PriorShift
from cari_lib.theory.information import Table

__all__ = ["GaussianCSG", "fisher_divergence", "unit_covariance"]

ROUNDING = 1e-9


def unit_covariance(correlation: float) -> Table:
    """The covariance of two variables with unit variances."""
    rho = check_number("correlation", correlation, -1, 1)
    return np.array([[1, rho], [rho, 1]])


def fisher_divergence(test_prior: ArrayLike, prior: ArrayLike) -> float:
    """D_F(test_prior || prior), for two centred Gaussians given by their covariances."""
    test = _check_covariance("test_prior", test_prior)
    score = np.linalg.inv(_check_covariance("prior", prior, len(test))) - np.linalg.inv(test)
    return float(np.trace(score @ test @ score))


class GaussianCSG:
    """z ~ N(0, prior), x = mixing @ z + noise, and a scalar y = readout @ s + noise.

    Args:
        prior: The covariance of z = (s, v).
        noise_variance: The variance of the noise in each coordinate of x.
        label_variance: The variance of the noise in y.
        mixing: An invertible matrix. The default is the identity.
        readout: One weight for each semantic coordinate. These come first in z.
    """

    def __init__(
        self,
        prior: ArrayLike,
        noise_variance: float,
        label_variance: float,
        *,
        mixing: ArrayLike | None = None,
        readout: ArrayLike = (1.0,),
    ) -> None:
        self.prior = _check_covariance("prior", prior)
        size = len(self.prior)
        self.noise_variance = check_number("noise_variance", noise_variance)
        self.label_variance = check_number("label_variance", label_variance)
        self.mixing = np.eye(size) if mixing is None else _check_invertible("mixing", mixing, size)
        self.readout = np.array(readout, dtype=float)
        if self.readout.ndim != 1 or not 1 <= self.readout.size <= size:
            raise ValueError(f"readout must list from 1 to {size} weights, not be {readout!r}")
        if not np.isfinite(self.readout).all():
            raise ValueError(f"readout must be finite, not {readout!r}")

    @classmethod
    def fit(cls, covariance: ArrayLike, noise_variance: float) -> Self:
        """A model with this covariance of (x, y), this noise, and one semantic coordinate."""
        joint = _check_covariance("covariance", covariance)
        noise_variance = check_number("noise_variance", noise_variance)
        clean = _remove_noise(joint[:-1, :-1], noise_variance)
        semantic = np.linalg.solve(clean, joint[:-1, -1])
        label_variance = joint[-1, -1] - semantic @ joint[:-1, -1]
        if label_variance < -ROUNDING:
            raise ValueError(f"noise_variance {noise_variance:g} is too large to explain y")
        if not semantic.any():
            raise ValueError("y is independent of x, so there is no semantic coordinate to fit")
        # The data leave v free: any directions that complete s to a basis will do.
        unmixing = np.vstack([semantic, np.linalg.svd(semantic[None])[2][1:]])
        prior, mixing = unmixing @ clean @ unmixing.T, np.linalg.inv(unmixing)
        return cls(prior, noise_variance, max(label_variance, 0.0), mixing=mixing)

    @property
    def covariance(self) -> Table:
        """The covariance of (x, y), with y last. It is all that data can reveal."""
        loadings = np.vstack([self.mixing, self._label_weights])
        noise = [self.noise_variance] * len(self.prior) + [self.label_variance]
        return loadings @ self.prior @ loadings.T + np.diag(noise)

    @property
    def input_covariance(self) -> Table:
        """The covariance of x."""
        return self.covariance[:-1, :-1]

    @property
    def coefficients(self) -> Table:
        """The weights of x in E[y | x]."""
        return np.linalg.inv(self.input_covariance) @ self.covariance[:-1, -1]

    def with_prior(self, prior: ArrayLike) -> Self:
        """The same mechanisms in another domain."""
        prior = _check_covariance("prior", prior, len(self.prior))
        return self._variant(prior, self.mixing, self.readout)

    def independent(self) -> Self:
        """The same mechanisms under p(s) p(v), the prior with which CSG-ind predicts."""
        semantic = np.arange(len(self.prior)) < self.readout.size
        return self.with_prior(self.prior * (semantic[:, None] == semantic))

    def adapted(self, input_covariance: ArrayLike) -> Self:
        """The same mechanisms under the prior that reproduces unlabelled inputs, as in CSG-DA."""
        inputs = _check_covariance("input_covariance", input_covariance, len(self.prior))
        unmixing = np.linalg.inv(self.mixing)
        return self.with_prior(unmixing @ _remove_noise(inputs, self.noise_variance) @ unmixing.T)

    def recoded(self, latent_map: ArrayLike) -> Self:
        """The same distribution of (x, y), with `latent_map @ z` as its latent factors."""
        forward = _check_invertible("latent_map", latent_map, len(self.prior))
        backward = np.linalg.inv(forward)
        readout, from_v = np.split(self._label_weights @ backward, [self.readout.size])
        if np.linalg.norm(from_v) > ROUNDING * np.linalg.norm(readout):
            raise ValueError("latent_map gives no CSG: the label would depend on the new v")
        return self._variant(forward @ self.prior @ forward.T, self.mixing @ backward, readout)

    def latent_map(self, truth: "GaussianCSG") -> Table:
        """The matrix that takes the true latent factors to this model's."""
        _check_square("the true prior", truth.prior, len(self.prior))
        return np.linalg.inv(self.mixing) @ truth.mixing

    def leak(self, truth: "GaussianCSG") -> float:
        """The most that this model's s moves when the true v moves by one unit."""
        from_v = self.latent_map(truth)[: self.readout.size, truth.readout.size :]
        return float(np.linalg.svd(from_v, compute_uv=False).max(initial=0.0))

    def error(self, test: "GaussianCSG") -> float:
        """The mean squared distance, in the test domain, between the two models' E[y | x]."""
        _check_square("the test prior", test.prior, len(self.prior))
        difference = self.coefficients - test.coefficients
        return float(difference @ test.input_covariance @ difference)

    def shift(self, test_prior: ArrayLike) -> PriorShift:
        """The error of this model's prediction under another prior, with its bound."""
        clean = self.mixing @ self.prior @ self.mixing.T
        return PriorShift(
            fisher_divergence=fisher_divergence(test_prior, self.prior),
            error=self.error(self.with_prior(test_prior)),
            noise_variance=self.noise_variance,
            label_slope=float(np.linalg.norm(self.readout)),
            inverse_slope=float(1 / np.linalg.norm(self.mixing, -2)),
            curvature=float(-1 / np.linalg.norm(clean, 2)),
        )

    @property
    def _label_weights(self) -> Table:
        return np.pad(self.readout, (0, len(self.prior) - self.readout.size))

    def _variant(self, prior: Table, mixing: Table, readout: Table) -> Self:
        noises = self.noise_variance, self.label_variance
        return type(self)(prior, *noises, mixing=mixing, readout=readout)


def _remove_noise(inputs: Table, noise_variance: float) -> Table:
    if noise_variance >= (smallest := np.linalg.eigvalsh(inputs).min(initial=np.inf)):
        raise ValueError(
            f"noise_variance {noise_variance:g} is too large: "
            f"in one direction the whole variance of x is {smallest:g}"
        )
    return inputs - noise_variance * np.eye(len(inputs))


def _check_square(name: str, matrix: ArrayLike, size: int | None) -> Table:
    values = np.array(matrix, dtype=float)
    if values.ndim != 2 or not 0 < len(values) == values.shape[1] == (size or len(values)):
        wanted = f"{size} by {size}" if size else "square"
        raise ValueError(f"{name} must be a {wanted} matrix, not have the shape {values.shape}")
    if not np.isfinite(values).all():
        raise ValueError(f"{name} must hold finite numbers")
    return values


def _check_invertible(name: str, matrix: ArrayLike, size: int) -> Table:
    values = _check_square(name, matrix, size)
    if np.linalg.matrix_rank(values) < size:
        raise ValueError(f"{name} must be invertible")
    return values


def _check_covariance(name: str, matrix: ArrayLike, size: int | None = None) -> Table:
    values = _check_square(name, matrix, size)
    if abs(values - values.T).max() > ROUNDING * abs(values).max():
        raise ValueError(f"{name} must be a symmetric matrix")
    if (smallest := np.linalg.eigvalsh(values)[0]) <= 0:
        raise ValueError(f"{name} must be positive definite, but has the eigenvalue {smallest:g}")
    return values
