"""The methods of a report, each with three settings that suit a table of any size."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cari_lib.helpers.checks import check_choice
from cari_lib.methods import (
    CDAN,
    CSG,
    CSGDA,
    DAN,
    DANN,
    IB,
    IRM,
    MDD,
    METHODS,
    Base,
    Contrast,
    CSGInd,
    GroupDRO,
    Method,
    Oracle,
)
from cari_lib.studies.baselines import Baseline, Boosting, Logistic, Majority
from cari_lib.tabular.estimators.csg import CSGClassifier, settings_of
from cari_lib.tabular.reading.options import as_list

Search = dict[str, Method | Baseline]  # a method's settings, by their descriptions

FEWEST_STEPS, MOST_STEPS = 5, 24  # in an epoch
PATIENCE, LEARNING_RATE = 7, 0.01  # few large steps, since each has a fixed cost

BASELINES = {kind.name: kind for kind in (Majority, Logistic, Boosting)}
GENERATIVE, ALIGNING = (CSG, CSGInd, CSGDA), (DANN, DAN, CDAN, MDD)
# The others are baselines for pixels, or need more than a table gives.
NETWORKS = {
    name: kind
    for name, kind in METHODS.items()
    if kind in GENERATIVE + ALIGNING or (issubclass(kind, Base) and kind not in (Contrast, Oracle))
}
# The first line that fits a method names the setting to vary, and multiples of its default.
TUNED: list[tuple[Any, str, tuple[float, ...]]] = [
    (Logistic, "c", (1, 0.1, 0.01)),
    (Boosting, "leaves", (1, 1 / 4, 1 / 8)),
    (IB, "kl_weight", (1, 10, 100)),
    (IRM, "penalty_weight", (1, 0.1, 0.01)),
    (GroupDRO, "step_size", (1, 10, 100)),
    ((CSGDA, *ALIGNING), "adaptation_weight", (1, 10, 100)),
    (Method, "learning_rate", (1, 3, 0.3)),
]


def choose_methods(asked: Any, rows: int, environments: int, max_epochs: int) -> dict[str, Search]:
    """The baselines, then the methods asked for, each under its label in the tables."""
    if asked is None:
        asked = ["base", "cari", "csg-ind", *["causal"] * (environments > 1)]
    pairs = asked.items() if isinstance(asked, Mapping) else ((None, m) for m in as_list(asked))
    schedule, chosen = _schedule(rows, max_epochs), dict[str, Search]()
    for label, entry in pairs:
        search = _search(entry, schedule)
        method = next(iter(search.values()))
        label = str(label or method.name + " (robust)" * (method.mode == "robust"))
        if label in chosen:
            raise ValueError(
                f"two methods are called {label!r}; pass methods as a dict, from a name for each "
                "to the method"
            )
        chosen[label] = search
    return {name: _search(name, schedule) for name in BASELINES} | chosen


def _search(entry: Any, schedule: dict[str, Any]) -> Search:
    if isinstance(entry, str):
        check_choice("method", entry, [*BASELINES, *NETWORKS])
        entry = BASELINES.get(entry) or NETWORKS[entry]
    if isinstance(entry, type) and issubclass(entry, Method | Baseline):
        return _varied(entry() if issubclass(entry, Baseline) else _for_tables(entry, schedule))
    given = list(entry) if isinstance(entry, list | tuple) else [entry]
    if len(set(map(type, given))) != 1 or not isinstance(given[0], Method | Baseline):
        raise ValueError(
            f"methods holds {entry!r}, which is not a method. Give one of {', '.join(NETWORKS)}, "
            "what register_loss or register_classifier returns, or a list of one method's settings."
        )
    if len(given) == 1:
        return {"as given": given[0]}
    return {f"number {place} as given": method for place, method in enumerate(given, start=1)}


def _varied(method: Any) -> Search:
    for kind, name, multiples in TUNED:
        if isinstance(method, kind) and (default := getattr(method, name)):
            values = [
                round(default * m) if isinstance(default, int) else float(f"{default * m:.6g}")
                for m in multiples
            ]
            return {f"{name}={value:g}": replace(method, **{name: value}) for value in values}
    return {"default": method}


def _for_tables(kind: Any, schedule: dict[str, Any]) -> Method:
    if kind in GENERATIVE + ALIGNING:  # whose defaults are for pixels
        variant = kind.name if kind in GENERATIVE else CSG.name
        csg = replace(settings_of(CSGClassifier(variant=variant)), **schedule)
        if kind in GENERATIVE:
            return csg
        shared = ("hidden_size", "middle_size", "code_size", "activation", "code_activation")
        own = {name: getattr(csg, name) for name in shared}
        own |= {"adversary_size": csg.hidden_size} if issubclass(kind, DANN) else {}
        own |= {} if kind is DAN else {"warm_up_steps": FEWEST_STEPS}
        return kind(adaptation_weight=0.01, **own, **schedule)
    if kind.learning_rate != Method.learning_rate:
        schedule = schedule | {"learning_rate": kind.learning_rate}
    if issubclass(kind, IRM):  # so that no epoch that can be kept was trained without the penalty
        return kind(warm_up=FEWEST_STEPS // 2, **schedule)
    return kind(**schedule)


def _schedule(rows: int, max_epochs: int) -> dict[str, Any]:
    """The same for every network, so that a small table gets enough steps and a large one ends."""
    return {
        "batch_size": int(np.clip(math.ceil(rows / FEWEST_STEPS), 8, 512)),
        "steps_per_epoch": MOST_STEPS,
        "max_epochs": max_epochs,
        "patience": PATIENCE,
        "learning_rate": LEARNING_RATE,
    }
