"""CaRI (Yang et al., KDD 2023), and its baselines Base, IB and r-CVAE.

One loss gives all four, and each baseline drops terms of it. With the code z, the shifted code
z_bar = z + k(x), and a prime on a code that has been attacked, it is

    cross_entropy(z', y)  +  lambda * kl(q(z|x) || prior)  +  gamma * club(z_bar'; y).

The first two are the paper's positive term, and the last is its negative term. Training adds the
`critic`'s own loss, and a `shift_penalty` on the size of k(x).

As in `csg`, the settings come first, then the networks, then their parts. Derivatives are by hand.
`cari_lib.reference.cari` has the same loss for one model, in ordinary PyTorch.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Self

import torch
from torch import Generator, Tensor

from cari_lib.attacks import NORMS, Attacked, attack_head
from cari_lib.datasets.dataset import Schema
from cari_lib.helpers.checks import check_choice
from cari_lib.layers import LOG2_E, Embedding, Linear, TwoLayers, elu_, through_elu_
from cari_lib.methods.method import EMBEDDING_SIZE, Batch, Method, Networks, Terms, input_size

__all__ = ["IB", "RCVAE", "Base", "CaRI"]


@dataclass(frozen=True, kw_only=True)
class Base(Method):
    """Cross-entropy alone. With `beta` above 0 a method trains in robust mode, against PGD.

    Without a KL term the code is not sampled: its noise would be free to carry the label, and the
    mean that we predict from would then be the wrong thing to score.
    """

    name: ClassVar[str] = "base"
    revision: ClassVar[int] = 1
    # The loss's numbers. Each becomes a buffer, with one value a run.
    loss_weights: ClassVar[tuple[str, ...]] = ("beta", "kl_weight", "club_weight", "shift_target")
    varies_by_run = (*Method.varies_by_run, *loss_weights)

    hidden_size: int = 64
    code_size: int = 64
    beta: float = 0.0
    norm: str = "2"
    attack_steps: int = 5
    # What the subclasses open up.
    kl_weight: float = field(default=0.0, init=False, repr=False)
    conditional_prior: bool = field(default=False, init=False, repr=False)
    club_weight: float = field(default=0.0, init=False, repr=False)
    shift_target: float = field(default=0.0, init=False, repr=False)
    critic_size: int = field(default=32, init=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("hidden_size", "code_size", "attack_steps", "critic_size")
        self._accept_numbers(*self.loss_weights)
        check_choice("conditional_prior", self.conditional_prior, (True, False))
        self._accept("norm", str(self.norm))
        check_choice("norm", self.norm, NORMS)

    @property
    def mode(self) -> str:
        return "robust" if self.beta > 0 else "standard"

    def stack_key(self) -> tuple[object, ...]:
        return *super().stack_key(), self.mode, self.kl_weight > 0, self.club_weight > 0

    def prior_means(self, classes: int) -> Tensor:
        """zeta(y) for each class: the binary digits of y, repeated. Two classes give y * 1."""
        digit = torch.arange(self.code_size) % (classes - 1).bit_length()
        means = (torch.arange(classes)[:, None] >> digit) & 1
        return (means * self.conditional_prior).to(torch.get_default_dtype())

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return CaRINetworks(runs, schema, generators)


@dataclass(frozen=True, kw_only=True)
class IB(Base):
    """The variational information bottleneck: adds `kl_weight` (lambda) times KL to N(0, I)."""

    name: ClassVar[str] = "ib"
    kl_weight: float = 0.001  # the paper's section 10.1, and the search's usual choice


@dataclass(frozen=True, kw_only=True)
class RCVAE(IB):
    """The paper's r-CVAE, which is CaRI's positive term: the prior is N(zeta(y), I)."""

    name: ClassVar[str] = "r-cvae"
    conditional_prior: bool = field(default=True, init=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class CaRI(RCVAE):
    """Adds `club_weight` (gamma) times the negative term, whose shift has t^2 near `shift_target`.

    The CLUB estimate has a floor at zero, and its own critic with `critic_size` hidden units.
    `conditional_prior=False` is an ablation.
    """

    name: ClassVar[str] = "cari"
    conditional_prior: bool = True
    club_weight: float = 1.0
    shift_target: float = 0.8
    critic_size: int = 32


class CaRINetworks(Networks):
    """The encoder q(z | x) and the head, and for the negative term k(x) and the critic."""

    head: TwoLayers
    beta: Tensor
    kl_weight: Tensor
    club_weight: Tensor
    shift_target: Tensor
    prior_means: Tensor

    def __init__(
        self, runs: Sequence[Base], schema: Schema, generators: Sequence[Generator]
    ) -> None:
        super().__init__()
        self.shared = shared = runs[0]  # read only for what the stack key holds equal
        code, self.sampled = shared.code_size, shared.kl_weight > 0
        self.noise_size = code if self.sampled else 0
        inputs, hidden = input_size(schema), shared.hidden_size
        if schema.id_counts:
            self.embedding = Embedding(schema.id_counts, EMBEDDING_SIZE, generators)
        self.trunk = Linear(inputs, hidden, generators)
        self.mean = Linear(hidden, code, generators)
        log_std = Linear(hidden, code, generators)
        self.head = TwoLayers(code, hidden, schema.classes, generators)
        # In this order of draws, all four methods start from one seed's same encoder and head.
        if self.sampled:
            self.log_std = log_std
        if shared.club_weight > 0:
            self.intervention = TwoLayers(inputs, hidden, code, generators)
            self.critic = TwoLayers(code, shared.critic_size, schema.classes, generators)
        self.hold_by_run(runs, shared.loss_weights)
        means = [run.prior_means(schema.classes).T for run in runs]
        self.register_buffer("prior_means", torch.stack(means))

    def embed(self, features: Tensor, ids: Tensor) -> Tensor:
        return torch.cat([features, self.embedding(ids)], dim=1) if ids.shape[1] else features

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs of the two layers. The last is the mean of q(z | x)."""
        hidden = elu_(self.trunk(x))
        return hidden, elu_(self.mean(hidden))

    def encoder_layers(self) -> list[tuple[Linear, str]]:
        return [(self.trunk, "elu"), (self.mean, "elu")]

    def represent(self, features: Tensor, ids: Tensor) -> Tensor:
        return self.encode(self.embed(features, ids))[-1]

    def validation_logits(self, batch: Batch) -> list[Tensor]:
        """A robust run is judged both clean and under its training attack.

        Attacked AUC alone would not do: it can be zero at every epoch, and then chooses nothing.
        """
        outputs = [self.head.first(self.represent(batch.features, batch.ids))]
        if self.shared.mode == "robust":
            outputs.append(self._attack(self.head, outputs[0], batch.labels, 1).first_output)
        return [self.head.second(elu_(output)) for output in outputs]

    def set_gradients(self, batch: Batch, noise: Tensor) -> Terms:
        """Each term is followed by its derivative; `d_name` is the loss's gradient at `name`."""
        x, y = self.embed(batch.features, batch.ids), batch.labels
        classes = torch.arange(self.prior_means.shape[2], device=y.device)
        one_hot = (y[:, None] == classes[:, None]).to(x.dtype)
        hidden, mean = self.encode(x)
        draw = self._draw(hidden, mean, noise) if self.sampled else None
        z = draw.z if draw else mean.clone()

        terms, d_z = self._cross_entropy(z, y, one_hot)
        d_k = d_hidden = None
        if self.shared.club_weight > 0:
            d_k = self._add_negative_term(terms, d_z, x, z, y, one_hot)
        if draw:
            d_hidden = self._add_kl(terms, d_z, hidden, mean, draw, one_hot)
        self._backward(batch, x, hidden, mean, d_z, d_hidden, d_k)
        return terms

    def _draw(self, hidden: Tensor, mean: Tensor, noise: Tensor) -> "Draw":
        """A sample z of q(z | x), and what the loss needs of q."""
        log_std = self.log_std(hidden)
        log_std_sum = log_std.sum(dim=(1, 2))
        std = log_std.mul_(LOG2_E).exp2_()
        return Draw(torch.addcmul(mean, std, noise), noise, std, log_std_sum)

    def _cross_entropy(self, z: Tensor, y: Tensor, one_hot: Tensor) -> tuple[Terms, Tensor]:
        """The head's loss at z', and its gradient at z."""
        first_output, perturb = self._attack(self.head, self.head.first(z), y, sign=1)
        loss, d_first = _fit(self.head, perturb(z), first_output, one_hot)
        return {"loss": loss.clone(), "cross_entropy": loss}, self.head.first.pull(d_first)

    def _add_negative_term(
        self, terms: Terms, d_z: Tensor, x: Tensor, z: Tensor, y: Tensor, one_hot: Tensor
    ) -> Tensor:
        """Add to `terms` and `d_z`, overwrite `z`, and return the gradient at k's first layer."""
        k_hidden = elu_(self.intervention.first(x))
        shift = self.intervention.second(k_hidden)
        z_bar = z.add_(shift)

        start = self.critic.first(z_bar)
        hidden = elu_(self._attack(self.critic, start, y, sign=-1).first_output)
        # Over all pairs of a code and a label in the batch, the softmax's normaliser cancels.
        d_logits = (one_hot - one_hot.mean(dim=2, keepdim=True)) / y.shape[1]
        terms["club"] = (self.critic.second(hidden) * d_logits).sum(dim=(1, 2))
        weight = self.club_weight * (terms["club"] >= 0)  # information is never negative
        d_logits *= weight.view(-1, 1, 1)
        d_shift = self.critic.first.pull(through_elu_(self.critic.second.pull(d_logits), hidden))
        d_z += d_shift
        terms["critic"] = _fit(self.critic, z_bar, start, one_hot)[0]

        excess = torch.mul(shift, shift, out=z_bar).sub_(self.shift_target.view(-1, 1, 1))
        terms["shift_penalty"] = _sum_of_squares(excess) / shift[0].numel()
        d_shift.addcmul_(excess, shift, value=4 / shift[0].numel())
        terms["loss"] += weight * terms["club"] + terms["critic"] + terms["shift_penalty"]
        return self.intervention.backward(x, k_hidden, d_shift)

    def _add_kl(
        self, terms: Terms, d_z: Tensor, hidden: Tensor, mean: Tensor, draw: "Draw", one_hot: Tensor
    ) -> Tensor:
        """Add to `terms`, turn `d_z` into `d_mean`, and return what `std` adds at `hidden`."""
        (z, noise, std, log_std_sum), rows = draw, mean.shape[2]
        offset = torch.baddbmm(mean, self.prior_means, one_hot, alpha=-1)
        total = 0.5 * (_sum_of_squares(offset) + _sum_of_squares(std)) - log_std_sum
        terms["kl"] = total / rows - 0.5 * self.noise_size
        terms["loss"] += self.kl_weight * terms["kl"]

        weight, d_mean = self.kl_weight.view(-1, 1, 1) / rows, d_z
        d_log_std = torch.mul(d_z, noise, out=z).addcmul_(std, weight).mul_(std).sub_(weight)
        d_mean.addcmul_(offset, weight)
        self.log_std.backward(hidden, d_log_std)
        return self.log_std.pull(d_log_std)

    def _backward(
        self,
        batch: Batch,
        x: Tensor,
        hidden: Tensor,
        mean: Tensor,
        d_mean: Tensor,
        d_hidden: Tensor | None = None,
        d_k: Tensor | None = None,
    ) -> None:
        """Set the gradients of the encoder and the embeddings. The last two join on the way."""
        self.mean.backward(hidden, through_elu_(d_mean, mean))
        d_trunk = through_elu_(self.mean.pull(d_mean, add_to=d_hidden), hidden)
        self.trunk.backward(x, d_trunk)
        if batch.ids.shape[1]:
            from_k = None if d_k is None else self.intervention.first.pull(d_k)
            d_x = self.trunk.pull(d_trunk, add_to=from_k)
            self.embedding.backward(batch.ids, d_x[:, batch.features.shape[1] :])

    def _attack(self, head: TwoLayers, start: Tensor, y: Tensor, sign: int) -> Attacked:
        shared = self.shared
        if shared.mode == "standard":
            return Attacked(start.clone(), lambda z: z)
        return attack_head(head, start, y, self.beta, shared.norm, shared.attack_steps, sign)


class Draw(NamedTuple):
    z: Tensor
    noise: Tensor
    std: Tensor
    log_std_sum: Tensor  # over the code and the rows


def _fit(head: TwoLayers, z: Tensor, first: Tensor, one_hot: Tensor) -> tuple[Tensor, Tensor]:
    """Set a head's gradients, given its first layer's output. Return its loss and `d_first`."""
    hidden, rows = elu_(first), z.shape[2]
    log_p = head.second(hidden).log_softmax(dim=1)
    cross_entropy = (log_p * one_hot).sum(dim=(1, 2)) / -rows
    return cross_entropy, head.backward(z, hidden, log_p.exp_().sub_(one_hot).div_(rows))


def _sum_of_squares(values: Tensor) -> Tensor:
    return torch.linalg.vector_norm(values, dim=(1, 2)).square()
