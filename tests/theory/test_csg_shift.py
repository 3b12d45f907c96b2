import math

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.special import expit
from scipy.stats import norm

from cari_lib.theory.csg_shift import scalar_shift


def gaussian(mean=0.0, variance=1.0):
    return lambda s: -((s - mean) ** 2) / (2 * variance)


def two_clusters(right_share, centre=3.0, variance=0.25):
    left, right = gaussian(-centre, variance), gaussian(centre, variance)
    return lambda s: np.logaddexp(np.log(1 - right_share) + left(s), np.log(right_share) + right(s))


@pytest.mark.parametrize("noise", [0.01, 0.5, 9.0])
def test_a_shifted_gaussian_attains_the_bound(noise):
    shift = scalar_shift(gaussian(0, 0.5), gaussian(1, 0.5), noise)
    assert shift.error == pytest.approx((noise / (0.5 + noise)) ** 2)
    assert shift.fisher_divergence == pytest.approx(4)
    assert shift.curvature == pytest.approx(-2)
    assert shift.bound == pytest.approx(shift.error)


def test_slopes_enter_the_bound_with_the_right_powers():
    mechanisms = {"input_mean": lambda s: s / 2, "label_mean": lambda s: -3 * s}
    shift = scalar_shift(gaussian(), gaussian(1), 0.3, **mechanisms)
    assert (shift.label_slope, shift.inverse_slope) == pytest.approx((3, 2))
    assert shift.error == pytest.approx(9 * (0.3 / 0.55) ** 2)
    assert shift.bound == pytest.approx(shift.error)


def test_two_clusters_break_the_bound_that_ignores_curvature():
    shift = scalar_shift(two_clusters(0.5), two_clusters(0.9), 4.0, points=2001)
    assert shift.error == pytest.approx(0.834181, abs=1e-6)
    assert shift.leading_bound == pytest.approx(2.9e-6, abs=5e-8)
    assert shift.curvature == pytest.approx(3**2 / 0.25**2 - 1 / 0.25, rel=0.02)
    assert shift.bound == math.inf


def test_error_matches_the_mixture_posterior_in_closed_form():
    def squared_error(x):
        log_odds = 2 * 3 * x / 4.25
        difference = 6 * (4 / 4.25) * (expit(log_odds + np.log(9)) - expit(log_odds))
        return difference**2 * ([0.1, 0.9] @ norm.pdf(x, [-3, 3], 4.25**0.5))

    shift = scalar_shift(two_clusters(0.5), two_clusters(0.9), 4.0)
    assert shift.error == pytest.approx(quad(squared_error, -25, 25)[0])


def test_curvature_is_that_of_the_noiseless_input():
    # If f(s) is standard normal, its log density has curvature -1 whatever f is.
    def f(s):
        return s + 0.5 * np.sin(s)

    def log_prior(s):
        return -(f(s) ** 2) / 2 + np.log(1 + 0.5 * np.cos(s))

    shift = scalar_shift(log_prior, gaussian(), 1.0, input_mean=f)
    assert shift.curvature == pytest.approx(-1, abs=0.01)


@pytest.mark.parametrize("seed", range(25))
def test_bound_holds_for_random_mixtures_and_curved_mechanisms(seed):
    rng = np.random.default_rng(seed)
    priors = [two_clusters(*rng.uniform([0.1, 0, 0.3], [0.9, 1.2, 0.8])) for _ in range(2)]
    scale, bend, frequency = rng.uniform([0.5, -0.3, 0.2], [2, 0.3, 2])
    settings = {
        "input_mean": lambda s: scale * (s + bend * np.sin(s)),
        "label_mean": lambda s: np.tanh(frequency * s),
        "reach": 8,
        "points": 401,
    }
    curvature = scalar_shift(*priors, 1.0, **settings).curvature
    noise = rng.uniform(0.2, 0.9) / max(curvature, 0.5)
    shift = scalar_shift(*priors, noise, **settings)
    assert 0 < shift.error <= shift.bound < math.inf


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"noise_variance": 0}, "noise_variance must be a finite number above 0"),
        ({"noise_variance": 1e-6}, "raise points"),
        ({"reach": 2}, "log_prior still has mass.*raise reach"),
        ({"input_mean": np.square}, "strictly increasing"),
        ({"label_mean": lambda s: 1.0}, "label_mean must return one finite number"),
        ({"points": 100_000}, "the limit is 20,000,000"),
    ],
)
def test_bad_input_is_refused_by_name(changes, message):
    with pytest.raises(ValueError, match=message):
        scalar_shift(gaussian(), gaussian(1), **{"noise_variance": 1.0, **changes})
