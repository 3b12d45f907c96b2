"""IRM, V-REx, GroupDRO, Causal and Contrast, against their definitions by plain autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from cari_lib import Base, Run, evaluate, load_dataset, train
from cari_lib.datasets import Dataset, Rows, Schema
from cari_lib.methods import IRM, Batch, Causal, Contrast, GroupDRO, VREx
from cari_lib.robustness.evaluation import logits_of

SMALL = {"hidden_size": 8, "code_size": 4}


def small_data():
    row = np.arange(90)
    x = ((row[:, None] * [3, 5, 7]) % 17 / 8 - 1).astype(np.float32)
    rows = Rows(x, row[:, None] % 4, row * 7 // 5 % 3, {}, row**2 % 7, row % 5 == 0)
    return Dataset("small", Schema(3, (4,), 3), rows[:60], rows[60:], {})


def by_definition(method, logits, y, environment, randomized):
    parts = [environment == e for e in environment.unique()]
    risks = torch.stack([F.cross_entropy(logits[part], y[part]) for part in parts])
    if method.name == "v-rex":
        return risks.mean() + method.penalty_weight * risks.var(correction=0)
    if method.name == "group-dro":
        return (method.step_size * risks.detach()).softmax(dim=0) @ risks
    if method.name == "contrast":
        observed = (~randomized).sum() * logits.softmax(dim=1)[torch.arange(len(y)), y]
        chance = observed / (observed + y[randomized].bincount()[y])
        return F.binary_cross_entropy(chance, (~randomized).float())
    scale = torch.ones(len(y), requires_grad=True)
    total = F.cross_entropy(logits * scale[:, None], y, reduction="sum")
    (slopes,) = torch.autograd.grad(total, scale, create_graph=True)
    squares = [torch.combinations(slopes[part]).prod(dim=1).mean() for part in parts]
    return risks.mean() + method.penalty_weight * torch.stack(squares).mean()


@pytest.mark.parametrize(
    "method",
    [IRM(warm_up=0), VREx(warm_up=0), GroupDRO(step_size=5), Contrast()],
    ids=lambda method: method.name,
)
def test_the_loss_and_every_gradient_are_the_definition_s(method):
    data = small_data()
    model, rows = Run(replace(method, **SMALL), data).build(), data.train
    x, ids, *given = map(
        torch.tensor, (rows.features, rows.ids, rows.labels, rows.environment, rows.randomized)
    )
    batch = Batch(x, given[0], ids, environment=given[1], randomized=given[2])
    found, expected = (
        (loss, torch.autograd.grad(loss, [*model.parameters()], materialize_grads=True))
        for loss in (model.terms(batch)["loss"], by_definition(method, model(x, ids), *given))
    )
    torch.testing.assert_close(found, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("runs", [1, 2])
def test_after_the_warm_up_adam_takes_a_first_step_again(runs):
    """Whatever the gradient's size, a first step moves each weight by the learning rate."""
    data, method = small_data(), IRM(**SMALL, warm_up=3, learning_rate=0.01, keep_last=True)
    biases = []
    for steps in (2, 3, 4):
        stack = [Run(replace(method, max_epochs=steps), data, seed) for seed in range(runs)]
        biases.append(train(stack, progress=False)[0].networks.head[0].bias.cpu())
    third, fourth = torch.stack(biases).diff(dim=0).abs().tolist()
    assert third != pytest.approx([0.01] * 8, rel=0.01) == fourth


def coloured(flips, seed, rows=3000):
    """A cause that is right three times in four, and an effect that is right more often."""
    fresh = np.random.default_rng(seed)
    place, cause = fresh.integers(len(flips), size=rows), fresh.integers(2, size=rows)
    y = cause ^ (fresh.random(rows) < 0.25)
    effect = y ^ (fresh.random(rows) < np.array(flips)[place])
    return Rows(np.column_stack([cause, effect]) - 0.5, np.zeros((rows, 0), int), y, {}, place)


@pytest.mark.slow
def test_the_penalties_leave_an_effect_that_base_leans_on():
    tests = {"ood": coloured([0.9], 2)}
    data = Dataset("c", Schema(2, (), 2), *(coloured([0.05, 0.25], s) for s in (0, 1)), tests)
    settings = SMALL | {"batch_size": 3000, "learning_rate": 0.01, "max_epochs": 120}
    methods = [
        Base(patience=99, **settings),
        *(k(warm_up=30, keep_last=True, **settings) for k in (IRM, VREx)),
    ]
    fits = train([Run(method, data) for method in methods], progress=False)
    base, irm, v_rex = (evaluate(fit, tests["ood"]) for fit in fits)
    assert base["auc"] < 0.3 and irm["accuracy"] > 0.7 and v_rex["accuracy"] > 0.7


@pytest.mark.parametrize("kind", [IRM, GroupDRO, Contrast, Causal])
def test_a_run_does_not_depend_on_its_neighbours(kind):
    worlds = [load_dataset("world", s, task="mixed_randomized", rows=1500) for s in (100, 101)]
    short, long = (kind(**SMALL, max_epochs=epochs) for epochs in (1, 3))
    _, together = train([Run(short, worlds[0]), Run(long, worlds[1], 1)], progress=False)
    (alone,) = train([Run(long, worlds[1], 1)], progress=False)
    assert together.stack_size == 2
    rows = worlds[1].tests["iid"]
    first, second = (logits_of(fit, rows).cpu() for fit in (together, alone))
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_randomised_rows_undo_the_reversal_where_base_is_undone():
    data = load_dataset("world", 100, task="mixed_randomized")
    settings = {"hidden_size": 16, "code_size": 8, "learning_rate": 0.02, "max_epochs": 10}
    fits = train([Run(k(**settings), data) for k in (Base, Causal, Contrast)], progress=False)
    base, causal, contrast = (evaluate(fit, data.tests["ood"])["auc"] for fit in fits)
    assert base < 0.2 and causal > 0.75 and contrast > 0.65


# The last epoch's loss at revision 1. If one moves, raise the method's revision.
LOSSES = {
    ("irm", 1): 1.162294,
    ("v-rex", 1): 1.159841,
    ("group-dro", 1): 1.150576,
    ("contrast", 1): 0.50776,
    ("causal", 1): 1.124546,
}


@pytest.mark.parametrize("kind", [IRM, VREx, GroupDRO, Contrast, Causal])
def test_a_tiny_run_keeps_its_loss(kind):
    (fit,) = train([Run(kind(**SMALL, max_epochs=3, batch_size=30), small_data())], progress=False)
    assert fit.history["loss"][-1] == pytest.approx(LOSSES[kind.name, kind.revision], rel=1e-4)


@pytest.mark.parametrize(("kind", "message"), [(IRM, "name none"), (Contrast, "every class")])
def test_data_without_what_a_method_needs_are_refused(kind, message):
    with pytest.raises(ValueError, match=message):
        train([Run(kind(), load_dataset("synthetic"))], progress=False)
