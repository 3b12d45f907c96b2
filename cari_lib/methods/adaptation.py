"""DAN, DANN, CDAN and MDD: cross-entropy, and a term that makes the two domains' codes alike.

An adversary minimises its own loss at full weight. The encoder gets that loss's gradient reversed,
and scaled by `adaptation_weight`.
"""

from dataclasses import dataclass
from typing import ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cari_lib.datasets.dataset import Schema
from cari_lib.methods.ce import CE, Classifier, linear_head
from cari_lib.methods.method import Batch, Terms

BANDWIDTHS = (0.5, 1, 2)  # the kernels' variances, in units of the mean squared distance
MARGIN = 4  # MDD's gamma


def squared_mmd(source: Tensor, target: Tensor) -> Tensor:
    """The unbiased linear-time estimate between two sets of rows, summed over kernels.

    Each term compares two rows of the source with two of the target, and no row is used twice.
    """
    count = min(source.shape[0], target.shape[0]) // 2
    a, b, c, d = (rows[start : start + count] for rows in (source, target) for start in (0, count))
    pairs = (a, b), (c, d), (a, d), (b, c)
    distances = torch.stack([(one - other).square().sum(dim=1) for one, other in pairs])
    both = torch.cat([source, target]).detach()
    mean_distance = 2 * (both - both.mean(dim=0)).square().sum(dim=1).mean()  # over all pairs
    distances = distances / mean_distance.clamp_min(1e-12)
    kernel = torch.stack([(distances / (-2 * width)).exp() for width in BANDWIDTHS]).sum(dim=0)
    return (kernel[:2] - kernel[2:]).sum() / max(count, 1)


class TwoDomains(Classifier):
    def both_domains(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The three layers' outputs, for the source's rows and then the target's."""
        ids = None if batch.ids is None else torch.cat([batch.ids, batch.target_ids])
        return self.layers(self.embed(torch.cat([batch.x, batch.target]), ids))


class PlainDAN(TwoDomains):
    def terms(self, batch: Batch) -> Terms:
        (_, middle, code), rows = self.both_domains(batch), batch.y.shape[0]
        logits = self.head(code)
        cross_entropy = F.cross_entropy(logits[:rows], batch.y)
        mmd = torch.stack([squared_mmd(h[:rows], h[rows:]) for h in (middle, code, logits)]).sum()
        loss = cross_entropy + self.settings.adaptation_weight * mmd
        return {"loss": loss, "cross_entropy": cross_entropy, "mmd": mmd}


class PlainAdversarial(TwoDomains):
    def adversary_loss(self, code: Tensor, logits: Tensor, rows: int) -> Tensor:
        """The first `rows` rows are the source's, and the rest the target's."""
        raise NotImplementedError

    def terms(self, batch: Batch) -> Terms:
        code, rows = self.both_domains(batch)[-1], batch.y.shape[0]
        logits = self.head(code)
        cross_entropy = F.cross_entropy(logits[:rows], batch.y)
        warmth = (self.steps / (2 * self.settings.warm_up_steps)).tanh()
        scale = self.settings.adaptation_weight * warmth
        # The code's own value, with its gradient times -scale.
        reversed_code = code.detach() - scale * (code - code.detach())
        adversary = self.adversary_loss(reversed_code, logits.detach(), rows)
        loss = cross_entropy + adversary
        return {"loss": loss, "cross_entropy": cross_entropy, "adversary": adversary}


class PlainDANN(PlainAdversarial):
    def __init__(self, settings: "DANN", schema: Schema, backbone: nn.Module | None = None) -> None:
        super().__init__(settings, schema, backbone)
        inputs = settings.code_size * (schema.classes if settings.conditional else 1)
        size = settings.adversary_size
        self.adversary = nn.Sequential(
            nn.Linear(inputs, size), nn.ReLU(), nn.Linear(size, size), nn.ReLU(), nn.Linear(size, 1)
        )

    def adversary_loss(self, code: Tensor, logits: Tensor, rows: int) -> Tensor:
        if self.settings.conditional:
            code = (logits.softmax(dim=1)[:, :, None] * code[:, None]).flatten(1)
        is_source = self.adversary(code)
        return F.softplus(-is_source[:rows]).mean() + F.softplus(is_source[rows:]).mean()


class PlainMDD(PlainAdversarial):
    def __init__(self, settings: "MDD", schema: Schema, backbone: nn.Module | None = None) -> None:
        super().__init__(settings, schema, backbone)
        self.adversary = linear_head(settings.code_size, schema.classes)

    def adversary_loss(self, code: Tensor, logits: Tensor, rows: int) -> Tensor:
        log_p, predicted = self.adversary(code).log_softmax(dim=1), logits.argmax(dim=1)
        others = log_p[rows:].scatter(1, predicted[rows:, None], -torch.inf)
        return MARGIN * F.nll_loss(log_p[:rows], predicted[:rows]) - others.logsumexp(dim=1).mean()


@dataclass(frozen=True, kw_only=True)
class Adapting(CE):
    adapts, stack_size = True, 3
    loss_weights = ("adaptation_weight",)

    learning_rate: float = 3e-4
    adaptation_weight: float = 1e-6


@dataclass(frozen=True, kw_only=True)
class DAN(Adapting):
    """Adds `adaptation_weight` times the squared MMD at the middle layer, code and logits."""

    name, label, model, revision = "dan", "DAN", PlainDAN, 2

    adaptation_weight: float = 1e-8


@dataclass(frozen=True, kw_only=True)
class Adversarial(Adapting):
    """At step t the reversed gradient is also scaled by 2 / (1 + exp(-t / `warm_up_steps`)) - 1."""

    warm_up_steps: int = 1000

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("warm_up_steps")


@dataclass(frozen=True, kw_only=True)
class DANN(Adversarial):
    """The adversary, with two hidden layers of `adversary_size`, tells the domain from the code."""

    name, label, model = "dann", "DANN", PlainDANN
    conditional: ClassVar[bool] = False

    adaptation_weight: float = 1e-4
    adversary_size: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("adversary_size")


@dataclass(frozen=True, kw_only=True)
class CDAN(DANN):
    """The adversary sees the outer product of the code and the predicted probabilities."""

    name, label = "cdan", "CDAN"
    conditional = True

    adaptation_weight: float = 1e-6


@dataclass(frozen=True, kw_only=True)
class MDD(Adversarial):
    """The adversary is a second head, which agrees with the first on the source domain alone."""

    name, label, model = "mdd", "MDD", PlainMDD
