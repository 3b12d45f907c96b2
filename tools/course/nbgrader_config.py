"""nbgrader's settings for the course. `make course` copies this file to the course's folder."""

import os
from pathlib import Path

# No exercise depends on the profile, and at this one the lessons run in seconds.
os.environ.setdefault("CARI_PROFILE", "quick")

c = get_config()  # noqa: F821
c.CourseDirectory.root = str(Path(__file__).resolve().parent)
c.Execute.timeout = 300  # seconds for one cell
c.Autograde.sanitize_preprocessors = [
    "cari_book.marking.RestoreLayout",
    "nbgrader.preprocessors.OverwriteCells",
    "cari_book.marking.RestoreVariant",
    "nbgrader.preprocessors.CheckCellMetadata",
]
c.Autograde.autograde_preprocessors = [
    "cari_book.marking.ExecuteChecks",
    "nbgrader.preprocessors.LimitOutput",
    "nbgrader.preprocessors.SaveAutoGrades",
    "nbgrader.preprocessors.AssignLatePenalties",
    "nbgrader.preprocessors.CheckCellMetadata",
]
