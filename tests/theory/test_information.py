import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import mutual_info_score

from cari_lib.theory import entropy, kl_divergence, mutual_information


@pytest.mark.parametrize("seed", range(10))
def test_measures_agree_with_scipy_and_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(0, 6, (4, 3))
    p, q = counts / counts.sum(), rng.dirichlet(np.ones(12)).reshape(4, 3)
    assert entropy(p) == pytest.approx(stats.entropy(p.ravel()))
    assert kl_divergence(p, q) == pytest.approx(stats.entropy(p.ravel(), q.ravel()))
    assert mutual_information(p) == pytest.approx(mutual_info_score(None, None, contingency=counts))


def test_zero_probabilities():
    assert str(entropy([1, 0])) == "0.0"
    assert kl_divergence([1, 0], [0.5, 0.5]) == pytest.approx(np.log(2))
    assert kl_divergence([0.5, 0.5], [1, 0]) == np.inf
    assert mutual_information(np.eye(3) / 3) == pytest.approx(np.log(3))


def test_a_single_precision_table_is_accepted():
    assert entropy(np.float32([0.1, 0.2, 0.7])) == pytest.approx(stats.entropy([1, 2, 7]))


def test_independent_variables_share_nothing():
    assert 0 <= mutual_information(np.outer([0.3, 0.7], [0.1, 0.2, 0.7])) < 1e-12


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([0.5, 0.6], "q is not a distribution: it sums to 1.1"),
        ([0.5, 0.49999], "it sums to 0.99999"),
        ([1.5, -0.5], "q is not a distribution: it holds -0.5"),
        ([np.nan, 1], "q is not a distribution: it holds nan"),
        ([[0.5], [0.25, 0.25]], "q must be a rectangular table"),
        (["heads", "tails"], "q must be a rectangular table"),
        ([], "q must list the probability"),
        (1.0, "q must list the probability"),
        ([0.2, 0.3, 0.5], r"same shape, not \(2,\) and \(3,\)"),
    ],
)
def test_a_bad_table_is_refused_by_name(table, message):
    with pytest.raises(ValueError, match=message):
        kl_divergence([0.5, 0.5], table)


def test_mutual_information_needs_two_axes():
    with pytest.raises(ValueError, match="two axes"):
        mutual_information([0.5, 0.5])
