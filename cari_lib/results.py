"""The stored results, as tables."""

import json
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from cari_lib.checks import check_choice
from cari_lib.paths import DATA_DIR
from cari_lib.studies import choose, read_records, to_frame
from cari_lib.studies.cari_paper import RADIUS, STUDIES
from cari_lib.studies.records import Record

__all__ = ["load_results"]

RESULTS_DIR = DATA_DIR / "results"
VIEWS = {"search": "benchmarks", "curves": "protocols"}  # other ways to lay out a study's records


def load_results(study: str | None = None, folder: str | Path | None = None) -> pd.DataFrame:
    """The headline rows: one for each seed and cell, at the setting and epoch chosen on validation.

    `study` gives one study's rows instead: "benchmarks", "radius", "ablations", "stopping",
    "protocols" or "representations". "search" has every setting of the first, and "curves" every
    epoch of "protocols", from which oracles can be taken. `folder` replaces the package's records.
    """
    if study is None:
        return headline_rows({name: load_records(name, folder) for name in HEADLINE_STUDIES})
    check_choice("study", study, [*STUDIES, *VIEWS])
    records = load_records(VIEWS.get(study, study), folder)
    return to_frame(records if study in VIEWS else choose(records), every_epoch=study == "curves")


HEADLINE_STUDIES = ("benchmarks", "representations")


def headline_rows(records: dict[str, list[Record]]) -> pd.DataFrame:
    rows = to_frame(choose(r for study in HEADLINE_STUDIES for r in records.get(study, [])))
    main = (rows["beta"] == rows["dataset"].map(RADIUS)) & (rows["variant"] == "")
    return rows[main & ~rows["metric"].str.startswith("null_")].reset_index(drop=True)


def load_records(study: str, folder: str | Path | None = None) -> list[Record]:
    root = RESULTS_DIR if folder is None else Path(folder)
    if not root.is_dir():
        raise FileNotFoundError(f"there is no folder of results at {root}")
    records = read_records(root / study) if (root / study).is_dir() else []
    return _of_one_version(_on_latest_data(records), study)


def _on_latest_data(records: list[Record]) -> list[Record]:
    """Leave out the runs on an earlier copy of the data, even of seeds not yet run on the new one.

    Each seed has its own digest, so a new copy shows as a seed whose digest has changed.
    """
    source = ("dataset", "options", "task")
    latest: dict[str, dict[int, str]] = {}
    for record in sorted(records, key=lambda record: record["finished"]):
        digests = latest.setdefault(_text(record, source), {})
        if digests.get(record["seed"], record["digest"]) != record["digest"]:
            digests.clear()
        digests[record["seed"]] = record["digest"]
    return [r for r in records if latest[_text(r, source)].get(r["seed"]) == r["digest"]]


def _of_one_version(records: list[Record], study: str) -> list[Record]:
    """For each data set and method, the runs that the study now asks for, with any seed.

    Old settings would otherwise enlarge one method's search. Where none of the present trials has
    been run yet, the records of the highest revision stand.
    """
    datasets = {record["dataset"] for record in records} & set(STUDIES[study].seeds)
    trials = [trial.describe() for name in datasets for trial in STUDIES[study].trials(name, 1)]
    fields = ("dataset", "options", "task", "method", "revision", "variant", "settings", "scoring")
    asked = {_text(trial, fields) for trial in trials}
    ranked = [((_text(r, fields) in asked, r["revision"]), r) for r in records]
    best = {(r["dataset"], r["method"]): rank for rank, r in sorted(ranked, key=lambda p: p[0])}
    return [r for rank, r in ranked if rank == best[r["dataset"], r["method"]]]


def _text(record: Record, fields: Iterable[str]) -> str:
    return json.dumps([record[name] for name in fields], sort_keys=True)
