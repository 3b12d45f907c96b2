import copy
import math

import numpy as np
import pytest
import torch
from scipy.special import expit

from cari_lib import CSG, Base, CaRI
from cari_lib.datasets import Rows, Schema
from cari_lib.tabular.estimators.fitting import fit_temperature
from cari_lib.tabular.estimators.folds import FoldStack, plan_folds, shrink_columns
from cari_lib.tabular.estimators.schedule import Schedule
from cari_lib.tabular.estimators.screening import screen
from cari_lib.training.stack import Stack

SIZES = {"hidden_size": 8, "code_size": 4}


@pytest.mark.parametrize("classes, id_counts", [(2, ()), (3, (5, 7))])
@pytest.mark.parametrize("method", [CaRI(**SIZES), CSG(**SIZES, middle_size=6, variation_size=2)])
def test_the_kept_arrays_compute_what_the_trained_networks_do(method, classes, id_counts):
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2500, 3)).astype("f4")
    ids = generator.integers(5, size=(2500, len(id_counts)))
    rows = Rows(x, ids, np.digitize(np.abs(x[:, 0]), [0.5, 1][: classes - 1]))
    schema, device = Schema(3, id_counts, classes), torch.device("cpu")
    stack = FoldStack(method, rows, schema, Schedule(), 0, device, None)
    stack.stack.train(stack.batches(5))
    held_out, network = rows[stack.folds[0]], stack.first_network()
    assert network.curves.columns.tolist() == [0]
    logits = network.logits(held_out.features, held_out.ids)
    np.testing.assert_allclose(logits, stack.held_out_logits()[0], atol=1e-5)


@pytest.mark.parametrize("rows", [7, 300, 5000])
def test_no_run_trains_on_its_fold_or_loses_a_class(rows):
    labels = np.array([0, 1, 1, *(2 + np.arange(rows - 3) % 2)])
    data = Rows(np.zeros((rows, 1)), np.zeros((rows, 0), int), labels)
    stack = FoldStack(CaRI(), data, Schema(1, (), 4), Schedule(), 0, torch.device("cpu"), None)
    for fold, stream in zip(stack.folds, stack.streams, strict=True):
        seen = np.unique([next(stream) for _ in range(40)])
        assert sorted([*seen, *fold]) == list(range(rows))
        assert set(labels[seen]) == {0, 1, 2, 3}


def test_a_small_table_keeps_the_run_with_all_rows():
    first, *others = plan_folds(np.arange(100) % 2, np.random.default_rng(0))
    assert len(first) == 0 and sorted(np.concatenate(others)) == list(range(100))


def test_the_temperature_undoes_overconfidence():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(20_000, 3, generator=generator)
    labels = torch.multinomial(logits.softmax(dim=1), 1, generator=generator)[:, 0]
    assert fit_temperature(2.5 * logits, labels) == pytest.approx(2.5, rel=0.05)


@pytest.mark.parametrize("rows", [40, 2500], ids=["stacked", "alone"])
def test_the_steps_are_adamw_s_and_averaging_leaves_them_alone(rows):
    x = np.random.default_rng(0).normal(size=(rows, 3))
    method, schedule = Base(**SIZES, learning_rate=0.01), Schedule(weight_decay=0.3, sparsity=0)
    data = Rows.of(x, np.arange(rows) % 2)
    folds = FoldStack(method, data, Schema(3), schedule, 0, torch.device("cpu"), None)
    assert isinstance(folds.stack, Stack) == (rows == 40)
    ours, theirs = folds.stack.models[0], copy.deepcopy(folds.stack.models[0])
    stock = torch.optim.AdamW(theirs.parameters(), 0.01, (0.9, 0.99), weight_decay=0.3)
    path = []

    def followed(batches):
        for batch in batches:
            stock.zero_grad()
            theirs.loss(batch["x"][0], batch["y"][0]).backward()
            stock.step()
            path.append(theirs.trunk.weight.detach().numpy().copy())
            yield batch

    for _ in range(4):
        folds.stack.train(followed(folds.batches(5)))
        with folds.averaged():
            averaged = folds.first_network().encoder[0].weight
    np.testing.assert_allclose(ours.trunk.weight.detach(), path[-1], atol=1e-5)
    shares = [math.comb(step + 9, 9) for step in range(20)]  # polynomial-decay averaging
    np.testing.assert_allclose(averaged, np.average(path, 0, shares), atol=1e-5)


def test_shrinking_zeroes_weak_columns_and_shortens_strong_ones():
    weight = torch.tensor([[[2.0, 0.1, 0], [-2.0, 0.1, 0]]])
    shrink_columns(weight, 0.5)
    assert weight.tolist() == [[[1.5, 0, 0], [-1.5, 0, 0]]]


def test_screening_finds_lines_waves_and_pairs_and_nothing_in_noise():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(20_000, 12)).astype("f4")
    logit = 0.3 * x[:, 0] + np.cos(4 * x[:, 1]) + 0.5 * x[:, 2] * x[:, 3]
    y = (generator.random(len(x)) < expit(logit)).astype(int)
    curves, gains = screen(x, y)
    assert np.flatnonzero(gains > gains.min()).tolist() == [0, 1, 2, 3, 12]
    assert abs(np.corrcoef(curves.append_to(x)[:, 12], np.cos(4 * x[:, 1]))[0, 1]) > 0.95
    curves, gains = screen(x, generator.permutation(y))
    assert not len(curves.columns) and np.allclose(gains, 1)
