"""Seeded splits whose sizes do not depend on the seed."""

import numpy as np

from cari_lib.datasets.dataset import Rows


def random_order(size: int, stream: np.random.PCG64) -> np.ndarray:
    """NumPy keeps a bit generator's raw stream fixed across versions, unlike `permutation`."""
    return np.argsort(stream.random_raw(size), kind="stable")


def hold_out(rows: Rows, one_in: int, stream: np.random.PCG64) -> tuple[Rows, Rows]:
    """Return the remaining rows and a random `1 / one_in` of them, rounded down, in file order."""
    order, held = random_order(len(rows), stream), len(rows) // one_in
    return rows[np.sort(order[held:])], rows[np.sort(order[:held])]


def hold_out_validation(rows: Rows, stream: np.random.PCG64) -> tuple[Rows, Rows]:
    return hold_out(rows, 5, stream)
