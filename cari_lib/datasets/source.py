"""Where a data set comes from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from cari_lib.datasets.dataset import Dataset
from cari_lib.datasets.files import DataFile, find_file


class Source(NamedTuple):
    load: Callable[..., Dataset]  # takes the seed; its keyword-only parameters are the options
    is_at_hand: Callable[[], bool] = lambda: True  # whether it loads with no download or long wait


def from_files(load: Callable[..., Dataset], files: Mapping[str, DataFile]) -> Source:
    return Source(load, lambda: all(map(find_file, files.values())))
