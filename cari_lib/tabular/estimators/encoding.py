"""A fitted model's values as JSON and named arrays, and back.

Plain JSON stands for itself. Anything else is an object with one key, which says what it is.
"""

import datetime
import math
from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import numpy as np
import pandas as pd
import torch


class Codec:
    """`types` are the only dataclasses that it writes or builds. `tensors` holds numeric arrays."""

    def __init__(self, types: Iterable[type], tensors: dict[str, np.ndarray]) -> None:
        self.types, self.tensors = {kind.__name__: kind for kind in types}, tensors

    def encode(self, value: Any, path: str) -> Any:
        """`path` says where the value is in the model, and becomes its tensor's name."""
        match value:
            case np.number() | np.bool_() | np.str_():
                return self.encode(value.item(), path)
            case float() if not math.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case list() | range() | set() | pd.Index():
                return [self.encode(item, f"{path}.{place}") for place, item in enumerate(value)]
            case tuple():
                return {"tuple": self.encode(list(value), path)}
            case dict():
                return {"dict": self.encode([list(pair) for pair in value.items()], path)}
            case bytes():
                return {"bytes": value.hex()}
            case datetime.date():
                name = "timestamp" if isinstance(value, datetime.datetime) else "date"
                return {name: value.isoformat()}
            case np.ndarray() if value.dtype.kind in "biuf":
                self.tensors[path] = np.array(value, value.dtype.newbyteorder("="), order="C")
                return {"tensor": path}
            case np.ndarray() if value.dtype.kind in "mM":
                return {"times": [value.dtype.name, self.encode(value.astype(np.int64), path)]}
            case np.ndarray():
                items = self.encode(value.ravel().tolist(), path)
                return {"array": [value.dtype.kind, value.shape, items]}
            case pd.Series():
                return {"series": self.encode([value.to_numpy(), value.index, value.name], path)}
            case pd.DataFrame():
                columns = {name: values.to_numpy() for name, values in value.items()}
                return {"frame": self.encode([columns, value.index, value.index.name], path)}
            case torch.device():
                return str(value)
            case np.random.RandomState() | np.random.Generator():
                return None  # it has moved on, and could not repeat the fit anyway
        if type(value) not in self.types.values():
            raise TypeError(f"{path} cannot be saved, as it is a {type(value).__name__}")
        names = (field.name for field in fields(value) if field.init)
        content = {name: self.encode(getattr(value, name), f"{path}.{name}") for name in names}
        return {type(value).__name__: content}

    def decode(self, value: Any) -> Any:
        match value:
            case list():
                return [self.decode(item) for item in value]
            case {"float": text}:
                return float(text)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"bytes": text}:
                return bytes.fromhex(text)
            case {"timestamp": text}:
                return pd.Timestamp(text)
            case {"date": text}:
                return datetime.date.fromisoformat(text)
            case {"tensor": name}:
                return self.tensors[name]
            case {"times": [dtype, counts]} if dtype.startswith(("datetime64", "timedelta64")):
                return self.decode(counts).astype(dtype)
            case {"array": ["O" | "S" | "U" as kind, shape, items]}:
                return np.fromiter(self.decode(items), object).astype(kind).reshape(shape)
            case {"series": parts}:
                values, index, name = self.decode(parts)
                return pd.Series(values, index, name=name)
            case {"frame": parts}:
                columns, index, name = self.decode(parts)
                return pd.DataFrame(columns, pd.Index(index, name=name))
            case dict():
                ((name, content),) = value.items()
                if name not in self.types:
                    raise ValueError(f"a model holds no {name!r}")
                return self.types[name](**{key: self.decode(v) for key, v in content.items()})
        return value
