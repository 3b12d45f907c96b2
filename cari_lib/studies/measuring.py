"""Train one stack of trials, and turn each into a record as it finishes."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from statistics import fmean, median_high
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from cari_lib.datasets import Dataset, Rows
from cari_lib.helpers.devices import describe_device, one_thread, resolve_device
from cari_lib.methods import Method, Model
from cari_lib.robustness.evaluation import encode, evaluate, logits_of
from cari_lib.studies.baselines import Baseline, Predictor
from cari_lib.studies.dependence import distance_correlations, permutation_null
from cari_lib.studies.held_out import environment_folds, judged_on
from cari_lib.studies.records import FORMAT, Record, code_version
from cari_lib.studies.sources import library_edits, probe
from cari_lib.studies.trials import Job, Scoring, Trial, load_data
from cari_lib.training import Fit, Run, score_logits, train, train_stack
from cari_lib.training.compiling import Graphs

DEPENDENCE_ROWS = 1000  # the estimator's bias depends on the rows, so all runs use equally many
PERMUTATIONS = 3

Scores = dict[str, dict[str, list[Any]]]  # split -> metric -> one value, or one for each attack
OnTrial = Callable[[Trial, Fit | Predictor], object]


def measure_stack(
    jobs: Sequence[Job],
    device: str,
    graphs: Graphs | None = None,
    on_trial: OnTrial | None = None,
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
            with threadpool_limits(1, "openmp"):  # a limit that each thread must set for itself
                yield from map(partial(_measure_baseline, on_trial=on_trial), jobs, datasets)
        else:
            yield from _measure_methods(jobs, datasets, where, graphs, on_trial)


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
    on_trial: OnTrial | None,
) -> Iterator[Record]:
    selection, runs = jobs[0].trial.selection, []
    judged = {data: judged_on(data, selection) for data in datasets}
    for job, data in zip(jobs, datasets, strict=True):
        assert isinstance(job.method, Method)
        runs.append(Run(job.method, judged[data], job.trial.seed))
    left_out = _leave_one_out(runs, device) if selection == "leave_one_out" else {}
    job_of = dict(zip(left_out or runs, jobs, strict=True))
    curves: dict[Run, list[Scores]] = {run: [] for run in job_of}

    def watch(fit: Fit, networks: Callable[[], Model]) -> None:
        scoring = job_of[fit.run].trial.scoring
        if scoring.every_epoch and fit.epochs % scoring.period == 0:
            curves[fit.run].append(_score(replace(fit, networks=networks()), scoring))

    for fit in train_stack(list(job_of), device, watch, graphs):
        trial, data = job_of[fit.run].trial, fit.run.data
        folds = left_out.get(fit.run, [fit])
        if failure := next((fold.failure for fold in folds if fold.failure), None):
            fit = replace(fit, failure=failure, networks=None)
        if on_trial:
            on_trial(trial, fit)
        outcome: Record = {"failure": fit.failure, "epochs": fit.epochs}
        if not fit.failure:
            validation = fit.history["validation_score"]
            scores = [fold.history["validation_score"][fold.best_epoch - 1] for fold in folds]
            outcome |= {
                "best_epoch": fit.best_epoch,
                "validation_score": round(fmean(scores), 6),
                "code_spread": _round(encode(fit, data.validation).var(axis=0).mean() ** 0.5),
                "scores": _score(fit, trial.scoring),
            }
            if trial.scoring.every_epoch:
                period = trial.scoring.period
                outcome["curve"] = curves[fit.run]
                outcome["validation_curve"] = list(map(_round, validation[period - 1 :: period]))
        yield _record(job_of[fit.run], data, describe_device(device), fit.seconds, outcome)


def _leave_one_out(runs: Sequence[Run], device: torch.device) -> dict[Run, list[Fit]]:
    """Each run, made to last for its folds' median best epoch, with the fits of those folds."""
    folds = {data: environment_folds(data) for data in {run.data for run in runs}}
    inner = [replace(run, data=fold) for run in runs for fold in folds[run.data]]
    fits, final = iter(train(inner, device=device, progress=False, compile=False)), {}
    for run in runs:
        own = [next(fits) for _ in folds[run.data]]
        epochs = max(median_high(fit.best_epoch for fit in own), 1)
        final[replace(run, method=replace(run.method, max_epochs=epochs, keep_last=True))] = own
    return final


def _score(fit: Fit, scoring: Scoring) -> Scores:
    scores: Scores = {}
    for split, rows in _splits(fit.run.data, scoring).items():
        attacked = [evaluate(fit, rows, attack) for attack in scoring.attacks]
        # A model may have a certificate against only some attacks. None keeps the others' places.
        blanks = {metric: None for result in attacked for metric in result}
        results: list[dict[str, Any]] = [evaluate(fit, rows)]
        for attack, result in zip(scoring.attacks, attacked, strict=True):
            results.append(blanks | result if attack.certify else result)
        if rows.truth is not None:
            results.append(
                against_truth(logits_of(fit, rows).log_softmax(dim=1).cpu().numpy(), rows)
            )
        if scoring.dependence:
            results.append(_dependence(fit, rows[:DEPENDENCE_ROWS]))
        for metric, value in (item for result in results for item in result.items()):
            values = scores.setdefault(split, {}).setdefault(metric, [])
            values.append(None if value is None else _round(value))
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


def _measure_baseline(job: Job, data: Dataset, on_trial: OnTrial | None) -> Record:
    trial = job.trial
    assert isinstance(trial.method, Baseline)
    started = time.perf_counter()
    predict = trial.method.fit(data.train, data.schema, trial.seed)
    seconds = time.perf_counter() - started
    scores = {
        split: {name: [_round(value)] for name, value in evaluate_baseline(predict, rows).items()}
        for split, rows in _splits(data, trial.scoring).items()
    }
    if on_trial:
        on_trial(trial, predict)
    judged = [(predict, judged_on(data, trial.selection).validation)]
    if trial.selection == "leave_one_out":
        judged = [
            (trial.method.fit(fold.train, data.schema, trial.seed), fold.validation)
            for fold in environment_folds(data)
        ]
    score = fmean(evaluate_baseline(*pair)["auc"] for pair in judged)
    outcome = {"failure": None, "validation_score": round(score, 6), "scores": scores}
    return _record(job, data, "cpu", seconds, outcome)


def _splits(data: Dataset, scoring: Scoring) -> dict[str, Rows]:
    return {**data.tests, **({"train": data.train} if scoring.on_training_rows else {})}


def _record(job: Job, data: Dataset, device: str, seconds: float, outcome: Record) -> Record:
    return {
        "format": FORMAT,
        "key": job.key,
        **job.identity,
        "digest": job.digest,
        "warnings": list(data.warnings),
        "commit": code_version(),
        "device": device,
        "finished": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "seconds": round(seconds, 2),
        **outcome,
    }


def _round(value: float) -> float:
    return round(float(value), 4)
