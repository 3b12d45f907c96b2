"""A shortlist of the columns that help to predict the target, for tables too wide to search."""

from collections.abc import Iterator, Sequence
from itertools import chain, combinations

import numpy as np
from scipy.special import chdtrc

from cari_lib.discovery.columns import Column

UNSCREENED = 8  # up to this many columns, every set is tried
MAX_SHORTLIST = 12
ENTRY_LEVEL = 0.005


def subsets(pool: Sequence[int]) -> Iterator[frozenset[int]]:
    """All subsets, the small ones first."""
    by_size = (combinations(pool, size) for size in range(len(pool) + 1))
    return map(frozenset, chain.from_iterable(by_size))


class Screen:
    """Stepwise additive regression of the target's level and spread, within environments."""

    def __init__(
        self, columns: Sequence[Column], target: Column, environment: Column | None
    ) -> None:
        self.count = len(columns)
        self.active = self.count > UNSCREENED
        if not self.active:
            return
        blocks = [column.basis for column in columns] + [target.contrasts]
        blocks += [] if environment is None else [environment.basis]
        ends = np.cumsum([len(block) for block in blocks])
        self._places = np.split(np.arange(ends[-1]), ends[:-1])
        terms = np.vstack(blocks)
        self._rows = terms.shape[1]
        self._gram = terms @ terms.T / self._rows
        if environment is not None:
            self._gram = self._hold(self._gram, self.count + 1)

    def shortlist(self, without: int | None = None) -> list[int]:
        """The columns to search. A list longer than `MAX_SHORTLIST` may be incomplete."""
        rest = [j for j in range(self.count) if j != without]
        if not self.active:
            return rest
        gram, chosen = self._gram, list[int]()
        while rest and len(chosen) < 2 * MAX_SHORTLIST:
            p_value, _, best = min((*self._gain(gram, j), j) for j in rest)
            if p_value > ENTRY_LEVEL:
                break
            gram = self._hold(gram, best)
            chosen.append(best)
            rest.remove(best)
        # A column that later ones made redundant is kept while the search can afford it.
        while len(chosen) > UNSCREENED:
            p_value, _, worst = max((*self._gain_beside(chosen, j), j) for j in chosen)
            if p_value <= ENTRY_LEVEL:
                break
            chosen.remove(worst)
        return sorted(chosen)

    def _hold(self, gram: np.ndarray, column: int) -> np.ndarray:
        place = self._places[column]
        return gram - _explained(gram, place, np.arange(len(gram)))

    def _gain_beside(self, chosen: list[int], column: int) -> tuple[float, float]:
        held = np.concatenate([self._places[j] for j in chosen if j != column])
        kept = np.r_[self._places[column], self._places[self.count]]
        gram = self._gram[np.ix_(kept, kept)] - _explained(self._gram, held, kept)
        return self._test(gram, *np.split(np.arange(len(kept)), [len(self._places[column])]))

    def _gain(self, gram: np.ndarray, column: int) -> tuple[float, float]:
        return self._test(gram, self._places[column], self._places[self.count])

    def _test(self, gram: np.ndarray, terms: np.ndarray, target: np.ndarray) -> tuple[float, float]:
        """A p-value, and minus the share explained, which ranks p-values that round to zero."""
        left = np.maximum(gram[target, target], 1e-6)
        line, curve = (
            float((np.diag(_explained(gram, part, target)) / left).max().clip(0))
            for part in (terms[:1], terms)
        )
        p_value = min(chdtrc(1, self._rows * line), chdtrc(len(terms), self._rows * curve))
        return len(target) * float(p_value), -curve


def _explained(gram: np.ndarray, by: np.ndarray, of: np.ndarray) -> np.ndarray:
    cross = gram[np.ix_(by, of)]
    return cross.T @ np.linalg.solve(gram[np.ix_(by, by)] + 1e-8 * np.eye(len(by)), cross)
