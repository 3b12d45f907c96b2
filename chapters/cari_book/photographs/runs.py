"""The runs that the chapter on photographs makes on its own page, and their explanations."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from cari_book.photographs.explanations import find_patches, lime_weights
from cari_lib.datasets import Dataset, backbone
from cari_lib.datasets.albums import FeatureDataset, Split
from cari_lib.finetuning import finetune, score_images
from cari_lib.helpers.checks import check_choice
from cari_lib.helpers.devices import resolve_device
from cari_lib.methods import CE
from cari_lib.robustness.evaluation import evaluate, score_logits
from cari_lib.studies.baselines import Majority
from cari_lib.studies.photographs import SCHEDULES, DenseLogistic, heads
from cari_lib.studies.selection import CELL
from cari_lib.training import Run, train

PICTURED = ("ce", "csg-ind", "mdd", "csg-da")  # the pairs in the poster's pictures
SEEDS_AT_ONCE = 3  # each has its own copy of the features
FOLDER_BATCH, FOLDER_STEPS = 32, 300

# The CSG authors' for PACS, but for a third of their batch and one more layer.
FINETUNING = {
    "learning_rate": 5e-5,
    "weight_decay": 5e-4,
    "batch_size": 32,
    "max_epochs": 40,
    "hidden_size": 1024,
    "middle_size": 1024,
    "code_size": 512,
}


class Outcome(NamedTuple):
    """Rows as in `results.csv`, the first seed's pictured networks, and what failed."""

    rows: pd.DataFrame
    models: dict[str, Any]
    failures: list[str]


class Explanation(NamedTuple):
    pixels: np.ndarray
    patches: np.ndarray
    label: int
    weights: np.ndarray  # models x patches
    probabilities: np.ndarray  # models x classes, for the whole image


def pick_methods(names: object, default: Sequence[str]) -> list[str]:
    """From "all", a list, or names with commas between."""
    known = list(heads())
    if names is None or names == "all":
        return list(default if names is None else known)
    names = names if isinstance(names, list) and names else str(names).split(",")
    chosen = [str(name).strip() for name in names]
    for name in chosen:
        check_choice("method", name, known)
    return [name for name in known if name in chosen]


def frozen_schedule(split: Split) -> dict[str, int]:
    """A benchmark's own. A folder gets about `FOLDER_STEPS` steps, in 6 to 100 epochs."""
    epochs = math.ceil(FOLDER_STEPS / math.ceil(len(split.train) / FOLDER_BATCH))
    usual = {"batch_size": FOLDER_BATCH, "max_epochs": min(max(epochs, 6), 100)}
    return SCHEDULES.get(split.album.name, usual)


def _rows(
    dataset: str, task: str, method: str, seed: int, scores: Mapping[str, Mapping[str, float]]
) -> list[tuple[Any, ...]]:
    return [
        (dataset, task, method, "standard", "", 0.0, seed, split, metric, value)
        for split, metrics in scores.items()
        for metric, value in metrics.items()
    ]


def _frame(rows: list[tuple[Any, ...]], variant: str = "") -> pd.DataFrame:
    return pd.DataFrame(rows, columns=[*CELL, "value"]).assign(variant=variant)


def compare_frozen(
    methods: Sequence[CE], load: Callable[[int], Dataset], task: str, seeds: int, device: str
) -> Outcome:
    """Train the methods and the trivial baselines on each seed's rows, and score the last epoch."""
    rows, models, failures = [], {}, []
    for first in range(0, seeds, SEEDS_AT_ONCE):
        datasets = {seed: load(seed) for seed in range(seeds)[first : first + SEEDS_AT_ONCE]}
        runs = [Run(method, data, seed) for seed, data in datasets.items() for method in methods]
        for fit in train(runs, device=device):
            name, data, seed = fit.run.method.name, fit.run.data, fit.run.seed
            if fit.failure:
                failures.append(f"{name}, seed {seed}: {fit.failure}")
                continue
            scores = {split: evaluate(fit, test) for split, test in data.tests.items()}
            rows += _rows(data.name, task, name, seed, scores)
            if seed == 0 and name in PICTURED:
                models[name] = fit.networks
        for seed, data in datasets.items():
            for baseline in (Majority(), DenseLogistic()):
                predict, scores = baseline.fit(data.train, data.schema), {}
                for split, test in data.tests.items():
                    logits = torch.tensor(predict(test).T).clamp_min(1e-300).log()
                    scores[split] = score_logits(logits[None], torch.tensor(test.labels)[None])
                rows += _rows(data.name, task, baseline.name, seed, scores)
    return Outcome(_frame(rows), models, failures)


def compare_finetuned(
    methods: Sequence[CE],
    load: Callable[[int], Split],
    task: str,
    seeds: int,
    side: int,
    device: str,
) -> Outcome:
    """The same, end to end. Each run starts from a fresh copy of the backbone."""
    rows, models, failures = [], {}, []
    for seed in range(seeds):
        split = load(seed)
        name, labels = split.album.name, torch.tensor(split.album.labels)
        logits = labels[split.train].bincount().log()[None, :, None].expand(-1, -1, len(split.test))
        scores = score_logits(logits, labels[split.test][None])
        rows += _rows(name, task, Majority.name, seed, {"ood": scores})
        for method in methods:
            try:
                networks, _ = finetune(
                    method, split, backbone.load_backbone(), seed, side=side, device=device
                )
            except FloatingPointError as error:
                failures.append(f"seed {seed}, {error}")
                continue
            scores = score_images(networks, split, split.test, side)
            rows += _rows(name, task, method.name, seed, {"ood": scores})
            if seed == 0 and method.name in PICTURED:
                models[method.name] = networks
    return Outcome(_frame(rows, "finetuned"), models, failures)


def as_features(data: FeatureDataset, device: str) -> Callable[[Tensor], Tensor]:
    """From normalised images to rows like those of `data`."""
    where = resolve_device(device)
    network, centre = backbone.load_backbone().freeze().to(where), torch.tensor(data.centre)
    return lambda images: (network(images.to(where)).cpu() - centre) / data.spread


def first_of_each_class(labels: np.ndarray, count: int) -> np.ndarray:
    """Places chosen by a rule that sees no prediction: the first image of the first classes."""
    return np.unique(labels, return_index=True)[1][:count]


def explain(
    models: Sequence[Any],
    pixels: np.ndarray,
    label: int,
    samples: int,
    as_rows: Callable[[Tensor], Tensor] = lambda images: images.flatten(1),
) -> Explanation:
    """LIME for the probability of the true class, so that all models answer one question."""

    @torch.no_grad()
    def probabilities(images: Tensor) -> Tensor:
        x = as_rows(images).T[None].to(next(models[0].parameters()))
        logits = torch.cat([model.head(model.encode(x)[2]) for model in models])
        return logits.softmax(dim=1).cpu()  # models x classes x images

    patches = find_patches(pixels)
    weights = lime_weights(lambda batch: probabilities(batch)[:, label].T, pixels, patches, samples)
    whole = probabilities(backbone.normalise(torch.tensor(pixels)[None]))[..., 0]
    return Explanation(pixels, patches, int(label), weights, whole.numpy())
