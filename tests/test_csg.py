"""CSG's bound against exact values, and its stacked networks against the plain model."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from scipy.special import expit, logsumexp
from scipy.stats import multivariate_normal, norm
from small_problems import double_precision, make_data, small, with_target

from cari_lib import CSG, CSGDA, Autoencoder, CSGInd, Run, encode, evaluate, train
from cari_lib.datasets import Dataset, Rows, Schema
from cari_lib.datasets.gaussian_world import GaussianWorld
from cari_lib.methods.csg import bound_terms
from cari_lib.methods.method import Batch
from cari_lib.reference import PlainCSG, train_plain_csg
from cari_lib.theory.csg_objective import DiscreteCSG
from cari_lib.training.stack import Stack

CPU = torch.device("cpu")
every_variant = pytest.mark.parametrize("kind", [CSG, CSGInd, CSGDA])

PRIOR, INPUT, LABEL = (0.4, 0.1, 0.1, 0.4), (0.1, 0.4, 0.6, 0.9), (0.2, 0.2, 0.9, 0.9)
ENCODER = (0.1, 0.2, 0.3, 0.4)


def estimates(draws, test_prior):
    """One estimate of the bound for each column of draws of z."""
    tables = torch.tensor([LABEL, INPUT, PRIOR, test_prior, ENCODER], dtype=torch.float64)
    return sum(bound_terms(*tables.log()[:, None, draws]))[0].numpy()


@pytest.mark.parametrize("test_prior", [PRIOR, (0.25,) * 4, (0.1, 0.4, 0.3, 0.2)])
def test_the_bound_is_exact_on_a_discrete_model(test_prior):
    exact = DiscreteCSG(PRIOR, INPUT, LABEL)
    in_proportion = np.repeat(range(4), [1, 2, 3, 4])[:, None]
    assert estimates(in_proportion, test_prior) == pytest.approx([exact.bound(ENCODER, test_prior)])
    for samples in (1, 3):
        draws = np.array(list(product(range(4), repeat=samples))).T
        mean = np.take(ENCODER, draws).prod(axis=0) @ estimates(draws, test_prior)
        assert mean == pytest.approx(exact.mean_estimate(ENCODER, test_prior, samples))


@every_variant
def test_the_bound_lies_just_below_the_likelihood_of_a_gaussian_model(kind):
    generator = np.random.default_rng(0)
    z = generator.multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], size=400)
    x, y = z + 0.5 * generator.normal(size=z.shape), generator.random(400) < expit(3 * z[:, 0])
    rows = Rows(x, np.zeros((400, 0), int), y.astype(int))
    data = with_target(Dataset("gaussian", Schema(2, (), 2), rows, rows, {}), x)
    settings = {"activation": "identity", "code_activation": "identity", "input_std": 0.5}
    settings |= {"code_size": 1, "variation_size": 1, "middle_size": 3, "hidden_size": 4}
    settings |= {"cross_entropy_weight": 0, "prediction_weight": 1, "generative_weight": 1}
    settings |= {"prior_mean": 0, "prior_std": 1, "prior_correlation": 0.6, "samples": 16}
    method = small(kind, **settings, learning_rate=0.01, batch_size=100, max_epochs=40)
    (fit,) = train([Run(method, data)], device="cpu", progress=False)
    networks = fit.networks

    grid = np.array(list(product(np.linspace(-7, 7, 71), repeat=2)))  # cells of 0.2 by 0.2
    s, v = torch.tensor(grid.T[:, None, None], dtype=torch.float32)
    factor = networks.prior.factor[0].numpy()
    scale = np.tril(factor, -1) + np.diag(np.exp(np.diag(factor)))
    log_prior = multivariate_normal(networks.prior.mean.flatten(), scale @ scale.T).logpdf(grid)
    log_input = norm.logpdf(x[..., None], networks.decode(s, v)[0], 0.5).sum(axis=1)
    log_label = networks.head(s)[0].log_softmax(dim=0).numpy()[rows.labels]
    likelihood = logsumexp(log_prior + log_input + log_label, b=0.2**2, axis=1).mean()

    features, _, labels = Batch.of([rows], CPU)
    features = features.tile(2) if method.adapts else features
    draws = torch.randn(20, 1, 32, features.shape[2], generator=torch.Generator().manual_seed(0))
    bound = np.mean([networks.terms(features, labels, noise)["bound"].item() for noise in draws])
    assert likelihood - 0.2 < bound < likelihood


def true_networks(kind, world, test, samples):
    """Networks set by hand to the world's mechanisms, and to the posterior of `test`."""
    settings = {"activation": "identity", "code_activation": "identity", "input_std": 0.5}
    settings |= {"code_size": 1, "variation_size": 1, "middle_size": 2, "hidden_size": 2}
    settings |= {"prior_mean": 0, "prior_std": 1, "prior_correlation": world.correlation}
    method = small(kind, **settings, samples=samples, learn_prior=False)
    networks = kind.build([method], Schema(2, (), 2), [torch.Generator()])
    gain = test.prior @ np.linalg.inv(test.input_covariance)
    (ss, sv), (_, vv) = gain * test.noise_variance
    weights = dict.fromkeys(["trunk", "output"], np.eye(2)) | {"join": [[0, 1], [1, 0]]}
    weights |= {"middle": [gain[1], gain[0] - sv / vv * gain[1]], "code": [sv / vv, 1]}
    weights |= {"head": world.slope, "lift": 1, "v_std": 0, "s_std": 0}
    spreads = {"v_std": vv**0.5, "s_std": (ss - sv**2 / vv) ** 0.5}
    for name, weight in weights.items():
        layer = getattr(networks, name)
        layer.weight[0] = torch.tensor(np.array(weight))
        layer.bias[0] = np.log(np.expm1(spreads[name])) if name in spreads else 0
    if method.adapts:
        rho = test.correlation
        networks.test_prior.factor[0] = torch.tensor([[0, 0], [rho, np.log(1 - rho**2) / 2]])
    return networks


@pytest.mark.parametrize(("kind", "correlation"), [(CSG, 0.5), (CSGInd, 0), (CSGDA, -0.2)])
def test_the_true_models_bound_rises_to_its_likelihood_with_the_draws(kind, correlation):
    world, test = GaussianWorld(0.5), GaussianWorld(correlation)
    rows, generator = world.sample(500), torch.Generator().manual_seed(0)
    x, _, y = Batch.of([rows], CPU)
    x = x.tile(2) if kind.adapts else x
    evidence = multivariate_normal(cov=test.input_covariance).logpdf(rows.features).mean()
    gaps = []
    for samples in (1, 4, 512):
        noise = torch.randn(1, 2 * samples, x.shape[2], generator=generator)
        terms = true_networks(kind, world, test, samples).terms(x, y, noise)
        gaps.append(world.log_likelihood(rows).mean() - terms["bound"].item())
        if kind.adapts:  # at the test posterior, every single draw gives ln p~(x)
            assert terms["target_elbo"].item() == pytest.approx(evidence, abs=1e-4)
    assert gaps[0] > gaps[1] > 0.02 and abs(gaps[2]) < 0.01


def test_at_the_mean_a_wider_encoder_lifts_the_objective_above_the_likelihood():
    world = GaussianWorld()
    rows, networks = world.sample(200), true_networks(CSG, world, world, samples=0)
    x, _, y = Batch.of([rows], CPU)
    values = []
    for spread in (30, 300):  # where softplus is the identity
        networks.v_std.bias[0] = spread
        values.append(networks.terms(x, y, torch.empty(1, 0, 200))["bound"].item())
    assert values[1] - values[0] == pytest.approx(np.log(10), abs=1e-4)
    assert values[0] > world.log_likelihood(rows).mean()


def plain_values(named, place):
    """One run's tensors, in the shapes of the plain model."""
    return {
        name: values[place, :, 0]
        if name.endswith(("bias", "mean", "norm.weight"))
        else values[place]
        for name, values in named
        if "." in name  # which leaves out the loss's weights
    }


def plain_loss(model, batch, noise, place):
    x, y = batch.features[place].T, batch.labels[place]
    noise = noise[place].view(sum(model.sizes), model.settings.samples, len(x)).permute(1, 2, 0)
    loss = model.loss(x[: len(y)], y, noise[:, : len(y)])
    return loss + model.target_loss(x[len(y) :], noise[:, len(y) :]) if len(x) > len(y) else loss


@every_variant
@pytest.mark.parametrize("samples", [0, 3])
@pytest.mark.parametrize(("classes", "learn_prior"), [(2, False), (4, True)])
def test_loss_gradients_and_steps_equal_the_plain_model(kind, samples, classes, learn_prior):
    method = small(kind, samples=samples, learn_prior=learn_prior, weight_decay=0.01)
    heavier = replace(method, **{name: 2 * getattr(method, name) for name in method.loss_weights})
    data = with_target(make_data(classes))
    runs = [Run(method, data, 0), Run(heavier, data, 1)]
    assert runs[0].stack_key() == runs[1].stack_key()
    with double_precision():
        stack = Stack(runs, CPU)
        networks, seen, set_gradients = stack.networks, [], stack.networks.set_gradients
        models = [PlainCSG(run.method, data.schema) for run in runs]
        for place, model in enumerate(models):
            model.load_state_dict(plain_values(networks.state_dict().items(), place))

        def spy(batch, noise):
            terms = set_gradients(batch, noise)
            with torch.inference_mode(False):
                gradients = [(name, p.grad.clone()) for name, p in networks.named_parameters()]
                seen.append((Batch(*map(torch.clone, batch)), noise.clone(), terms, gradients))
            return terms

        networks.set_gradients = spy
        stack.train_epoch(), stack.train_epoch()
        for place, model in enumerate(models):
            optimiser = torch.optim.RMSprop(
                model.parameters(), lr=method.learning_rate, weight_decay=0.01
            )
            for batch, noise, terms, gradients in seen:
                optimiser.zero_grad()
                loss = plain_loss(model, batch, noise, place)
                loss.backward()
                expected = {n: p.grad for n, p in model.named_parameters() if p.requires_grad}
                torch.testing.assert_close(terms["loss"][place], loss)
                torch.testing.assert_close(plain_values(gradients, place), expected)
                optimiser.step()
            trained = plain_values(networks.state_dict().items(), place)
            torch.testing.assert_close(trained, dict(model.state_dict()))
    assert len(seen) == 8


@pytest.mark.parametrize(("samples", "cancels"), [(0, True), (1, True), (3, False)])
def test_the_independent_prior_acts_only_with_several_samples(samples, cancels):
    settings = {"samples": samples, "prediction_weight": 0.1, "max_epochs": 2}
    with double_precision():
        runs = [Run(small(kind, **settings), make_data()) for kind in (CSG, CSGInd)]
        first, second = train(runs, device="cpu", progress=False)
    assert (first.history["loss"] == pytest.approx(second.history["loss"])) == cancels


def test_the_default_networks_and_priors_are_the_authors():
    def build(method):
        return method.build([method], Schema(784, (), 2), [torch.Generator()])

    def covariance(prior):
        scale = prior.factor[0].tril(-1) + prior.factor[0].diag().exp().diag()
        return (scale @ scale.T)[[0, 0, 50, 100, 0], [0, 50, 50, 100, 1]].tolist()

    sizes = [parameter.numel() for parameter in build(Autoencoder()).parameters()]
    assert sum(sizes) == (314_000 + 80_200 + 10_050 + 51) + (5_100 + 80_400 + 314_384)
    assert covariance(build(CSG()).prior) == pytest.approx([0.25, 0.225, 0.25, 0.0475, 0])
    learned = [0.25, 0.25 * 0.9**0.5, 0.475, 0.25, 0]
    assert covariance(build(CSGDA()).test_prior) == pytest.approx(learned)


@every_variant
def test_the_plain_loop_learns(kind):
    torch.manual_seed(0)
    data = with_target(make_data(rows=400))
    method = small(kind, samples=2, learning_rate=0.02)
    light = set(method.loss_weights) - {"cross_entropy_weight"}  # heavy ones flatten the code
    model = PlainCSG(replace(method, **dict.fromkeys(light, 1e-3)), data.schema)
    train_plain_csg(model, data, epochs=10)
    x, y = torch.tensor(data.validation.features), torch.tensor(data.validation.labels)
    mean, _, _ = model.encode(x, torch.zeros(2, len(y), 10))
    assert (model.log_label(mean, y).exp() > 0.5).float().mean() > 0.8


def test_a_trained_run_gives_s_and_needs_no_other_rows():
    data = make_data()
    (fit,) = train([Run(small(CSG, samples=2, max_epochs=2), data)], device="cpu", progress=False)
    codes = encode(fit, data.validation)
    assert codes.shape == (50, 4) and set(evaluate(fit, data.validation)) >= {"accuracy"}
    np.testing.assert_allclose(encode(fit, data.validation[:1]), codes[:1], atol=1e-6)
