"""A registered name ends up in file names and in records, beside the library's own."""

import re
from collections.abc import Iterator

from cari_lib.methods import Method
from cari_lib.studies.baselines import Baseline


def check_name(kind: str, name: object, taken: set[str]) -> None:
    if not isinstance(name, str) or not name.strip() or re.search(r"[\x00-\x1f]", name):
        raise ValueError(f"the name of a {kind} must be a line of text, not {name!r}")
    if len(name.encode()) > 80:
        raise ValueError(f"the name of a {kind} may take at most 80 bytes: {name!r}")
    if name.lower() in taken:
        raise ValueError(f"{name!r} is one of the library's {kind}s; choose another name")


def check_method_name(name: object) -> None:
    kinds = [*_descendants(Method), *_descendants(Baseline)]
    own = (kind for kind in kinds if kind.__module__.startswith("cari_lib."))
    check_name("method", name, {getattr(kind, "name", "") for kind in own})


def _descendants(kind: type) -> Iterator[type]:
    children: list[type] = kind.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)
