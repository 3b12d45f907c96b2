"""The CSG poster's method and theorems, each tried on its chapter's example."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from cari_lib.book import Claim, holds
from cari_lib.theory.csg_gaussian import GaussianCSG, unit_covariance
from cari_lib.theory.csg_objective import DiscreteCSG
from cari_lib.theory.csg_shift import PriorShift, scalar_shift
from cari_lib.theory.information import Table

METHOD, THEORY = "08_csg.ipynb", "09_csg_theory.ipynb"
MODELS = 100
TINY = 1e-9


def method_claims() -> list[Claim]:
    bits = DiscreteCSG([0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.6, 0.9], [0.2, 0.2, 0.9, 0.9])
    priors = [bits.prior, np.full(4, 0.25), np.array([0.1, 0.4, 0.3, 0.2])]
    encoders = np.random.default_rng(0).dirichlet(np.ones(4), MODELS)
    slack = [bits.log_evidence - bits.bound(q, prior) for q in encoders for prior in priors]

    def best_encoder(prior: Table) -> Table:
        return softmax(minimize(lambda logits: -bits.bound(softmax(logits), prior), np.zeros(4)).x)

    best = [(best_encoder(prior), prior) for prior in priors]
    least_slack = max(abs(bits.log_evidence - bits.bound(q, prior)) for q, prior in best)
    off_test = max(abs(q - bits.posterior(prior)).max() for q, prior in best)
    off_training = max(
        abs(softmax(np.log(q * bits.prior / prior)) - bits.posterior(bits.prior)).max()
        for q, prior in best
    )
    return [
        Claim(
            "The objective bounds the likelihood from below",
            METHOD,
            "random encoders, then the best one, in all three variants; also proved",
            f"{sum(gap >= 0 for gap in slack)} of {len(slack)} lie below; the best is within "
            f"{least_slack:.0e}",
            holds(min(slack) >= 0, least_slack < 1e-6),
        ),
        Claim(
            "One encoder serves both domains",
            METHOD,
            "maximise the exact bound (its estimate from one draw, or at the mean, loses the "
            "test prior)",
            f"within {off_test:.0e} of the test posterior; reweighted, within {off_training:.0e} "
            "of the training one",
            holds(off_test < 1e-3, off_training < 1e-3),
        ),
    ]


def theory_claims() -> list[Claim]:
    rng = np.random.default_rng(0)

    def random_prior() -> Table:
        return np.cov(rng.normal(size=(4, 8)))

    models = [
        GaussianCSG(random_prior(), rng.uniform(0.05, 1), 0.1, mixing=rng.normal(size=(4, 4)))
        for _ in range(MODELS)
    ]
    fits = [GaussianCSG.fit(model.covariance, model.noise_variance) for model in models]
    tests = [model.with_prior(random_prior()) for model in models]
    shifts = [model.shift(test.prior) for model, test in zip(models, tests, strict=True)]
    return [
        _identifiability(models, fits),
        _ood_bound(shifts),
        _independent_prior(),
        _adaptation(fits, tests),
    ]


def _identifiability(models: list[GaussianCSG], fits: list[GaussianCSG]) -> Claim:
    leak = max(map(GaussianCSG.leak, fits, models))
    roomy = GaussianCSG(np.eye(3), 0.25, 0.1, readout=[1, 0])
    spare_leak = roomy.recoded([[1, 0, 0], [0, 0, 1], [0, 1, 0]]).leak(roomy)
    return Claim(
        "A model that fits the data identifies the semantic factor",
        THEORY,
        "where the label tells all values of s apart (also proved), and where it does not",
        f"v leaks into s by at most {leak:.0e}, and by {spare_leak:g}",
        holds(leak < 1e-6, spare_leak < 1e-6),
    )


def _ood_bound(shifts: list[PriorShift]) -> Claim:
    def clusters(right_share: float) -> Callable[[Table], Table]:
        left, right = np.log([1 - right_share, right_share])
        return lambda s: np.logaddexp(left - 2 * (s + 3) ** 2, right - 2 * (s - 3) ** 2)

    tightest = max(shift.error / shift.bound for shift in shifts)
    valley = scalar_shift(clusters(0.5), clusters(0.9), 4.0)
    needed = valley.error / valley.leading_bound
    return Claim(
        "The Fisher divergence bounds the OOD error",
        THEORY,
        "with a constant that depends on the prior's curvature (also proved), and on the "
        "mechanisms alone",
        f"the error is at most {tightest:.2f} times the first bound, and {needed:,.0f} times the "
        "second",
        holds(tightest <= 1, needed <= 1),
    )


def _independent_prior() -> Claim:
    truth = GaussianCSG(unit_covariance(0.8), 0.25, 0.1)
    pairs = {
        rho: [m.shift(unit_covariance(rho)).fisher_divergence for m in (truth.independent(), truth)]
        for rho in (-0.8, 0.7)
    }
    return Claim(
        "The independent prior has the smaller bound",
        THEORY,
        "its divergence against the training prior's, when a correlation of 0.8 is reversed and "
        "when it falls to 0.7",
        "; ".join(
            f"{independent:.2f} against {plain:.2f}" for independent, plain in pairs.values()
        ),
        holds(*(independent < plain for independent, plain in pairs.values())),
    )


def _adaptation(fits: list[GaussianCSG], tests: list[GaussianCSG]) -> Claim:
    before, after, carried = [], [], []
    for fit, test in zip(fits, tests, strict=True):
        adapted, phi = fit.adapted(test.input_covariance), fit.latent_map(test)
        before.append(fit.error(test))
        after.append(adapted.error(test))
        carried.append(np.allclose(adapted.prior, phi @ test.prior @ phi.T))
    return Claim(
        "A prior fitted to unlabelled test inputs predicts exactly",
        THEORY,
        "the prior and the prediction, in random models that know the noise; also proved",
        f"the error falls from a median of {np.median(before):.3f} to at most {max(after):.0e}",
        holds(all(carried), max(after) < TINY),
    )
