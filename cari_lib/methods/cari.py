"""CaRI (Yang et al., KDD 2023), and its baselines Base, IB and r-CVAE.

One loss gives all four, and each baseline drops terms of it. With the code z, the shifted code
z_bar = z + k(x), and a prime on a code that has been attacked, it is

    cross_entropy(z', y)  +  lambda * kl(q(z|x) || prior)  +  gamma * club(z_bar'; y).

The first two are the paper's positive term, and the last is its negative term. Training adds the
`critic`'s own loss, and a `shift_penalty` on the size of k(x).
"""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from cari_lib.attacks import NORMS, pgd
from cari_lib.datasets.dataset import Schema
from cari_lib.helpers.checks import check_choice
from cari_lib.methods.method import Batch, Method, Model, Terms


def two_layers(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ELU(), nn.Linear(hidden, outputs))


class PlainCaRI(Model):
    """The encoder q(z | x) and the head, and for the negative term k(x) and the critic."""

    prior_means: Tensor

    def __init__(self, settings: "Base", schema: Schema, backbone: nn.Module | None = None) -> None:
        super().__init__(settings, schema, backbone)
        hidden, code = settings.hidden_size, settings.code_size
        self.robust = settings.beta > 0
        self.sampled = settings.kl_weight > 0
        self.shifted = settings.club_weight > 0
        self.noise_size = code if self.sampled else 0
        # In this order of draws, all four methods start from one seed's same encoder and head.
        self.trunk = nn.Linear(self.width, hidden)
        self.mean = nn.Linear(hidden, code)
        self.log_std = nn.Linear(hidden, code)
        self.head = two_layers(code, hidden, schema.classes)
        if self.shifted:
            self.intervention = two_layers(self.width, hidden, code)
            self.critic = two_layers(code, settings.critic_size, schema.classes)
        self.register_buffer("prior_means", settings.prior_means(schema.classes))

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log standard deviation of q(z | x)."""
        hidden = F.elu(self.trunk(x))
        return F.elu(self.mean(hidden)), self.log_std(hidden)

    def attack(self, head: nn.Module, z: Tensor, y: Tensor, sign: int) -> Tensor:
        """z' = z + delta. The perturbation is a constant, so gradients still reach z."""
        if not self.robust:
            return z
        beta, norm, steps = self.settings.beta, self.settings.norm, self.settings.attack_steps
        return z + pgd(head, z, y, beta=beta, norm=norm, steps=steps, sign=sign)

    def kl(self, mean: Tensor, log_std: Tensor, y: Tensor) -> Tensor:
        """KL(q(z | x) || N(zeta(y), I)), averaged over the rows."""
        distance = (mean - self.prior_means[y]).square()
        return (0.5 * (distance + (2 * log_std).exp() - 1) - log_std).sum(dim=1).mean()

    def club(self, z_bar: Tensor, y: Tensor) -> Tensor:
        """The critic's log-likelihood of true pairs, less that of independent pairs."""
        # The critic may not lower the estimate by getting worse, so its weights are held still.
        held = {name: weight.detach() for name, weight in self.critic.named_parameters()}
        attacked = self.attack(self.critic, z_bar, y, sign=-1)
        log_p = functional_call(self.critic, held, attacked).log_softmax(dim=1)
        true_pairs = -F.nll_loss(log_p, y)
        independent_pairs = log_p.mean(dim=0)[y].mean()  # every code with every label
        return true_pairs - independent_pairs

    def shift_penalty(self, shift: Tensor) -> Tensor:
        return (shift.square() - self.settings.shift_target).square().mean()

    def terms(self, batch: Batch) -> Terms:
        x, y = self.embed(batch.x, batch.ids), batch.y
        mean, log_std = self.encode(x)
        z = mean + log_std.exp() * batch.noise if self.sampled else mean

        loss = F.cross_entropy(self.head(self.attack(self.head, z, y, sign=1)), y)
        terms = {"cross_entropy": loss}
        if self.sampled:
            terms["kl"] = self.kl(mean, log_std, y)
            loss = loss + self.settings.kl_weight * terms["kl"]
        if self.shifted:
            shift = self.intervention(x)
            z_bar = z + shift
            terms["club"] = self.club(z_bar, y)
            terms["critic"] = F.cross_entropy(self.critic(z_bar.detach()), y)  # trains it alone
            terms["shift_penalty"] = self.shift_penalty(shift)
            information = terms["club"].clamp(min=0)  # which is never negative
            loss = loss + self.settings.club_weight * information
            loss = loss + terms["critic"] + terms["shift_penalty"]
        return {"loss": loss, **terms}

    def represent(self, x: Tensor, ids: Tensor | None = None) -> Tensor:
        return self.encode(self.embed(x, ids))[0]

    def validate(self, batch: Batch) -> tuple[list[Tensor], Tensor]:
        """A robust run is judged both clean and under its training attack.

        Attacked AUC alone would not do: it can be zero at every epoch, and then chooses nothing.
        """
        if not self.robust:
            return super().validate(batch)
        z = self.represent(batch.x, batch.ids)
        return [self.head(z), self.head(self.attack(self.head, z, batch.y, sign=1))], batch.y

    def encoder_layers(self) -> list[nn.Module]:
        return [self.trunk, nn.ELU(), self.mean, nn.ELU()]


@dataclass(frozen=True, kw_only=True)
class Base(Method):
    """Cross-entropy alone. With `beta` above 0 a method trains in robust mode, against PGD.

    Without a KL term the code is not sampled: its noise would be free to carry the label, and the
    mean that we predict from would then be the wrong thing to score.
    """

    name, label, model = "base", "Base", PlainCaRI
    loss_weights: ClassVar[tuple[str, ...]] = ("beta", "kl_weight", "club_weight", "shift_target")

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


@dataclass(frozen=True, kw_only=True)
class IB(Base):
    """The variational information bottleneck: adds `kl_weight` (lambda) times KL to N(0, I)."""

    name, label = "ib", "IB"

    kl_weight: float = 0.001  # the paper's section 10.1, and the search's usual choice


@dataclass(frozen=True, kw_only=True)
class RCVAE(IB):
    """The paper's r-CVAE, which is CaRI's positive term: the prior is N(zeta(y), I)."""

    name, label = "r-cvae", "r-CVAE"

    conditional_prior: bool = field(default=True, init=False, repr=False)


@dataclass(frozen=True, kw_only=True)
class CaRI(RCVAE):
    """Adds `club_weight` (gamma) times the negative term, whose shift has t^2 near `shift_target`.

    The CLUB estimate has a floor at zero, and its own critic with `critic_size` hidden units.
    `conditional_prior=False` is an ablation.
    """

    name, label = "cari", "CaRI"

    conditional_prior: bool = True
    club_weight: float = 1.0
    shift_target: float = 0.8
    critic_size: int = 32
