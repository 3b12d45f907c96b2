import networkx as nx
import numpy as np
import pytest
from scipy import stats

from cari_lib.scm import SCM, Mechanism

ROWS = 100_000
ROOT = Mechanism([], lambda noise: noise)


def weighted_sum(parents, weights):
    return Mechanism(parents, lambda *terms: np.dot([*weights, 1], terms))


def random_model(seed, size=7):
    """A linear-Gaussian model, declared out of causal order, with its names and weight matrix."""
    generator = np.random.default_rng(seed)
    names = [f"v{number}" for number in generator.permutation(size)]
    present = np.tril(generator.random((size, size)) < 0.4, -1)
    weights = present * generator.uniform(0.3, 0.9, present.shape)
    weights *= generator.choice([-1, 1], present.shape)
    mechanisms = {
        name: weighted_sum([names[j] for j in np.flatnonzero(row)], row[row != 0])
        for name, row in zip(names, weights, strict=True)
    }
    return SCM(**dict(sorted(mechanisms.items()))), names, weights


def assert_gaussian_moments(sample, names, weights, noise_means, noise_variances):
    total_effects = np.linalg.inv(np.eye(len(names)) - weights)
    covariance = total_effects @ np.diag(noise_variances) @ total_effects.T
    values = np.array([sample[name] for name in names])
    tolerance = 5 * covariance.max() * np.sqrt(2 / ROWS)
    np.testing.assert_allclose(values.mean(axis=1), total_effects @ noise_means, atol=tolerance)
    np.testing.assert_allclose(np.cov(values), covariance, atol=tolerance)


@pytest.mark.parametrize("seed", range(3))
def test_linear_gaussian_moments_match_the_closed_form(seed):
    model, names, weights = random_model(seed)
    assert_gaussian_moments(model.sample(ROWS, seed), names, weights, np.zeros(7), np.ones(7))


@pytest.mark.parametrize("seed", range(3))
def test_moments_under_do_match_the_closed_form(seed):
    model, names, weights = random_model(seed)
    target = np.eye(7)[3]
    weights[3] = 0
    sample = model.intervene(**{names[3]: 2.0}).sample(ROWS, seed)
    assert_gaussian_moments(sample, names, weights, 2 * target, 1 - target)


def test_a_new_mechanism_may_have_new_parents():
    model = SCM(a=ROOT, b=weighted_sum(["a"], [1]), c=weighted_sum(["b"], [1]))
    changed = model.intervene(c=weighted_sum(["a"], [-2]))
    weights = np.array([[0, 0, 0], [1, 0, 0], [-2, 0, 0]])
    assert_gaussian_moments(changed.sample(ROWS), "abc", weights, np.zeros(3), np.ones(3))
    assert (changed.parents("c"), model.parents("c")) == (("a",), ("b",))


@pytest.mark.parametrize("seed", range(25))
def test_graph_queries_match_networkx(seed):
    model, names, weights = random_model(seed)
    graph = nx.from_numpy_array(weights.T, create_using=nx.DiGraph, nodelist=names)
    assert sorted(model.edges) == sorted(graph.edges)
    assert all(model.variables.index(a) < model.variables.index(b) for a, b in graph.edges)
    for name in names:
        parents, descendants = set(graph.predecessors(name)), nx.descendants(graph, name)
        others = set(names) - parents - descendants - {name}
        assert sorted(model.parents(name)) == sorted(parents)
        assert sorted(model.descendants(name)) == sorted(descendants)
        assert sorted(model.non_descendants(name)) == sorted(others)


@pytest.mark.parametrize("seed", range(10))
def test_an_intervention_changes_exactly_its_target_and_descendants(seed):
    model, names, _ = random_model(seed)
    before = model.sample(20, seed)
    for target in names:
        for changed in (model.intervene(**{target: 1.5}), model.cut_loose(target)):
            after = changed.sample(20, seed)
            moved = {name for name in names if not np.array_equal(before[name], after[name])}
            assert moved == {target, *model.descendants(target)}


def test_values_depend_on_the_seed_and_the_name_alone():
    values = SCM(a=ROOT, b=ROOT).sample(10, seed=3)
    np.testing.assert_array_equal(SCM(c=ROOT, b=ROOT, a=ROOT).sample(10, seed=3)["a"], values["a"])
    assert not np.isin(values["a"], values["b"]).any()
    assert not np.isin(values["a"], SCM(a=ROOT).sample(10, seed=4)["a"]).any()


def test_cutting_loose_keeps_the_marginal_and_removes_the_dependence():
    model = SCM(a=ROOT, b=weighted_sum(["a"], [2])).cut_loose("b")
    sample = model.sample(ROWS)
    assert model.parents("b") == ()
    assert stats.kstest(sample["b"], stats.norm(scale=np.sqrt(5)).cdf).pvalue > 0.001
    assert abs(np.corrcoef(sample["a"], sample["b"])[0, 1]) < 0.015


@pytest.mark.parametrize(("value", "expected"), [(2, [2, 2, 2]), ([1, 2, 3], [1, 2, 3])])
def test_a_vector_is_set_to_a_number_or_a_vector(value, expected):
    model = SCM(
        v=Mechanism([], lambda noise: noise, shape=(3,)),
        total=Mechanism(["v"], lambda v, noise: v.sum(axis=1)),
    )
    sample = model.intervene(v=value).sample(4)
    np.testing.assert_array_equal(sample["v"], [expected] * 4)
    np.testing.assert_array_equal(sample["total"], [6] * 4)


def test_cycles_are_refused_by_name():
    with pytest.raises(ValueError, match="cycle: a -> a"):
        SCM(a=weighted_sum(["a"], [1]))
    with pytest.raises(ValueError, match="cycle: a -> b -> a"):
        SCM(a=ROOT, b=weighted_sum(["a"], [1])).intervene(a=weighted_sum(["b"], [1]))


def test_unknown_names_are_refused_with_the_choices():
    model = SCM(a=ROOT, b=ROOT)
    queries = model.parents, model.descendants, model.non_descendants, model.cut_loose
    for query in (*queries, lambda name: model.intervene(**{name: 0})):
        with pytest.raises(ValueError, match="unknown variable 'z'; choose from a, b"):
            query("z")
    with pytest.raises(ValueError, match="unknown parent of 'b': 'z'; choose from a, b"):
        SCM(a=ROOT, b=weighted_sum(["z"], [1]))


@pytest.mark.parametrize("value", [[1, 2], np.nan, "high", None, lambda noise: noise])
def test_a_bad_value_is_refused(value):
    with pytest.raises(ValueError, match="'a' can be set to a finite number"):
        SCM(a=ROOT).intervene(a=value)


def test_bad_mechanisms_and_sizes_are_refused():
    with pytest.raises(ValueError, match=r"list of names, such as \['pa'\]"):
        Mechanism("pa", lambda pa, noise: pa)
    with pytest.raises(ValueError, match="'a' must be given a Mechanism"):
        SCM(a=lambda noise: noise)
    with pytest.raises(ValueError, match=r"'a' gave shape \(4, 4\), not \(4,\)"):
        SCM(a=Mechanism([], lambda noise: noise + noise[:, None])).sample(4)
    with pytest.raises(ValueError, match="rows must be"):
        SCM(a=ROOT).sample(0)
    with pytest.raises(ValueError, match="seed must be"):
        SCM(a=ROOT).sample(4, seed=-1)
