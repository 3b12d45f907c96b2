"""The classifier that CSG and all its baselines build on, trained by cross-entropy alone.

Matrix products dominate at these sizes, so this family leaves its derivatives to autograd.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Generator, Tensor, nn

from cari_lib.datasets.dataset import Schema
from cari_lib.helpers.checks import check_choice
from cari_lib.layers import Linear
from cari_lib.methods.method import Batch, Method, Networks, Terms
from cari_lib.optimiser import StackedRMSprop

__all__ = ["CE"]

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "relu": torch.relu,
    "identity": lambda x: x,
}


@dataclass(frozen=True, kw_only=True)
class CE(Method):
    """Three layers and a linear head, trained by RMSprop.

    `activation` follows the first layer, and `code_activation` the other two. The defaults, here
    and in the subclasses, are the CSG authors' for Shifted MNIST.
    """

    name: ClassVar[str] = "ce"
    revision: ClassVar[int] = 1
    # The loss's numbers. Each becomes a buffer, with one value a run.
    loss_weights: ClassVar[tuple[str, ...]] = ()
    varies_by_run: ClassVar[tuple[str, ...]] = ("max_epochs", "patience")

    learning_rate: float = 1e-3
    weight_decay: float = 1e-5
    batch_size: int = 128
    keep_last: bool = True
    hidden_size: int = 600
    middle_size: int = 300
    code_size: int = 75
    activation: str = "sigmoid"
    code_activation: str = "sigmoid"

    def __init_subclass__(cls) -> None:
        cls.varies_by_run = (*CE.varies_by_run, *cls.loss_weights)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._accept_counts("hidden_size", "middle_size", "code_size")
        self._accept_numbers("weight_decay", *self.loss_weights)
        check_choice("activation", self.activation, ACTIVATIONS)
        check_choice("code_activation", self.code_activation, ACTIVATIONS)

    @property
    def stack_size(self) -> int:
        return 3 if self.adapts else 5  # wide layers fill the cache sooner

    def make_optimiser(self, networks: Networks, learning_rates: Tensor) -> StackedRMSprop:
        return StackedRMSprop(networks, self.learning_rate, self.weight_decay)

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return Classifier(runs, schema, generators)


class Head(Linear):
    """Logits. Two classes share a single one, since the first's is held at zero."""

    def __init__(self, inputs: int, classes: int, generators: Sequence[Generator]) -> None:
        super().__init__(inputs, 1 if classes == 2 else classes, generators)

    def forward(self, x: Tensor) -> Tensor:
        logits = super().forward(x)
        return F.pad(logits, (0, 0, 1, 0)) if logits.shape[1] == 1 else logits


class Classifier(Networks):
    """The encoder and the head. A subclass gives its loss as `terms`."""

    noise_size = 0

    def __init__(self, runs: Sequence[CE], schema: Schema, generators: Sequence[Generator]) -> None:
        super().__init__()
        self.shared = shared = runs[0]  # read only for what the stack key holds equal
        if schema.id_counts:
            raise ValueError(f"{shared.name} takes features only, and these data have id columns")
        self.trunk = Linear(schema.features, shared.hidden_size, generators)
        self.middle = Linear(shared.hidden_size, shared.middle_size, generators)
        self.code = Linear(shared.middle_size, shared.code_size, generators)
        self.head = Head(shared.code_size, schema.classes, generators)
        self.hold_by_run(runs, shared.loss_weights)

    def encode(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs of the three layers. The last is the code."""
        hidden = ACTIVATIONS[self.shared.activation](self.trunk(x))
        middle = ACTIVATIONS[self.shared.code_activation](self.middle(hidden))
        return hidden, middle, self.code_of(middle)

    def code_of(self, middle: Tensor) -> Tensor:
        return ACTIVATIONS[self.shared.code_activation](self.code(middle))

    def encoder_layers(self) -> list[tuple[Linear, str]]:
        first, later = self.shared.activation, self.shared.code_activation
        return [(self.trunk, first), (self.middle, later), (self.code, later)]

    def represent(self, features: Tensor, ids: Tensor) -> Tensor:
        return self.encode(features)[-1]

    def terms(self, x: Tensor, y: Tensor, noise: Tensor) -> Terms:
        """Rows of x past those of y are the target's."""
        return {"loss": self.cross_entropy(self.encode(x)[2], y).mean(dim=1)}

    def cross_entropy(self, code: Tensor, y: Tensor) -> Tensor:
        """One value for each labelled row."""
        return -log_probability(self.head(code[..., : y.shape[1]]), y)

    @torch.inference_mode(False)
    def set_gradients(self, batch: Batch, noise: Tensor) -> Terms:
        self.zero_grad()  # frees the last step's memory for this one's
        self.requires_grad_()
        # Autograd cannot keep tensors that were made in the trainer's inference mode.
        x = batch.features.clone(memory_format=torch.contiguous_format)
        return differentiate(self, self.terms(x, batch.labels.clone(), noise.clone()))


def differentiate(networks: nn.Module, terms: Terms) -> Terms:
    """Overwrite every `.grad` with the loss's, by autograd, and return the terms' values."""
    parameters = list(networks.parameters())
    gradients = torch.autograd.grad(terms["loss"].sum(), parameters)
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = gradient.contiguous()  # as the fused optimiser takes it to be
    return {name: value.detach() for name, value in terms.items()}


def log_probability(logits: Tensor, y: Tensor) -> Tensor:
    return logits.log_softmax(dim=1).gather(1, y[:, None])[:, 0]
