"""The book's running example, and a second causal model with the same distribution."""

import numpy as np

from cari_lib.helpers.checks import check_number
from cari_lib.theory.finite import FiniteModel
from cari_lib.theory.information import Table

__all__ = ["four_bit_model", "four_bit_twin", "noisy_copy"]


def noisy_copy(flip: float) -> Table:
    """The table of a bit that copies its one parent, but is flipped with probability `flip`."""
    return _copy_table("flip", flip)


def four_bit_model(
    *, pa_rate: float = 0.5, nd_flip: float = 0.25, y_flip: float = 0.2, dc_flip: float = 0.1
) -> FiniteModel:
    """nd <- pa -> y -> dc. `pa` is 1 with probability `pa_rate`; each arrow is a noisy copy."""
    pa_rate = check_number("pa_rate", pa_rate, high=1)
    return FiniteModel(
        pa=([], [1 - pa_rate, pa_rate]),
        nd=(["pa"], _copy_table("nd_flip", nd_flip)),
        y=(["pa"], _copy_table("y_flip", y_flip)),
        dc=(["y"], _copy_table("dc_flip", dc_flip)),
    )


def four_bit_twin(
    *, nd_flip: float = 0.25, y_flip: float = 0.2, dc_flip: float = 0.1
) -> FiniteModel:
    """nd <- pa <- y <- dc, with the distribution of `four_bit_model` at the same flip rates.

    The columns keep their names, so here the one called `dc` is the label's parent.
    """
    return FiniteModel(
        pa=(["y"], _copy_table("y_flip", y_flip)),
        nd=(["pa"], _copy_table("nd_flip", nd_flip)),
        y=(["dc"], _copy_table("dc_flip", dc_flip)),
        dc=([], [0.5, 0.5]),
    )


def _copy_table(name: str, flip: float) -> Table:
    flip = check_number(name, flip, high=1)
    return np.array([[1 - flip, flip], [flip, 1 - flip]])
