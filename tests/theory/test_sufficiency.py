"""Minimal sufficient causes: exact values, the repaired theorems, and what each assumption buys."""

from itertools import combinations

import numpy as np
import pytest

from cari_lib.theory import (
    FiniteModel,
    Joint,
    enumerate_encoders,
    four_bit_model,
    sufficient_statistic,
)

W, X = ["pa", "nd"], ["pa", "nd", "dc"]
TINY = 1e-11
JOINT = four_bit_model().joint()
XOR = JOINT.derive("x", ["pa", "dc"], lambda pa, dc: pa ^ dc)

seeds = pytest.mark.parametrize("seed", range(12))


def close(expected):
    return pytest.approx(expected, abs=1e-6)


def encoders_of(joint, inputs=X):
    return enumerate_encoders(joint, inputs, "y")


def random_joint(seed, informative_child=True):
    """A model with T_X and T_W attached. At odd seeds, the parent's values share mechanisms."""
    rng = np.random.default_rng(seed)
    parents, others, classes = (4, 1, 2) if seed % 2 else (2, 2, 3)

    def table(*shape):
        return rng.dirichlet(np.full(shape[-1], 2.0), shape[:-1])

    child_reads = ["pa", "y"] if informative_child else ["pa", "nd"]
    joint = FiniteModel(
        pa=([], table(parents)),
        nd=("pa", table(parents, others)),
        y=("pa", table(2, classes)[np.arange(parents) % 2]),
        dc=(child_reads, table(parents, classes if informative_child else others, 2)),
    ).joint()
    for name, source in {"t_x": X, "t_w": W}.items():
        joint = joint.draw(name, source, sufficient_statistic(joint, source, "y"))
    return joint


def with_random_code(joint, source, seed):
    shape = joint.marginal(source).shape
    return joint.draw("z", source, np.random.default_rng(seed).dirichlet([0.5] * 3, shape))


def is_only(encoders, name):
    (table,) = encoders.tables()
    coded = encoders.joint.draw("z", encoders.inputs, table)
    return coded.entropy("z", given=name) + coded.entropy(name, given="z") < TINY


@pytest.mark.parametrize(
    ("z", "expected"),
    [
        ("pa", [0.192745, 0.693147, 0.693147, 0]),
        ("nd", [0.045701, 0.693147, 0.693147, 0.147044]),
        ("dc", [0.368064, 0.120090, 0.693147, 0.072654]),
        (["pa", "dc"], [0.440719, 0.693147, 1.266204, 0]),
        (X, [0.440719, 1.255482, 1.828539, 0]),
    ],
)
def test_information_in_the_four_bit_model(z, expected):
    shared = [JOINT.information(z, other) for other in ("y", W, X)]
    assert [*shared, JOINT.information(W, "y", given=z)] == close(expected)


def test_the_child_is_informative():
    chance = JOINT.conditional("y", ["pa", "dc"])[..., 1]
    assert chance.ravel() == close([1 / 37, 9 / 13, 4 / 13, 36 / 37])
    assert JOINT.information("y", "dc", given=W) == close(0.247974)


def test_the_printed_characterisations_fail_in_the_four_bit_model():
    encoders = encoders_of(JOINT)
    sufficient, feasible = encoders.sufficient(W), encoders.most_predictive()
    assert (len(encoders), len(sufficient), len(feasible)) == (4140, 64, 16)
    assert encoders.minimal(W).describe() == ["pa"]
    assert "pa" not in feasible.describe()
    assert sufficient.cheapest(W).information(W) == close([np.log(2)] * 4)
    assert {"pa", "(pa, dc)"} < set(sufficient.cheapest(W).describe())
    assert feasible.cheapest(W).describe() == feasible.cheapest(X).describe() == ["(pa, dc)"]


def test_no_minimal_cause_exists_with_equal_flips():
    encoders = encoders_of(four_bit_model(y_flip=0.1).joint())
    assert (len(encoders.sufficient(W)), len(encoders.minimal(W))) == (136, 0)
    assert {"pa", "(pa, dc) grouped as [00] [01, 10] [11]"} < set(encoders.sufficient(W).describe())


def test_a_stochastic_sufficient_cause_need_not_determine_the_parent():
    # Code 4 takes a share of each input such that it leaves the label even, whatever pa is.
    signed = JOINT.marginal(["pa", "dc", "y"]) @ [-1, 1]
    share = abs(signed).min() / abs(signed)
    table = np.dstack([np.eye(4).reshape(2, 2, 4) * (1 - share[..., None]), share])
    coded = JOINT.draw("z", ["pa", "dc"], table)
    assert coded.information(W, "y", given="z") < TINY
    assert coded.entropy("pa", given="z") > 0.1


def test_a_child_that_is_noise_fixes_eq_5_but_not_eq_3():
    feasible = encoders_of(four_bit_model(dc_flip=0.5).joint()).most_predictive()
    assert len(feasible.cheapest(W)) == 9 and "pa" in feasible.cheapest(W).describe()
    assert feasible.cheapest(X).describe() == ["pa"]


def test_eq_5_keeps_a_bystander_if_the_parent_is_missing():
    assert encoders_of(JOINT, "nd").most_predictive().cheapest("nd").describe() == ["nd"]


def test_proposition_4_3_holds_without_noise():
    encoders = encoders_of(four_bit_model(nd_flip=0, y_flip=0, dc_flip=0).joint())
    assert encoders.most_predictive().cheapest(X).describe() == ["pa"]
    assert encoders.minimal(W).describe() == ["pa"]


@seeds
@pytest.mark.parametrize(("source", "statistic"), [(X, "t_x"), (W, "t_w")])
def test_the_best_code_is_the_sufficient_statistic(seed, source, statistic):
    joint = random_joint(seed)
    encoders = encoders_of(joint, source)
    lost = joint.information(source, "y") - encoders.information("y")
    determined = encoders.information(statistic) > joint.entropy(statistic) - TINY
    assert lost.min() > -TINY
    assert np.array_equal(lost < TINY, determined)
    assert is_only(encoders.most_predictive().cheapest(source), statistic)

    coded, code = with_random_code(joint, source, seed), ["z", statistic]
    spare = coded.information(code, source, given=statistic)
    assert coded.information(code, source) == pytest.approx(joint.entropy(statistic) + spare)
    assert coded.information(code, "y") == pytest.approx(joint.information(source, "y"))


def test_a_code_that_sees_more_than_its_source_can_beat_it():
    assert encoders_of(JOINT).information("y").max() > JOINT.information(W, "y") + 0.2


@seeds
def test_among_functions_of_w_definition_3_lemma_9_2_and_eq_3_agree(seed):
    encoders = encoders_of(random_joint(seed), W)
    assert is_only(encoders.minimal(W), "t_w")
    assert is_only(encoders.sufficient(W).cheapest(W), "t_w")
    assert is_only(encoders.most_predictive().cheapest(W), "t_w")


def missed_error(coded, inputs):
    lost = coded.information(inputs, "y") - coded.information("z", "y")
    return abs(lost - coded.information(W, "y", "z") - coded.information("dc", "y", [*W, "z"]))


@seeds
@pytest.mark.parametrize("informative_child", [True, False])
def test_the_repaired_lemma_9_1(seed, informative_child):
    joint = random_joint(seed, informative_child)
    encoders = encoders_of(joint)
    assert missed_error(with_random_code(joint, X, seed), X) < TINY
    assert encoders.most_predictive().missed_information(W).max() < TINY
    assert (len(encoders.sufficient(W)) > len(encoders.most_predictive())) == informative_child


def test_lemma_9_1_needs_an_injective_mixing():
    assert missed_error(with_random_code(XOR, "x", 0), "x") > 0.1
    assert len(encoders_of(XOR, "x").most_predictive().sufficient(W)) == 0


@seeds
def test_a_minimal_cause_is_cheapest(seed):
    encoders = encoders_of(random_joint(seed, informative_child=False))
    assert encoders.minimal(W).information(W) == close([min(encoders.sufficient(W).information(W))])


def cost_error(coded):
    parts = coded.information("z", W) + coded.information("z", "dc", given=W)
    return abs(coded.information("z", "x") - parts)


@seeds
def test_the_repaired_lemma_4_2_holds_for_any_mixing(seed):
    joint = random_joint(seed)
    mixing = np.random.default_rng(seed).integers(0, 4, joint.marginal(X).shape)
    mixed = joint.derive("x", X, lambda *factors: mixing[factors])
    assert cost_error(with_random_code(mixed, "x", seed)) < TINY


def test_lemma_4_2_needs_a_code_of_x_but_no_invertible_mixing():
    found = [XOR.information("x", other) for other in (W, "x", "y")]
    assert found == close([0, 0.573057, 0])
    assert cost_error(XOR.derive("z", "pa", int)) == close(np.log(2))


@seeds
@pytest.mark.parametrize("informative_child", [True, False])
def test_eq_5_finds_the_cause_exactly_when_the_child_adds_nothing(seed, informative_child):
    joint = random_joint(seed, informative_child)
    encoders = encoders_of(joint)
    solution = encoders.most_predictive().cheapest(X)
    assert (joint.information("y", "dc", given=W) > TINY) == informative_child
    assert (solution.describe() == encoders.minimal(W).describe()) != informative_child
    assert is_only(solution, "t_w") != informative_child


def refactorised(joint, parents, memory):
    order = [*parents, "y", *(name for name in X if name not in parents)]
    earlier = {name: order[:i][-memory:] for i, name in enumerate(order)}
    return FiniteModel(**{v: (given, joint.conditional(v, given)) for v, given in earlier.items()})


@seeds
def test_any_columns_can_be_the_parents_if_any_graph_is_allowed(seed):
    table = np.random.default_rng(seed).dirichlet(np.ones(24)).reshape(2, 2, 3, 2)
    joint = Joint([*X, "y"], table)
    for parents in (subset for size in range(4) for subset in combinations(X, size)):
        rival = refactorised(joint, parents, memory=3)
        assert rival.mechanisms["y"].parents == parents
        assert set(rival.descendants("y")) == set(X) - set(parents)
        assert rival.joint().marginal(joint.names) == pytest.approx(table)


def test_allowing_only_chains_rules_some_parents_out():
    rival = refactorised(JOINT, ["nd"], memory=1)
    assert abs(rival.joint().marginal(JOINT.names) - JOINT.table).max() > 0.01
