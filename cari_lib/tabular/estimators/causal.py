"""A classifier that aims at p(y | parents), by removing the label's footprint before it trains."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from cari_lib.footprint import Footprint, find_footprint
from cari_lib.helpers.checks import check_choice
from cari_lib.methods import IB, RCVAE, Base, CaRI, Causal, Method
from cari_lib.tabular.estimators.base import TableClassifier, number_groups
from cari_lib.tabular.estimators.columns import Numbers
from cari_lib.tabular.estimators.preprocessing import encode_environment
from cari_lib.tabular.estimators.schedule import Schedule

__all__ = ["AssumptionWarning", "CausalClassifier"]

ENCODERS = {kind.name: kind(learning_rate=0.005) for kind in (Base, IB, RCVAE)}
ENCODERS["cari"] = CaRI(learning_rate=0.005, club_weight=0.1)


class AssumptionWarning(UserWarning):
    """The data do not support the claim that the model predicts from the label's causes."""


class CausalClassifier(TableClassifier):
    """Predicts from the label's causes, given randomised rows or several environments.

    It assumes that the columns mix causes, effects and the rest linearly, that the label only
    shifts its effects, and that it has no hidden confounder. Environments must change the effects
    enough to span the label's footprint, and must leave the causes alone. A category counts as its
    one-hot columns, and a missing value as the column's mean, which can leave some label behind.

    Parameters
    ----------
    encoder : "base", "ib", "r-cvae", "cari" or a method's settings
        What is trained on the rest. Settings may be those of CaRI's family or of CSG's.
    n_directions : int or None
        How many directions to remove. None chooses by tests.
    level : float
        The level of those tests.
    weight_decay, sparsity, batch_size, max_steps, categorical_features, random_state, device
        As in `CaRIClassifier`.

    Attributes
    ----------
    n_directions_ : int
    removed_ : DataFrame
        A unit row for each direction removed, in the units of the table's columns.
    footprint_ : cari_lib.footprint.Footprint
        Its `p_values` and `leak` say how sure the estimate is.
    warnings_ : list of str
        What is in doubt. Each is also raised by `fit`, as an `AssumptionWarning`.
    classes_, n_features_in_, feature_names_in_, history_
        As in `CaRIClassifier`.
    """

    __metadata_request__fit: ClassVar[dict[str, bool]] = {
        "environment": True,
        "randomized": True,
        "groups": True,
    }
    _saved_types = (Footprint,)

    def __init__(
        self,
        *,
        encoder: str | Method = "base",
        n_directions: int | None = None,
        level: float = 0.01,
        weight_decay: float = Schedule.weight_decay,
        sparsity: float = Schedule.sparsity,
        batch_size: int | None = None,
        max_steps: int = Schedule.max_steps,
        categorical_features: Any = None,
        random_state: Any = 0,
        device: str = "auto",
    ) -> None:
        self.encoder = encoder
        self.n_directions = n_directions
        self.level = level
        self.weight_decay = weight_decay
        self.sparsity = sparsity
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.device = device

    def fit(
        self, X: Any, y: Any, environment: Any = None, randomized: Any = None, groups: Any = None
    ) -> Self:
        """`environment` has a label for each row, and `randomized` a boolean.

        A row is randomised if its label was set at random, before its effects arose. Such rows
        locate the footprint, and are not trained on. With neither input this is the plain model.
        `groups` is as in `CaRIClassifier`; the footprint's tests still take rows as independent.
        """
        method = self.encoder
        if not isinstance(method, Method):
            check_choice("encoder", method, ENCODERS)
            method = ENCODERS[method]
        if isinstance(method, Causal):
            raise ValueError("Causal would remove the footprint twice; give Base as the encoder")
        schedule, plain = Schedule.of(self), environment is None and randomized is None
        rows = self._prepare(X, y, linear=not plain, embeddings=plain)
        groups = number_groups(groups, len(rows))
        if environment is not None:
            environment = encode_environment(environment, len(rows))[1]
        if randomized is not None:
            randomized = np.asarray(randomized)
            randomized = randomized[:, 0] if randomized.shape[1:] == (1,) else randomized
        self.footprint_ = find_footprint(
            rows.features if not plain else np.zeros((len(rows), 1)),  # there may be only ids
            rows.labels,
            environment,
            randomized,
            directions=self.n_directions,
            level=self.level,
        )
        self.n_directions_, self.removed_ = len(self.footprint_.directions), self._in_own_units()
        self.warnings_ = self.footprint_.warnings + self._gaps_in_the_footprint()
        for message in self.warnings_:
            warnings.warn(message, AssumptionWarning, stacklevel=2)
        if randomized is not None:
            observed = ~randomized.astype(bool)
            rows, groups = rows[observed], None if groups is None else groups[observed]
        rows = replace(rows, features=self._project(rows.features))
        self._train(method, rows, schedule, groups=groups)
        return self

    def summary(self) -> str:
        """What was removed, how sure that is, and what is in doubt, in a few lines."""
        check_is_fitted(self)
        found, count = self.footprint_, self.n_directions_
        lines = [f"Removed {count} direction{'s' * (count != 1)}."]
        if len(found.p_values):
            tests = (f"{p:.2g} for k = {k}" for k, p in enumerate(found.p_values[: count + 1]))
            lines.append(
                f"p-values of 'the means differ in at most k directions': {', '.join(tests)}."
            )
        if np.isfinite(found.leak):
            lines.append(f"Standard error of the leak: {found.leak:.2g} standard deviations.")
        return "\n".join([*lines, *(f"Warning: {message}." for message in self.warnings_)])

    def _project(self, features: np.ndarray) -> np.ndarray:
        return self.footprint_.remove(features) if self.n_directions_ else features

    def _gaps_in_the_footprint(self) -> list[str]:
        """Where an effect is missing, the label moves the row in some other direction."""
        if not self.n_directions_:
            return []
        loads = np.abs(self.footprint_.directions).max(axis=0)  # of standardised columns
        sources = self.preprocessor_.feature_sources
        names = [
            column.name
            for place, column in enumerate(self.preprocessor_.columns)
            if isinstance(column, Numbers) and column.marks_missing
            if loads[sources == place][0] > 0.2
        ]
        message = (
            f"there are missing values in {', '.join(names)}, which the label moves; in those rows "
            "part of the footprint stays"
        )
        return [message] if names else []

    def _in_own_units(self) -> pd.DataFrame:
        names, columns = self.preprocessor_.feature_names, self.preprocessor_.columns
        if not len(self.footprint_.directions):
            return pd.DataFrame(np.zeros((0, len(names))), columns=names)
        scales = [
            column.scale if isinstance(column, Numbers) and place == 0 else 1.0
            for column in columns
            for place in range(len(column.feature_names))
        ]
        moves = self.footprint_.directions * scales
        return pd.DataFrame(moves / np.linalg.norm(moves, axis=1, keepdims=True), columns=names)
