import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from cari_lib.datasets.dataset import Schema
from cari_lib.datasets.synthetic import load_synthetic
from cari_lib.simulator import build_simulator, respond

ROWS = 20_000


def printed_response(a, inputs):
    """The equations of section 7.2, for one output of one row."""

    def kappa1(x):
        return x - 0.5 if x > 0 else 0

    def kappa2(x):
        return x if x > 0 else 0

    def kappa3(x):
        return x + 0.5 if x < 0 else 0

    first = sum(w * kappa1(kappa2(x)) for w, x in zip(a, inputs, strict=True)) + 0.3
    second = sum(w * kappa3(kappa2(-x)) for w, x in zip(a, inputs, strict=True)) + 0.3
    return 1 / (1 + math.exp(-(first + first * second)))


def noise_of(model, name, rows):
    """A variable's own noise, read by giving it a mechanism that returns it."""
    reader = replace(model.mechanisms[name], parents=[], function=lambda noise: noise)
    return model.intervene(**{name: reader}).sample(rows)[name]


def test_the_response_matches_the_equations_for_any_weights():
    generator = np.random.default_rng(0)
    weights, inputs = generator.normal(size=(10, 3)), generator.normal(size=(50, 10))
    expected = [[printed_response(a, row) for a in weights.T] for row in inputs]
    np.testing.assert_allclose(respond(weights, inputs[:, :5], inputs[:, 5:]), expected)


@pytest.mark.parametrize("noise", [0.1, 1.0])
def test_rows_match_the_repaired_equations(noise):
    model = build_simulator(noise)
    sample = model.sample(200)
    noises = [noise_of(model, name, 200) for name in ("Y", "nd", "dc")]
    for row, (pa, first, second, third) in enumerate(zip(sample["pa"], *noises, strict=True)):
        label = int(printed_response([1] * 6, [*pa, first]) > 0.5)
        assert sample["Y"][row] == label
        for j in range(5):
            assert sample["nd"][row, j] == pytest.approx(
                printed_response([1, 1], [pa[j], second[j]])
            )
            assert sample["dc"][row, j] == pytest.approx(
                printed_response([1, 1], [label, third[j]])
            )


def test_the_sources_are_independent_and_have_the_stated_laws():
    model = build_simulator(0.5)
    pa = model.sample(ROWS)["pa"]
    noises = np.column_stack([noise_of(model, name, ROWS) for name in ("Y", "nd", "dc")])
    assert stats.kstest(pa.ravel(), stats.uniform(-1, 2).cdf).pvalue > 0.001
    assert stats.kstest(noises.ravel(), stats.norm(0.3, math.sqrt(0.5)).cdf).pvalue > 0.001
    np.testing.assert_allclose(np.corrcoef(pa.T, noises.T), np.eye(16), atol=0.035)


def test_the_roles_are_those_of_the_names():
    model = build_simulator()
    roles = model.parents("Y"), model.non_descendants("Y"), model.descendants("Y")
    assert roles == (("pa",), ("nd",), ("dc",))


@pytest.mark.parametrize("noise", [0.1, 0.3, 0.5, 0.7, 1.0])
def test_nothing_is_degenerate_over_the_range_of_noise(noise):
    model = build_simulator(noise)
    sample = model.sample(ROWS)
    assert 0.2 < sample["Y"].mean() < 0.8
    for name in ("pa", "nd", "dc"):
        assert sample[name].shape == (ROWS, 5)
        assert np.linalg.eigvalsh(np.corrcoef(sample[name].T)).min() > 0.3
    low, high = (model.intervene(Y=label).sample(100)["dc"] for label in (0, 1))
    assert (high > low).all()


def test_the_data_set_has_the_papers_rows_and_two_test_splits():
    data = load_synthetic()
    assert (data.name, data.schema) == ("synthetic", Schema(15, (), 2))
    sizes = {split: len(rows) for split, rows in data.splits.items()}
    assert sizes == {"train": 375, "validation": 125, "iid": 1000, "ood": 1000}
    for rows in data.splits.values():
        assert (rows.features.dtype, rows.ids.dtype, rows.labels.dtype) == ("f4", "i8", "i8")
        factors = np.hstack([rows.factors[name] for name in ("pa", "nd", "dc")])
        np.testing.assert_array_equal(rows.features, factors)


def test_no_row_is_shared_between_splits_or_seeds():
    splits = [rows for seed in range(3) for rows in load_synthetic(seed).splits.values()]
    parents = np.vstack([rows.factors["pa"] for rows in splits])
    assert len(np.unique(parents, axis=0)) == len(parents)


def test_the_arguments_decide_the_rows():
    assert load_synthetic(1).digest == load_synthetic(1).digest
    assert load_synthetic(1).digest != load_synthetic(1, noise=0.5).digest
    small = load_synthetic(1, rows=100)
    assert (len(small.train), len(small.validation)) == (75, 25)
    np.testing.assert_array_equal(
        small.tests["ood"].features, load_synthetic(1).tests["ood"].features
    )


def test_the_ood_split_cuts_dc_loose_and_keeps_its_marginal():
    iid, ood = (load_synthetic().tests[split] for split in ("iid", "ood"))
    iid_sum, ood_sum = iid.factors["dc"].sum(axis=1), ood.factors["dc"].sum(axis=1)
    assert roc_auc_score(iid.labels, iid_sum) > 0.95
    assert roc_auc_score(ood.labels, ood_sum) == pytest.approx(0.5, abs=0.07)
    assert stats.ks_2samp(iid_sum, ood_sum).pvalue > 0.001
    pa = ood.factors["pa"]
    assert roc_auc_score(ood.labels, ((pa - 0.5) * (pa > 0)).sum(axis=1)) > 0.85


@pytest.mark.parametrize(
    "arguments", [{"noise": -0.1}, {"noise": math.nan}, {"noise": "0.3"}, {"rows": 3}, {"seed": -1}]
)
def test_bad_arguments_are_refused_by_name(arguments):
    with pytest.raises(ValueError, match=f"{next(iter(arguments))}.* must be"):
        load_synthetic(**arguments)
