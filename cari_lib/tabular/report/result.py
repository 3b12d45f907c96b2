"""What `make_report` returns."""

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from cari_lib.discovery import Parents
from cari_lib.helpers.outputs import prepare_folder, remove_output, write_output
from cari_lib.studies.export import export_table
from cari_lib.tabular.report import layout, summaries
from cari_lib.tabular.report.traps import Caution

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TABLES = ("scores", "environments", "differences", "attacks", "parents")
FILES = ["results.csv", "warnings.csv", "report.md"]
FILES += [name + end for name in TABLES for end in (".csv", ".tex")]
FIGURES = ("scores.pdf", "attacks.pdf")  # which the chapter adds


def prepare_report(
    output_dir: str | PathLike[str], source: object = None, **has: object
) -> list[Path]:
    """Check that the folder can take a report on `source`, and keep a copy of the one in it.

    `has` is false for a table that the report lacks. Returns the files that it makes stale.
    """
    folder = Path(output_dir).expanduser()
    writes = [name for name in FILES if has.get(Path(name).stem, True)]
    stale = [name for name in (*FILES, *FIGURES) if name not in writes]
    file = Path(source).expanduser() if isinstance(source, str | PathLike) else None
    prepare_folder(folder, writes, stale, file)
    return [folder / name for name in stale]


@dataclass(frozen=True, eq=False, repr=False)
class Report:
    """A notebook shows it whole, and `print` gives it as Markdown.

    Attributes:
        name: the table's name, which fills the column `dataset`.
        description: the rows, columns, classes and environments that were used, in words.
        warnings: each has a `kind`, a `column`, a `finding` and an `action`.
        results: one row for each method, seed, split, held-out environment, radius and metric.
        parents: what `find_parents` returned, or None, and then `why_no_parents` says why.
    """

    name: str
    description: str
    warnings: list[Caution]
    results: pd.DataFrame
    parents: Parents | None
    why_no_parents: str

    @property
    def held_out(self) -> list[str]:
        """The environments that were held out in turn."""
        return [task for task in self.results["task"].unique() if task]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Means and 95% intervals. With the split "ood", the task "" is the mean over the tasks."""
        return summaries.summarise_scores(self.results)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each method minus a `rival`, paired by seed. `sign` is 0 if the interval holds 0."""
        return summaries.summarise_differences(self.results)

    @cached_property
    def attacks(self) -> pd.DataFrame:
        """Means and 95% intervals at each radius."""
        return summaries.summarise_attacks(self.results)

    def plot_scores(self) -> "Figure":
        """Each method's AUC on each split. Figures need the `book` extra."""
        from cari_lib.tabular.report.figures import plot_scores

        return plot_scores(summaries.clean_rows(self.results))

    def plot_attacks(self) -> "Figure":
        """Each network's balanced accuracy against the attack's radius."""
        from cari_lib.tabular.report.figures import plot_attacks

        if self.attacks.empty:
            raise ValueError("this report has no attacks; it needs a network and some radii")
        return plot_attacks(self.results)

    def save(self, output_dir: str | PathLike[str]) -> None:
        """Write `results.csv`, `report.md`, and each table's numbers as CSV and look as LaTeX.

        An earlier report there is kept in `earlier/`. Any other file in the way is refused.
        """
        folder, each = Path(output_dir).expanduser(), self.scores["task"] != ""
        numbers = {
            "results": self.results,
            "warnings": pd.DataFrame(self.warnings, columns=Caution._fields),
            "scores": self.scores[~each].drop(columns="task"),
            "environments": self.scores[each],
            "differences": self.differences,
            "attacks": self.attacks,
            "parents": self.parents.table() if self.parents else pd.DataFrame(),
        }
        printed = layout.sections(self)
        stale = prepare_report(folder, **{name: name in printed for name in TABLES})
        for name, table in numbers.items():
            if name in printed or name not in TABLES:
                export_table(table, folder / f"{name}.csv")
            if name in printed:
                export_table(printed[name].table, folder / f"{name}.tex")
        write_output(folder / "report.md", str(self).encode())
        for path in stale:  # an earlier report's table would pass for this one's
            remove_output(path)

    def __str__(self) -> str:
        return layout.markdown_report(self)

    def __repr__(self) -> str:
        return f"<Report on {self.name}: {self.description}>"

    def _repr_markdown_(self) -> str:
        return str(self)
