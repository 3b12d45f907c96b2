"""How one column of a table becomes inputs for a network."""

import datetime
import warnings
from dataclasses import dataclass
from numbers import Number
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

MOST_ONE_HOT, MOST_EMBEDDED = 32, 50_000  # categories in a column
HEAVY_TAIL = 2.0  # a standard deviation over this many times what the quartiles suggest
KNOT_LEVELS = ndtr(np.linspace(-3, 3, 49))

KINDS = {
    "number": ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"),
    "date": ("datetime64", "datetime", "date", "period"),
    "duration": ("timedelta64", "timedelta"),
}
SCALARS = str, bytes, Number, np.generic, datetime.date, datetime.time, datetime.timedelta
Category = str | int | float | bool | None


def kind_of(values: pd.Series) -> str:
    """One of KINDS, or "category"."""
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "complex":
        raise ValueError(f"Complex data not supported: column {values.name!r}")
    if inferred in ("mixed", "mixed-integer", "unknown-array"):
        types = set(map(type, values.dropna()))
        if odd := sorted(t.__name__ for t in types if not issubclass(t, (*SCALARS, pd.Interval))):
            raise TypeError(
                f"column {values.name!r} holds a {odd[0]}, and the argument must be a table of "
                "strings, numbers, booleans and dates"
            )
        if all(issubclass(t, Number | np.bool_) for t in types):
            return "number"
    return next((kind for kind, names in KINDS.items() if inferred in names), "category")


def soften(z: np.ndarray) -> np.ndarray:
    """The identity from -3 to 3, and a logarithm beyond, so that no outlier swamps a row."""
    inner = z.clip(-3, 3)
    return inner + np.copysign(np.log1p(np.abs(z - inner).clip(max=1e3)), z)


@dataclass(frozen=True, eq=False)
class Numbers:
    """Numbers, booleans, dates or durations. A missing value becomes 0, the centre.

    With `knots`, values are interpolated to the normal `scores` of their ranks. Otherwise they are
    standardised. A constant column has a `scale` of 0, and stays 0 whatever comes later.
    """

    name: str
    kind: str
    centre: float
    scale: float
    knots: np.ndarray | None
    scores: np.ndarray | None
    marks_missing: bool
    linear: bool

    @classmethod
    def fit(cls, values: pd.Series, kind: str, linear: bool) -> Self:
        numbers = _as_numbers(values, kind)
        present = np.sort(numbers[~np.isnan(numbers)])
        centre, scale, knots, scores = 0.0, 0.0, None, None
        if len(present) and present[0] < present[-1]:
            unit = max(-present[0], present[-1])  # in which squares neither overflow nor vanish
            scaled = present / unit
            spread = scaled.std()
            if spread > 1e-14:  # more than rounding
                centre, scale = float(scaled.mean() * unit), float(spread * unit)
                if not linear and spread > HEAVY_TAIL * _quartile_spread(scaled):
                    knots, scores = _normal_scores(present)
        marks_missing = 0 < len(present) < len(numbers)
        return cls(str(values.name), kind, centre, scale, knots, scores, marks_missing, linear)

    @property
    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} is missing"][: 1 + self.marks_missing]

    def write(self, values: pd.Series, out: np.ndarray) -> None:
        """Fill `out`, rows x features, which starts as zeros."""
        if not (self.scale or self.marks_missing) and kind_of(values) != self.kind:
            return  # a column that was empty in training had no kind to keep to
        numbers = _as_numbers(values, self.kind)
        missing = np.isnan(numbers)
        if self.knots is not None and self.scores is not None:
            out[:, 0] = np.where(missing, 0, np.interp(numbers, self.knots, self.scores))
        elif self.scale:
            with np.errstate(over="ignore"):
                z = ((numbers - self.centre) / self.scale).clip(-1e6, 1e6)
            out[:, 0] = np.where(missing, 0, z if self.linear else soften(z))
        if self.marks_missing:
            out[:, 1] = missing


@dataclass(frozen=True, eq=False)
class Categories:
    """`levels` are the known categories, commonest first; None stands for a missing value.

    A category that is not among them gets id 0 if the column is `embedded`. Otherwise the column
    is one-hot, less the levels' `shares`, and such a category gets zeros: the average row.
    """

    name: str
    levels: list[Category]
    shares: np.ndarray
    embedded: bool

    @classmethod
    def fit(cls, values: pd.Series, embeddings: bool) -> Self:
        codes, levels = _factorise(values)
        counts = np.bincount(codes, minlength=len(levels))
        order = np.argsort(-counts, kind="stable")
        # A category of one row could only be memorised.
        order = order[counts[order] > (np.count_nonzero(counts) > MOST_ONE_HOT)]
        embedded = embeddings and len(order) > MOST_ONE_HOT
        order = order[: MOST_EMBEDDED if embedded else MOST_ONE_HOT]
        shares = counts[order] / len(values)
        return cls(str(values.name), [levels[place] for place in order], shares, embedded)

    @property
    def feature_names(self) -> list[str]:
        shown = [] if self.embedded else self.levels
        return [self.name + (" is missing" if level is None else f"={level}") for level in shown]

    def ids(self, values: pd.Series) -> np.ndarray:
        codes, levels = _factorise(values)
        known = {level: place for place, level in enumerate(self.levels, start=1)}
        was_text, is_text = (
            {isinstance(level, str) for level in some if level is not None}
            for some in (self.levels, levels)
        )
        if was_text and is_text and was_text.isdisjoint(is_text):
            then, now = ("text", "numbers") if True in was_text else ("numbers", "text")
            raise ValueError(f"column {self.name!r} held {then} in training, and now holds {now}")
        return np.array([known.get(level, 0) for level in levels])[codes]

    def write(self, values: pd.Series, out: np.ndarray) -> None:
        centred = np.eye(len(self.levels)) - self.shares
        out[:] = np.vstack([np.zeros(len(self.levels)), centred]).astype("f4")[self.ids(values)]


def warn_of_numbers_as_text(values: pd.Series) -> None:
    """Measurements with a stray word among them would otherwise pass quietly as ids."""
    distinct = pd.Series(values.iloc[:1000].dropna().unique()).astype(str)
    numbers = pd.to_numeric(distinct, errors="coerce")
    has_text, fractions = numbers.isna(), (numbers % 1 > 0).any()
    if len(distinct) > 20 and has_text.mean() < 0.2 and (fractions or has_text.any()):
        example = f", such as {distinct[has_text].iloc[0]!r}," if has_text.any() else ""
        warnings.warn(
            f"column {values.name!r} looks numeric but holds text{example} so it is taken as "
            "categories; convert it with pandas.to_numeric, or name it in categorical_features",
            stacklevel=2,
        )


def _as_numbers(values: pd.Series, kind: str) -> np.ndarray:
    """float64, with dates and durations in seconds. It may be a view of the user's table."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if (found := kind_of(values)) != kind:
        if values.isna().all():
            return np.full(len(values), np.nan)
        raise ValueError(
            f"column {values.name!r} held {kind}s in training, and now holds "
            f"{'text' if found == 'category' else found + 's'}, such as {values.dropna().iloc[0]!r}"
        )
    if kind == "date":
        if pd.api.types.infer_dtype(values) == "period":
            values = pd.Series(pd.PeriodIndex(values).to_timestamp())
        values = pd.to_datetime(values, utc=True) - pd.Timestamp(0, unit="s", tz="UTC")
    if kind != "number":
        values = pd.to_timedelta(values).dt.total_seconds()
    numbers = np.ascontiguousarray(values.to_numpy(dtype=np.float64, na_value=np.nan))
    if (infinite := np.isinf(numbers)).any():
        raise ValueError(
            f"column {values.name!r} holds an infinite value, first at position "
            f"{infinite.argmax()}; replace infinity by a number, or by NaN if it is missing"
        )
    return numbers


def _quartile_spread(ordered: np.ndarray) -> float:
    """The standard deviation of a normal with these quartiles.

    The distinct values are tried too, since a code such as -999 may fill a quartile by itself.
    """
    distinct = ordered[np.diff(ordered, prepend=-np.inf) > 0]
    widths = [some[3 * len(some) // 4] - some[len(some) // 4] for some in (ordered, distinct)]
    return min(width for width in widths if width > 0) / 1.349


def _normal_scores(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    quantiles = ordered[(KNOT_LEVELS * len(ordered)).astype(int)]
    # The values on either side of a long tie are knots too, or the line would flatten there.
    before, after = (np.searchsorted(ordered, quantiles, side) for side in ("left", "right"))
    places = np.concatenate([before - 1, before, after]).clip(0, len(ordered) - 1)
    knots = np.unique(ordered[places])
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    return knots, ndtri(ranks / (2 * len(ordered)))


def _factorise(values: pd.Series) -> tuple[np.ndarray, list[Category]]:
    """Each row's place among the distinct values, and those values as plain Python ones."""
    codes, distinct = pd.factorize(values)
    return codes + 1, [None, *map(_plain, distinct.tolist())]


def _plain(value: Any) -> Category:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)
