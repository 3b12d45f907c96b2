import numpy as np
import pandas as pd
import pytest
from scipy import stats

from cari_lib.studies import paired_difference, summarise

A, B = {"method": "a"}, {"method": "b"}


def rows_of(**values):
    rows = [
        {"method": method, "split": "iid", "seed": seed, "value": value}
        for method, by_seed in values.items()
        for seed, value in enumerate(by_seed)
    ]
    return pd.DataFrame(rows).sample(frac=1, random_state=0)


@pytest.mark.parametrize("seeds", [2, 5, 30])
def test_intervals_and_paired_differences_equal_scipy_s(seeds):
    a, b = np.random.default_rng(seeds).normal(size=(2, seeds))
    rows = rows_of(a=a, b=b)
    for found, values in zip(summarise(rows, ["method"]).itertuples(), (a, b), strict=True):
        expected = values.mean(), *stats.ttest_1samp(values, 0).confidence_interval(), seeds
        assert (found.mean, found.low, found.high, found.seeds) == pytest.approx(expected)
    (found,) = paired_difference(rows, A, B, ["split"]).itertuples()
    assert (found.low, found.high) == pytest.approx(stats.ttest_rel(a, b).confidence_interval())


def test_the_sign_is_that_of_a_significant_paired_test():
    generator, signs = np.random.default_rng(0), set()
    for gap in np.linspace(-0.04, 0.04, 15):
        b = generator.normal(size=5)
        a = b + generator.normal(gap, 0.015, size=5)
        test = stats.ttest_rel(a, b)
        (sign,) = paired_difference(rows_of(a=a, b=b), A, B, ["split"])["sign"]
        assert sign == np.sign(test.statistic) * (test.pvalue < 0.05)
        signs.add(sign)
    assert signs == {-1, 0, 1}


def test_only_seeds_on_both_sides_are_paired():
    rows = rows_of(a=[1.0, 2.0, 4.0, 100.0], b=[0.0, 0.0, 1.0])
    (found,) = paired_difference(rows, A, B, ["split"]).itertuples()
    assert (found.mean, found.seeds) == (2, 3)


@pytest.mark.parametrize(("a", "b"), [([0.9], [0.1]), ([0.5, 0.7], [0.5, 0.7])])
def test_one_seed_or_equal_scores_claim_nothing(a, b):
    assert list(paired_difference(rows_of(a=a, b=b), A, B, ["split"])["sign"]) == [0]


def test_a_group_with_a_missing_label_is_kept():
    rows = rows_of(a=[1.0, 2.0], b=[0.0, 0.0]).assign(kl_weight=np.nan)
    assert list(summarise(rows, ["method", "kl_weight"])["mean"]) == [1.5, 0]
    assert list(paired_difference(rows, A, B, ["kl_weight"])["mean"]) == [1.5]


def test_rows_of_one_seed_are_never_pooled():
    rows = rows_of(a=[1.0, 2.0], b=[3.0, 5.0])
    with pytest.raises(ValueError, match=r"tells them apart \(method\)"):
        summarise(rows, ["split"])
    with pytest.raises(ValueError, match="they are repeats"):
        paired_difference(pd.concat([rows, rows]), A, B, ["split"])


def test_grouping_by_what_is_compared_is_refused():
    with pytest.raises(ValueError, match="differ in 'method'"):
        paired_difference(rows_of(a=[1.0, 2.0], b=[3.0, 5.0]), A, B, ["method"])
