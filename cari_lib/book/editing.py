"""A chapter's editable copy of a loss, and the methods that train with it."""

import json
from dataclasses import fields
from functools import cache
from typing import Any, TypeVar

from cari_lib.methods import Method
from cari_lib.studies.sources import PUBLISHED, source_of, syntax_of

Settings = TypeVar("Settings", bound=Method)


def with_model(method: Settings, model: Any) -> Settings:
    """The same settings and name, for a subclass of the method's model that a cell defines.

    A `terms` that still reads as it was published gives way to the library's. An edit therefore
    counts whether it is made in the cell or in the method's file.
    """
    kind: Any = type(method)
    settings = {field.name: getattr(method, field.name) for field in fields(method) if field.init}
    return _trained_by(kind, model, _is_unedited(model, kind.model))(**settings)


def is_published(method: Method) -> bool:
    """Whether its code is the book's own, for which a chapter's checks were written."""
    return not source_of(type(method))


def _is_unedited(copy: Any, original: Any) -> bool:
    """Whether `terms` reads as it was published, and calls the library's own functions."""
    published = json.loads(PUBLISHED.read_text(encoding="utf-8"))
    mine, theirs = copy.terms.__globals__, original.terms.__globals__
    read = set(copy.terms.__code__.co_names) & set(theirs)
    same_names = all(
        mine.get(name, theirs[name]) is theirs[name] for name in read if callable(theirs[name])
    )
    return same_names and syntax_of(copy.terms) == published.get(original.__name__)


@cache
def _trained_by(kind: Any, model: Any, unedited: bool) -> Any:
    own = {name for name in vars(model) if name == "__init__" or not name.startswith("__")}
    if "terms" in own and unedited:
        if own == {"terms"} and model.__bases__ == (kind.model,):
            return kind
        inherited = super(model, model).terms
        model = type(model.__name__, (model,), {"terms": inherited, "__module__": "__main__"})
    # In "__main__", Dask sends the class itself, not its name.
    names = {"name": kind.name, "label": kind.label, "model": model, "__module__": "__main__"}
    return type(kind.__name__, (kind,), names)
