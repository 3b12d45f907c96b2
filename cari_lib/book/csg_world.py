"""Linear CSGs on the Gaussian world: training them, and reading off what they learned."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.distributions import MultivariateNormal
from torch.nn.functional import logsigmoid

from cari_lib.datasets.gaussian_world import GaussianWorld
from cari_lib.helpers.devices import one_thread, resolve_device
from cari_lib.methods.csg import CSGNetworks, bound_terms
from cari_lib.theory.csg_gaussian import GaussianCSG
from cari_lib.training import Fit, Run, train_stack

CORNERS = [[[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]]  # an affine map is known from these three points


def train_together(runs: Sequence[Run], device: str) -> list[Fit]:
    """`train`, with no limit on a stack: that limit is set for the wide networks."""
    fits = {}
    with one_thread():
        for key in dict.fromkeys(run.stack_key() for run in runs):
            stack = [run for run in runs if run.stack_key() == key]
            for fit in train_stack(stack, resolve_device(device)):
                if fit.failure:
                    raise RuntimeError(f"{fit.run.method.name}, seed {fit.run.seed}: {fit.failure}")
                fits[fit.run] = fit
    return [fits[run] for run in runs]


def tilt(weights: ArrayLike) -> float:
    """The angle in degrees by which a linear function leans from its first input to its second."""
    first, second = np.asarray(weights, dtype=float)
    return float((np.degrees(np.arctan2(second, first)) + 90) % 180 - 90)


def rule_of(fit: Fit) -> tuple[np.ndarray, float]:
    """The weights and the bias of a linear model's logit."""
    assert fit.networks is not None
    x = torch.tensor(CORNERS).to(next(fit.networks.parameters()))
    weights, bias = _affine(fit.networks.head(fit.networks.represent(x, x[:, :0])))
    return weights[1], float(bias[1])


def mixing_of(fit: Fit) -> np.ndarray:
    """The matrix of a linear decoder. Its inverse takes the true factors to the model's."""
    assert isinstance(fit.networks, CSGNetworks)
    z = torch.tensor(CORNERS).to(fit.networks.trunk.weight)
    return _affine(fit.networks.decode(z[:, :1], z[:, 1:]))[0]


def generative_model(fit: Fit) -> GaussianCSG:
    """A fit's prior, decoder and head, centred, and with the logit in place of the label."""
    networks = fit.networks
    assert isinstance(networks, CSGNetworks)
    factor = networks.prior.factor[0].double().cpu().numpy()
    scale = np.tril(factor, -1) + np.diag(np.exp(np.diag(factor)))
    noise = networks.shared.input_std**2
    readout = networks.get_parameter("head.weight").flatten().tolist()
    return GaussianCSG(scale @ scale.T, noise, 0, mixing=mixing_of(fit), readout=readout)


def mean_gap(
    world: GaussianWorld, test: GaussianWorld, believed: GaussianWorld, draws: int, rows: int = 400
) -> float:
    """ln p(x, y) less the sampled bound, for the true model and the posterior of `believed`.

    Every call uses the same rows and noise, so a curve over `believed` is smooth.
    """
    sample, origin = world.sample(rows), torch.zeros(2, dtype=torch.float64)
    x, sign = torch.tensor(sample.features).double(), torch.tensor(2 * sample.labels - 1)

    def log_normal(values: Tensor, covariance: np.ndarray) -> Tensor:
        return MultivariateNormal(origin, torch.tensor(covariance)).log_prob(values)[None]

    gain = believed.prior @ np.linalg.inv(believed.input_covariance)
    spread = gain * believed.noise_variance
    noise = np.random.default_rng(1).normal(size=(draws, rows, 2))
    offset = torch.tensor(noise @ np.linalg.cholesky(spread).T)
    z = x @ torch.tensor(gain.T) + offset
    prediction, generative = bound_terms(
        logsigmoid(world.slope * sign * z[..., 0])[None],
        log_normal(x - z, world.noise_variance * np.eye(2)),
        log_normal(z, world.prior),
        log_normal(z, test.prior),
        log_normal(offset, spread),
    )
    return float(world.log_likelihood(sample).mean() - (prediction + generative).mean().item())


def _affine(at_corners: Tensor) -> tuple[np.ndarray, np.ndarray]:
    values = at_corners[0].double().cpu().numpy()
    return values[:, 1:] - values[:, :1], values[:, 0]
