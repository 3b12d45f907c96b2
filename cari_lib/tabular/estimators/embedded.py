"""Id columns for CSG's family, whose networks take features only."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Generator, Tensor

from cari_lib.datasets.dataset import Schema
from cari_lib.layers import Embedding
from cari_lib.methods.ce import CE, Classifier, differentiate
from cari_lib.methods.method import EMBEDDING_SIZE, Batch, Networks, Terms, input_size


class Embedded(Networks):
    """The ids' vectors are further features, which a decoder reconstructs with the rest."""

    def __init__(self, runs: Sequence[CE], schema: Schema, generators: Sequence[Generator]) -> None:
        super().__init__()
        widened = replace(schema, features=input_size(schema), id_counts=())
        inner = runs[0].build(runs, widened, generators)
        assert isinstance(inner, Classifier)
        self.inner, self.head, self.noise_size = inner, inner.head, inner.noise_size
        self.embedding = Embedding(schema.id_counts, EMBEDDING_SIZE, generators)

    def embed(self, features: Tensor, ids: Tensor) -> Tensor:
        return torch.cat([features, self.embedding(ids)], dim=1)

    def represent(self, features: Tensor, ids: Tensor) -> Tensor:
        return self.inner.represent(self.embed(features, ids), ids[:, :0])

    @torch.inference_mode(False)
    def set_gradients(self, batch: Batch, noise: Tensor) -> Terms:
        self.requires_grad_()
        x = self.embed(batch.features.clone(), batch.ids.clone())
        return differentiate(self, self.inner.terms(x, batch.labels.clone(), noise.clone()))
