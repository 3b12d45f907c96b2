"""The data sets, by name."""

import inspect
import warnings
from functools import partial
from typing import Any

from cari_lib.datasets import celeba, mnist, photographs, ratings, worlds
from cari_lib.datasets.dataset import Dataset
from cari_lib.datasets.source import Source, from_files
from cari_lib.datasets.synthetic import load_synthetic
from cari_lib.helpers.checks import check_choice, check_count

_SOURCES = {
    "synthetic": Source(load_synthetic),
    "coat": from_files(partial(ratings.load_coat, "coat"), ratings.COAT_FILES),
    "coat_ids": from_files(partial(ratings.load_coat, "coat_ids"), ratings.COAT_FILES),
    "coat_both": from_files(partial(ratings.load_coat, "coat_both"), ratings.COAT_FILES),
    "pcic": from_files(ratings.load_pcic, ratings.PCIC_FILES),
    "yahoo": from_files(ratings.load_yahoo, ratings.YAHOO_FILES),
    "celeba": from_files(celeba.load_celeba, celeba.CELEBA_FILES),
    "shifted_mnist": from_files(mnist.load_shifted_mnist, mnist.MNIST_FILES),
    **photographs.SOURCES,
    **worlds.SOURCES,
}

DATASETS = tuple(_SOURCES)
REGISTERED: dict[str, Source] = {}  # users' own, from `register_dataset`


def _source(name: str) -> Source:
    sources = _SOURCES | REGISTERED
    check_choice("data set", name, sources)
    return sources[name]


def load_dataset(name: str, seed: int = 0, **options: Any) -> Dataset:
    """Load one of `DATASETS` or a registered one, downloading it if its terms allow.

    `seed` draws the random splits (and the simulator's rows). The options are `threshold`, the
    lowest rating that counts as a like, for Coat and Yahoo! R3; `noise` and `rows` for the
    simulator; `target` and `shift_seed` for Shifted MNIST; `task` for photographs and for the
    worlds with known causes; `path` for a folder of images; and `side`, for photographs as images
    of that size in place of their features.
    Raises `MissingDataError` or `DamagedDataError` if a file cannot be had or used.
    """
    load = _source(name).load
    parameters = inspect.signature(load).parameters.values()
    valid = [parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY]
    for option in options:
        if not valid:
            raise ValueError(f"unknown {name} option {option!r}; {name} takes no options")
        check_choice(f"{name} option", option, valid)
    dataset = load(check_count("seed", seed, low=0), **options)
    if not isinstance(dataset, Dataset):
        raise TypeError(f"the loader of {name} returned a {type(dataset).__name__}, not a Dataset")
    for message in dataset.warnings:
        warnings.warn(message, stacklevel=2)
    return dataset


def is_at_hand(name: str) -> bool:
    """Whether the data set loads with no download and no extraction of features."""
    return _source(name).is_at_hand()
