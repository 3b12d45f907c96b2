"""The methods of a report, with settings that suit a table of any size. Nothing is tuned."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from cari_lib.helpers.checks import check_choice
from cari_lib.methods import (
    CSG,
    METHODS,
    Base,
    Contrast,
    CSGInd,
    Method,
    Oracle,
)
from cari_lib.studies.baselines import Baseline, Boosting, Logistic, Majority
from cari_lib.tabular.estimators.csg import CSGClassifier, settings_of
from cari_lib.tabular.reading.options import as_list

MOST_STEPS, PATIENT_STEPS = 100, 100  # in an epoch, and without a gain on the validation rows

BASELINES = {kind.name: kind() for kind in (Majority, Logistic, Boosting)}
# The others have defaults that are meant for pixels, or need more than a table gives.
NETWORKS = {
    name: kind
    for name, kind in METHODS.items()
    if kind in (CSG, CSGInd) or (issubclass(kind, Base) and kind not in (Contrast, Oracle))
}


def choose_methods(
    asked: Any, rows: int, environments: int, max_epochs: int
) -> dict[str, Method | Baseline]:
    """The baselines, then the methods asked for, each under its label in the tables."""
    if asked is None:
        asked = ["base", "cari", "csg-ind", *["causal"] * (environments > 1)]
    pairs = asked.items() if isinstance(asked, Mapping) else ((None, m) for m in as_list(asked))
    chosen: dict[str, Method | Baseline] = {}
    for label, entry in pairs:
        method = _settings(entry, rows, max_epochs)
        label = str(label or method.name + " (robust)" * (method.mode == "robust"))
        if label in chosen:
            raise ValueError(
                f"two methods are called {label!r}; pass methods as a dict, from a name for each "
                "to the method"
            )
        chosen[label] = method
    return BASELINES | chosen


def _settings(entry: Any, rows: int, max_epochs: int) -> Method | Baseline:
    if isinstance(entry, str):
        check_choice("method", entry, [*BASELINES, *NETWORKS])
        entry = BASELINES.get(entry) or NETWORKS[entry]
    if isinstance(entry, type) and issubclass(entry, Baseline):
        entry = entry()
    elif entry is CSG or entry is CSGInd:
        on_tables = settings_of(CSGClassifier(variant=entry.name, learning_rate=0.003))
        entry = replace(on_tables, keep_last=False, **_schedule(rows, max_epochs))
    elif isinstance(entry, type) and issubclass(entry, Method):
        entry = entry(**_schedule(rows, max_epochs))
    if not isinstance(entry, Method | Baseline):
        raise ValueError(
            f"methods holds {entry!r}, which is not a method. Give one of {', '.join(NETWORKS)}, "
            "or what register_loss or register_classifier returns."
        )
    if isinstance(entry, Method) and entry.adapts:
        raise ValueError(f"{entry.name} needs rows of the test domain, which a report withholds")
    return entry


def _schedule(rows: int, max_epochs: int) -> dict[str, Any]:
    """The same for every network, so that a small table gets enough steps and a large one ends."""
    batch_size = int(np.clip(2 ** round(math.log2(max(rows, 1) / 16)), 8, 512))
    steps = min(math.ceil(rows / batch_size), MOST_STEPS)
    return {
        "batch_size": batch_size,
        "steps_per_epoch": MOST_STEPS,
        "max_epochs": max_epochs,
        "patience": max(5, math.ceil(PATIENT_STEPS / steps)),
    }
