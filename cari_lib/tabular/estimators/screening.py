"""A first look at the columns of a large table, which gives a network a head start.

Trees try each column and pair by itself. A dense layer starts from random mixtures of all columns,
where a wavy effect or an interaction is lost among irrelevant ones. Nothing is dropped here: a
column that these tests miss starts with small weights, and can still be learned.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import chdtrc, ndtr

GRID = np.linspace(-4, 4, 33)  # features are standardised
LEVEL = 1e-6  # of each test of a column
PAIR_THRESHOLD = 5.5  # standard errors
MOST_ROWS, MOST_CLASSES, MOST_COLUMNS_FOR_PAIRS, WAVES = 100_000, 4, 500, 4


@dataclass(frozen=True, eq=False)
class Curves:
    """Further inputs. Each is one of the `columns`, interpolated in its row of `values` on GRID."""

    columns: np.ndarray
    values: np.ndarray

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros(0, np.int64), np.zeros((0, len(GRID)), np.float32))

    def append_to(self, features: np.ndarray) -> np.ndarray:
        if not len(self.columns):
            return features
        place = _place_on_grid(features[..., self.columns])
        below = np.minimum(np.floor(place), len(GRID) - 2)
        index = below.astype(np.intp) + len(GRID) * np.arange(len(self.columns))
        left, right = self.values.take(index), self.values.take(index + 1)
        return np.concatenate([features, left + (place - below) * (right - left)], axis=-1)


def screen(features: np.ndarray, labels: np.ndarray) -> tuple[Curves, np.ndarray]:
    """The curves of the columns whose effect bends, and a gain for each input's first weights."""
    by_count = np.argsort(-np.bincount(labels), kind="stable")
    groups = np.argsort(by_count)[labels].clip(max=MOST_CLASSES - 1)  # rarer classes are pooled
    matters, curves = np.zeros(features.shape[1], bool), {}
    for column, values in enumerate(features.T):
        matters[column], curve = _effect(values, groups)
        if curve is not None:
            curves[column] = curve
    if features.shape[1] <= MOST_COLUMNS_FOR_PAIRS:
        matters |= _interacts(features, groups)
    gains = np.where(np.append(matters, np.ones(len(curves), bool)), 1.0, 0.1)
    gains *= (2 if matters.any() else 1) / np.sqrt(np.mean(gains**2))
    values = np.array(list(curves.values()), np.float32).reshape(-1, len(GRID))
    return Curves(np.array(list(curves), np.int64), values), gains


def _effect(values: np.ndarray, groups: np.ndarray) -> tuple[bool, np.ndarray | None]:
    """Pearson's test of bins against classes, and the main shape left after a straight line."""
    bins, classes = np.rint(_place_on_grid(values)).astype(np.intp), groups.max() + 1
    table = np.bincount(bins * classes + groups, minlength=len(GRID) * classes).reshape(-1, classes)
    filled = table.sum(axis=1) >= 20
    table = table[filled][:, table[filled].any(axis=0)]
    if min(table.shape) < 2:
        return False, None
    sizes, freedom = table.sum(axis=1), table.shape[1] - 1
    expected = np.outer(sizes, table.sum(axis=0)) / sizes.sum()
    excess = (table - expected) / np.sqrt(expected)
    matters = chdtrc((len(sizes) - 1) * freedom, np.sum(excess**2)) < LEVEL
    line = np.sqrt(sizes) * (GRID[filled] - np.average(GRID[filled], weights=sizes))
    bends = excess - np.outer(line, line @ excess) / (line @ line)
    if len(sizes) < 3 or chdtrc((len(sizes) - 2) * freedom, np.sum(bends**2)) > LEVEL:
        return matters, None
    shape = np.linalg.svd(bends, full_matrices=False)[0][:, 0] * np.sqrt(sizes) / (sizes + 50)
    shape /= np.sqrt(np.average(shape**2, weights=sizes))
    return True, np.interp(GRID, GRID[filled], shape.clip(-4, 4))


def _interacts(features: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Whether a product of slow waves, in this column and another, is correlated with a class."""
    columns = features.shape[1]
    rows = min(len(features), int(1e9 / columns**2))  # the cost is rows times columns squared
    members = groups[:rows, None] == np.arange(groups.max())  # the last class follows from these
    targets = ((members - members.mean(axis=0)) / members.std(axis=0).clip(1e-6)).astype("f4")
    sums = np.zeros((targets.shape[1], columns * WAVES, columns * WAVES), np.float32)
    speeds = np.pi * np.arange(1, WAVES + 1, dtype=np.float32)
    for block in np.array_split(np.arange(rows), rows // 4096 + 1):
        waves = np.cos(ndtr(features[block].astype("f4"))[..., None] * speeds)
        waves = waves.reshape(len(block), -1)
        waves = (waves - waves.mean(axis=0)) / waves.std(axis=0).clip(0.1)
        for total, target in zip(sums, targets[block].T, strict=True):
            total += waves.T @ (waves * target[:, None])
    strongest = np.abs(sums).reshape(-1, columns, WAVES, columns, WAVES).max(axis=(0, 2, 4))
    np.fill_diagonal(strongest, 0)
    return strongest.max(axis=1) > PAIR_THRESHOLD * np.sqrt(rows)


def _place_on_grid(values: np.ndarray) -> np.ndarray:
    return ((values - float(GRID[0])) / float(GRID[1] - GRID[0])).clip(0, len(GRID) - 1)
