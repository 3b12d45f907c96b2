"""The linear unit tests of Aubin et al. (2021), with five stable and five spurious columns.

The distributions are those of github.com/facebookresearch/InvarianceUnitTests. Example 1 is a
regression there; here its label is the target's sign.
"""

import numpy as np
from scipy.special import expit, ndtr

from cari_lib.datasets.dataset import Dataset, Rows
from cari_lib.datasets.known_causes import TEST_ROWS, assemble, make_rows
from cari_lib.helpers.checks import check_choice, check_count

SIZE = 5
# An "s" scrambles the columns by a rotation. Three environments are the authors' default.
TASKS = tuple(f"example_{name}" for name in ("1", "1s", "2", "2s", "3", "3s", "3s_six"))


def load_unit_test(
    seed: int, *, task: str = "example_3s", rows: int = 6000, columns: str = "all"
) -> Dataset:
    """In "ood" the spurious columns are shuffled across the rows."""
    check_choice("unit test", task, TASKS)
    sizes = check_count("rows", rows, low=100), TEST_ROWS, TEST_ROWS
    parts = [_draw(task.removeprefix("example_"), n, seed, draw) for draw, n in enumerate(sizes)]
    return assemble("unit_test", parts, columns)


def _draw(name: str, rows: int, seed: int, draw: int) -> Rows:
    fixed, fresh = (np.random.default_rng([seed, part]) for part in (0, 1 + draw))
    turn = np.linalg.qr(fixed.normal(size=(2 * SIZE, 2 * SIZE)))[0]
    place = fresh.integers(6 if name.endswith("six") else 3, size=rows)
    first, second, third = fresh.normal(size=(3, rows, SIZE))
    if name[0] == "1":
        to_target, to_spurious = fixed.normal(size=(2, SIZE, SIZE)) / SIZE
        spread = np.array([0.1, 1.5, 2.0])[place, None]
        stable = spread * first
        target = stable @ to_target + spread * third
        spurious, y = target @ to_spurious + second, target.sum(axis=1) > 0
        truth = ndtr((first @ to_target).sum(axis=1) / np.sqrt(SIZE))
    elif name[0] == "2":
        chances = np.array([[0.3, 0.5, 0.7], [0.95, 0.97, 0.99]])[:, place, None]
        animal, agrees = np.where(fresh.random((2, rows, 1)) < chances, 1, -1)
        stable = 0.01 * (animal + first / np.sqrt(10))
        spurious = animal * agrees + second / np.sqrt(10)
        y = stable.sum(axis=1) > 0
        truth = y.astype(float)
    else:
        y = fresh.integers(2, size=rows)
        sign = 1 - 2 * y[:, None]
        stable = 0.1 * (sign + first)
        spurious = sign * fixed.normal(size=(6, SIZE))[place] + 0.1 * second
        truth = expit(-20 * stable.sum(axis=1))
    x = np.hstack([stable, fresh.permutation(spurious) if draw == 2 else spurious])
    return make_rows(x @ turn if name[1:2] == "s" else x, y, {"pa": stable}, place, truth=truth)
