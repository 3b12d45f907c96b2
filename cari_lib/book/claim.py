"""A claim, its checks, and the one rule that turns checks into a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Claim:
    """Each of `signs` is one check: +1 for the claim, -1 against it, 0 if the data cannot say."""

    statement: str
    page: str
    test: str
    figure: str = "–"
    signs: Sequence[int] = ()

    @property
    def verdict(self) -> str:
        if not self.signs:
            return "not testable here"
        share_for = sum(sign > 0 for sign in self.signs) / len(self.signs)
        if share_for >= 3 / 4 and min(self.signs) >= 0:
            return "reproduced"
        return "partly" if share_for >= 1 / 4 else "not reproduced"


def holds(*checks: object) -> list[int]:
    """Exact checks are never undecided."""
    return [1 if check else -1 for check in checks]
