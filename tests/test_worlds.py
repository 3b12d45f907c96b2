"""The worlds are what they say they are."""

import os
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from cari_lib import load_dataset
from cari_lib.datasets import is_at_hand, shifted_celeba
from cari_lib.datasets.known_causes import TWINS, WORLDS, World
from cari_lib.datasets.unit_tests import TASKS
from cari_lib.studies import Trial, run_study
from cari_lib.studies.baselines import Majority
from cari_lib.studies.causes import STUDIES

EVERY = [("world", task) for task in (*WORLDS, *TWINS)] + [("unit_test", task) for task in TASKS]


@pytest.mark.parametrize(("name", "task"), EVERY)
def test_the_truth_is_calibrated_before_and_after_the_shift(name, task):
    for rows in load_dataset(name, 100, task=task).tests.values():
        truth = rows.truth[:, 1]
        for weight in (np.ones(len(rows)), truth - 0.5, *np.sign(rows.factors["pa"].T)):
            spread = np.sqrt(np.sum(weight**2 * truth * (1 - truth)))
            assert abs(weight @ (rows.labels - truth)) <= 4 * spread


def test_the_link_scales_only_what_the_label_adds():
    world = World(strength=2, seed=3)
    usual, reverse = world.sample(200), world.sample(200, link=-1)
    change = usual.factors["dc"] - reverse.factors["dc"]
    np.testing.assert_allclose(np.linalg.norm(change, axis=1), 2)
    np.testing.assert_allclose(np.ptp(change * (usual.labels[:, None] - 0.5), axis=0), 0, atol=1e-9)
    np.testing.assert_array_equal(usual.factors["pa"], reverse.factors["pa"])


def test_a_randomised_label_ignores_its_parents():
    rows = World(randomized=3000).sample(6000)
    trial, rest = (stats.pearsonr(r.labels, r.truth[:, 1]) for r in (rows[1::2], rows[::2]))
    assert rows.randomized[1::2].all() and trial.pvalue > 0.01 and rest.statistic > 0.5


def test_the_twins_train_on_the_same_rows():
    first, second = (load_dataset("world", task=task) for task in TWINS)
    np.testing.assert_array_equal(first.train.features, second.train.features)
    assert first.digest != second.digest


def test_environments_are_checked_and_enter_the_digest():
    data = load_dataset("world", rows=200)
    place = data.train.environment
    assert replace(data, train=replace(data.train, environment=place[::-1])).digest != data.digest
    for bad in ({"environment": place - 1}, {"environment": place[1:]}, {"randomized": place}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            replace(data, train=replace(data.train, **bad))


def test_a_constant_guess_has_the_loss_and_distance_that_it_should():
    (record,) = run_study([Trial("world", Majority())], progress=False)
    data = load_dataset("world")
    share, rows = data.train.labels.mean(), data.tests["ood"]
    expected = -stats.bernoulli(share).logpmf(rows.labels).mean(), abs(rows.truth[:, 1] - share)
    assert record["scores"]["ood"]["loss"] == pytest.approx([expected[0]], abs=1e-4)
    assert record["scores"]["ood"]["distance"] == pytest.approx([expected[1].mean()], abs=1e-4)


def test_every_method_has_three_settings_in_every_task():
    for study in STUDIES.values():
        trials = study.trials(*study.seeds, 1)
        arms = [(t.options["task"], t.method.name, t.selection) for t in trials]
        assert {arms.count(arm) for arm in arms} == {3}


@pytest.mark.parametrize("task", shifted_celeba.SHIFTS)
def test_celeba_s_shifts_have_their_stated_rates(task):
    fresh = np.random.default_rng(0)
    table = fresh.random((40_000, 40)) < 0.5
    if task == "flipped":  # so that keeping an effect is matching the label
        table[:, shifted_celeba.EFFECTS] = table[:, [shifted_celeba.SMILING]]
    chances = shifted_celeba.TRAINING_CHANCES
    rows = shifted_celeba._draw(table, task, 9000, chances, fresh)
    matches = rows.features[:, shifted_celeba.EFFECTS] == rows.labels[:, None]
    found = [matches[rows.environment == place].mean(axis=0) for place in range(6)]
    np.testing.assert_allclose(found, chances, atol=0.04)
    assert len(np.unique(rows.factors["pa"], axis=0)) == 9000


@pytest.mark.slow
@pytest.mark.skipif(not (os.getenv("CARI_DATA") and is_at_hand("shifted_celeba")), reason="no data")
def test_the_real_effects_are_the_attributes_nearest_to_smiling():
    rows = load_dataset("shifted_celeba").train
    rows = rows[rows.environment == 0]
    nearest = np.argsort(-abs(np.corrcoef(rows.labels, rows.features.T)[0, 1:]))[:2]
    assert set(nearest) == set(shifted_celeba.EFFECTS)
