"""Grids of runs: trials go in, records are stored, and tables are functions of the records."""

from cari_lib.studies.export import export_table
from cari_lib.studies.records import NewerFormatError, read_records
from cari_lib.studies.runner import run_study
from cari_lib.studies.selection import choose, to_frame
from cari_lib.studies.statistics import paired_difference, summarise
from cari_lib.studies.trials import Scoring, Trial, grid

__all__ = [
    "NewerFormatError",
    "Scoring",
    "Trial",
    "choose",
    "export_table",
    "grid",
    "paired_difference",
    "read_records",
    "run_study",
    "summarise",
    "to_frame",
]
