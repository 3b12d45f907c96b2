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
from cari_lib.methods import Method, Model
from cari_lib.robustness.evaluation import encode, evaluate, logits_of
from cari_lib.studies.baselines import Baseline, Predictor
from cari_lib.studies.dependence import distance_correlations, permutation_null
from cari_lib.studies.records import FORMAT, Record, code_version
from cari_lib.studies.sources import library_edits, probe
from cari_lib.studies.trials import Job, Scoring, load_data
from cari_lib.training import Fit, Run, score_logits, train_stack
from cari_lib.training.compiling import Graphs

DEPENDENCE_ROWS = 1000  # the estimator's bias depends on the rows, so all runs use equally many
PERMUTATIONS = 3

Scores = dict[str, dict[str, list[Any]]]  # split -> metric -> one value, or one for each attack


OnFit = Callable[[Fit], object]


def measure_stack(
    jobs: Sequence[Job], device: str, graphs: Graphs | None = None, on_fit: OnFit | None = None
) -> Iterator[Record]:
    where, datasets = resolve_device(device), load_data([job.trial for job in jobs])
    for job, data in zip(jobs, datasets, strict=True):
        if data.digest != job.digest:
            raise RuntimeError(
                f"{job.trial.dataset} gave other data than when the study began. A loader must "
                "depend on its seed alone, and every worker needs the same CARI_DATA."
            )
    with one_thread():
        if isinstance(jobs[0].method, Baseline):
            yield from map(_measure_baseline, jobs, datasets)
        else:
            yield from _measure_methods(jobs, datasets, where, graphs, on_fit)


def require_same_code(job: Job) -> None:
    """On a worker, which may have imported another version of the method than the study has."""
    method, identity = job.method, job.identity
    same = library_edits(type(method)) == job.edits and method.revision == identity["revision"]
    if same and isinstance(method, Method) and job.computed:
        computed = probe(method, *load_data([job.trial]))
        same = len(computed) == len(job.computed)
        same = same and np.allclose(computed, job.computed, rtol=1e-3, atol=1e-6, equal_nan=True)
    if not same:
        raise RuntimeError(
            f"a worker has other code for {method.name} than the study. Give every worker the same "
            "version of cari_lib and of your modules, and restart it after an edit. A change made "
            "in a notebook reaches the workers only as a subclass."
        )


def _measure_methods(
    jobs: Sequence[Job],
    datasets: Sequence[Dataset],
    device: torch.device,
    graphs: Graphs | None,
    on_fit: OnFit | None,
) -> Iterator[Record]:
    job_of = {}
    for job, data in zip(jobs, datasets, strict=True):
        assert isinstance(job.method, Method)
        job_of[Run(job.method, data, job.trial.seed)] = job
    curves: dict[Run, list[Scores]] = {run: [] for run in job_of}

    def watch(fit: Fit, networks: Callable[[], Model]) -> None:
        scoring = job_of[fit.run].trial.scoring
        if scoring.every_epoch and fit.epochs % scoring.period == 0:
            curves[fit.run].append(_score(replace(fit, networks=networks()), scoring))

    for fit in train_stack(list(job_of), device, watch, graphs):
        trial, data = job_of[fit.run].trial, fit.run.data
        if on_fit:
            on_fit(fit)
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
        yield _record(job_of[fit.run], data, describe_device(device), fit.seconds, outcome)


def _score(fit: Fit, scoring: Scoring) -> Scores:
    scores: Scores = {}
    for split, rows in _splits(fit.run.data, scoring).items():
        results = [evaluate(fit, rows, attack) for attack in (None, *scoring.attacks)]
        if rows.truth is not None:
            results.append(
                against_truth(logits_of(fit, rows).log_softmax(dim=1).cpu().numpy(), rows)
            )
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


def against_truth(log_p: np.ndarray, rows: Rows) -> dict[str, float]:
    """The log-loss, and the mean total-variation distance from p(y | parents)."""
    return {
        "loss": -log_p[np.arange(len(rows)), rows.labels].mean(),
        "distance": np.abs(np.exp(log_p) - rows.truth).sum(axis=1).mean() / 2,
    }


def evaluate_baseline(predict: Predictor, rows: Rows) -> dict[str, float]:
    """What `evaluate` gives without an attack, and `against_truth` if the rows know it."""
    log_p = np.log(predict(rows).clip(min=1e-300))
    scores = score_logits(torch.tensor(log_p), torch.tensor(rows.labels))
    return scores if rows.truth is None else scores | against_truth(log_p, rows)


def _measure_baseline(job: Job, data: Dataset) -> Record:
    trial = job.trial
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
    return _record(job, data, "cpu", seconds, outcome)


def _splits(data: Dataset, scoring: Scoring) -> dict[str, Rows]:
    return {**data.tests, **({"train": data.train} if scoring.on_training_rows else {})}


def _record(job: Job, data: Dataset, device: str, seconds: float, outcome: Record) -> Record:
    return {
        "format": FORMAT,
        "key": job.key,
        **job.identity,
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
