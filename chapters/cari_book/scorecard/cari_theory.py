"""The CaRI paper's theorems, each tried on the example that its chapter works through."""

import numpy as np

from cari_lib.book import Claim, holds
from cari_lib.theory import Encoders, bounds, enumerate_encoders, four_bit_model, mutual_information
from cari_lib.theory.estimation import sample_estimates, uniform_entropy_bias

W, X = ["pa", "nd"], ["pa", "nd", "dc"]
CAUSES, METHOD = "02_minimal_sufficient_causes.ipynb", "04_cari.ipynb"
GENERALISATION = "05_generalisation.ipynb"
TINY = 1e-9


def _names(encoders: Encoders) -> str:
    return ", ".join(encoders.describe())


def identification_claims() -> list[Claim]:
    joint = four_bit_model().joint()
    encoders = enumerate_encoders(joint, X, "y")
    noiseless = four_bit_model(nd_flip=0, y_flip=0, dc_flip=0).joint()
    exact = enumerate_encoders(noiseless, X, "y")
    minimal, best = encoders.minimal(W), encoders.most_predictive()
    sufficient, cheapest = encoders.sufficient(W), encoders.sufficient(W).cheapest(W)
    least, most = sufficient.information("y").min(), joint.information(X, "y")
    lossy = enumerate_encoders(joint.derive("x", ["pa", "dc"], lambda a, b: a ^ b), "x", "y")
    cost_gap = encoders.information(X) - encoders.information(W)
    lossy_gap = lossy.information("x") - lossy.information(W)
    effect = {name: joint.information(name, "y") for name in X}
    return [
        Claim(
            "Sufficient causes are the most predictive codes (Lemma 9.1)",
            CAUSES,
            "both directions, over all encoders",
            f"a sufficient cause keeps {least:.3f} of {most:.3f} nats",
            holds(best.missed_information(W).max() < TINY, least > most - TINY),
        ),
        Claim(
            "Minimal causes are the cheapest sufficient ones (Lemma 9.2)",
            CAUSES,
            "both directions, over all encoders",
            f"{len(cheapest)} are cheapest, and {len(minimal)} is minimal",
            holds(_names(minimal) in cheapest.describe(), len(cheapest) == len(minimal)),
        ),
        Claim(
            "Eq. 3 finds the minimal sufficient cause (Theorem 4.1)",
            CAUSES,
            "solve Eq. 3 by enumeration",
            f"it finds {_names(best.cheapest(W))}; the cause is {_names(minimal)}",
            holds(_names(best.cheapest(W)) == _names(minimal)),
        ),
        Claim(
            "I(Z; X) bounds I(Z; W) exactly when the mixing is invertible (Lemma 4.2)",
            CAUSES,
            "the inequality, and its “only if”",
            f"it holds for {(cost_gap > -TINY).sum():,} of {len(encoders):,} encoders; with no "
            f"inverse, for {(lossy_gap > -TINY).sum()} of {len(lossy)}",
            holds(cost_gap.min() > -TINY, lossy_gap.min() < -TINY),
        ),
        Claim(
            "Eq. 5 finds the minimal sufficient cause (Proposition 4.3)",
            CAUSES,
            "without noise, and with it",
            f"with noise it finds {_names(best.cheapest(X))}",
            holds(
                _names(exact.most_predictive().cheapest(X)) == _names(exact.minimal(W)),
                _names(best.cheapest(X)) == _names(minimal),
            ),
        ),
        Claim(
            "The intervention effect singles out causes (Eq. 9)",
            METHOD,
            "its largest value for each bit",
            f"{effect['pa']:.3f} for the parent, {effect['dc']:.3f} for the child",
            holds(effect["pa"] > max(effect["nd"], effect["dc"])),
        ),
    ]


def generalisation_claims() -> list[Claim]:
    source, target = (four_bit_model(dc_flip=p).joint().marginal(["dc", "y"]) for p in (0.1, 0.5))
    parent, rows = four_bit_model().joint().marginal(["pa", "y"]), 10**7

    def error(rows_from: np.ndarray, truth_from: np.ndarray) -> float:
        estimates = sample_estimates(rows_from, rows)
        return float(np.quantile(abs(estimates - mutual_information(truth_from)), 0.95))

    n, m = 10**5, 10**15 // 4
    joint_bias, *marginal_biases = (uniform_entropy_bias(k, m) for k in (n**3 // 2, n**2, n))
    wide_error = joint_bias - sum(marginal_biases) - bounds.deviation_bound(m)
    wide_bound = bounds.printed_ideal_bound(n**2, n, m, noise_variance=1e-6, constant=20)
    general = error(source, source), bounds.printed_general_bound(2, 2, rows, constant=4)
    readings = [
        (error(table, target), bounds.printed_general_shift_bound(source, target, rows, constant=c))
        for table, c in ((target, 4), (source, 20))
    ]
    ideal = error(parent, parent), bounds.printed_ideal_shift_bound(parent, rows, noise_variance=0)

    def bounded(statement: str, test: str, *pairs: tuple[float, float]) -> Claim:
        figure = "; ".join(f"error {found:#.2g}, bound {bound:#.2g}" for found, bound in pairs)
        signs = holds(*(found <= bound for found, bound in pairs))
        return Claim(statement, GENERALISATION, test, figure, signs)

    return [
        bounded(
            "Any code's information can be estimated (Theorem 6.1, general case)",
            "the error's 95% quantile; also proved",
            general,
        ),
        bounded(
            "A cause's information needs fewer rows (Theorem 6.1, ideal case)",
            "a cause with many values and many classes",
            (wide_error, wide_bound),
        ),
        bounded(
            "The bound carries over to a new domain (Theorem 6.2, general case)",
            "from the target's rows, then from the source's",
            *readings,
        ),
        bounded(
            "If nothing shifts, the bound has no divergence (Theorem 6.2, ideal case)",
            "the error's 95% quantile; also proved, with true probabilities in the bound",
            ideal,
        ),
    ]
