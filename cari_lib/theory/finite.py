"""Causal models whose variables take finitely many values, and their exact distributions."""

import math
from collections.abc import Callable, Hashable, Sequence
from numbers import Number
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from cari_lib.helpers.checks import check_choice, check_count
from cari_lib.theory.information import Table, check_distribution, entropy_terms

__all__ = ["FiniteModel", "Joint"]

Names = str | Sequence[str]

MAX_CELLS = 2**24  # 128 MB of probabilities


class Mechanism(NamedTuple):
    parents: tuple[str, ...]
    table: Table


class Joint:
    """A distribution over named variables: `table` has one axis for each of `names`.

    Wherever a method takes names, give one name or a list of them.
    """

    def __init__(self, names: Names, table: ArrayLike) -> None:
        self.names = _distinct(names)
        self.table = check_distribution("the joint table", table)
        self.table.flags.writeable = False
        if self.table.ndim != len(self.names):
            raise ValueError(
                f"the joint table needs one axis for each of {list(self.names)}, "
                f"but has {self.table.ndim}"
            )
        self.sizes = dict(zip(self.names, self.table.shape, strict=True))

    def __repr__(self) -> str:
        return f"Joint(sizes={self.sizes})"

    def marginal(self, names: Names) -> Table:
        """The distribution of `names`, with its axes in the order given."""
        axes = self._axes(names)
        others = tuple(range(len(axes), self.table.ndim))
        return np.asarray(np.moveaxis(self.table, axes, range(len(axes))).sum(others))

    def conditional(self, name: str, given: Names) -> Table:
        """The table p(name | given), with `name` last. An impossible condition's row is NaN."""
        table = self.marginal([*as_names(given), name])
        with np.errstate(invalid="ignore"):
            return table / table.sum(-1, keepdims=True)

    def entropy(self, names: Names, given: Names = ()) -> float:
        """H(names | given)."""
        return max(0.0, self._entropy_of(names, given) - self._entropy_of(given))

    def information(self, a: Names, b: Names, given: Names = ()) -> float:
        """I(a; b | given). The three groups may share variables."""
        return max(0.0, self.entropy(a, given) - self.entropy(a, [*as_names(b), *as_names(given)]))

    def draw(self, name: str, given: Names, table: ArrayLike) -> "Joint":
        """Add a variable drawn from the conditional table p(name | given): a stochastic encoder."""
        if name in self.names:
            raise ValueError(f"there is already a variable called {name!r}")
        mechanism = _mechanism(name, (given, table))
        axes = self._axes(mechanism.parents)
        _check_shape(name, mechanism, self.sizes)
        check_cells([*self.table.shape, mechanism.table.shape[-1]])
        last = self.table.ndim
        factor = _spread(mechanism.table, [*axes, last], last + 1)
        return Joint([*self.names, name], self.table[..., None] * factor)

    def derive(self, name: str, given: Names, function: Callable[..., Hashable]) -> "Joint":
        """Add the variable `function(*given)`: a deterministic encoder.

        The results may be numbers, strings or tuples. The new variable numbers them from 0, in
        sorted order. They are compared exactly, so round any that carry floating-point error.
        """
        shape = self.marginal(given).shape
        results: list = [function(*values) for values in np.ndindex(shape)]
        number = {result: index for index, result in enumerate(sorted(set(results)))}
        check_cells([*self.table.shape, len(number)])
        table = np.equal.outer([number[result] for result in results], np.arange(len(number)))
        return self.draw(name, given, table.reshape(*shape, -1))

    def _axes(self, names: Names) -> list[int]:
        names = _distinct(names)
        for name in names:
            check_choice("variable", name, self.names)
        return [self.names.index(name) for name in names]

    def _entropy_of(self, *groups: Names) -> float:
        union = {name for group in groups for name in as_names(group)}
        return float(entropy_terms(self.marginal(sorted(union))).sum())


class FiniteModel:
    """A causal model: each keyword names a variable and gives `(parents, table)`.

    A variable takes the values 0, 1, ... Its table has one axis for each parent, in the order
    listed, and a last axis for the variable itself::

        model = FiniteModel(
            rain=([], [0.7, 0.3]),
            wet=(["rain"], [[0.9, 0.1], [0.2, 0.8]]),
        )
        model.intervene(wet=1).joint().marginal("rain")
    """

    def __init__(self, /, **mechanisms: tuple[Names, ArrayLike]) -> None:
        if not mechanisms:
            raise ValueError("a model needs at least one variable, given as name=(parents, table)")
        self.mechanisms = {name: _mechanism(name, given) for name, given in mechanisms.items()}
        self.names = tuple(mechanisms)
        self.sizes = {name: table.shape[-1] for name, (_, table) in self.mechanisms.items()}
        for name, mechanism in self.mechanisms.items():
            for parent in mechanism.parents:
                check_choice(f"parent of {name!r}:", parent, self.names)
            _check_shape(name, mechanism, self.sizes)
        check_cells(list(self.sizes.values()))
        for name in self.names:
            if name in self.descendants(name):
                raise ValueError(f"the graph has a cycle: {name!r} is its own descendant")

    def __repr__(self) -> str:
        return f"FiniteModel(sizes={self.sizes}, edges={self.edges})"

    @property
    def edges(self) -> list[tuple[str, str]]:
        """The graph's arrows, as (parent, child)."""
        return [(parent, name) for name in self.names for parent in self.mechanisms[name].parents]

    def descendants(self, name: str) -> list[str]:
        """The variables that a directed path from `name` reaches."""
        check_choice("variable", name, self.names)
        found: set[str] = set()
        frontier = {name}
        while frontier:
            frontier = {child for parent, child in self.edges if parent in frontier} - found
            found |= frontier
        return [other for other in self.names if other in found]

    def intervene(self, /, **changes: int | tuple[Names, ArrayLike]) -> "FiniteModel":
        """A new model with each variable set to a value, or given a new `(parents, table)`."""
        mechanisms: dict[str, tuple[Names, ArrayLike]] = dict(self.mechanisms)
        for name, change in changes.items():
            check_choice("variable", name, self.names)
            if isinstance(change, int | Number):
                value = check_count(f"the value of {name!r}", change, 0, self.sizes[name] - 1)
                change = ((), np.arange(self.sizes[name]) == value)
            mechanisms[name] = change
        return FiniteModel(**mechanisms)

    def joint(self) -> Joint:
        """The product of the mechanisms, with its axes in the order the variables were listed."""
        product = np.ones(list(self.sizes.values()))
        for name, (parents, table) in self.mechanisms.items():
            axes = [self.names.index(member) for member in (*parents, name)]
            product *= _spread(table, axes, product.ndim)
        return Joint(self.names, product)


def as_names(names: Names) -> tuple[str, ...]:
    group = (names,) if isinstance(names, str) or not np.iterable(names) else tuple(names)
    if not all(isinstance(name, str) for name in group):
        raise ValueError(f"expected a variable's name or a list of names, not {names!r}")
    return group


def _distinct(names: Names) -> tuple[str, ...]:
    names = as_names(names)
    if len(set(names)) < len(names):
        raise ValueError(f"a variable is named twice in {list(names)}")
    return names


def _spread(table: Table, axes: list[int], ndim: int) -> Table:
    """Move a table's axes to the given places among `ndim`, ready for broadcasting."""
    padded = table.reshape(table.shape + (1,) * (ndim - table.ndim))
    return np.moveaxis(padded, range(table.ndim), axes)


def _mechanism(name: str, given: tuple[Names, ArrayLike]) -> Mechanism:
    try:
        parents, table = given
        parents = _distinct(parents)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name!r} must be given as (parents, table), with distinct parents, "
            "such as ([], [0.5, 0.5])"
        ) from error
    table = check_distribution(f"the table of {name!r}", table, conditional=True)
    table.flags.writeable = False
    return Mechanism(parents, table)


def _check_shape(name: str, mechanism: Mechanism, sizes: dict[str, int]) -> None:
    parents, table = mechanism
    expected = (*(sizes[parent] for parent in parents), table.shape[-1])
    if table.shape != expected:
        raise ValueError(
            f"the table of {name!r} has shape {table.shape}, but its parents {list(parents)} "
            f"call for {expected}"
        )


def check_cells(sizes: list[int]) -> None:
    if (cells := math.prod(sizes)) > MAX_CELLS:
        raise ValueError(f"the joint table would have {cells:,} cells; the limit is {MAX_CELLS:,}")
