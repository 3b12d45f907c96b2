"""The classifiers that a saved file may hold."""

import os

from cari_lib.tabular.estimators.base import TableClassifier
from cari_lib.tabular.estimators.cari import CaRIClassifier
from cari_lib.tabular.estimators.causal import CausalClassifier
from cari_lib.tabular.estimators.csg import CSGClassifier
from cari_lib.tabular.estimators.model_file import read_model

__all__ = ["load_model"]


def load_model(path: str | os.PathLike[str]) -> TableClassifier:
    """The classifier that `save` wrote. A damaged, foreign or newer file raises a ValueError."""
    return read_model(path, (CaRIClassifier, CSGClassifier, CausalClassifier))
