"""CaRI as a scikit-learn classifier."""

from typing import Any, Self

from cari_lib.methods import CaRI
from cari_lib.tabular.estimators.base import TableClassifier, number_groups
from cari_lib.tabular.estimators.preprocessing import encode_environment
from cari_lib.tabular.estimators.schedule import Schedule

__all__ = ["CaRIClassifier"]


class CaRIClassifier(TableClassifier):
    """CaRI (Yang et al., KDD 2023) on a table. `transform` gives the code z.

    Parameters
    ----------
    hidden_size, code_size : int
        The width of the hidden layers, and of the representation.
    kl_weight : float or None
        The weight of the KL term. None is 1 / rows, and at most the paper's 0.001, which on a
        large table would erase a weak signal.
    club_weight : float
        The weight of the negative term. At the paper's 1, training can be erratic.
    beta, norm : float, "2" or "inf"
        The radius and norm of the attack on the code during training. A radius of 0 is none.
    learning_rate, weight_decay : float
        AdamW's.
    sparsity : float
        How hard the weights of unhelpful columns are pulled to zero. 0 turns it off.
    batch_size : int or None
        None takes 32 to 512 rows, by the size of the table.
    max_steps : int
        Training stops here, or sooner once the held-out log loss stops falling.
    categorical_features : names, positions or a mask
        Columns of numbers, amounts or dates that are really categories or ids.
    random_state : int, NumPy generator or None
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to train. Predictions are made on the CPU.

    Attributes
    ----------
    classes_, n_features_in_, feature_names_in_
        As in scikit-learn.
    history_ : dict
        The "step" and "validation_loss" of each check. The model kept is that of the lowest loss.
    """

    def __init__(
        self,
        *,
        hidden_size: int = 64,
        code_size: int = 64,
        kl_weight: float | None = None,
        club_weight: float = 0.1,
        beta: float = 0.0,
        norm: str = "2",
        learning_rate: float = 0.01,
        weight_decay: float = Schedule.weight_decay,
        sparsity: float = Schedule.sparsity,
        batch_size: int | None = None,
        max_steps: int = Schedule.max_steps,
        categorical_features: Any = None,
        random_state: Any = 0,
        device: str = "auto",
    ) -> None:
        self.hidden_size = hidden_size
        self.code_size = code_size
        self.kl_weight = kl_weight
        self.club_weight = club_weight
        self.beta = beta
        self.norm = norm
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.sparsity = sparsity
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.categorical_features = categorical_features
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any, environment: Any = None, groups: Any = None) -> Self:
        """`environment`, a label for each row, is checked and not used: CaRI pools all rows.

        Rows with one label in `groups` are held out together, when training decides where to stop.
        """
        schedule, rows = Schedule.of(self), self._prepare(X, y)
        if environment is not None:
            encode_environment(environment, len(rows))
        method = CaRI(
            hidden_size=self.hidden_size,
            code_size=self.code_size,
            kl_weight=min(0.001, 1 / len(rows)) if self.kl_weight is None else self.kl_weight,
            club_weight=self.club_weight,
            beta=self.beta,
            norm=self.norm,
            learning_rate=self.learning_rate,
        )
        self._train(method, rows, schedule, groups=number_groups(groups, len(rows)))
        return self
