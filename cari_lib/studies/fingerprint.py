"""A digest of a user's code, and of the helpers and constants that it reads.

It follows compiled code, so it works in a notebook cell, and comments and layout do not count.
Installed packages are known by name alone.
"""

import dataclasses
import dis
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import cached_property, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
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
        case np.ndarray() | pd.DataFrame() | pd.Series():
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
            return [value.__bases__, _class_attributes(value)]
        case _ if hasattr(value, "__wrapped__"):  # such as a cached function
            return [value.__wrapped__]
        case _ if hasattr(type(value), "get_params"):
            return [type(value), value.get_params(deep=False)]
        case _ if isinstance(value, torch.nn.Module) or is_users(type(value)):
            return [type(value), getattr(value, "__dict__", None)]
    return re.sub(r" at 0x\w+", "", repr(value))


def _function_parts(function: FunctionType) -> list[Any]:
    steps = list(_instructions(function.__code__))
    names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
    read = [function.__globals__.get(name) for name in names]
    read += [cell.cell_contents for cell in function.__closure__ or ()]
    attributes = sorted({s.argval for s in steps if s.opname in ("LOAD_ATTR", "LOAD_METHOD")})
    modules = [value for value in read if isinstance(value, ModuleType) and is_users(value)]
    read += [vars(module).get(name) for module in modules for name in attributes]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, read]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _class_attributes(kind: type) -> dict[str, Any]:
    """Less the interpreter's own notes, some of which appear only once the class is used."""
    generated = _MADE_BY_DATACLASS if dataclasses.is_dataclass(kind) else set()
    return {
        name: value
        for name, value in sorted(vars(kind).items())
        if name not in generated
        and (isinstance(value, FunctionType) or not name.startswith(("__", "_abc_")))
    }
