"""What carries over from a source distribution to a target, and what does not."""

import itertools
import math

import numpy as np
import pytest

from cari_lib.theory import (
    FiniteModel,
    bounds,
    entropy,
    four_bit_model,
    kl_divergence,
    mutual_information,
    noisy_copy,
)
from cari_lib.theory.estimation import excess_risk, risk, sample_estimates

SOURCE = four_bit_model().joint()
COLUMNS = ["pa", "nd", "dc", "y"]


def pairs(code, **rates):
    return four_bit_model(**rates).joint().marginal([code, "y"])


def random_table(rng, *shape):
    return rng.dirichlet(np.full(shape[-1], 0.7), size=shape[:-1])


def random_model(rng):
    return FiniteModel(
        nd=([], random_table(rng, 2)),
        pa=(["nd"], random_table(rng, 2, 3)),
        y=(["pa"], random_table(rng, 3, 4)),
        dc=(["pa", "y"], random_table(rng, 3, 4, 2)),
    )


def causal_predictor(joint):
    return np.broadcast_to(
        joint.conditional("y", "pa")[:, None, None], joint.marginal(COLUMNS).shape
    )


def test_a_new_rate_of_the_parent_keeps_the_conditional_and_moves_the_information():
    target = four_bit_model(pa_rate=0.9).joint()
    assert np.allclose(target.conditional("y", "pa"), SOURCE.conditional("y", "pa"))
    assert target.information("pa", "y") == pytest.approx(0.072654, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_conditional_is_invariant_unless_the_code_or_the_change_goes_too_far(seed):
    rng = np.random.default_rng(seed)
    model, other = random_model(rng), random_model(rng).mechanisms

    def moved(code, *changed):
        target = model.intervene(**{name: other[name] for name in changed}).joint()
        return abs(target.conditional("y", code) - model.joint().conditional("y", code)).max()

    assert moved(["pa"], "nd", "pa", "dc") < 1e-12
    assert moved(["pa", "nd"], "nd", "pa", "dc") < 1e-12
    assert moved(["pa", "dc"], "dc") > 1e-3
    assert moved(["nd"], "pa") > 1e-3
    assert moved(["pa"], "y") > 1e-3


def test_general_shift_bound_holds_for_target_rows_and_fails_for_source_rows():
    source, target, m = pairs("dc"), pairs("dc", dc_flip=0.5), 10**6
    bound = bounds.printed_general_shift_bound(source, target, m)
    assert bounds.mean_ratio(source) == pytest.approx(1.64)
    assert kl_divergence(target, source) == pytest.approx(0.510826, abs=1e-6)
    assert mutual_information(source) == pytest.approx(0.368064, abs=1e-6)
    assert mutual_information(target) == pytest.approx(0, abs=1e-12)
    assert bound == pytest.approx(0.178736, abs=1e-6)
    assert sample_estimates(target, m, repeats=100).max() < bound
    assert sample_estimates(source, m, repeats=100).min() > bound


@pytest.mark.parametrize("seed", range(20))
def test_printed_shift_bounds_follow_from_the_proved_ones(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([2, 2, 3, 50], size=2)
    source, target = random_table(rng, 2, shape.prod()).reshape(2, *shape)
    # Independent uniform variables make the printed bounds as small as they can be.
    tables = [source, np.full(shape, 1 / shape.prod())]
    for p, m, delta in itertools.product(tables, [30, 10**4, 10**12], [0.999, 0.05, 1e-9]):
        general = bounds.printed_general_shift_bound(p, target, m, delta=delta)
        ideal = bounds.printed_ideal_shift_bound(p, m, noise_variance=0, delta=delta)
        assert bounds.estimation_bound(p.size, m, delta=delta) <= general
        assert bounds.log_free_bound(p, m, delta=delta) <= ideal


def test_ideal_shift_bound_matches_eq_18():
    bracket = 2 * 0.5 * math.log(100) + 4 * 1.36
    expected = (math.sqrt(4 * math.log(40)) * bracket + 4 / math.e) / 10
    bound = bounds.printed_ideal_shift_bound(pairs("pa"), 100, noise_variance=0.25)
    assert bound == pytest.approx(expected)


def test_ideal_shift_bound_needs_the_unchanged_law_of_the_code():
    estimates = sample_estimates(pairs("pa"), 10**6, repeats=100)
    bound = bounds.printed_ideal_shift_bound(pairs("pa"), 10**6, noise_variance=0)
    assert abs(estimates - mutual_information(pairs("pa"))).max() < bound
    assert abs(estimates - mutual_information(pairs("pa", pa_rate=0.9))).min() > bound


def test_eq_44_fails_when_one_code_raises_the_entropy():
    rows = np.array([[0.81, 0.19], [0.79, 0.21]])
    entropies = np.array([entropy(row) for row in rows])
    assert entropies[1] > entropy(rows.mean(0))
    assert np.linalg.norm(entropies - entropies.mean()) == pytest.approx(0.019611, abs=1e-6)
    assert (1 + 0.5**0.5) * 2 * mutual_information(rows / 2) == pytest.approx(0.001067, abs=1e-6)


def test_eq_45_needs_the_divergence_twice():
    source, target = noisy_copy(0.2) / 2, noisy_copy(0.1) / 2
    divergence, log_ratio = kl_divergence(target, source), math.log(bounds.mean_ratio(source))
    assert mutual_information(target) == pytest.approx(0.368064, abs=1e-6)
    assert divergence + log_ratio == pytest.approx(0.344175, abs=1e-6)
    assert divergence + mutual_information(source) == pytest.approx(0.229435, abs=1e-6)
    assert 2 * divergence + log_ratio == pytest.approx(0.380865, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_repaired_eq_45_on_random_tables(seed):
    s, t = random_table(np.random.default_rng(seed), 2, 12).reshape(2, 4, 3)
    cross = (t * np.log(s / np.outer(s.sum(1), s.sum(0)))).sum()
    margins = kl_divergence(t.sum(0), s.sum(0)) + kl_divergence(t.sum(1), s.sum(1))
    assert mutual_information(t) == pytest.approx(cross + kl_divergence(t, s) - margins)
    assert mutual_information(t) <= 2 * kl_divergence(t, s) + math.log(bounds.mean_ratio(s))


@pytest.mark.parametrize("seed", range(20))
def test_eq_45_holds_with_the_targets_ratio(seed):
    s, t = random_table(np.random.default_rng(seed), 2, 12).reshape(2, 4, 3)
    mean_ratio = (s * t / np.outer(t.sum(1), t.sum(0))).sum()
    assert mutual_information(t) <= kl_divergence(t, s) + math.log(mean_ratio)


@pytest.mark.parametrize("seed", range(20))
def test_excess_risk_transfers_and_the_factor_is_attained(seed):
    rng = np.random.default_rng(seed)
    truth, guess = random_table(rng, 2, 5, 3)
    before, after = random_table(rng, 2, 5)[..., None]
    source, target = before * truth, after * truth
    assert excess_risk(target, guess) <= bounds.transfer_bound(source, target, guess)
    worst = np.where(after / before == (after / before).max(), guess, truth)
    assert excess_risk(target, worst) == pytest.approx(bounds.transfer_bound(source, target, worst))


def test_transfer_needs_the_shared_conditional():
    source, target, fitted = pairs("dc"), pairs("dc", dc_flip=0.5), noisy_copy(0.1)
    assert bounds.transfer_bound(source, target, fitted) == pytest.approx(0, abs=1e-12)
    assert excess_risk(target, fitted) == pytest.approx(0.510826, abs=1e-6)


def test_nothing_is_promised_about_codes_that_the_source_lacks():
    source, target = pairs("pa", pa_rate=0), pairs("pa")
    assert bounds.transfer_bound(source, target, noisy_copy(0.2)) == math.inf
    assert bounds.transfer_bound(source, source, noisy_copy(0.2)) == pytest.approx(0, abs=1e-12)
    assert bounds.printed_general_shift_bound(source, target, 100) == math.inf


@pytest.mark.parametrize(("flip", "loss"), [(0.1, 0.252428), (0.5, 0.880286), (0.9, 1.508143)])
def test_risks_as_the_child_changes(flip, loss):
    target = four_bit_model(dc_flip=flip).joint().marginal(COLUMNS)
    assert risk(target, causal_predictor(SOURCE)) == pytest.approx(0.500402, abs=1e-6)
    assert risk(target, SOURCE.conditional("y", COLUMNS[:-1])) == pytest.approx(loss, abs=1e-6)


def test_the_price_of_the_causal_predictor():
    price = excess_risk(SOURCE.marginal(COLUMNS), causal_predictor(SOURCE))
    assert price == pytest.approx(0.247974, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_the_causal_predictor_has_the_best_worst_case(seed):
    rng = np.random.default_rng(seed)
    model = random_model(rng)
    source = model.joint()
    causal, level = causal_predictor(source), source.entropy("y", "pa")
    changed = model.intervene(dc=(["pa", "nd", "y"], random_table(rng, 3, 2, 4, 2))).joint()
    cut = model.intervene(dc=([], [0.5, 0.5])).joint().marginal(COLUMNS)
    assert risk(changed.marginal(COLUMNS), causal) == pytest.approx(level)
    for rival in (source.conditional("y", COLUMNS[:-1]), random_table(rng, 3, 2, 2, 4)):
        assert risk(cut, 0.99 * causal + 0.01 * rival) > level
    price = excess_risk(source.marginal(COLUMNS), causal)
    assert price == pytest.approx(source.information("y", "dc", ["pa", "nd"]))


def test_the_causal_predictor_loses_when_the_changes_are_mild_or_reach_the_label():
    fitted = SOURCE.conditional("y", COLUMNS[:-1])
    for change in ({"dc_flip": 0.0}, {"dc_flip": 0.2}, {"y_flip": 0.8}):
        target = four_bit_model(**change).joint().marginal(COLUMNS)
        assert risk(target, fitted) < risk(target, causal_predictor(SOURCE))


def test_domains_of_different_shapes_are_refused():
    with pytest.raises(ValueError, match="source and target must have the same shape"):
        bounds.transfer_bound(pairs("pa"), np.eye(3) / 3, noisy_copy(0.2))
