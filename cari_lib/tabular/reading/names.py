"""Finding a column by name, and naming things in messages."""

import difflib
import re
import unicodedata
from collections.abc import Iterable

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


def quoted(items: Iterable[object], most: int = 5) -> str:
    """Such as "'a', 'b' and 7 more". Long items are cut short."""
    items = list(items)
    words = [f"{word[:77]}..." if len(word) > 80 else word for word in map(str, items[:most])]
    return joined([f"'{w}'" if w.isprintable() else repr(w) for w in words], len(items))


def rows_named(rows: Iterable[object], most: int = 5) -> str:
    rows = list(rows)
    return f"row{'s' * (len(rows) > 1)} {joined(list(map(str, rows[:most])), len(rows))}"


def joined(words: list[str], total: int) -> str:
    *others, last = [*words, f"{total - len(words):,} more"] if total > len(words) else words
    return f"{', '.join(others)} and {last}" if others else last


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
