import itertools
import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import log_loss, mutual_info_score

from cari_lib.theory import four_bit_model, mutual_information, noisy_copy
from cari_lib.theory.estimation import (
    excess_risk,
    information_bias,
    plug_in_information,
    risk,
    sample_estimates,
    uniform_entropy_bias,
)

FOUR_BITS = four_bit_model().joint()
PARITY = np.tile(noisy_copy(0.2), (500, 1)) / 1000


@pytest.mark.parametrize("seed", range(5))
def test_plug_in_estimate_agrees_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    z = rng.integers(-3, 9, size=60)
    y = np.array(["a", "b", "c"])[(z + rng.integers(2, size=60)) % 3]
    assert plug_in_information(z, y) == pytest.approx(mutual_info_score(z, y), abs=1e-12)


def test_a_code_that_never_repeats_scores_the_whole_entropy_of_the_label():
    assert plug_in_information(np.arange(1000), np.arange(1000) < 500) == pytest.approx(math.log(2))


@pytest.mark.parametrize("m", [1, 2, 5])
@pytest.mark.parametrize(
    "table", [[[0.1, 0.2], [0.3, 0.4]], [[0.5, 0.0], [0.0, 0.5]], [[0.2, 0.0, 0.8]], [[1.0]]]
)
def test_bias_agrees_with_a_sum_over_every_sample(table, m):
    p = np.array(table)
    mean = 0.0
    for rows in itertools.product(np.ndindex(p.shape), repeat=m):
        z, y = np.transpose(rows)
        mean += p[z, y].prod() * plug_in_information(z, y)
    assert information_bias(p, m) == pytest.approx(mean - mutual_information(p), abs=1e-12)


@pytest.mark.parametrize(
    ("table", "bias"),
    [
        (FOUR_BITS.marginal(["pa", "y"]), 0.001006),
        (FOUR_BITS.marginal(["dc", "y"]), 0.001013),
        (PARITY, 0.404003),
    ],
)
def test_bias_follows_the_number_of_values_not_the_causal_role(table, bias):
    assert information_bias(table, 500) == pytest.approx(bias, abs=1e-6)


def test_bias_tends_to_the_miller_madow_term():
    p = np.random.default_rng(0).dirichlet(np.full(12, 5)).reshape(4, 3)
    assert information_bias(p, 10**8) * 10**8 == pytest.approx((4 - 1) * (3 - 1) / 2, rel=1e-5)


@pytest.mark.parametrize(("cells", "m"), [(2, 7), (3, 5000), (1000, 500), (10**6, 300)])
def test_uniform_bias_agrees_with_the_whole_binomial_sum(cells, m):
    counts = np.arange(1, m + 1)
    mean_entropy = cells * stats.binom.pmf(counts, m, 1 / cells) @ (counts / m * np.log(m / counts))
    assert uniform_entropy_bias(cells, m) == pytest.approx(math.log(cells) - mean_entropy, abs=1e-9)


def test_uniform_bias_tends_to_its_poisson_limit():
    limit = stats.poisson(1).expect(lambda n: n * np.log(np.maximum(n, 1)))
    assert limit == pytest.approx(0.573403, abs=1e-6)
    assert uniform_entropy_bias(10**15, 10**15) == pytest.approx(limit, abs=1e-9)


def test_sampled_estimates_centre_on_the_exact_mean():
    estimates = sample_estimates(PARITY, 500, repeats=400)
    mean = mutual_information(PARITY) + information_bias(PARITY, 500)
    assert abs(estimates.mean() - mean) < 4 * stats.sem(estimates)


def test_sampled_estimates_depend_on_the_seed_alone():
    first, again, other = (sample_estimates(PARITY, 50, repeats=9, seed=s) for s in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_risk_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    p, g = rng.dirichlet(np.ones(12)).reshape(4, 3), rng.dirichlet(np.ones(3), size=4)
    z, y = np.nonzero(p)
    assert risk(p, g) == pytest.approx(log_loss(y, g[z], sample_weight=p[z, y]))
    assert excess_risk(p, g) == pytest.approx(p.sum(1) @ stats.entropy(p, g, axis=1))


def test_ruling_out_a_label_is_free_only_if_it_is_impossible():
    assert risk([[0.5, 0.0], [0.0, 0.5]], np.eye(2)) == 0
    assert risk([[0.4, 0.1], [0.0, 0.5]], np.eye(2)) == math.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: plug_in_information([0, 1], [0]), "lists of one length"),
        (lambda: plug_in_information([], []), "non-empty"),
        (lambda: sample_estimates([0.5, 0.5], 10), "table must have two axes"),
        (lambda: sample_estimates(PARITY, 10, repeats=0), "repeats must be"),
        (lambda: information_bias([[0.5, 0.6]], 10), "table is not a distribution"),
        (lambda: information_bias(PARITY, 1e3), "m must be a whole number"),
        (lambda: uniform_entropy_bias(2, 10**15), "terms; the limit is"),
        (lambda: risk(PARITY, noisy_copy(0.1)), "predictor must have the table's shape"),
        (lambda: risk(PARITY, PARITY), "predictor is not a distribution"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
