"""A model as a plain list of layers, in double precision, where it can be read as one."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cari_lib.methods.ce import Classifier
from cari_lib.methods.method import Model, output_shape

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "identity": lambda x: x,
    "elu": F.elu,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
ACTIVATIONS = {nn.ELU: "elu", nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}
PASSIVE = nn.Identity, nn.Flatten, nn.Unflatten, nn.Dropout, nn.Dropout1d, nn.Dropout2d
AFFINE = (
    nn.Linear, nn.Conv1d, nn.Conv2d, nn.BatchNorm1d, nn.BatchNorm2d, nn.ZeroPad1d,
    nn.AvgPool1d, nn.AvgPool2d, nn.AdaptiveAvgPool1d, nn.AdaptiveAvgPool2d,
)  # fmt: skip
MOST_UNITS = 2048  # in a layer that has to be written out as a matrix


class Layer(NamedTuple):
    weight: Tensor  # outputs x inputs
    bias: Tensor
    activation: str = "identity"

    def affine(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)

    def activate(self, h: Tensor) -> Tensor:
        return FUNCTIONS[self.activation](h)


class Unreadable(ValueError):
    """The model is more than a list of affine layers and known activations."""


def finish(layers: Sequence[Layer], h: Tensor) -> Tensor:
    """The last layer's affine output, given the first layer's."""
    for before, layer in pairwise(layers):
        h = layer.affine(before.activate(h))
    return h


def head_layers(model: Model, code_shape: tuple[int, ...]) -> list[Layer]:
    layers = _read([model.head], code_shape, model.steps.device)
    if not layers or layers[-1].activation != "identity":
        shape = output_shape(model.head, code_shape, "head")
        layers.append(_as_layer(nn.Identity(), shape, model.steps.device))
    return layers


def encoder_layers(model: Model) -> list[Layer]:
    """They read the features, followed by the embedding of each id."""
    encoder = "layers" if isinstance(model, Classifier) else "encode"
    for owner in (model, *type(model).__mro__):
        if "encoder_layers" in vars(owner) and owner is not Model:
            break
        if own := {"embed", encoder, "represent", "forward"} & set(vars(owner)):
            raise Unreadable(f"it has its own `{min(own)}`")
    for part in (model, model.embedding) if model.schema.id_counts else (model,):
        _require_unedited(part)
    device, schema = model.steps.device, model.schema
    layers = _read([model.backbone], schema.shape, device) if schema.features else []
    if layers and schema.id_counts:  # the ids' vectors pass the backbone by
        if layers[0].activation != "identity":
            raise Unreadable("it has both ids and a backbone that is not linear")
        size = model.width - len(layers[0].bias)
        weight = torch.block_diag(layers[0].weight, torch.eye(size).to(layers[0].weight))
        layers = [Layer(weight, F.pad(layers[0].bias, (0, size)))]
    return _read(model.encoder_layers(), (model.width,), device, layers)


def embeddings(model: Model) -> list[Tensor]:
    """One table for each id column."""
    counts = list(model.schema.id_counts)
    return list(model.embedding.weight.detach().double().split(counts)) if counts else []


def _read(
    modules: Iterable[nn.Module],
    shape: tuple[int, ...],
    device: torch.device,
    before: Sequence[Layer] = (),
) -> list[Layer]:
    layers = list(before)
    for part in _leaves(modules):
        open_ended = bool(layers) and layers[-1].activation == "identity"
        if type(part) in ACTIVATIONS and getattr(part, "alpha", 1) == 1:
            last = layers.pop() if open_ended else _as_layer(nn.Identity(), shape, device)
            layers.append(last._replace(activation=ACTIVATIONS[type(part)]))
        elif type(part) in AFFINE and getattr(part, "track_running_stats", True):
            layer = _as_layer(part, shape, device)
            if open_ended:  # two affine maps are one
                last = layers.pop()
                layer = Layer(layer.weight @ last.weight, layer.affine(last.bias))
            layers.append(layer)
        elif type(part) not in PASSIVE:
            raise Unreadable(f"it has a layer of the kind {type(part).__name__}")
        shape = output_shape(part, shape, "layer")
    return layers


def _leaves(modules: Iterable[nn.Module]) -> Iterator[nn.Module]:
    for module in modules:
        _require_unedited(module)
        yield from _leaves(module) if type(module) is nn.Sequential else [module]


def _require_unedited(module: nn.Module) -> None:
    if module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module):
        raise Unreadable("it has a hook")


@torch.no_grad()
def _as_layer(part: nn.Module, shape: tuple[int, ...], device: torch.device) -> Layer:
    """An affine map is known by its values at zero and at each unit vector."""
    if type(part) is nn.Linear and len(shape) == 1:
        bias = part.weight.new_zeros(part.out_features) if part.bias is None else part.bias
        return Layer(part.weight.to(torch.float64, copy=True), bias.to(torch.float64, copy=True))
    size = math.prod(shape)
    if max(size, math.prod(output_shape(part, shape, "layer"))) > MOST_UNITS:
        raise Unreadable(f"its {type(part).__name__} has more than {MOST_UNITS} units")
    points = F.pad(torch.eye(size, dtype=torch.float64, device=device), (0, 0, 1, 0))
    values = copy.deepcopy(part).double().eval()(points.unflatten(1, shape)).flatten(1)
    return Layer((values[1:] - values[0]).T, values[0])
