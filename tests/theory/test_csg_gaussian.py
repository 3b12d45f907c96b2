import numpy as np
import pytest
from scipy.linalg import block_diag
from scipy.optimize import brentq
from scipy.stats import multivariate_normal

from cari_lib.theory.csg_gaussian import GaussianCSG, fisher_divergence, unit_covariance

TRUTH = GaussianCSG(unit_covariance(0.8), 0.25, 0.1)
TWIN = GaussianCSG.fit(TRUTH.covariance, 0.05)
SEEDS = range(20)


def close(expected, tolerance=1e-6):
    return pytest.approx(np.array(expected), abs=tolerance)


def random_covariance(rng, size):
    factor = rng.normal(size=(size, size + 2))
    return factor @ factor.T / size


def random_model(seed, semantic=1):
    rng = np.random.default_rng(seed)
    size = semantic + rng.integers(1, 4)
    mechanisms = {"mixing": rng.normal(size=(size, size)), "readout": rng.normal(size=semantic)}
    model = GaussianCSG(random_covariance(rng, size), *rng.lognormal(-1, 1, 2), **mechanisms)
    return model, model.with_prior(random_covariance(rng, size))


def test_closed_forms_match_a_simulation():
    model, test = random_model(1, semantic=2)
    rng, rows = np.random.default_rng(0), 100_000
    z = rng.multivariate_normal(np.zeros(len(test.prior)), test.prior, rows)
    x = z @ model.mixing.T + rng.normal(0, model.noise_variance**0.5, z.shape)
    y = z[:, :2] @ model.readout + rng.normal(0, model.label_variance**0.5, rows)
    best = np.linalg.lstsq(x, y)[0]
    assert test.coefficients == close(best, 0.01)
    assert test.covariance[-1, -1] == pytest.approx(y.var(), rel=0.02)
    assert model.error(test) == pytest.approx(np.var(x @ (model.coefficients - best)), rel=0.05)


def test_fisher_divergence_matches_its_definition():
    test, prior = np.array([[2, -0.5], [-0.5, 0.7]]), unit_covariance(0.8)
    axis = np.linspace(-10, 10, 101)
    z = np.stack(np.meshgrid(axis, axis), axis=-1)
    log_test, log_prior = (multivariate_normal(cov=cov).logpdf(z) for cov in (test, prior))
    squared_gradient = np.square(np.gradient(log_test - log_prior, axis, axis)).sum(axis=0)
    expected = np.average(squared_gradient, weights=np.exp(log_test))
    assert fisher_divergence(test, prior) == pytest.approx(expected)


def test_training_regression_leans_on_the_variation():
    assert TRUTH.coefficients == close([0.661247, 0.216802])


@pytest.mark.parametrize("seed", SEEDS)
def test_the_right_noise_identifies_the_semantic_factor_and_another_does_not(seed):
    truth, _ = random_model(seed)
    right, wrong = (GaussianCSG.fit(truth.covariance, k * truth.noise_variance) for k in (1, 0.5))
    assert right.covariance == close(truth.covariance)
    assert wrong.covariance == close(truth.covariance)
    assert right.leak(truth) < 1e-8 and wrong.leak(truth) > 1e-4
    forward = right.latent_map(truth)
    assert forward @ truth.prior @ forward.T == close(right.prior)


def test_twin_with_less_noise_mixes_the_variation_in():
    assert TWIN.latent_map(TRUTH)[0] == close([0.7, 0.2])
    assert TWIN.leak(TRUTH) == close(0.2)
    assert TWIN.mixing @ TWIN.prior @ TWIN.mixing.T == close([[1.2, 0.8], [0.8, 1.2]])
    assert TWIN.label_variance == close(0.24)


@pytest.mark.parametrize("seed", SEEDS)
def test_leak_follows_the_mistake_in_the_noise(seed):
    rho, noise, share = np.random.default_rng(seed).uniform([-0.95, 0, 0], [0.95, 1, 1])
    truth, missed = GaussianCSG(unit_covariance(rho), noise, 0.1), share * noise
    leak = GaussianCSG.fit(truth.covariance, noise - missed).leak(truth)
    assert leak == pytest.approx(missed * abs(rho) / ((1 + missed) ** 2 - rho**2))
    assert leak < missed * abs(rho) / (1 - rho**2)


def test_near_perfect_correlation_turns_a_small_mistake_into_a_leak_of_a_half():
    truth = GaussianCSG(unit_covariance(1 - 1e-8), 0.25, 0.1)
    assert GaussianCSG.fit(truth.covariance, 0.24).leak(truth) == close(1 / 2.01, 1e-5)


@pytest.mark.parametrize("recoding", [[[1, 0, 0], [0, 1, 1], [0, 0, 1]], np.eye(3)[[0, 2, 1]]])
def test_a_coordinate_that_the_label_ignores_can_hold_the_variation(recoding):
    truth = GaussianCSG(np.eye(3), 0.25, 0.1, readout=[1, 0])
    other = truth.recoded(recoding)
    assert other.covariance == close(truth.covariance)
    assert other.leak(truth) == close(1)


def test_a_child_of_the_label_ends_up_in_the_semantic_factor():
    # Rows: a parent, the parent's other child, the label's child, the label. Columns: noises.
    loadings = np.array([[1, 0, 0, 0], [1, 1, 0, 0], [1, 0, 1, 1], [1, 0, 1, 0]])
    fitted = GaussianCSG.fit(loadings @ loadings.T, 0)
    assert fitted.covariance == close(loadings @ loadings.T)
    assert np.linalg.inv(fitted.mixing)[0] == close([0.5, 0, 0.5])


@pytest.mark.parametrize(
    ("noise", "scaled"), [(0.25, 1.325114), (0.01, 7.281102), (1e-4, 8.089951), (1e-8, 656 / 81)]
)
def test_error_falls_as_the_square_of_the_noise_variance(noise, scaled):
    shift = GaussianCSG(unit_covariance(0.8), noise, 0.1).shift(np.eye(2))
    assert shift.error / noise**2 == close(scaled, 2e-6)
    assert shift.fisher_divergence == close(1312 / 81)
    assert shift.bound / noise**2 == close(1312 / 81 / (1 + noise / 1.8) ** 2)


@pytest.mark.parametrize("seed", SEEDS)
def test_ood_bound_holds_on_random_models(seed):
    model, test = random_model(seed, semantic=1 + seed % 3)
    shift = model.shift(test.prior)
    assert 0 < shift.error <= shift.bound < shift.leading_bound


def test_ood_bound_needs_both_slopes_in_full():
    model = GaussianCSG([[1.0]], 1e-6, 0.1, mixing=[[0.5]], readout=[3])
    shift = model.shift([[2.0]])
    assert (shift.label_slope, shift.inverse_slope, shift.curvature) == close([3, 2, -4])
    assert shift.error == pytest.approx(shift.bound, rel=1e-4)


@pytest.mark.parametrize(
    ("correlation", "expected"),
    [
        (0.7, [0.835149, 1.921569, 0.002844, 0.022844]),
        (0.0, [16.197531, 0, 0.082820, 0]),
        (-0.8, [39.506173, 3.555556, 0.235016, 0.034688]),
    ],
)
def test_training_prior_against_independent_prior(correlation, expected):
    shifts = [model.shift(unit_covariance(correlation)) for model in (TRUTH, TRUTH.independent())]
    assert [s.fisher_divergence for s in shifts] + [s.error for s in shifts] == close(expected)


@pytest.mark.parametrize(
    ("measure", "crossing"), [("fisher_divergence", 0.656), ("error", 0.56384)]
)
def test_where_the_independent_prior_starts_to_win(measure, crossing):
    def advantage(correlation):
        shifts = [m.shift(unit_covariance(correlation)) for m in (TRUTH, TRUTH.independent())]
        return getattr(shifts[0], measure) - getattr(shifts[1], measure)

    assert brentq(advantage, 0, 0.8) == close(crossing, 1e-5)


@pytest.mark.parametrize("seed", SEEDS)
def test_advantage_of_the_independent_prior_is_affine_in_the_surviving_dependence(seed):
    semantic = 1 + seed % 3
    model, other = random_model(seed, semantic)
    prior, product = model.prior, model.independent().prior
    assert product == close(block_diag(prior[:semantic, :semantic], prior[semantic:, semantic:]))
    gain, loss = fisher_divergence(product, prior), fisher_divergence(prior, product)

    def advantage(test):
        return fisher_divergence(test, prior) - fisher_divergence(test, product)

    for t in (-1, -0.3, 0.5, 0.95):
        test = product + t * (prior - product)
        assert advantage(test) == pytest.approx((1 - t) * gain - t * loss)
    # The formula needs the training marginals.
    assert advantage(other.independent().prior) != pytest.approx(gain)


def test_the_independent_prior_depends_on_the_coordinates_of_v():
    residual = TRUTH.recoded([[1, 0], [-0.8, 1]])
    assert residual.leak(TRUTH) == close(0)
    assert TRUTH.independent().coefficients == close([0.8, 0])
    assert residual.independent().coefficients == close(TRUTH.coefficients)


def test_adaptation_on_the_worked_example():
    test = TRUTH.with_prior(unit_covariance(-0.8))
    adapted = TRUTH.recoded([[2, 0], [-0.8, 1]]).adapted(test.input_covariance)
    assert adapted.prior == close([[4, -3.2], [-3.2, 2.92]])
    assert adapted.coefficients == close([0.661247, -0.216802])
    twin = TWIN.adapted(test.input_covariance)
    assert twin.input_covariance == close(test.input_covariance)
    assert twin.coefficients == close([0.643902, 0.156098])


@pytest.mark.parametrize("seed", SEEDS)
def test_adaptation_is_exact_with_the_right_noise_only(seed):
    truth, test = random_model(seed, semantic=1 + seed % 3)
    right, wrong = (
        GaussianCSG.fit(truth.covariance, k * truth.noise_variance).adapted(test.input_covariance)
        for k in (1, 0.5)
    )
    forward = right.latent_map(truth)
    assert right.prior == close(forward @ test.prior @ forward.T)
    assert right.error(test) < 1e-15 and wrong.error(test) > 1e-7


def test_no_leak_is_not_enough_for_adaptation_if_the_noise_is_wrong():
    truth = TRUTH.with_prior(np.eye(2))
    twin = GaussianCSG.fit(truth.covariance, 0.05)
    assert twin.leak(truth) == close(0)
    # Its s is u_1 / 1.2, and it removes 0.05 of noise from inputs of covariance [[1.25, 0.8], ...].
    denoised = [1, 0] - 0.05 * np.array([1.25, -0.8]) / (1.25**2 - 0.8**2)
    adapted = twin.adapted(TRUTH.input_covariance)
    assert adapted.coefficients == close(denoised / 1.2)
    assert adapted.error(TRUTH) > 0.01


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: unit_covariance(1.5), "correlation must be"),
        (lambda: GaussianCSG(unit_covariance(1), 1, 1), "prior must be positive definite"),
        (lambda: GaussianCSG([[1, 0.5], [0, 1]], 1, 1), "prior must be a symmetric"),
        (lambda: GaussianCSG([1, 1], 1, 1), "prior must be a square matrix"),
        (lambda: GaussianCSG([[np.nan]], 1, 1), "prior must hold finite"),
        (lambda: GaussianCSG(np.eye(2), -1, 1), "noise_variance must be"),
        (lambda: GaussianCSG(np.eye(2), 1, 1, mixing=np.ones((2, 2))), "mixing must be invertible"),
        (lambda: GaussianCSG(np.eye(2), 1, 1, readout=[1, 1, 1]), "from 1 to 2 weights"),
        (lambda: TRUTH.with_prior(np.eye(3)), "prior must be a 2 by 2"),
        (lambda: TRUTH.recoded([[1, 1], [0, 1]]), "label would depend on the new v"),
        (lambda: TRUTH.adapted(0.1 * np.eye(2)), "whole variance of x is 0.1"),
        (lambda: GaussianCSG.fit(TRUTH.covariance, 0.4), "too large to explain y"),
        (lambda: GaussianCSG.fit(np.eye(3), 0.1), "y is independent of x"),
    ],
)
def test_bad_input_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
