"""The data sets, by name."""

import inspect
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from cari_lib.checks import check_choice, check_count
from cari_lib.datasets import celeba, mnist, ratings
from cari_lib.datasets.dataset import AdaptationDataset, Dataset, Rows, Schema
from cari_lib.datasets.files import DamagedDataError, DataFile, MissingDataError, find_file
from cari_lib.datasets.synthetic import load_synthetic

__all__ = [
    "DATASETS",
    "AdaptationDataset",
    "DamagedDataError",
    "Dataset",
    "MissingDataError",
    "Rows",
    "Schema",
    "is_at_hand",
    "load_dataset",
]


class _Source(NamedTuple):
    load: Callable[..., Dataset]  # takes the seed; its keyword-only parameters are the options
    files: Mapping[str, DataFile]


_SOURCES = {
    "synthetic": _Source(load_synthetic, {}),
    "coat": _Source(partial(ratings.load_coat, "coat"), ratings.COAT_FILES),
    "coat_ids": _Source(partial(ratings.load_coat, "coat_ids"), ratings.COAT_FILES),
    "coat_both": _Source(partial(ratings.load_coat, "coat_both"), ratings.COAT_FILES),
    "pcic": _Source(ratings.load_pcic, ratings.PCIC_FILES),
    "yahoo": _Source(ratings.load_yahoo, ratings.YAHOO_FILES),
    "celeba": _Source(celeba.load_celeba, celeba.CELEBA_FILES),
    "shifted_mnist": _Source(mnist.load_shifted_mnist, mnist.MNIST_FILES),
}

DATASETS = tuple(_SOURCES)


def load_dataset(name: str, seed: int = 0, **options: Any) -> Dataset:
    """Load one of `DATASETS`, downloading it if need be and if its terms allow.

    `seed` draws the random splits (and the simulator's rows). The options are `threshold`, the
    lowest rating that counts as a like, for Coat and Yahoo! R3; `noise` and `rows` for the
    simulator; and `target` and `shift_seed` for Shifted MNIST.
    Raises `MissingDataError` or `DamagedDataError` if a file cannot be had or used.
    """
    check_choice("data set", name, DATASETS)
    load = _SOURCES[name].load
    parameters = inspect.signature(load).parameters.values()
    valid = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    for option in options:
        if not valid:
            raise ValueError(f"unknown {name} option {option!r}; {name} takes no options")
        check_choice(f"{name} option", option, valid)
    dataset = load(check_count("seed", seed, low=0), **options)
    for message in dataset.warnings:
        warnings.warn(message, stacklevel=2)
    return dataset


def is_at_hand(name: str) -> bool:
    """Whether the data set's files are on this computer. It neither reads nor downloads them."""
    check_choice("data set", name, DATASETS)
    return all(find_file(file) for file in _SOURCES[name].files.values())
