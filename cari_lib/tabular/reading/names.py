"""Finding a column by name, and counting things in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

from cari_lib.helpers.wording import quoted

_NUMBER = r"[-+]?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?"


def folded(name: object) -> str:
    """What is left of a name without its letter case and spacing."""
    return " ".join(unicodedata.normalize("NFC", str(name)).casefold().split())


def find_name(names: Iterable[str], asked: object, option: str, kind: str = "column") -> str:
    """The name asked for: an exact match, else the only one in another letter case."""
    names = list(names)
    if str(asked) in names:
        return str(asked)
    matches = [name for name in names if folded(name) == folded(asked)]
    if type(asked) in (int, float) and not matches:  # papermill reads 007 as 7, and 1.50 as 1.5
        matches = [n for n in names if re.fullmatch(_NUMBER, n) and float(n) == asked]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise ValueError(f"{option}={asked!r} could be {quoted(matches)}; give its exact case")
    near = difflib.get_close_matches(folded(asked), map(folded, names), n=1)
    hint = "".join(f" (is it {name!r}?)" for name in names if folded(name) in near)
    raise ValueError(
        f"{option}={asked!r} names no {kind}{hint}; the {kind}s are {quoted(names, most=30)}"
    )


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
