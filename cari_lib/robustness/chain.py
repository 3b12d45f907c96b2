"""One run's networks as a plain list of layers, in double precision, with rows first."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from cari_lib.layers import Linear, TwoLayers
from cari_lib.methods.cari import CaRINetworks
from cari_lib.methods.causal import CausalNetworks
from cari_lib.methods.ce import ACTIVATIONS, Classifier
from cari_lib.methods.method import Networks
from cari_lib.methods.user import UserNetworks

FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {**ACTIVATIONS, "elu": F.elu}
_MODULES = {nn.ELU: "elu", nn.ReLU: "relu", nn.Sigmoid: "sigmoid", nn.Tanh: "tanh"}


class Layer(NamedTuple):
    weight: Tensor  # outputs x inputs
    bias: Tensor
    activation: str = "identity"

    def affine(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)

    def activate(self, h: Tensor) -> Tensor:
        return FUNCTIONS[self.activation](h)


def finish(layers: Sequence[Layer], h: Tensor) -> Tensor:
    """The last layer's affine output, given the first layer's."""
    for before, layer in pairwise(layers):
        h = layer.affine(before.activate(h))
    return h


def head_layers(networks: Networks) -> list[Layer]:
    if isinstance(networks, UserNetworks):
        return _read_module(networks.parts()[1])
    head = networks.head
    if isinstance(head, TwoLayers):
        return [_layer(head.first, "elu"), _layer(head.second)]
    if not isinstance(head, Linear):
        raise ValueError(f"a head must be linear or TwoLayers, not {type(head).__name__}")
    weight, bias, _ = _layer(head)
    held = int(len(bias) == 1)  # two classes can share one logit, with the first's held at zero
    return [Layer(F.pad(weight, (0, 0, held, 0)), F.pad(bias, (held, 0)))]


def encoder_layers(networks: Networks) -> list[Layer]:
    """They read the features, followed by the embedding of each id."""
    if isinstance(networks, UserNetworks):
        return _read_module(networks.parts()[0])
    if not isinstance(networks, CaRINetworks | Classifier):
        raise ValueError(
            f"attacks on the input need the encoder of Base or CE, not {type(networks).__name__}"
        )
    layers = [_layer(*layer) for layer in networks.encoder_layers()]
    if isinstance(networks, CausalNetworks):  # its projection joins the first layer
        on_features = layers[0].weight[:, : networks.projection.shape[1]]
        layers[0].bias.add_(on_features @ _copy(networks.offset)[:, 0])
        on_features.copy_(on_features @ _copy(networks.projection))
    return layers


def embeddings(networks: Networks, id_counts: Sequence[int]) -> list[Tensor]:
    """One table for each id column."""
    if not id_counts:
        return []
    if isinstance(networks, UserNetworks):
        return [_copy(table[None]) for table in networks.parts()[2].parameters()]
    return list(_copy(networks.get_parameter("embedding.weight")).split(list(id_counts)))


def _read_module(module: nn.Module) -> list[Layer]:
    layers: list[Layer] = []
    for _, part in module.named_modules(remove_duplicate=False):
        name = _MODULES.get(type(part)) if getattr(part, "alpha", 1) == 1 else None
        if type(part) is nn.Linear:
            bias = part.weight.new_zeros(part.out_features) if part.bias is None else part.bias
            layers.append(Layer(_copy(part.weight[None]), _copy(bias[None])))
        elif name and layers and layers[-1].activation == "identity":
            layers[-1] = layers[-1]._replace(activation=name)
        elif type(part) not in (nn.Sequential, nn.Dropout):
            raise ValueError(
                "to be attacked, a model's encoder and head must be nn.Sequential: Linear layers "
                f"with ELU, ReLU, Sigmoid, Tanh or Dropout; this one has {type(part).__name__}"
            )
    return layers


def _layer(linear: Linear, activation: str = "identity") -> Layer:
    return Layer(_copy(linear.weight), _copy(linear.bias)[:, 0], activation)


def _copy(stacked: Tensor) -> Tensor:
    return stacked[0].detach().to(torch.float64, copy=True)
