"""The stacked trainer, with its derivatives by hand, against autograd on the plain model."""

from dataclasses import replace

import pytest
import torch
from small_problems import (
    METHODS,
    MODES,
    SMALL,
    double_precision,
    make_data,
    plain_names,
    plain_twin,
)

from cari_lib.methods import CaRI
from cari_lib.methods.method import Batch
from cari_lib.training.stack import Run, Stack

CPU = torch.device("cpu")
INPUTS = {
    "features": {},
    "ids": {"features": 0, "id_counts": (7, 5)},
    "both, five classes": {"id_counts": (7,), "classes": 5},
}


def varied_runs(method, data):
    """Three runs that differ in every setting that may differ within a stack."""
    names = [
        n for n in method.varies_by_run if n in repr(method) and n not in ("max_epochs", "patience")
    ]
    return [
        Run(replace(method, **{name: getattr(method, name) * factor for name in names}), data, seed)
        for seed, factor in enumerate((1, 0.5, 3))
    ]


def plain_loss(model, batch, noise, place):
    features, ids, y = (part[place] for part in batch)
    return model.loss(features.T, ids.T, y, noise[place].T)


def assert_equal_gradients(runs, **tolerance):
    data, stack = runs[0].data, Stack(runs, CPU)
    for _ in range(4):  # away from the initial weights
        stack.train_epoch()
    batch = Batch.of([data.train] * len(runs), CPU)
    size = len(runs), stack.networks.noise_size, len(data.train)
    noise = torch.randn(size, generator=torch.Generator().manual_seed(0))
    terms = stack.networks.set_gradients(batch, noise)
    if "club" in terms:  # turn the critics so that two runs are above the floor, and one is below
        turn = terms["club"].sign() * torch.tensor([1, 1, -1])
        stack.networks.critic.second.weight *= turn.view(-1, 1, 1)
        terms = stack.networks.set_gradients(batch, noise)
    for place, run in enumerate(runs):
        model = plain_twin(stack.networks, place, run)
        loss = plain_loss(model, batch, noise, place)
        loss.backward()
        gradients = {name: p.grad[place] for name, p in stack.networks.named_parameters()}
        expected = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
        torch.testing.assert_close(terms["loss"][place], loss, **tolerance)
        torch.testing.assert_close(plain_names(gradients, data.schema), expected, **tolerance)
    return terms


@pytest.mark.parametrize("inputs", INPUTS)
@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("method", METHODS)
def test_loss_and_gradients_equal_the_plain_model(method, mode, inputs):
    with double_precision():
        runs = varied_runs(method(**SMALL, **MODES[mode]), make_data(**INPUTS[inputs]))
        terms = assert_equal_gradients(runs, rtol=1e-8, atol=1e-10)
    assert method is not CaRI or (terms["club"] > 0).any()


def test_they_agree_in_single_precision_at_the_papers_sizes():
    runs = varied_runs(CaRI(beta=0.1, batch_size=50), make_data(features=47))
    assert_equal_gradients(runs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("mode", MODES)
def test_training_follows_the_plain_loop_with_the_stock_optimiser(mode):
    with double_precision():
        runs = varied_runs(CaRI(**SMALL, **MODES[mode]), make_data(id_counts=(7,)))
        stack = Stack(runs, CPU)
        models = [plain_twin(stack.networks, place, run) for place, run in enumerate(runs)]
        seen, set_gradients = [], stack.networks.set_gradients

        def spy(batch, noise):
            terms = set_gradients(batch, noise)
            with torch.inference_mode(False):  # autograd needs ordinary copies
                seen.append(([part.clone() for part in batch], noise.clone(), terms))
            return seen[-1][2]

        stack.networks.set_gradients = spy
        for _ in range(5):
            stack.train_epoch()
        for place, (model, run) in enumerate(zip(models, runs, strict=True)):
            optimiser = torch.optim.Adam(model.parameters(), lr=run.method.learning_rate)
            for batch, noise, _ in seen:
                optimiser.zero_grad()
                plain_loss(model, batch, noise, place).backward()
                optimiser.step()
            trained = plain_twin(stack.networks, place, run)
            torch.testing.assert_close(
                trained.state_dict(), model.state_dict(), rtol=1e-6, atol=1e-8
            )
    clubs = torch.stack([terms["club"] for *_, terms in seen])
    assert (clubs > 0).any() and (
        mode != "standard" or (clubs < 0).any()
    )  # both sides of the floor
