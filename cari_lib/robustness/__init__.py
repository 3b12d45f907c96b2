"""Scores of a trained run: clean, under an attack from above, and certified from below."""

from cari_lib.attacks import ascend, pgd, plain_pgd
from cari_lib.robustness.brackets import Bracket, MaskedGradientWarning, bracket, bracket_curve
from cari_lib.robustness.certificate import enclose
from cari_lib.robustness.evaluation import encode, evaluate
from cari_lib.robustness.problems import code_unit
from cari_lib.robustness.threat import Attack

__all__ = [
    "Attack",
    "Bracket",
    "MaskedGradientWarning",
    "ascend",
    "bracket",
    "bracket_curve",
    "code_unit",
    "enclose",
    "encode",
    "evaluate",
    "pgd",
    "plain_pgd",
]
