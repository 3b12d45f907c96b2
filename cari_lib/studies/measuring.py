"""Train one stack of trials, and turn each into a record as it finishes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import torch

from cari_lib.datasets import Dataset, Rows
from cari_lib.helpers.devices import describe_device, one_thread, resolve_device
from cari_lib.methods.method import Method, Networks
from cari_lib.robustness.evaluation import (
    against_truth,
    encode,
    evaluate,
    log_probabilities,
)
from cari_lib.studies.baselines import Baseline, Predictor
from cari_lib.studies.dependence import distance_correlations, permutation_null
from cari_lib.studies.records import FORMAT, Record, code_version
from cari_lib.studies.trials import Scoring, Trial, load_data
from cari_lib.training import Fit, Run, train_stack
from cari_lib.training.metrics import score_logits

DEPENDENCE_ROWS = 1000  # the estimator's bias depends on the rows, so all runs use equally many
PERMUTATIONS = 3

Scores = dict[str, dict[str, list[Any]]]  # split -> metric -> one value, or one for each attack


def measure_stack(trials: Sequence[Trial], device: str) -> Iterator[Record]:
    where, datasets = resolve_device(device), load_data(trials)
    with one_thread():
        if isinstance(trials[0].method, Baseline):
            yield from map(_measure_baseline, trials, datasets)
        else:
            yield from _measure_methods(trials, datasets, where)


def _measure_methods(
    trials: Sequence[Trial], datasets: Sequence[Dataset], device: torch.device
) -> Iterator[Record]:
    trial_of = {}
    for trial, data in zip(trials, datasets, strict=True):
        assert isinstance(trial.method, Method)
        trial_of[Run(trial.method, data, trial.seed)] = trial
    curves: dict[Run, list[Scores]] = {run: [] for run in trial_of}

    def watch(fit: Fit, networks: Callable[[], Networks]) -> None:
        scoring = trial_of[fit.run].scoring
        if scoring.every_epoch and fit.epochs % scoring.period == 0:
            curves[fit.run].append(_score(replace(fit, networks=networks()), scoring))

    for fit in train_stack(list(trial_of), device, watch):
        trial, data = trial_of[fit.run], fit.run.data
        outcome: Record = {"failure": fit.failure, "epochs": fit.epochs}
        if not fit.failure:
            validation = fit.history["validation_score"]
            outcome |= {
                "best_epoch": fit.best_epoch,
                "validation_score": round(validation[fit.best_epoch - 1], 6),
                "code_spread": _round(encode(fit, data.validation).var(axis=0).mean() ** 0.5),
                "scores": _score(fit, trial.scoring),
            }
            if trial.scoring.every_epoch:
                period = trial.scoring.period
                outcome["curve"] = curves[fit.run]
                outcome["validation_curve"] = list(map(_round, validation[period - 1 :: period]))
        yield _record(trial, data, describe_device(device), fit.seconds, outcome)


def _score(fit: Fit, scoring: Scoring) -> Scores:
    scores: Scores = {}
    for split, rows in _splits(fit.run.data, scoring).items():
        results = [evaluate(fit, rows, attack) for attack in (None, *scoring.attacks)]
        if rows.truth is not None:
            results.append(against_truth(log_probabilities(fit, rows), rows))
        if scoring.dependence:
            results.append(_dependence(fit, rows[:DEPENDENCE_ROWS]))
        for metric, value in (item for result in results for item in result.items()):
            scores.setdefault(split, {}).setdefault(metric, []).append(_round(value))
    return scores


def _dependence(fit: Fit, rows: Rows) -> dict[str, float]:
    code = encode(fit, rows)
    found = distance_correlations(code, rows.factors)
    null = permutation_null(code, rows.factors, permutations=PERMUTATIONS, seed=fit.run.seed)
    return {f"dcor_{name}": value for name, value in found.items()} | {
        f"null_dcor_{name}": values.mean() for name, values in null.items()
    }


def evaluate_baseline(predict: Predictor, rows: Rows) -> dict[str, float]:
    """What `evaluate` gives without an attack, and `against_truth` if the rows know it."""
    log_p = np.log(predict(rows).clip(min=1e-300))
    scores = score_logits(torch.tensor(log_p.T)[None], torch.tensor(rows.labels)[None])
    return scores if rows.truth is None else scores | against_truth(log_p, rows)


def _measure_baseline(trial: Trial, data: Dataset) -> Record:
    assert isinstance(trial.method, Baseline)
    started = time.perf_counter()
    predict = trial.method.fit(data.train, data.schema, trial.seed)
    seconds = time.perf_counter() - started
    scores = {
        split: {name: [_round(value)] for name, value in evaluate_baseline(predict, rows).items()}
        for split, rows in _splits(data, trial.scoring).items()
    }
    validation_score = round(evaluate_baseline(predict, data.validation)["auc"], 6)
    outcome = {"failure": None, "validation_score": validation_score, "scores": scores}
    return _record(trial, data, "cpu", seconds, outcome)


def _splits(data: Dataset, scoring: Scoring) -> dict[str, Rows]:
    return {**data.tests, **({"train": data.train} if scoring.on_training_rows else {})}


def _record(trial: Trial, data: Dataset, device: str, seconds: float, outcome: Record) -> Record:
    return {
        "format": FORMAT,
        "key": trial.key(data),
        **trial.describe(),
        "digest": data.digest,
        "warnings": list(data.warnings),
        "commit": code_version(),
        "device": device,
        "finished": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seconds": round(seconds, 2),
        **outcome,
    }


def _round(value: float) -> float:
    return round(float(value), 4)
