"""CSG, CSG-ind and CSG-DA (Liu et al., NeurIPS 2021), and the autoencoder inside them.

One bound on ln p(x, y) gives all three, which differ in their test prior p~. With z = (s, v) and
the weight w = p(y|s) p(z) / p~(z), it is

    ln E_q[w]  +  E_q[w ln(p~(z) p(x|z) / q(z|x))] / E_q[w].

The first is the `prediction` term of the `bound`, and the last is its `generative` term. Training
adds a plain `cross_entropy`, and for CSG-DA the `target_elbo` of the unlabelled rows.

As in `cari`, the settings come first, then the networks, then their parts. Autograd differentiates.
`cari_lib.reference.csg` has the same loss for one model, in ordinary PyTorch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from cari_lib.datasets.dataset import Schema
from cari_lib.helpers.checks import check_choice
from cari_lib.layers import BatchNorm, Linear
from cari_lib.methods.ce import ACTIVATIONS, CE, Classifier, log_probability
from cari_lib.methods.method import Networks, Terms

__all__ = ["CSG", "CSGDA", "Autoencoder", "CSGInd"]

LOG_ROOT_2_PI = math.log(2 * math.pi) / 2


@dataclass(frozen=True, kw_only=True)
class Autoencoder(CE):
    """Adds `generative_weight` times -ln p(x | s, v), a Gaussian whose spread is `input_std`.

    s is the code, and v is the first `variation_size` units of the middle layer.
    """

    name: ClassVar[str] = "autoencoder"
    loss_weights: ClassVar[tuple[str, ...]] = ("generative_weight",)

    hidden_size: int = 400
    middle_size: int = 200
    code_size: int = 50
    variation_size: int = 100
    output_activation: str = "sigmoid"
    input_std: float = 0.03
    generative_weight: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("variation_size", high=self.middle_size - 1)
        self._accept_numbers("input_std", above=True)
        check_choice("output_activation", self.output_activation, ACTIVATIONS)

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return AutoencoderNetworks(runs, schema, generators)


@dataclass(frozen=True, kw_only=True)
class CSG(Autoencoder):
    """The test prior is the training prior.

    The loss is `cross_entropy_weight` times the cross-entropy at the mean of s, less the bound's
    first term times `prediction_weight` and its second times `generative_weight`. Weights of 0, 1
    and 1 give the bound alone. With `samples=0` it is taken at the encoder's mean, as the authors
    ran it; the test prior then cancels if the bound's two weights are equal.
    """

    name: ClassVar[str] = "csg"
    loss_weights = (*Autoencoder.loss_weights, "cross_entropy_weight", "prediction_weight")

    cross_entropy_weight: float = 1.0
    prediction_weight: float = 1e-4
    samples: int = 0
    learn_prior: bool = False
    prior_mean: float = 0.5
    prior_std: float = 0.5
    prior_correlation: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("samples", low=0)
        self._accept_numbers("prior_mean", low=-math.inf)
        self._accept_numbers("prior_std", above=True)
        self._accept_numbers("prior_correlation", high=0.999)
        check_choice("learn_prior", self.learn_prior, (True, False))

    def prior_factor(self) -> Tensor:
        """The Cholesky factor of the prior's first covariance, with logarithms on its diagonal.

        It couples s_j with v_j. A learned prior starts as the authors' does, at a correlation of
        sqrt(rho / (1 + rho)).
        """
        s, v, rho = self.code_size, self.variation_size, self.prior_correlation
        coupling, rest = (rho**0.5, 1) if self.learn_prior else (rho, (1 - rho**2) ** 0.5)
        factor = torch.tensor([self.prior_std] * s + [self.prior_std * rest] * v).log().diag()
        factor[s:, :s] = self.prior_std * coupling * torch.eye(v, s)
        return factor

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return CSGNetworks(runs, schema, generators)


@dataclass(frozen=True, kw_only=True)
class CSGInd(CSG):
    """The test prior is p(s) p(v), the product of the training prior's marginals."""

    name: ClassVar[str] = "csg-ind"


@dataclass(frozen=True, kw_only=True)
class CSGDA(CSG):
    """The test prior is learned, from `adaptation_weight` times the ELBO of the target rows."""

    name: ClassVar[str] = "csg-da"
    adapts = True
    loss_weights = (*CSG.loss_weights, "adaptation_weight")

    learning_rate: float = 3e-4
    learn_prior: bool = True
    adaptation_weight: float = 1e-4


class AutoencoderNetworks(Classifier):
    """The classifier, and the decoder p(x | s, v)."""

    shared: Autoencoder
    generative_weight: Tensor

    def __init__(
        self, runs: Sequence[Autoencoder], schema: Schema, generators: Sequence[Generator]
    ) -> None:
        super().__init__(runs, schema, generators)
        shared = self.shared
        self.lift = Linear(shared.code_size, shared.middle_size - shared.variation_size, generators)
        self.join = Linear(shared.middle_size, shared.hidden_size, generators)
        self.output = Linear(shared.hidden_size, schema.features, generators)

    def decode(self, s: Tensor, v: Tensor) -> Tensor:
        """The mean of p(x | s, v)."""
        activation = ACTIVATIONS[self.shared.activation]
        hidden = activation(self.join(torch.cat([v, activation(self.lift(s))], dim=1)))
        return ACTIVATIONS[self.shared.output_activation](self.output(hidden))

    def log_input(self, x: Tensor, s: Tensor, v: Tensor) -> Tensor:
        """ln p(x | s, v), runs x samples x rows. In s and v, one sample's rows follow another's."""
        error = self.decode(s, v).unflatten(2, (-1, x.shape[2])) - x[:, :, None]
        std = self.shared.input_std
        normaliser = x.shape[1] * (math.log(std) + LOG_ROOT_2_PI)
        return error.square().sum(dim=1) / (-2 * std**2) - normaliser

    def terms(self, x: Tensor, y: Tensor, noise: Tensor) -> Terms:
        _, middle, s = self.encode(x)
        cross_entropy = self.cross_entropy(s, y).mean(dim=1)
        log_input = self.log_input(x, s, middle[:, : self.shared.variation_size]).mean(dim=(1, 2))
        loss = cross_entropy - self.generative_weight * log_input
        return {"loss": loss, "cross_entropy": cross_entropy, "log_input": log_input}


class CSGNetworks(AutoencoderNetworks):
    """The autoencoder, the spreads of q(z | x), and the priors."""

    shared: CSG
    cross_entropy_weight: Tensor
    prediction_weight: Tensor
    adaptation_weight: Tensor

    def __init__(
        self, runs: Sequence[CSG], schema: Schema, generators: Sequence[Generator]
    ) -> None:
        super().__init__(runs, schema, generators)
        shared = self.shared
        self.noise_size = shared.samples * (shared.code_size + shared.variation_size)
        self.points = max(shared.samples, 1)  # at which each row's bound is taken
        self.v_std = Linear(shared.hidden_size, shared.variation_size, generators)
        self.s_norm = BatchNorm(shared.middle_size, len(runs))
        self.s_std = Linear(shared.middle_size, shared.code_size, generators)
        self.prior = Prior(shared, len(runs), shared.learn_prior)
        if shared.adapts:
            self.test_prior = Prior(shared, len(runs), learned=True)

    def terms(self, x: Tensor, y: Tensor, noise: Tensor) -> Terms:
        """Each `log_name` is a log density, runs x samples x rows."""
        rows = y.shape[1]
        hidden, middle, mean = self.encode(x)
        cross_entropy = self.cross_entropy(mean, y).mean(dim=1)
        s, v, log_q = self._draw(hidden, middle, mean, noise, rows)

        log_prior, log_test_prior = self._log_priors(torch.cat([s, v], dim=1))
        log_input = self.log_input(x, s, v)
        labelled = (part[..., :rows] for part in (log_input, log_prior, log_test_prior, log_q))
        by_row = bound_terms(self._log_label(s, y), *labelled)
        prediction, generative = (term.mean(dim=1) for term in by_row)

        loss = self.cross_entropy_weight * cross_entropy
        loss = loss - self.prediction_weight * prediction - self.generative_weight * generative
        terms = {"loss": loss, "cross_entropy": cross_entropy, "bound": prediction + generative}
        if self.shared.adapts:
            terms["target_elbo"] = (log_test_prior + log_input - log_q)[..., rows:].mean(dim=(1, 2))
            terms["loss"] = loss - self.adaptation_weight * terms["target_elbo"]
        return terms

    def _draw(
        self, hidden: Tensor, middle: Tensor, mean: Tensor, noise: Tensor, rows: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Samples s and v of q(v | x) q(s | v, x), and ln q. Without samples, its mean."""
        shared = self.shared
        v, side = middle.tensor_split([shared.variation_size], dim=1)
        s_std = F.softplus(self.s_std(self.s_norm(middle, rows).relu()))
        v_std = F.softplus(self.v_std(hidden))
        log_q = -(torch.cat([s_std, v_std], dim=1).log() + LOG_ROOT_2_PI).sum(dim=1, keepdim=True)
        if not shared.samples:
            return mean, v, log_q
        noise = noise.unflatten(1, (-1, shared.samples))
        s_noise, v_noise = noise.tensor_split([shared.code_size], dim=1)
        v = (v[:, :, None] + v_std[:, :, None] * v_noise).flatten(2)
        s = self.code_of(torch.cat([v, side.tile(shared.samples)], dim=1))
        s = s + (s_std[:, :, None] * s_noise).flatten(2)
        return s, v, log_q - 0.5 * noise.square().sum(dim=1)

    def _log_label(self, s: Tensor, y: Tensor) -> Tensor:
        """ln p(y | s), of the labelled rows."""
        logits = self.head(s).unflatten(2, (self.points, -1))[..., : y.shape[1]]
        return log_probability(logits, y[:, None].expand(-1, self.points, -1))

    def _log_priors(self, z: Tensor) -> tuple[Tensor, Tensor]:
        """ln p(z) and ln p~(z)."""
        log_prior = self.prior(z).unflatten(1, (self.points, -1))
        if isinstance(self.shared, CSGInd):
            return log_prior, self.prior(z, independent=True).view_as(log_prior)
        if self.shared.adapts:
            return log_prior, self.test_prior(z).view_as(log_prior)
        return log_prior, log_prior


class Prior(nn.Module):
    """A Gaussian over z = (s, v) with a full covariance."""

    def __init__(self, settings: CSG, runs: int, learned: bool) -> None:
        super().__init__()
        factor = settings.prior_factor().repeat(runs, 1, 1)
        mean = torch.full((runs, factor.shape[1], 1), settings.prior_mean)
        self.mean, self.factor = (
            nn.Parameter(part, False) if learned else nn.Buffer(part) for part in (mean, factor)
        )
        self.semantic_size = settings.code_size

    def forward(self, z: Tensor, independent: bool = False) -> Tensor:
        """ln p(z), or ln p(s) p(v)."""
        scale = self.factor.tril(-1) + self.factor.diagonal(0, 1, 2).exp().diag_embed()
        if independent:
            is_s = torch.arange(z.shape[1], device=z.device) < self.semantic_size
            scale = torch.linalg.cholesky_ex(scale @ scale.mT * (is_s[:, None] == is_s)).L
        white = torch.linalg.solve_triangular(scale, z - self.mean, upper=False)
        normaliser = (scale.diagonal(0, 1, 2).log() + LOG_ROOT_2_PI).sum(dim=1, keepdim=True)
        return -0.5 * white.square().sum(dim=1) - normaliser


def bound_terms(
    log_label: Tensor, log_input: Tensor, log_prior: Tensor, log_test_prior: Tensor, log_q: Tensor
) -> tuple[Tensor, Tensor]:
    """The bound's two terms for each row, from log densities that are runs x samples x rows.

    Both use the same samples of q, which keeps their sum a lower bound in expectation.
    """
    log_w = log_label + (log_prior - log_test_prior)
    generative = (log_w.softmax(dim=1) * (log_test_prior + log_input - log_q)).sum(dim=1)
    return log_w.logsumexp(dim=1) - math.log(log_w.shape[1]), generative
