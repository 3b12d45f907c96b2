"""Train every method on every split, and lay the scores out as the book's result rows."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from cari_lib.datasets.dataset import Rows
from cari_lib.footprint import find_footprint
from cari_lib.helpers.devices import one_thread
from cari_lib.methods import Method
from cari_lib.methods.causal import Causal
from cari_lib.robustness.evaluation import evaluate, logits_of
from cari_lib.studies.baselines import Baseline
from cari_lib.studies.measuring import evaluate_baseline
from cari_lib.studies.selection import CELL
from cari_lib.tabular.reading.names import quoted
from cari_lib.tabular.report.attacks import attack_curve, choose_attack
from cari_lib.tabular.report.problem import LabelledTable
from cari_lib.tabular.report.splits import Split, make_data
from cari_lib.tabular.report.traps import Caution
from cari_lib.training import Run, train

COLUMNS = [*CELL, "value", "attack", "space"]
NO_ATTACK = {"norm": "", "beta": 0.0, "attack": "", "space": ""}


class Measurements(NamedTuple):
    """`predictions` has a row for each method, task, seed and test row, with `p0`, `p1`, ...

    `chosen_settings` has one for each method, task and seed, with `setting`, `epoch` and
    `saw_target_inputs`.
    """

    results: pd.DataFrame
    cautions: list[Caution]
    predictions: pd.DataFrame
    chosen_settings: pd.DataFrame


def measure(
    problem: LabelledTable,
    plans: Mapping[str, Sequence[Split]],
    methods: Mapping[str, Method | Baseline],
    radii: Sequence[float],
    device: torch.device,
    progress: bool,
) -> Measurements:
    """The rows, with `dataset` left empty, and a warning for each run that has none."""
    rows, cautions, predictions, chosen = [], [], [], []
    bar = tqdm(total=len(plans) * len(methods), unit="method", disable=not progress)
    with one_thread(), threadpool_limits(1), bar:
        for task, splits in plans.items():
            seeds = _Seeds(problem, splits, task)
            for label, method in methods.items():
                place = {"task": task, "method": label, "mode": method.mode}
                place["split"] = "ood" if task else "iid"
                if reason := seeds.why_not(method):
                    found = f"The method {quoted([label])} {reason}."
                    cautions.append(Caution("not run", "", found, "It has no scores there."))
                else:
                    scores = seeds.score(method, () if task else radii, device)
                    rows += [NO_ATTACK | place | row for row in scores]
                for seed, (probabilities, epoch) in seeds.kept.items():
                    run = {"method": label, "split": place["split"], "task": task, "seed": seed}
                    test = splits[seed].test
                    predictions.append(_predictions(run, test, problem.labels[test], probabilities))
                    chosen.append(run | {"setting": "", "epoch": epoch, "saw_target_inputs": False})
                seeds.kept.clear()
                bar.update()
            cautions += seeds.cautions
    results = pd.DataFrame(rows, columns=COLUMNS).dropna(subset="value")
    names = dict.fromkeys(("method", "split", "task"), "category")
    return Measurements(
        results.reset_index(drop=True),
        list(dict.fromkeys(cautions)),
        pd.concat(predictions, ignore_index=True).astype(names | {"seed": "int16"}),
        pd.DataFrame(chosen).astype({"epoch": "Int64"}),
    )


def _predictions(
    run: Mapping[str, Any], rows: np.ndarray, labels: np.ndarray, probabilities: np.ndarray
) -> pd.DataFrame:
    columns = {f"p{number}": p for number, p in enumerate(probabilities.astype(np.float32).T)}
    return pd.DataFrame(
        {**run, "row": rows.astype(np.int32), "label": labels.astype(np.int16), **columns}
    )


class _Seeds:
    """Every seed's data for one task."""

    def __init__(self, problem: LabelledTable, splits: Sequence[Split], task: str) -> None:
        self.data, self.tests, preprocessors = zip(
            *(make_data(problem, split) for split in splits), strict=True
        )
        self.attacks = list(map(choose_attack, preprocessors, (data.train for data in self.data)))
        self.task = task
        self.kept: dict[int, tuple[np.ndarray, int | None]] = {}
        self.cautions: list[Caution] = []

    def why_not(self, method: Method | Baseline) -> str | None:
        if isinstance(method, Causal) and not all(data.schema.features for data in self.data):
            return "needs a column of numbers or of few categories"
        return None

    def score(
        self, method: Method | Baseline, radii: Sequence[float], device: torch.device
    ) -> Iterator[dict[str, Any]]:
        if isinstance(method, Baseline):
            for seed, (data, test) in enumerate(zip(self.data, self.tests, strict=True)):
                predict = method.fit(data.train, data.schema, seed)
                self.kept[seed] = predict(test), None
                yield from _rows(evaluate_baseline(predict, test), seed=seed)
            return
        if isinstance(method, Causal) and not self.task:
            self._check_assumptions(self.data[0].train)
        runs = [Run(method, data, seed) for seed, data in enumerate(self.data)]
        for seed, fit in enumerate(train(runs, device=device, progress=False)):
            if fit.failure:
                without = f" without {quoted([self.task])}" * bool(self.task)
                found = f"Seed {seed} of {quoted([method.name])} failed{without}: {fit.failure}."
                self.cautions.append(Caution("failed run", "", found, "The tables leave it out."))
                continue
            test, attack = self.tests[seed], self.attacks[seed]
            self.kept[seed] = logits_of(fit, test).softmax(dim=1).cpu().numpy(), fit.best_epoch
            yield from _rows(evaluate(fit, test), seed=seed)
            threat = {"norm": attack.norm, "attack": attack.kind, "space": attack.space}
            for beta, scores in attack_curve(fit, test, attack, radii) if radii else ():
                yield from _rows(scores, seed=seed, beta=beta, **threat)

    def _check_assumptions(self, rows: Rows) -> None:
        if doubts := find_footprint(rows.features, rows.labels, rows.environment).warnings:
            found = f"On the first seed's rows, the causal method warns: {'. Also, '.join(doubts)}."
            action = "Its scores stand as measured, but do not show that it found the causes."
            self.cautions.append(Caution("assumption", "", found, action))


def _rows(scores: Mapping[str, float], **place: Any) -> Iterator[dict[str, Any]]:
    return (place | {"metric": name, "value": round(value, 4)} for name, value in scores.items())
