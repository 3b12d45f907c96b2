"""What a trained network does with a digit that we move, and what its s and v hold."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeClassifierCV, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize

from cari_lib.datasets import Rows
from cari_lib.datasets.mnist import SHIFTS, SIDE, shift_images
from cari_lib.methods.csg import PlainAutoencoder
from cari_lib.robustness import evaluate
from cari_lib.training import Fit

PLACES = SHIFTS["train"][:2]  # of a zero, and of a one
PENALTIES = np.logspace(-3, 3, 7)


def ink_by_column(features: np.ndarray) -> np.ndarray:
    return features.reshape(-1, SIDE, SIDE).sum(axis=1)


def centre_of_ink(features: np.ndarray) -> np.ndarray:
    ink = ink_by_column(features)
    return ink @ np.arange(SIDE) / ink.sum(axis=1)


def score_rows(fits: Sequence[Fit]) -> pd.DataFrame:
    """Each run's test scores, in the columns of `load_results`."""
    return pd.DataFrame(
        {"dataset": fit.run.data.name, "task": "", "method": fit.run.method.name}
        | {"mode": "standard", "norm": "", "beta": 0.0, "seed": fit.run.seed, "split": split}
        | {"metric": metric, "value": value, "epoch": fit.best_epoch}
        for fit in fits
        for split, rows in fit.run.data.tests.items()
        for metric, value in evaluate(fit, rows).items()
    )


def answers_by_shift(fit: Fit, centred: Rows, shifts: Sequence[int]) -> pd.DataFrame:
    """For each digit and shift, the share of the images that are called a one."""
    model, rows = fit.require_networks(), []
    for shift in shifts:
        x = torch.tensor(shift_images(centred.features, shift)).to(model.steps)
        answers = model(x).argmax(dim=1).cpu().numpy()
        rows += [
            {"method": fit.run.method.name, "seed": fit.run.seed, "shift": shift, "digit": digit}
            | {"value": answers[centred.labels == digit].mean()}
            for digit in (0, 1)
        ]
    return pd.DataFrame(rows)


@torch.no_grad()
def latents(model: PlainAutoencoder, features: np.ndarray) -> dict[str, np.ndarray]:
    """The means of s and v, each rows x units."""
    _, middle, s = model.layers(model.embed(torch.tensor(features).to(model.steps)))
    return {"s": s.cpu().numpy(), "v": middle[:, : model.settings.variation_size].cpu().numpy()}


@torch.no_grad()
def recombine(model: PlainAutoencoder, s_from: np.ndarray, v_from: np.ndarray) -> np.ndarray:
    """Decode the s of some images together with the v of others."""
    z = np.hstack([latents(model, s_from)["s"], latents(model, v_from)["v"]])
    return model.decoder(torch.tensor(z).to(model.steps)).cpu().numpy()


def donors(centred: Rows, pairs: int) -> tuple[np.ndarray, np.ndarray]:
    """The first zeros and as many ones, with each one's training shift.

    Rolling either array by half its length pairs each image with one of the other class.
    """
    zeros, ones = (centred.features[centred.labels == digit] for digit in (0, 1))
    pairs = min(pairs, len(zeros), len(ones))
    return np.concatenate([zeros[:pairs], ones[:pairs]]), np.repeat(PLACES, pairs)


def likeness(decoded: np.ndarray, images: np.ndarray, shifts: np.ndarray) -> pd.Series:
    """How often a decoded image is most like either donor's digit, in either donor's place.

    `images` and `shifts` are the s donors', from `donors`. Likeness is the cosine, since a distance
    would count any faint image as a one.
    """
    rolls = {"s": 0, "v": len(images) // 2}
    cosines = {}
    for digit, place in product(rolls, rolls):
        ideal = shift_images(np.roll(images, rolls[digit], axis=0), np.roll(shifts, rolls[place]))
        cosines[digit, place] = (normalize(ideal) * normalize(decoded)).sum(axis=1)
    nearest = np.argmax(list(cosines.values()), axis=0)
    return pd.Series(
        {pair: (nearest == number).mean() for number, pair in enumerate(cosines)}
    ).rename_axis(["digit", "place"])


def at_every_shift(centred: Rows, shifts: Sequence[int]) -> tuple[Rows, np.ndarray]:
    """Each image at each shift in turn, so that the shift says nothing about the label."""
    rows = centred[np.arange(len(centred)).repeat(len(shifts))]
    moved_by = np.tile(shifts, len(centred))
    return Rows(shift_images(rows.features, moved_by), rows.ids, rows.labels), moved_by


def probe(values: np.ndarray, labels: np.ndarray, shifts: np.ndarray) -> dict[str, float]:
    """Fit linear read-outs to the first half of the rows, and score them on the second.

    The digit is scored by accuracy, and the shift by the share of its variance that is explained.
    """
    half, values = len(values) // 2, values.astype(float)
    tasks = {"digit": (RidgeClassifierCV, labels), "shift": (RidgeCV, shifts)}
    return {
        name: make_pipeline(StandardScaler(), reader(PENALTIES))
        .fit(values[:half], truth[:half])
        .score(values[half:], truth[half:])
        for name, (reader, truth) in tasks.items()
    }
