"""A trial is a run described by names and numbers alone. A study is a list of trials."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

from cari_lib.datasets import Dataset, load_dataset
from cari_lib.helpers.checks import check_count
from cari_lib.helpers.fingerprint import fingerprint
from cari_lib.methods import Base, Method
from cari_lib.robustness import Attack
from cari_lib.studies.baselines import Baseline
from cari_lib.studies.sources import library_edits, probe, source_of


@dataclass(frozen=True)
class Scoring:
    """What to measure on the test splits, besides the clean scores.

    `dependence` adds distance correlations with the true factors. `every_epoch` keeps each epoch's
    scores, and `on_training_rows` adds the split "train"; both exist to study bad protocols.
    With a `period` above 1, `every_epoch` keeps only every `period`-th.
    """

    attacks: tuple[Attack, ...] = ()
    dependence: bool = False
    every_epoch: bool = False
    on_training_rows: bool = False

    period: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "period", check_count("period", self.period))


@dataclass(frozen=True, eq=False)
class Trial:
    """The seed also draws the data's splits, and `options` go to `load_dataset`.

    Trials compete for selection only within a `variant`, so it names an arm of an experiment.
    """

    dataset: str
    method: Method | Baseline
    seed: int = 0
    scoring: Scoring = Scoring()
    variant: str = ""
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        noise = any(attack.kind == "noise" for attack in self.scoring.attacks)
        if (
            noise and isinstance(self.method, Method) and not isinstance(self.method, Base)
        ):  # said now, not after training
            raise ValueError(f"the noise attack is for CaRI's family, not {self.method.name}")

    def stack_key(self) -> tuple[object, ...]:
        return self.dataset, tuple(self.options.items()), self.method.stack_key()

    def describe(self) -> dict[str, Any]:
        """All that decides the result, but for the code and the data, as it stands in a record."""
        description = {
            "dataset": self.dataset,
            "options": dict(self.options),
            "task": self.options.get("task", ""),  # the held-out domain, where there are several
            "method": self.method.name,
            "revision": self.method.revision,
            "mode": self.method.mode,
            "variant": self.variant,
            "settings": _stated(self.method),
            "scoring": {
                name: [_stated(attack) for attack in value] if name == "attacks" else value
                for name, value in vars(self.scoring).items()
                if value != getattr(Scoring, name)  # so that a new option leaves old keys alone
            },
            "seed": self.seed,
        }
        return json.loads(json.dumps(description, default=lambda number: number.item()))


@dataclass(frozen=True, eq=False)
class Job:
    """A trial, with what its code and data were when the study began. Workers are sent these."""

    trial: Trial
    identity: dict[str, Any]  # with `digest`, it decides whether a stored record stands in
    digest: str
    rows: int  # to train on
    edits: dict[str, str]
    computed: list[float]

    @property
    def method(self) -> Method | Baseline:
        return self.trial.method

    def stack_key(self) -> tuple[object, ...]:
        return self.trial.stack_key()

    @cached_property
    def key(self) -> str:
        text = json.dumps([self.identity, self.digest], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]


def make_jobs(trials: Sequence[Trial]) -> list[Job]:
    """Holds one data set at a time, since a study's would not all fit in memory."""
    kinds = {type(trial.method) for trial in trials}
    code, jobs = {kind: (source_of(kind), library_edits(kind)) for kind in kinds}, {}
    for group, data in _by_data(trials):
        for trial in group:
            (source, edits), identity, computed = code[type(trial.method)], trial.describe(), []
            if source:
                identity["source"] = source
            if source and isinstance(trial.method, Method):
                computed = probe(trial.method, data)
                identity["probe"] = fingerprint([f"{number:.4e}" for number in computed])
            jobs[trial] = Job(trial, identity, data.digest, len(data.train), edits, computed)
    return [jobs[trial] for trial in trials]


def _stated(settings: Any) -> dict[str, Any]:
    """A dataclass's fields, less those made by `optional` that keep their default."""
    return {
        setting.name: value
        for setting in fields(settings)
        if setting.init
        for value in [getattr(settings, setting.name)]
        if not (setting.metadata.get("optional") and value == setting.default)
    }


def grid(
    dataset: str,
    methods: Iterable[Method | Baseline | type[Method] | type[Baseline]],
    seeds: int,
    scoring: Scoring | None = None,
    variant: str = "",
    **options: Any,
) -> list[Trial]:
    """Every method with each of the first `seeds` seeds. A class stands for its defaults."""
    settings = [method() if isinstance(method, type) else method for method in methods]
    return [
        Trial(dataset, method, seed, scoring or Scoring(), variant, options)
        for seed in range(check_count("seeds", seeds))
        for method in settings
    ]


def load_data(trials: Sequence[Trial]) -> list[Dataset]:
    """Each trial's data; trials on the same rows share one object."""
    loaded = {trial: data for group, data in _by_data(trials) for trial in group}
    return [loaded[trial] for trial in trials]


def _by_data(trials: Sequence[Trial]) -> Iterator[tuple[list[Trial], Dataset]]:
    groups: dict[object, list[Trial]] = {}
    for trial in trials:
        name = trial.dataset, trial.seed, tuple(trial.options.items())
        groups.setdefault(name, []).append(trial)
    for group in groups.values():
        yield group, load_dataset(group[0].dataset, group[0].seed, **group[0].options)
