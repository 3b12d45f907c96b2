from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax

from cari_lib.theory.csg_objective import DiscreteCSG

PRIOR, INPUT, LABEL = np.array([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.6, 0.9], [0.2, 0.2, 0.9, 0.9]])
ENCODER, UNIFORM, LEARNED = np.array([[0.1, 0.2, 0.3, 0.4], [0.25] * 4, [0.1, 0.4, 0.3, 0.2]])
MODEL = DiscreteCSG(PRIOR, INPUT, LABEL)


def random_case(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(2, 6)
    prior, encoder, test_prior = rng.dirichlet(np.full(size, 2.0), 3)
    model = DiscreteCSG(prior, rng.lognormal(0, 2, size), rng.uniform(0.01, 1, size))
    return model, encoder, test_prior


@pytest.mark.parametrize(
    ("test_prior", "bound", "gap"),
    [(PRIOR, -1.175674, 0.244270), (UNIFORM, -0.942742, 0.011337), (LEARNED, -1.002403, 0.070998)],
)
def test_worked_example(test_prior, bound, gap):
    assert MODEL.log_evidence == pytest.approx(np.log(0.394))
    assert MODEL.bound(ENCODER, test_prior) == pytest.approx(bound, abs=1e-6)
    assert MODEL.gap(ENCODER, test_prior) == pytest.approx(gap, abs=1e-6)
    assert MODEL.mean_estimate(ENCODER, test_prior, 1) == pytest.approx(-1.495076, abs=1e-6)


@pytest.mark.parametrize(("draws", "mean"), [(2, -1.221144), (4, -1.066705), (6, -1.019297)])
def test_worked_example_with_several_draws(draws, mean):
    assert MODEL.mean_estimate(ENCODER, UNIFORM, draws) == pytest.approx(mean, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_bound_and_gap_add_up_and_the_test_posterior_closes_the_gap(seed):
    model, encoder, test_prior = random_case(seed)
    total = model.bound(encoder, test_prior) + model.gap(encoder, test_prior)
    assert total == pytest.approx(model.log_evidence)
    best = model.posterior(test_prior)
    assert model.bound(best, test_prior) == pytest.approx(model.log_evidence)
    assert model.bound(model.posterior(model.prior), test_prior) < model.log_evidence - 1e-8


def test_without_the_prior_ratio_the_objective_is_no_bound():
    shifted = [0.05, 0.05, 0.1, 0.8]
    unweighted = DiscreteCSG(shifted, INPUT, LABEL).bound(ENCODER, shifted)
    assert unweighted > MODEL.log_evidence > MODEL.bound(ENCODER, shifted)


@pytest.mark.parametrize("seed", range(20))
def test_one_draw_is_the_plain_elbo_and_shared_draws_stay_below_the_evidence(seed):
    model, encoder, test_prior = random_case(seed)
    joint = model.prior * model.input_likelihood * model.label_likelihood
    elbo = encoder @ np.log(joint / encoder)
    assert model.mean_estimate(encoder, test_prior, 1) == pytest.approx(elbo)
    for draws in (2, 3, 7):
        assert model.mean_estimate(encoder, test_prior, draws) < model.log_evidence


@pytest.mark.parametrize("shared", [True, False])
def test_mean_estimate_matches_a_sum_over_ordered_draws(shared):
    weight, ratio = LABEL * PRIOR / LEARNED, LEARNED * INPUT / ENCODER
    expected = 0.0
    for draws in map(list, product(range(4), repeat=4)):
        first, second = draws[:2], draws[:2] if shared else draws[2:]
        estimate = np.log(weight[first].mean())
        estimate += (weight * np.log(ratio))[second].mean() / weight[first].mean()
        expected += ENCODER[draws].prod() * estimate
    assert MODEL.mean_estimate(ENCODER, LEARNED, 2, shared=shared) == pytest.approx(expected)


def test_estimate_approaches_the_bound():
    bound = MODEL.bound(ENCODER, UNIFORM)
    few, many = (abs(MODEL.mean_estimate(ENCODER, UNIFORM, n) - bound) for n in (3, 24))
    assert many < few / 8


def test_separate_draws_can_exceed_the_evidence():
    sharp = DiscreteCSG(PRIOR, 100 * INPUT, LABEL)
    assert sharp.mean_estimate(ENCODER, UNIFORM, 2, shared=False) > sharp.log_evidence + 1


def test_weighted_prediction_is_not_normalised_over_the_label():
    assert sum(ENCODER @ (PRIOR / LEARNED * y) for y in (LABEL, 1 - LABEL)) == pytest.approx(1.35)


@pytest.mark.parametrize(
    ("extra", "optimum"), [(0, [0.05, 0.2, 0.3, 0.45]), (1, [0.103, 0.033, 0.030, 0.834])]
)
def test_extra_weight_on_the_prediction_moves_the_best_encoder(extra, optimum):
    models = [DiscreteCSG(PRIOR, INPUT, y) for y in (LABEL, 1 - LABEL)]
    chances = softmax([model.log_evidence for model in models])

    def loss(logits):
        q = softmax(logits)
        predictions = [q @ (PRIOR / UNIFORM * model.label_likelihood) for model in models]
        bounds = [model.bound(q, UNIFORM) for model in models]
        return -chances @ (bounds + extra * np.log(predictions))

    assert softmax(minimize(loss, np.zeros(4)).x) == pytest.approx(optimum, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: DiscreteCSG([0.5, 0.6], [1, 1], [1, 1]), "prior is not a distribution"),
        (lambda: DiscreteCSG(PRIOR, [1, 1], LABEL), "input_likelihood must list 4"),
        (lambda: DiscreteCSG(PRIOR, INPUT, [0, 0, 1, 1]), "label_likelihood must be positive"),
        (lambda: MODEL.bound(INPUT, UNIFORM), "encoder is not a distribution"),
        (lambda: MODEL.bound(ENCODER, [0, 0, 0.5, 0.5]), "test_prior must be positive"),
        (lambda: MODEL.mean_estimate(ENCODER, UNIFORM, 0), "draws must be a whole number"),
        (lambda: MODEL.mean_estimate(ENCODER, UNIFORM, 500), "the limit is 1,000,000"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
