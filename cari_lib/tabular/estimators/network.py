"""The part of a trained model that predicts, as plain arrays.

It knows nothing of the method that trained it, so a saved model outlives changes to the methods.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit
from torch import Tensor

from cari_lib.methods import Model
from cari_lib.robustness import chain
from cari_lib.tabular.estimators.screening import Curves

BLOCK_ROWS = 2048
ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))),
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": expit,
    "tanh": np.tanh,
}


@dataclass(frozen=True, eq=False)
class Layer:
    weight: np.ndarray  # outputs x inputs
    bias: np.ndarray
    activation: str


@dataclass(frozen=True, eq=False)
class Network:
    """`encoder` reads the features, their `curves`, and each id's row of its `embeddings`.

    The head's outputs, divided by `temperature`, are the logits. A single output is the second
    class's, and the first's is 0. Sums are in float64, so a row's neighbours do not change it.
    """

    curves: Curves
    embeddings: list[np.ndarray]
    encoder: list[Layer]
    head: list[Layer]
    temperature: float

    @classmethod
    def of(cls, model: Model, curves: Curves) -> Self:
        def copied(tensor: Tensor) -> np.ndarray:
            return tensor.float().contiguous().numpy(force=True)

        try:
            encoder = chain.encoder_layers(model)
            head = chain.head_layers(model, encoder[-1].bias.shape)
        except chain.Unreadable as error:
            raise ValueError(
                f"an estimator keeps its network as plain layers, and cannot so keep "
                f"{model.settings.name}: {error}. Use `train` or `make_report` for it."
            ) from None
        encoder_arrays, head_arrays = (
            [Layer(copied(weight), copied(bias), activation) for weight, bias, activation in part]
            for part in (encoder, head)
        )
        return cls(
            curves, [*map(copied, chain.embeddings(model))], encoder_arrays, head_arrays, 1.0
        )

    @property
    def code_size(self) -> int:
        return len(self.encoder[-1].bias)

    def represent(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        codes = np.empty((len(features), self.code_size))
        for rows, inputs in self._blocks(features, ids):
            codes[rows] = _apply(self.encoder, inputs)
        return codes

    def logits(self, features: np.ndarray, ids: np.ndarray) -> np.ndarray:
        outputs = len(self.head[-1].bias)
        logits = np.zeros((len(features), max(outputs, 2)))
        for rows, inputs in self._blocks(features, ids):
            logits[rows, -outputs:] = _apply(self.encoder + self.head, inputs) / self.temperature
        return logits

    def _blocks(self, features: np.ndarray, ids: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        for first in range(0, len(features), BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            vectors = [table[i] for table, i in zip(self.embeddings, ids[rows].T, strict=True)]
            yield rows, np.hstack([self.curves.append_to(features[rows].astype(float)), *vectors])


def _apply(layers: Iterable[Layer], x: np.ndarray) -> np.ndarray:
    for layer in layers:
        x = ACTIVATIONS[layer.activation](x @ layer.weight.T + layer.bias)
    return x
