import numpy as np
import pytest

from cari_lib.theory import (
    FiniteModel,
    Joint,
    four_bit_model,
    four_bit_twin,
    mutual_information,
    noisy_copy,
)

COIN = ([], [0.5, 0.5])


def test_the_joint_is_the_product_of_mechanisms_listed_in_any_order():
    rng = np.random.default_rng(0)
    a, b, c = (rng.dirichlet(np.ones(n), given) for n, given in [(2, ()), (3, 2), (4, (3, 2))])
    joint = FiniteModel(c=(["b", "a"], c), a=([], a), b=("a", b)).joint()
    assert joint.names == ("c", "a", "b")
    for i, j, k in np.ndindex(2, 3, 4):
        assert joint.table[k, i, j] == pytest.approx(a[i] * b[i, j] * c[j, i, k])
    assert joint.marginal(["b", "a"]) == pytest.approx((a[:, None] * b).T)
    assert joint.conditional("c", ["b", "a"]) == pytest.approx(c)


@pytest.mark.parametrize("seed", range(5))
def test_conditional_information_averages_the_information_in_each_slice(seed):
    table = np.random.default_rng(seed).dirichlet(np.ones(24)).reshape(2, 3, 4)
    joint = Joint(["c", "a", "b"], table)
    expected = sum(part.sum() * mutual_information(part / part.sum()) for part in table)
    assert joint.information("a", "b", given="c") == pytest.approx(expected)
    assert joint.information(["a", "c"], ["b", "c"]) == pytest.approx(joint.entropy("c") + expected)


def test_an_intervention_moves_descendants_only_and_leaves_the_original():
    model = four_bit_model()
    forced = model.intervene(y=1)
    assert forced.joint().marginal("pa") == pytest.approx([0.5, 0.5])
    assert forced.joint().marginal("dc") == pytest.approx([0.1, 0.9])
    assert forced.edges == [("pa", "nd"), ("y", "dc")]
    assert model.descendants("pa") == ["nd", "y", "dc"]
    assert forced.descendants("pa") == ["nd"]
    assert np.isnan(forced.joint().conditional("dc", "y")[0]).all()


def test_replacing_a_mechanism():
    changed = four_bit_model().intervene(dc=("y", noisy_copy(0.3)), pa=([], [0.2, 0.8]))
    expected = four_bit_model(dc_flip=0.3, pa_rate=0.8)
    assert changed.joint().table == pytest.approx(expected.joint().table)


def test_drawing_a_variable_is_adding_a_mechanism():
    model = four_bit_model(pa_rate=0.3)
    table = np.random.default_rng(0).dirichlet(np.ones(3), (2, 2))
    extended = FiniteModel(**model.mechanisms, z=(["dc", "pa"], table))
    drawn = model.joint().draw("z", ["dc", "pa"], table)
    assert drawn.table == pytest.approx(extended.joint().table)


def test_a_derived_variable_numbers_its_results_in_order():
    joint = four_bit_model(pa_rate=0.3).joint().derive("z", ["y", "pa"], lambda y, pa: y - pa)
    assert joint.marginal("z") == pytest.approx([0.06, 0.8, 0.14])


@pytest.mark.parametrize("rates", [{}, {"y_flip": 0.3, "nd_flip": 0.05, "dc_flip": 0.6}])
def test_the_twin_has_the_same_distribution_and_the_other_parent(rates):
    model, twin = four_bit_model(**rates), four_bit_twin(**rates)
    assert twin.joint().table == pytest.approx(model.joint().table, abs=1e-15)
    assert (model.mechanisms["y"].parents, twin.mechanisms["y"].parents) == (("pa",), ("dc",))


@pytest.mark.parametrize(
    ("mechanisms", "message"),
    [
        ({}, "at least one variable"),
        ({"a": [0.5, 0.5]}, r"'a' must be given as \(parents, table\)"),
        ({"a": ([], [0.5, 0.6])}, "table of 'a' is not a distribution: it sums to 1.1"),
        ({"a": COIN, "b": ("a", [[1, 0], [0.5, 0.4]])}, r"'b' .* its row \[1\] sums to 0.9"),
        ({"a": COIN, "b": ("c", np.eye(2))}, "unknown parent of 'b': 'c'; choose from a, b"),
        ({"a": COIN, "b": ("a", np.eye(3))}, r"'b' has shape \(3, 3\).* call for \(2, 3\)"),
        ({"a": COIN, "b": (["a", "a"], np.full((2, 2, 2), 0.5))}, "distinct parents"),
        ({"a": ("b", np.eye(2)), "b": ("a", np.eye(2))}, "cycle: 'a'"),
        ({f"v{i}": COIN for i in range(40)}, "1,099,511,627,776 cells; the limit is 16,777,216"),
    ],
)
def test_a_bad_model_is_refused(mechanisms, message):
    with pytest.raises(ValueError, match=message):
        FiniteModel(**mechanisms)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.intervene(label=1), "unknown variable 'label'; choose from pa, nd, y, dc"),
        (lambda m: m.intervene(y=2), "value of 'y' must be a whole number from 0 to 1"),
        (lambda m: m.intervene(y=0.5), "value of 'y' must be a whole number"),
        (lambda m: m.intervene(pa=("dc", np.eye(2))), "cycle"),
        (lambda m: m.joint().information("y", "x"), "unknown variable 'x'"),
        (lambda m: m.joint().marginal(["y", "y"]), "named twice"),
        (lambda m: m.joint().entropy(0), "a variable's name or a list of names"),
        (lambda m: m.joint().draw("y", "pa", np.eye(2)), "already a variable called 'y'"),
        (lambda m: m.joint().draw("z", "pa", [0.5, 0.5]), "table of 'z' has shape"),
        (lambda m: Joint(["a", "b"], [0.5, 0.5]), "one axis for each"),
        (lambda m: four_bit_model(dc_flip=1.5), "dc_flip must be"),
    ],
)
def test_a_bad_request_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(four_bit_model())
