"""Rewrite each chapter's notebook from its script, unless that would lose an edit."""

import shutil
import subprocess
import sys
from pathlib import Path

import jupytext
from jupytext.cli import jupytext as run_jupytext

from cari_lib.helpers.outputs import is_ours, note_as_ours


def cells(path: Path) -> list[tuple[str, str, list[str]]]:
    return [(c.cell_type, c.source, c.metadata.get("tags", [])) for c in jupytext.read(path).cells]


def is_committed(path: Path) -> bool:
    if not shutil.which("git"):
        return False
    show = ["git", "show", f"HEAD:./{path.name}"]
    return subprocess.run(show, cwd=path.parent, capture_output=True).stdout == path.read_bytes()


def sync(folder: Path) -> None:
    edited = []
    for script in sorted(folder.glob("*.py")):
        notebook = script.with_suffix(".ipynb")
        if notebook.exists() and cells(notebook) == cells(script):
            continue
        if notebook.exists() and not (is_ours(notebook) or is_committed(notebook)):
            edited.append(notebook.name)
            continue
        run_jupytext(["--to", "ipynb", "--update", str(script)])
        note_as_ours(notebook, notebook.read_bytes())
    if edited:
        sys.exit(
            f"Left as it is, because it may hold edits that its script lacks: {', '.join(edited)}\n"
            "To keep the script's version, delete the notebook and run `make notebooks` again.\n"
            "To keep the notebook's, run `jupytext --to py:percent chapters/NN_name.ipynb`."
        )


if __name__ == "__main__":
    sync(Path(__file__).resolve().parents[1] / "chapters")
