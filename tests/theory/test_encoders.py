from itertools import product

import numpy as np
import pytest
from scipy.special import stirling2

from cari_lib.theory import Joint, enumerate_encoders, four_bit_model, sufficient_statistic
from cari_lib.theory.encoders import MAX_ENCODERS, MAX_VALUES

W, X = ["pa", "nd"], ["pa", "nd", "dc"]


def uniform(size):
    return Joint(["x", "y"], np.full((size, 2), 0.5 / size))


def bell_number(size):
    return sum(stirling2(size, groups, exact=True) for groups in range(size + 1))


@pytest.mark.parametrize("size", range(1, 10))
def test_the_count_is_a_bell_number(size):
    assert len(enumerate_encoders(uniform(size), "x", "y")) == bell_number(size)


def test_every_function_appears_once_up_to_relabelling():
    def merges(codes):
        return np.equal.outer(codes, codes).tobytes()

    listed = [merges(t.argmax(1)) for t in enumerate_encoders(uniform(4), "x", "y").tables()]
    assert sorted(listed) == sorted({merges(codes) for codes in product(range(4), repeat=4)})


@pytest.mark.parametrize("seed", range(3))
def test_scores_match_one_encoder_at_a_time(seed):
    table = np.random.default_rng(seed).random((3, 2, 2, 3))
    table[:, 1, :, 0] = 0  # an impossible input
    joint = Joint(["y", "b", "hidden", "a"], table / table.sum())
    encoders = enumerate_encoders(joint, ["a", "b"], "y")
    assert len(encoders) == bell_number(5)
    coded = [joint.draw("z", ["a", "b"], encoder) for encoder in encoders.tables()]
    for names in ["y", ["hidden", "a"], ["b", "a"], []]:
        assert encoders.information(names) == pytest.approx(
            [c.information("z", names) for c in coded], abs=1e-12
        )
        assert encoders.missed_information(names) == pytest.approx(
            [c.information(names, "y", given="z") for c in coded], abs=1e-12
        )


@pytest.mark.parametrize(("y_flip", "expected"), [(0.2, 1), (0.1, 0)])
def test_minimal_follows_the_definition(y_flip, expected):
    joint = four_bit_model(y_flip=y_flip).joint()
    sufficient = enumerate_encoders(joint, ["pa", "dc"], "y").sufficient(W)
    coded = [joint.draw("z", ["pa", "dc"], table) for table in sufficient.tables()]
    minimal = [
        name
        for name, table in zip(sufficient.describe(), sufficient.tables(), strict=True)
        if all(c.draw("m", ["pa", "dc"], table).entropy("m", given="z") < 1e-12 for c in coded)
    ]
    assert sufficient.minimal(W).describe() == minimal
    assert len(minimal) == expected


def test_descriptions():
    encoders = enumerate_encoders(four_bit_model().joint(), ["pa", "dc"], "y")
    names = set(encoders.describe())
    assert len(names) == len(encoders)
    assert {"constant", "dc", "(pa, dc)", "(pa, dc) grouped as [00, 11] [01, 10]"} < names
    assert repr(encoders).startswith("Encoders(15: constant; ")
    assert repr(encoders.minimal(W)) == "Encoders(1: pa)"


def test_an_empty_set_stays_empty():
    none = enumerate_encoders(four_bit_model().joint(), "nd", "y").sufficient(W)
    assert repr(none.minimal(W).most_predictive().cheapest(W)) == "Encoders(none)"


def test_the_sufficient_statistic_merges_equal_conditionals():
    table = np.array([[0, 0], [1, 2], [3, 1], [2, 4], [6, 2], [1, 1]]) / 23
    statistic = sufficient_statistic(Joint(["x", "y"], table), "x", "y")
    assert statistic.argmax(1).tolist() == [0, 0, 1, 0, 1, 2]


def test_a_model_too_large_is_refused_with_its_size_and_the_limit():
    assert bell_number(MAX_VALUES) == MAX_ENCODERS
    with pytest.raises(ValueError, match=r"take 13 values.* limit is 12 values \(4,213,597"):
        enumerate_encoders(uniform(13), "x", "y")


def test_bad_arguments_are_refused():
    model = four_bit_model()
    with pytest.raises(TypeError, match=r"such as model.joint\(\), not a FiniteModel"):
        enumerate_encoders(model, X, "y")
    for inputs in ([], ["pa", "y"]):
        with pytest.raises(ValueError, match="at least one variable, and not the label 'y'"):
            enumerate_encoders(model.joint(), inputs, "y")
    with pytest.raises(ValueError, match="unknown variable 'label'"):
        enumerate_encoders(model.joint(), X, "label")
    encoders = enumerate_encoders(model.joint(), W, "y")
    with pytest.raises(ValueError, match="unknown variable 'w'"):
        encoders.cheapest("w")
    with pytest.raises(ValueError, match="weight must be"):
        encoders.bottleneck_optima(-1)
