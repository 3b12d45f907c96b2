"""scikit-learn's digits, drawn in four styles on tinted paper: small images that need no download.

In the source styles the tint mostly goes with the digit. In the held-out style it does not.
"""

import colorsys
from functools import cache
from typing import NamedTuple

import numpy as np
import torch

from cari_lib.datasets.backbone import normalise
from cari_lib.datasets.dataset import AdaptationDataset, Rows, Schema
from cari_lib.datasets.splits import hold_out_validation
from cari_lib.helpers.checks import check_choice

SIDE, CLASSES = 16, 10
MATCHED_SHARE = 0.8  # of the source images; the others take any tint

# The stroke's colour, the power that thins it, and how grainy it is.
STYLES = {
    "ink": ((0.05, 0.1, 0.45), 1.0, 0.0),
    "stamp": ((0.55, 0.05, 0.1), 0.6, 0.1),
    "pencil": ((0.2, 0.2, 0.2), 1.5, 0.2),
    "crayon": ((0.05, 0.35, 0.15), 0.8, 0.4),
}
TINTS = np.array([colorsys.hsv_to_rgb(digit / CLASSES, 0.3, 1) for digit in range(CLASSES)])


class StyledDigits(NamedTuple):
    """`pixels` is images x side x side x 3. In `matched`, each has its own digit's tint instead."""

    target: str
    pixels: np.ndarray
    matched: np.ndarray
    labels: np.ndarray
    styles: np.ndarray

    def dataset(self, seed: int) -> AdaptationDataset:
        """The test splits are the held-out images as they are ("ood"), and "matched"."""
        held_out, no_ids = self.styles == self.target, np.zeros((len(self.labels), 0), np.int64)
        rows, matched = (
            Rows(normalise(torch.tensor(pixels)).flatten(1).numpy(), no_ids, self.labels)
            for pixels in (self.pixels, self.matched)
        )
        train, validation = hold_out_validation(rows[~held_out], np.random.PCG64(seed))
        tests = {"ood": rows[held_out], "matched": matched[held_out]}
        schema = Schema(3 * SIDE**2, (), CLASSES)
        target = tests["ood"].features
        return AdaptationDataset("digits", schema, train, validation, tests, target=target)


def load_styled_digits(seed: int, *, task: str = "crayon") -> AdaptationDataset:
    return draw_digits(task).dataset(seed)


@cache
def draw_digits(target: str = "crayon") -> StyledDigits:
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits

    check_choice("style", target, STYLES)
    digits, generator = load_digits(), np.random.default_rng(0)
    labels, count = digits.target.astype(np.int64), len(digits.target)
    style = generator.integers(len(STYLES), size=count)
    colour, power, grain = (
        np.array(values)[style] for values in zip(*STYLES.values(), strict=True)
    )

    strokes = zoom(digits.images / 16, (1, SIDE / 8, SIDE / 8), order=1) ** power[:, None, None]
    strokes = (strokes * (1 - grain[:, None, None] * generator.random(strokes.shape)))[..., None]
    styles = np.array(list(STYLES))[style]
    follows = (generator.random(count) < MATCHED_SHARE) & (styles != target)
    tints = np.where(follows, labels, generator.integers(CLASSES, size=count))

    def on_paper(tints: np.ndarray) -> np.ndarray:
        mixed = strokes * colour[:, None, None] + (1 - strokes) * TINTS[tints, None, None]
        return (255 * mixed).round().astype(np.uint8)

    return StyledDigits(target, on_paper(tints), on_paper(labels), labels, styles)
