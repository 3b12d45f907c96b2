"""The first call of every chapter: check its parameters and set its style."""

import ast
import os

from IPython import get_ipython

from cari_lib.book.style import use_style
from cari_lib.helpers.checks import check_choice

PROFILES = ("quick", "book", "paper")


def begin_chapter(profile: str | None) -> str:
    """Refuse unknown parameters. Return the profile: the one given, `CARI_PROFILE`, or "book"."""
    if shell := get_ipython():
        refuse_unknown_parameters(shell.user_ns["In"])
    if profile is None:
        profile = os.environ.get("CARI_PROFILE", "book")
    check_choice("profile", profile, PROFILES)
    use_style()
    return profile


def refuse_unknown_parameters(cells: list[str]) -> None:
    """papermill only warns of a misspelt parameter, and would then run the defaults."""
    for declared, injected in zip(cells, cells[1:], strict=False):
        if injected.startswith("# Parameters\n"):
            for name in _assigned_names(injected):
                check_choice("parameter", name, _assigned_names(declared))


def _assigned_names(source: str) -> list[str]:
    names = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]
