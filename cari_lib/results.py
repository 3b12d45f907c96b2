"""The stored results, as tables."""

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

    `study` gives one study's rows instead: "benchmarks", "radius", "ablations", "protocols" or
    "representations". "search" has every setting of the first, and "curves" every epoch of
    "protocols", from which oracles can be taken. `folder` replaces the package's own records.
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
    return _current(read_records(root / study)) if (root / study).is_dir() else []


def _current(records: Iterable[Record]) -> list[Record]:
    """A folder keeps records of older revisions and of other copies of the data. Leave them out."""
    records = sorted(records, key=lambda record: record["finished"])

    def rows_of(record: Record) -> str:
        return repr([record[name] for name in ("dataset", "options", "task", "seed")])

    digest = {rows_of(record): record["digest"] for record in records}
    by_revision = sorted(records, key=lambda record: record["revision"])
    revision = {(r["dataset"], r["method"]): r["revision"] for r in by_revision}
    return [
        r
        for r in records
        if r["digest"] == digest[rows_of(r)]
        and r["revision"] == revision[r["dataset"], r["method"]]
    ]
