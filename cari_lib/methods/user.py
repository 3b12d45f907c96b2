"""Train an ordinary one-model PyTorch loss in the library's loop, as a stack of one run."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Generator, Tensor, nn

from cari_lib.datasets.dataset import Schema
from cari_lib.methods.method import EMBEDDING_SIZE, Batch, Method, Networks, Terms, input_size
from cari_lib.optimiser import StackedOptimiser


@dataclass(frozen=True, kw_only=True)
class UserLoss(Method):
    revision: ClassVar[int] = 1
    loss: ClassVar[Callable[..., Tensor]]
    model: ClassVar[Callable[..., nn.Module]]

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, value in self.own_settings().items():
            self._accept(name, value := value.item() if isinstance(value, np.generic) else value)
            try:
                hash(value), json.dumps(value)
            except TypeError:
                raise TypeError(
                    f"{name} goes into the records, so it must be a number, text, None or a tuple "
                    f"of these, not {value!r}"
                ) from None

    def own_settings(self) -> dict[str, Any]:
        shared = {setting.name for setting in fields(Method)}
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name not in shared}

    @property
    def stack_size(self) -> int:
        return 1

    @classmethod
    def build(
        cls, runs: Sequence[Self], schema: Schema, generators: Sequence[Generator]
    ) -> Networks:
        return UserNetworks(runs[0], schema, generators[0])

    def make_optimiser(self, networks: Networks, learning_rates: Tensor) -> StackedOptimiser:
        assert isinstance(networks, UserNetworks)
        return _Adam(networks, self.learning_rate)


class UserNetworks(Networks):
    """The user's module stays out of the trainer's sight, and shares its memory with `state`.

    `state` has a leading axis of runs. It holds running statistics too, so that early stopping
    keeps those of the best epoch.
    """

    noise_size = 0

    def __init__(self, settings: UserLoss, schema: Schema, generator: Generator) -> None:
        super().__init__()
        self.settings, self.seed = settings, generator.initial_seed()
        inputs = input_size(schema)
        with _seeded(self.seed, torch.device("cpu")):
            model = type(settings).model(inputs, schema.classes)
            tables = nn.ModuleList(nn.Embedding(n, EMBEDDING_SIZE) for n in schema.id_counts)
            for table in tables.parameters():
                nn.init.normal_(table, std=0.1)
            _check_model(model, inputs, schema.classes, settings.name)
        self.hidden = (nn.ModuleList([model, tables]),)
        self.trainable = [p for p in self.hidden[0].parameters() if p.requires_grad]
        self.state = nn.ParameterList(nn.Parameter(t.data[None], False) for t in self._tensors())

    def _tensors(self) -> list[Tensor]:
        everything = [*self.hidden[0].parameters(), *self.hidden[0].buffers()]
        return [tensor for tensor in everything if tensor.is_floating_point()]

    def _model(self, training: bool) -> Any:
        self.hidden[0].to(self.state[0].device).train(training)
        for tensor, stacked in zip(self._tensors(), self.state, strict=True):
            tensor.data = stacked.data[0]
        for parameter in self.trainable:
            parameter.requires_grad_(training)
        return self.hidden[0][0]

    def _inputs(self, features: Tensor, ids: Tensor) -> Tensor:
        tables = self.hidden[0][1].children()
        vectors = [table(column.clone()) for table, column in zip(tables, ids[0], strict=True)]
        return torch.cat([features[0].T, *vectors], dim=1)

    def parts(self) -> tuple[nn.Module, nn.Module, nn.Module]:
        """The encoder, the head and the id columns' tables, ready to predict."""
        model, tables = self._model(training=False), self.hidden[0][1]
        if _has_code(model):
            return model.encoder, model.head, tables
        return nn.Identity(), model, tables

    def represent(self, features: Tensor, ids: Tensor) -> Tensor:
        return self.parts()[0](self._inputs(features, ids)).T[None]

    def head(self, code: Tensor) -> Tensor:  # type: ignore[override]
        return self.parts()[1](code[0].T).T[None]

    @torch.inference_mode(False)
    def set_gradients(self, batch: Batch, noise: Tensor) -> Terms:
        settings, model = self.settings, self._model(training=True)
        self.hidden[0].zero_grad()
        # Autograd cannot keep tensors that were made in the trainer's inference mode.
        x, y = self._inputs(batch.features.clone(), batch.ids), batch.labels[0].clone()
        arguments = settings.own_settings()
        if settings.reads_environment:
            arguments["environment"] = batch.environment[0].clone()
        self.seed += 1
        with _seeded(self.seed, x.device):
            loss = type(settings).loss(model, x, y, **arguments)
        if not isinstance(loss, Tensor) or loss.numel() != 1 or not loss.requires_grad:
            found = f"shape {tuple(loss.shape)}" if isinstance(loss, Tensor) else repr(loss)
            raise TypeError(
                f"the loss of {settings.name!r} must return a tensor with one number that "
                f"depends on the model, and it returned {found}"
            )
        loss.backward()
        return {"loss": loss.detach().reshape(1)}


class _Adam(StackedOptimiser):
    state = ()

    def __init__(self, networks: UserNetworks, learning_rate: float) -> None:
        super().__init__(networks)
        self.adam = torch.optim.Adam(networks.trainable, learning_rate)

    @torch.inference_mode(False)
    def step(self) -> None:
        self.adam.step()


def _has_code(model: nn.Module) -> bool:
    return hasattr(model, "encoder") and hasattr(model, "head")


@torch.no_grad()
def _check_model(model: Any, inputs: int, classes: int, name: str) -> None:
    if not isinstance(model, nn.Module):
        raise TypeError(f"the model of {name!r} must be an nn.Module, not {type(model).__name__}")
    parts: Any = model.eval()
    x = torch.zeros(2, inputs)
    logits = parts.head(parts.encoder(x)) if _has_code(model) else model(x)
    if getattr(logits, "shape", None) != (2, classes):
        raise ValueError(f"the model of {name!r} must give one tensor of rows x {classes} logits")


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Users draw from PyTorch's and NumPy's global generators, so seed these and restore them."""
    generators = [torch.default_generator]
    if device.type == "cuda":
        generators.append(torch.cuda.default_generators[device.index])
    states, numpy_state = [g.get_state() for g in generators], np.random.get_state()
    for generator in generators:
        generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        for generator, state in zip(generators, states, strict=True):
            generator.set_state(state)
        np.random.set_state(numpy_state)
