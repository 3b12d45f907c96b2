"""A digest of a user's code, and of the helpers and constants that it reads.

It follows compiled code, so it works in a notebook cell, and comments and layout do not count.
Installed packages are known by name alone.
"""

import dis
import hashlib
import importlib
import importlib.util
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import joblib
import numpy as np
import torch

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_WITH_STATE = (torch.nn.Module, torch.distributions.Distribution, SimpleNamespace)
_MADE_BY_DATACLASS = {"__init__", "__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__"}


def fingerprint(value: object) -> str:
    return hashlib.sha256("\0".join(_words(value, {})).encode()).hexdigest()[:12]


def is_users(value: Any) -> bool:
    """Whether a module, class or function comes from neither this library nor an installed one."""
    name = value.__name__ if isinstance(value, ModuleType) else value.__module__ or ""
    if name in sys.builtin_module_names or name.partition(".")[0] == "cari_lib":
        return False
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name == "__main__" or not file.startswith(_INSTALLED)


def _words(value: Any, open_: dict[int, object]) -> Iterator[str]:
    """`open_` holds the objects that enclose this one, so that a cycle ends."""
    if id(value) in open_:
        return
    parts = _parts(value)
    if isinstance(parts, str):
        yield parts
        return
    yield "("
    for part in parts:
        yield from _words(part, open_ | {id(value): value})
    yield ")"


def _parts(value: Any) -> str | list[Any]:
    """A value's text, or the values that it is made of."""
    match value:
        case list() | tuple():
            return list(value)
        case Mapping():
            return list(value.items())
        case set() | frozenset():
            return sorted(map(fingerprint, value))
        case torch.Tensor():
            return [value.detach().cpu().double().numpy()]
        case _ if isinstance(value, np.ndarray) or hasattr(type(value), "iloc"):
            return joblib.hash(value)
        case CodeType():
            return [value.co_code, value.co_consts, value.co_names, value.co_exceptiontable]
        case staticmethod() | classmethod():
            return [value.__func__]
        case MethodType():
            return [value.__func__, value.__self__]
        case property():
            return [value.fget]
        case cached_property():
            return [value.func]
        case partial():
            return [value.func, value.args, value.keywords]
        case ModuleType():
            return value.__name__
        case FunctionType() | type() if not is_users(value):
            return f"{value.__module__}.{value.__qualname__}"
        case FunctionType():
            return _function_parts(value)
        case type():
            return [value.__bases__, class_attributes(value)]
        case _ if hasattr(value, "__wrapped__"):  # such as a cached function
            return [value.__wrapped__]
        case _ if hasattr(type(value), "get_params"):
            return [type(value), value.get_params(deep=False)]
        case _ if isinstance(value, _WITH_STATE) or is_users(type(value)) or is_dataclass(value):
            return [type(value), getattr(value, "__dict__", None)]
    return re.sub(r" at 0x\w+", "", repr(value))


def _function_parts(function: FunctionType) -> list[Any]:
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    read = [function.__globals__.get(name) for name in names]
    read += [cell.cell_contents for cell in function.__closure__ or ()]
    read += [_imported(step.argval, function) for step in steps if step.opname == "IMPORT_NAME"]
    asked = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    attributes = sorted({step.argval for step in steps if step.opname in asked})
    for value in read:  # it grows, as a package leads to its modules
        if isinstance(value, ModuleType) and is_users(value):
            found = (vars(value).get(name) for name in attributes)
            read += [item for item in found if not any(item is known for known in read)]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, read]


def _imported(name: str, function: FunctionType) -> ModuleType | None:
    """A module of the user's that the function imports as it runs, perhaps by a relative name."""
    for full in (name, f"{function.__globals__.get('__package__')}.{name}".rstrip(".")):
        with suppress(ImportError, ValueError):
            spec = importlib.util.find_spec(full)
            if spec and not (spec.origin or "").startswith((*_INSTALLED, "built-in", "frozen")):
                return importlib.import_module(full)
    return None


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def class_attributes(kind: type) -> dict[str, Any]:
    """Less the interpreter's own notes, some of which appear only once the class is used."""
    generated = _MADE_BY_DATACLASS if is_dataclass(kind) else set()
    return {
        name: value
        for name, value in sorted(vars(kind).items())
        if name not in generated
        and (isinstance(value, FunctionType) or not name.startswith(("__", "_abc_")))
    }
