"""The bounds on the error of the plug-in estimate, when the rows come from one distribution."""

import itertools
import math

import numpy as np
import pytest
from scipy import stats

from cari_lib.theory import bounds, four_bit_model, kl_divergence, mutual_information, noisy_copy
from cari_lib.theory.estimation import (
    information_bias,
    plug_in_information,
    sample_estimates,
    uniform_entropy_bias,
)

PARENT = four_bit_model().joint().marginal(["pa", "y"])


def random_table(seed):
    """A joint table of random shape; many have rare or impossible pairs."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 7, size=2)
    p = rng.dirichlet(np.full(shape.prod(), rng.choice([0.1, 1.0, 10.0])))
    p[p < 0.002] = 0
    return (p / p.sum()).reshape(shape)


def errors(table, m, repeats=200):
    return abs(sample_estimates(table, m, repeats=repeats) - mutual_information(table))


def many_class_bias(n, m):
    """n**2 equally likely codes, each of which allows half of n equally likely labels."""
    pairs, codes, labels = (uniform_entropy_bias(cells, m) for cells in (n**3 // 2, n**2, n))
    return pairs - codes - labels


@pytest.mark.parametrize(
    ("m", "bound", "error"), [(500, 0.882357, 0.049), (50_000, 0.143638, 0.0049)]
)
def test_bound_and_error_in_the_four_bit_model(m, bound, error):
    assert bounds.estimation_bound(4, m) == pytest.approx(bound, abs=1e-6)
    assert np.quantile(errors(PARENT, m, 2000), 0.95) == pytest.approx(error, rel=0.08)


@pytest.mark.parametrize("seed", range(20))
def test_proved_bounds_hold_on_random_tables(seed):
    p = random_table(seed)
    for m in (5, 300, 10**6):
        error, cells = np.quantile(errors(p, m, 100), 0.95), np.count_nonzero(p)
        assert abs(information_bias(p, m)) <= bounds.bias_bound(cells, m)
        assert error <= bounds.estimation_bound(cells, m)
        assert error <= bounds.log_free_bound(p, m)


def test_bias_bound_is_nearly_attained_and_needs_its_count_of_cells():
    bias = -information_bias(np.eye(1000) / 1000, 10)
    assert bounds.bias_bound(500, 10) < bias <= bounds.bias_bound(1000, 10) < 1.01 * bias


def test_one_row_moves_the_estimate_by_at_most_the_stated_difference():
    m, pairs, largest = 6, list(np.ndindex(3, 3)), 0.0
    for others in itertools.combinations_with_replacement(pairs[::2], m - 1):
        values = [plug_in_information(*np.transpose([*others, pair])) for pair in pairs]
        largest = max(largest, np.ptp(values))
    assert 2 / m < largest <= 2 * (1 + math.log(m)) / m  # so the logarithm cannot be dropped


def test_proved_bounds_fail_for_an_encoder_fitted_to_the_sample():
    y = np.random.default_rng(0).integers(2, size=5000)
    memorised = y  # the inputs never repeat; on fresh ones this encoder is constant, so I = 0
    estimate = plug_in_information(memorised, y)
    assert estimate > bounds.estimation_bound(4, 5000)
    assert estimate > bounds.log_free_bound([[0.5, 0.5], [0.0, 0.0]], 5000)


@pytest.mark.parametrize("seed", range(20))
def test_steps_behind_the_log_free_bound(seed):
    p = random_table(seed)
    possible, independent = p > 0, np.outer(p.sum(1), p.sum(0))
    density, truth = np.log(p[possible] / independent[possible]), mutual_information(p)
    assert 1 - 1e-12 <= bounds.mean_ratio(p) <= min(p.shape) + 1e-12
    for s in np.linspace(-1, 1, 9):
        log_moment = np.log(p[possible] @ np.exp(s * (density - truth)))
        assert log_moment <= s**2 * bounds.mean_ratio(p) + 1e-12
    for m in (1, 30, 10**6):
        seen = np.random.default_rng(seed).multinomial(m, p.ravel()).reshape(p.shape) / m
        rest = mutual_information(seen) - seen[possible] @ density
        assert abs(rest) <= kl_divergence(seen, p) + 1e-12
        cells = int(possible.sum())
        assert math.log(math.comb(m + cells - 1, m)) <= 2 * math.sqrt(m * cells)


@pytest.mark.parametrize("rare", [1e-2, 1e-6, 1e-12])
def test_log_moment_bound_survives_rare_pairs_and_needs_a_small_argument(rare):
    def log_moment(p, u):
        seen = p > 0
        density = np.log(p[seen] / np.outer(p.sum(1), p.sum(0))[seen])
        return np.log(p[seen] @ np.exp(u * (density - mutual_information(p))))

    telling, surprising = np.diag([1 - rare, rare]), noisy_copy(rare) / 2
    for p, u in itertools.product([telling, surprising], np.linspace(-1, 1, 9)):
        assert log_moment(p, u) <= u**2 * bounds.mean_ratio(p) + 1e-12
    assert (log_moment(telling, 2) > 4 * bounds.mean_ratio(telling)) == (rare < 1e-2)


@pytest.mark.parametrize("p", [[0.3, 0.3, 0.4], [0.001, 0.009, 0.99]])
def test_a_table_of_counts_is_exponentially_unlikely_in_its_divergence(p):
    m = 20
    tables = np.array([(a, b, m - a - b) for a in range(m + 1) for b in range(m + 1 - a)])
    exponents = np.array([-m * kl_divergence(counts / m, p) for counts in tables])
    slack = exponents - stats.multinomial.logpmf(tables, m, p)
    assert slack.min() == pytest.approx(0, abs=1e-9)  # attained when all rows share a cell


def test_log_free_bound_needs_its_count_of_cells():
    wide, m = np.tile(PARENT, (500, 1)) / 500, 500
    assert bounds.mean_ratio(wide) == pytest.approx(bounds.mean_ratio(PARENT))
    bound, error = bounds.log_free_bound(wide, m), errors(wide, m, 50)
    assert bound - 2 * math.sqrt(wide.size / m) < error.min() <= error.max() < bound


def test_log_free_bound_matches_its_formula():
    expected = (2 + 1.36) * math.sqrt(math.log(30) / 400) + 0.2
    assert bounds.log_free_bound(PARENT, 400, delta=0.1) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(5))
def test_mean_ratio_is_one_plus_chi_squared(seed):
    counts = np.random.default_rng(seed).integers(1, 50, size=(4, 3))
    chi_squared = stats.chi2_contingency(counts).statistic / counts.sum()
    assert bounds.mean_ratio(counts / counts.sum()) == pytest.approx(1 + chi_squared)


def test_general_bound_matches_eq_16():
    bracket = 3 * 4 * math.log(100) + 2 * math.log(3)
    expected = (math.sqrt(5 * math.log(30)) * bracket + 6 / math.e) / 10
    assert bounds.printed_general_bound(16, 3, 100, delta=0.1, constant=5) == pytest.approx(
        expected
    )


def test_general_bound_follows_from_the_proved_one_unless_its_constant_is_small():
    sizes = [2, 3, 10, 10**3, 10**6]
    grid = list(itertools.product(sizes, sizes, [3, 4, 50, 10**4, 10**12], [0.999, 0.05, 1e-12]))

    def follows(constant):
        return all(
            bounds.estimation_bound(codes * classes, m, delta=delta)
            <= bounds.printed_general_bound(codes, classes, m, delta=delta, constant=constant)
            for codes, classes, m, delta in grid
        )

    assert follows(4) and not follows(0.1)


@pytest.mark.parametrize(("n", "bias", "bound"), [(10**4, 0.5733, 0.4655), (10**5, 0.5734, 0.1994)])
def test_ideal_bound_fails_with_many_classes(n, bias, bound):
    m = n**3 // 2
    printed = bounds.printed_ideal_bound(n**2, n, m, noise_variance=1e-12)
    assert many_class_bias(n, m) == pytest.approx(bias, abs=1e-4)
    assert printed == pytest.approx(bound, abs=1e-4)
    assert bounds.deviation_bound(m) < 1.1e-4
    assert many_class_bias(n, m) - bounds.deviation_bound(m) > printed


@pytest.mark.parametrize(("constant", "variance"), [(4, 1e-6), (20, 1.0), (1e4, 1e4)])
def test_no_constant_or_variance_rescues_the_ideal_bound(constant, variance):
    n = 10**20
    m = n**3 // 4
    least = math.log(2) - bounds.bias_bound(n**2, m) - bounds.estimation_bound(n, m)
    printed = bounds.printed_ideal_bound(n**2, n, m, noise_variance=variance, constant=constant)
    assert printed < 0.01 < 0.69 < least


@pytest.mark.parametrize("n", [2, 4, 8])
def test_many_class_model_written_out(n):
    z, y = np.indices((n**2, n))
    p, m = ((y - z) % n < n // 2) / (n**3 / 2), n**3 // 4
    assert mutual_information(p) == pytest.approx(math.log(2))
    assert information_bias(p, m) == pytest.approx(many_class_bias(n, m))
    assert information_bias(p, m) >= math.log(2) - math.log1p(4 / n) - math.log1p(4 / n**2)


@pytest.mark.parametrize("seed", range(10))
def test_merging_codes_keeps_the_information_only_if_they_predict_alike(seed):
    rng = np.random.default_rng(seed)
    groups = np.arange(30) % 3
    p = rng.dirichlet(np.ones(30))[:, None] * rng.dirichlet(np.ones(4), size=3)[groups]
    merged, mixed = (np.eye(3)[merge].T @ p for merge in (groups, np.arange(30) // 10))
    assert mutual_information(merged) == pytest.approx(mutual_information(p))
    assert mutual_information(mixed) < 0.5 * mutual_information(p)
    assert abs(information_bias(merged, 100)) <= bounds.bias_bound(12, 100)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bounds.estimation_bound(0, 10), "cells must be"),
        (lambda: bounds.estimation_bound(4, 0), "m must be"),
        (lambda: bounds.estimation_bound(4, 10, delta=0), "delta must be"),
        (lambda: bounds.estimation_bound(4, 10, delta=5), "delta must be"),
        (lambda: bounds.log_free_bound(PARENT, 4), "m must be a whole number of at least 5"),
        (lambda: bounds.printed_general_bound(2, 1, 10), "classes must be"),
        (lambda: bounds.printed_general_bound(2, 2, 10, constant=0), "constant must be"),
        (lambda: bounds.printed_ideal_bound(2, 2, 10, noise_variance=-1), "noise_variance must"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("codes", "delta"), list(itertools.product([2, 4, 1000], [0.999, 0.05, 1e-9]))
)
def test_ideal_bound_holds_for_a_binary_label_with_a_large_constant(codes, delta):
    p = np.tile([[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], (codes // 2, 1)) / codes  # I_S is nearly 2
    printed = bounds.printed_ideal_bound(codes, 2, 99, noise_variance=0, delta=delta, constant=460)
    assert bounds.log_free_bound(p, 99, delta=delta) <= printed


def test_twenty_meets_the_papers_recipe_for_its_constant_and_four_does_not():
    needed = [
        (2 + math.sqrt(2 * math.log((classes + 2) / delta))) ** 2 / math.log(classes / delta)
        for classes, delta in itertools.product([2, 3, 10, 10**5], [1, 0.5, 0.05, 1e-9])
    ]
    assert 4 < max(needed) <= 20
