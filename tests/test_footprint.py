"""The footprint, on worlds written apart from the library's, where the truth is known."""

import numpy as np
import pytest
from footprint_worlds import ForeignWorld
from scipy import stats
from scipy.linalg import subspace_angles

from cari_lib.datasets.worlds import World
from cari_lib.footprint import find_footprint
from cari_lib.footprint.contrasts import Contrasts, spread_p_value


def find(world, rows=10_000, **options):
    x, y, evidence = world.training(rows)
    return find_footprint(x, y, **evidence, **options)


def leaked(found, world):
    """How far the label still moves the whitened columns, through its effects."""
    return np.linalg.norm(np.diff(world.pushes, axis=0) @ world.mixing[-3:] @ found.matrix, 2)


@pytest.mark.parametrize(
    ("kind", "classes", "count"),
    [
        ("trial", 2, 1),
        ("trial", 4, 3),
        ("offsets", 2, 3),
        ("offsets", 3, 3),
        ("reversal", 2, 1),
        ("noise", 2, 3),
        ("everything", 2, 3),
    ],
)
def test_it_finds_the_effects_and_keeps_the_parents(kind, classes, count):
    world = ForeignWorld(1, kind, classes=classes)
    found = find(world)
    assert len(found.directions) == count and found.warnings == []
    in_factors = found.directions @ np.linalg.inv(world.mixing)
    assert subspace_angles(in_factors.T, np.eye(12)[:, -3:]).max() < 0.45
    assert leaked(found, world) < 0.6 < np.linalg.norm(world.pushes[1] - world.pushes[0]) / 2
    np.testing.assert_allclose(found.directions @ found.matrix, 0, atol=1e-7)


def test_two_classes_give_hotelling_s_test_and_the_difference_of_means():
    fresh = np.random.default_rng(0)
    x, y, trial = fresh.normal(size=(400, 3)), np.arange(400) % 2, np.arange(400) < 200
    x[:, 0] += 0.3 * y
    found = find_footprint(x, y, randomized=trial, directions=1, shrink=False)
    gap = x[:200][1::2].mean(axis=0) - x[:200][::2].mean(axis=0)
    within = (np.cov(x[:200][1::2].T) + np.cov(x[:200][::2].T)) / 2
    ratio = 50 * gap @ np.linalg.solve(within, gap) * 196 / (3 * 198)
    assert found.p_values == pytest.approx([stats.f.sf(ratio, 3, 196)], rel=0.01)
    assert subspace_angles(found.directions.T, gap[:, None]) < 1e-8


@pytest.mark.parametrize(("columns", "sizes"), [(3, [30] * 3), (20, [60] * 8), (4, [25, 400])])
def test_the_tests_keep_their_level(columns, sizes):
    fresh = np.random.default_rng(0)
    spreads = [3 if size == 25 else 1 for size in sizes]  # a small group that is also noisier
    p_values = [
        Contrasts.of(
            [[s * fresh.standard_t(6, (n, columns)) for n, s in zip(sizes, spreads, strict=True)]]
        ).p_values()[0]
        for _ in range(400)
    ]
    assert 0.01 < np.mean(np.less(p_values, 0.05)) < 0.085


def test_heavy_tails_and_rare_values_raise_no_alarm():
    fresh = np.random.default_rng(0)

    def group(rows):
        return np.column_stack([fresh.standard_t(3, (rows, 3)), fresh.random((rows, 3)) < 0.01])

    p_values = [spread_p_value([[group(60), group(600)]], np.eye(6)) for _ in range(200)]
    assert np.mean(np.less(p_values, 0.01)) <= 0.03


@pytest.mark.parametrize("kind", ["trial", "offsets"])
def test_the_leak_is_a_standard_error_and_shrinking_lowers_it(kind):
    ratios, gains = [], []
    for seed in range(12):
        world = ForeignWorld(seed, kind, columns=20)
        x, y, evidence = world.training(3000)
        plain, shrunk = (find_footprint(x, y, **evidence, shrink=s) for s in (False, True))
        ratios.append(leaked(plain, world) / np.sqrt(20 - len(plain.directions)) / plain.leak)
        gains.append(leaked(shrunk, world) / leaked(plain, world))
    assert 0.75 < np.median(ratios) < 1.25 and np.mean(gains) < 0.99


def test_another_mixing_gives_the_same_answer():
    x, y, evidence = ForeignWorld(2, "everything").training(3000)
    again = np.random.default_rng(0).normal(size=(12, 12))
    wider = np.column_stack([x / x.std(axis=0) @ again, x[:, 0], np.ones(3000)])  # and redundant
    first, second = (find_footprint(v, y, **evidence) for v in (x, wider))
    np.testing.assert_allclose(first.p_values, second.p_values, rtol=1e-4)
    kept, other = first.remove(x[:50]), second.remove(wider[:50])
    np.testing.assert_allclose(kept @ kept.T, other @ other.T, atol=1e-4)


def test_rare_categories_do_not_pick_up_the_effects():
    x, y, evidence = ForeignWorld(0, "trial").training(3000)
    rare = np.random.default_rng(0).random((3000, 20)) < 0.01
    found = find_footprint(np.hstack([x, rare]), y, **evidence)
    assert abs(found.directions[0, 12:]).max() < 1e-9 and found.warnings == []


def test_a_copy_of_the_label_is_removed():
    _, y, evidence = ForeignWorld(0, "trial").training(3000)
    found = find_footprint(np.column_stack([y, np.sin(np.arange(3000))]), y, **evidence)
    assert abs(found.directions[0, 0]) > 0.99


@pytest.mark.parametrize(
    ("world", "problem"),
    [
        (World(), "no evidence"),
        (World(environments=2), "too few environments"),
        (World(environments=3), "too few environments"),
        (World(environments=6, moved=1), "label moves"),
        (World(environments=6, moved=1, randomized=1000), "environments unused"),
        (World(environments=6, mixing="nonlinear"), "environment remains"),
        (World(randomized=2000, mixing="nonlinear"), "label remains"),
        (World(randomized=1000, strength=0), "nothing found"),
        (World(randomized=40), "imprecise"),
    ],
)
def test_it_says_what_is_wrong(world, problem):
    rows = world.sample(6000)
    found = find_footprint(rows.features, rows.labels, rows.environment, rows.randomized)
    assert problem in found.problems


def test_rows_that_were_not_really_randomised_are_noticed():
    rows = World().sample(6000)
    found = find_footprint(rows.features, rows.labels, randomized=np.arange(6000) < 2000)
    assert {"label remains", "nothing left"} & set(found.problems)


def test_a_class_that_was_never_randomised_is_named():
    x, y, evidence = ForeignWorld(0, "trial", classes=3).training(3000)
    kept = ~(evidence["randomized"] & (y == 2))
    found = find_footprint(x[kept], y[kept], randomized=evidence["randomized"][kept])
    assert "class not randomized" in found.problems


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"randomized": np.ones(100, bool)}, "not randomized must hold"),
        ({"randomized": np.arange(100)}, "True or False"),
        ({"randomized": ["no"] * 100}, "True or False"),
        ({"randomized": np.arange(100) < 4}, "too few"),
        ({"environment": np.arange(100)}, "too few"),
        ({"environment": np.zeros(99)}, "each of the 100 rows"),
        ({"randomized": np.arange(100) < 50, "directions": 2}, "at most 1"),
        ({"directions": -1}, "directions"),
        ({"level": 0}, "level"),
    ],
)
def test_bad_input_is_refused(change, message):
    x = np.random.default_rng(0).normal(size=(100, 5))
    with pytest.raises(ValueError, match=message):
        find_footprint(x, np.arange(100) % 2, **change)
