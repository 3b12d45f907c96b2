"""The comparison on Coat and PCIC again, with each score between a certificate and an attack.

Nothing is searched: every method has its default settings, and the radii were fixed beforehand.
"""

from dataclasses import replace

from cari_lib.attacks import NORMS
from cari_lib.robustness import Attack
from cari_lib.studies.cari_paper import RADIUS, defaults
from cari_lib.studies.study import Study
from cari_lib.studies.trials import Scoring, Trial, grid

SPREADS = 0.25  # about what the paper's radius is to the code of a standard model
DEVIATIONS = 0.1  # of the code's own, in whichever direction the attack takes

# Coat's columns 0 to 13 describe the shopper. These are the coat's one-hot attributes.
COAT_ATTRIBUTES = {
    "gender": range(14, 16),
    "type": range(16, 32),
    "colour": range(32, 45),
    "front page": range(45, 47),
}
RELABEL = Attack(0, space="input", groups=(*COAT_ATTRIBUTES.values(),), changes=1, certify=True)


def threats(dataset: str, norm: str) -> tuple[Attack, ...]:
    """The searches are short, since the certificate bounds what a longer one could find."""
    absolute = Attack(RADIUS[dataset], norm, steps=5, restarts=1, certify=True)
    attacks = [absolute, replace(absolute, beta=SPREADS, relative="spread")]
    if norm == "2":
        attacks.append(replace(absolute, beta=DEVIATIONS, relative="covariance"))
        attacks += [RELABEL] * (dataset == "coat")
    return tuple(attacks)


def brackets(dataset: str, seeds: int) -> list[Trial]:
    """Standard runs face every threat, and robust runs those of the norm that they trained on.

    On Coat an epoch is only 15 steps, so runs wait as long as in the study `radius`.
    """
    methods = defaults(dataset, patience=10) if dataset == "coat" else defaults(dataset)
    trials = grid(dataset, methods, seeds, Scoring(threats(dataset, "2") + threats(dataset, "inf")))
    for norm in NORMS:
        robust = [replace(method, beta=RADIUS[dataset], norm=norm) for method in methods]
        trials += grid(dataset, robust, seeds, Scoring(threats(dataset, norm)))
    return trials


STUDIES = {"brackets": Study(brackets, {"coat": 5, "pcic": 5})}

CHAPTER_STUDIES: dict[str, tuple[str, ...]] = {"03_attacks": ("brackets",)}
