"""Adding a setting without putting stored runs out of date."""

from dataclasses import field
from typing import Any


def optional(default: Any) -> Any:
    """A dataclass field that records leave out while it has its default."""
    return field(default=default, metadata={"optional": True})
