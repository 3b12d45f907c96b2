"""CelebA's attributes under two constructed shifts: predict Smiling from the other 39.

An open mouth and high cheekbones are taken as the smile's effects. That is an assumption.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from cari_lib.datasets.celeba import CELEBA_FILES
from cari_lib.datasets.dataset import Dataset, Rows
from cari_lib.datasets.files import read_file
from cari_lib.datasets.known_causes import TEST_ROWS, assemble, make_rows
from cari_lib.datasets.parsing import Layout
from cari_lib.helpers.checks import check_choice

FILES = {
    "attributes": replace(
        CELEBA_FILES["attributes"],
        layout=Layout(41, header=2, keep=tuple(range(1, 41))),
        digest="7e0ad8b282d7e8f6826eb8b1d832899e74f5c9329ae0a86a8288236ff149e0e4",
    )
}
SMILING, EFFECTS = 31, [21, 19]  # Mouth_Slightly_Open and High_Cheekbones, counted from 0
SHIFTS = ("flipped", "selected")
ROWS = 8000
# For each environment and effect: the chance of keeping its value, or of its matching the label.
TRAINING_CHANCES = np.array(list(product([0.95, 0.75, 0.55], [0.95, 0.55])))
TEST_CHANCE = 0.2


def load_shifted_celeba(seed: int, *, task: str = "flipped", columns: str = "all") -> Dataset:
    """The task "flipped" takes random rows and flips their effects. "selected" alters no row.

    It picks rows by whether their effects match a fair label. Test rows come from the last quarter
    of the file. `columns="parents"` leaves out the two effects.
    """
    check_choice("shift", task, SHIFTS)
    table, fresh = read_file(FILES["attributes"]) > 0, np.random.default_rng(seed)
    boundary = len(table) * 3 // 4
    parts = [
        _draw(table[:boundary], task, ROWS, TRAINING_CHANCES, fresh),
        _draw(table[boundary:], task, TEST_ROWS, TRAINING_CHANCES, fresh),
        _draw(table[boundary:], task, TEST_ROWS, np.full((1, 2), TEST_CHANCE), fresh),
    ]
    return assemble("shifted_celeba", parts, columns)


def _draw(
    table: np.ndarray, task: str, rows: int, chances: np.ndarray, fresh: np.random.Generator
) -> Rows:
    place = fresh.integers(len(chances), size=rows)
    differs = fresh.random((rows, len(EFFECTS))) >= chances[place]
    if task == "flipped":
        chosen = table[fresh.choice(len(table), rows, replace=False)]
        chosen[:, EFFECTS] ^= differs
    else:
        y = fresh.random(rows) < 0.5
        wanted = np.column_stack([y, y[:, None] ^ differs]) @ [4, 2, 1]
        cells, picks = table[:, [SMILING, *EFFECTS]] @ [4, 2, 1], np.zeros(rows, int)
        for cell, count in enumerate(np.bincount(wanted)):
            picks[wanted == cell] = fresh.choice(np.flatnonzero(cells == cell), count, False)
        chosen = table[picks]
    x, others = (np.delete(chosen, gone, axis=1) * 1.0 for gone in (SMILING, [SMILING, *EFFECTS]))
    return make_rows(x, chosen[:, SMILING], {"pa": others}, place)
