"""CaRI's Eq. 6 to 15 on finite models: exact values, the bounds, and what each assumption buys."""

import numpy as np
import pytest
from scipy import stats

from cari_lib.theory import (
    FiniteModel,
    Joint,
    bottleneck_curve,
    enumerate_encoders,
    four_bit_model,
    kl_divergence,
)

X = ["pa", "nd", "dc"]
TINY = 1e-11
MODEL = four_bit_model()
JOINT = MODEL.joint()
ONE_BIT = Joint([*X, "y"], np.eye(2).reshape(2, 1, 1, 2) / 2).derive("z", "pa", int)

seeds = pytest.mark.parametrize("seed", range(15))


def close(expected):
    return pytest.approx(expected, abs=1e-6)


def random_joint(rng):
    return Joint([*X, "y"], rng.dirichlet(np.ones(12)).reshape(2, 1, 2, 3))


def random_code(rng):
    return random_joint(rng).draw("z", X, rng.dirichlet(np.ones(4), (2, 1, 2)))


def objective(coded, weight):
    return coded.information("z", "y") - weight * coded.information("z", X)


def log_loss(coded, head):
    pairs = coded.marginal(["z", "y"])
    return -pairs[pairs > 0] @ np.log(head[pairs > 0])


def divergence(coded, prior):
    inputs = coded.marginal([*X, "y"])[..., None]
    return kl_divergence(coded.marginal([*X, "y", "z"]), inputs * prior)


def club(coded, critic):
    shuffled = np.outer(coded.marginal("z"), coded.marginal("y"))
    return -log_loss(coded, critic) - (shuffled * np.log(critic)).sum()


@pytest.mark.parametrize(
    ("inverse_weight", "precision", "before", "after"),
    [
        (1.883, 5e-4, "constant", "dc"),
        (7.42, 5e-3, "dc", "(pa, dc) grouped as [00] [01, 10] [11]"),
        (9.13, 5e-3, "(pa, dc) grouped as [00] [01, 10] [11]", "(pa, dc)"),
    ],
)
def test_where_the_bottleneck_changes_its_winner(inverse_weight, precision, before, after):
    encoders = enumerate_encoders(JOINT, X, "y")
    assert encoders.bottleneck_optima(1 / (inverse_weight - precision)).describe() == [before]
    assert encoders.bottleneck_optima(1 / (inverse_weight + precision)).describe() == [after]


@seeds
def test_the_two_ends_of_the_bottleneck(seed):
    rng = np.random.default_rng(seed)
    encoders = enumerate_encoders(random_joint(rng), X, "y")
    solution = encoders.most_predictive().cheapest(X).describe()
    assert objective(random_code(rng), 1) < TINY
    assert encoders.bottleneck_optima(1).describe() == ["constant"]
    assert encoders.bottleneck_optima(1e-8).describe() == solution
    assert encoders.bottleneck_optima(0.5).describe() != solution


def gain_from_randomising(joint, weight):
    solution = enumerate_encoders(joint, X, "y").most_predictive().cheapest(X)
    curve = bottleneck_curve(joint, X, "y", [weight])
    best = curve.label_information - weight * curve.input_information
    return (best - solution.information("y") + weight * solution.information(X)).item()


@seeds
def test_a_stochastic_encoder_beats_eq_5(seed):
    assert gain_from_randomising(random_joint(np.random.default_rng(seed)), 0.1) > 1e-9


def test_randomising_gains_nothing_if_the_label_is_certain():
    assert gain_from_randomising(four_bit_model(dc_flip=0).joint(), 0.1) == close(0)


def test_a_code_that_sees_the_label_can_score_at_weight_one():
    assert objective(JOINT.derive("z", "y", int), 1) > 0.2


def test_interventions_in_eq_7_and_8():
    def label_after(**change):
        return MODEL.intervene(**change).joint().marginal("y")

    assert label_after(pa=1) - label_after(pa=0) == close([-0.6, 0.6])
    assert [*label_after(dc=1), *label_after(dc=0)] == close([0.5] * 4)
    assert label_after(nd=1) == close(label_after(nd=0))
    assert JOINT.conditional("y", "dc")[1, 1] == close(0.9)


@pytest.mark.parametrize(("column", "effect"), [("pa", 0.192745), ("dc", 0.368064)])
def test_the_effect_of_eq_9_depends_on_the_shift(column, effect):
    size = np.sqrt(0.8)
    code = size * np.array([-1, 1])
    for shift, expected in [(-code, effect), (np.full(2, size), 0)]:
        shifted = JOINT.derive("z", column, (code + shift).item)
        assert JOINT.information(column, "y") - shifted.information("z", "y") == close(expected)


def test_eq_11_at_the_papers_weight_of_ten():
    def sides(coded, prior):
        loss, kl = log_loss(coded, coded.conditional("y", "z")), divergence(coded, prior)
        left = -10 * objective(coded, 0.1)
        return left, kl + 10 * (loss - coded.entropy("y")), -10 * (loss + kl)

    assert sides(JOINT.derive("z", "pa", int), [0.5, 0.5]) == close((-1.2343, -1.2343, -11.935496))
    left, _, printed_bound = sides(ONE_BIT, np.eye(2))
    assert (left, printed_bound) == close((-6.238325, 0))


@pytest.mark.parametrize(("dimension", "holds"), [(1, True), (64, False)])
def test_eq_11_when_the_encoder_is_the_papers_gaussian_prior(dimension, holds):
    # Given Y = 1, the label's log-odds are normal, with mean dimension / 2 and variance dimension.
    loss = stats.norm(dimension / 2, dimension**0.5).expect(lambda odds: np.logaddexp(0, -odds))
    density = stats.norm.pdf(np.linspace(-8, 16, 241), [[0], [dimension**0.5]])
    bit = Joint(["y", "z"], density / density.sum())
    assert bit.entropy("y", given="z") == close(loss)
    assert (-0.9 * bit.information("z", "y") >= -loss) == holds


def variational_slack(coded, head, prior, weight):
    loss = log_loss(coded, head) + weight * divergence(coded, prior)
    return loss - coded.entropy("y") + objective(coded, weight)


@seeds
def test_the_variational_bound(seed):
    rng = np.random.default_rng(seed)
    coded, weight = random_code(rng), rng.exponential()
    head, prior = rng.dirichlet(np.ones(3), 4), rng.dirichlet(np.ones(4))
    exact_head, exact_prior = coded.conditional("y", "z"), coded.marginal("z")
    assert variational_slack(coded, head, exact_prior, weight) > 0
    assert variational_slack(coded, exact_head, prior, weight) > 0
    assert abs(variational_slack(coded, exact_head, exact_prior, weight)) < TINY


def test_the_variational_bound_needs_a_prior_that_ignores_the_label():
    assert variational_slack(ONE_BIT, np.eye(2), np.eye(2), 1) == close(-np.log(2))


@pytest.mark.parametrize(
    ("column", "expected"),
    [("dc", [0.05, 0.042742, 0.007258, 0.111421]), ("pa", [0.1, 0.073701, 0.026299, 0.111421])],
)
def test_the_gaussian_conditional_prior(column, expected):
    density = np.exp(-0.5 * (np.linspace(-8, 9, 171) - np.array([[0], [1]])) ** 2)
    gaussian = density / density.sum(1, keepdims=True)
    coded = JOINT.draw("z", column, gaussian)
    mismatch = kl_divergence(coded.marginal(["y", "z"]), gaussian / 2)
    costs = coded.information("z", X, given="y"), coded.information("z", X)
    assert [divergence(coded, gaussian), costs[0], mismatch, costs[1]] == close(expected)


def conditional_slack(coded, prior, weight):
    loss = log_loss(coded, coded.conditional("y", "z")) + weight * divergence(coded, prior)
    return loss - coded.entropy("y") + (1 + weight) * objective(coded, weight / (1 + weight))


@seeds
def test_the_conditional_prior_gives_a_bottleneck_with_a_smaller_weight(seed):
    rng = np.random.default_rng(seed)
    coded, weight = random_code(rng), rng.exponential()
    exact = coded.conditional("z", "y")
    assert divergence(coded, exact) == pytest.approx(coded.information("z", X, given="y"))
    assert abs(conditional_slack(coded, exact, weight)) < TINY
    assert conditional_slack(coded, rng.dirichlet(np.ones(4), 3), weight) > 0


def test_the_conditional_prior_identity_needs_a_code_of_x():
    leaked = JOINT.derive("z", "y", int)
    assert conditional_slack(leaked, np.eye(2), 1) == close(JOINT.entropy("y", given=X))


def test_club_with_its_own_critic_and_with_a_borrowed_head():
    flipped = JOINT.derive("z", "pa", lambda pa: 1 - pa)
    assert flipped.information("z", "y") == close(0.192745)
    assert club(flipped, flipped.conditional("y", "z")) == close(0.3 * np.log(4))
    assert club(flipped, JOINT.conditional("y", "pa")) == close(-0.415888)


@seeds
def test_the_gap_of_club(seed):
    rng = np.random.default_rng(seed)
    coded = random_code(rng)
    pairs, p_z = coded.marginal(["z", "y"]), coded.marginal("z")[:, None]
    exact, shuffled = coded.conditional("y", "z"), p_z * coded.marginal("y")
    assert club(coded, exact) >= coded.information("z", "y")
    for critic in (exact, rng.dirichlet(np.ones(3), 4)):
        gap = kl_divergence(shuffled, p_z * critic) - kl_divergence(pairs, p_z * critic)
        assert club(coded, critic) == pytest.approx(coded.information("z", "y") + gap)


def attacked_floor(joint, head, radius):
    """The floor for a code on the whole numbers, each of which may move by `radius`."""
    near = abs(np.subtract.outer(*[np.arange(len(head))] * 2)) <= radius
    worst = np.array([(-np.log(head[row])).max(0) for row in near])
    return joint.entropy("y") - (joint.marginal(["z", "y"]) * worst).sum(), near


def separated_code(rng):
    """Two classes at opposite ends of twelve positions, and a head that is smooth between them."""
    positions = np.zeros((2, 12))
    positions[0, :3], positions[1, -3:] = rng.dirichlet(np.ones(3), 2)
    joint = FiniteModel(y=([], [0.5, 0.5]), z=("y", 0.95 * positions + 0.05 / 12)).joint()
    chance = 1 / (1 + np.exp(-rng.uniform(0.3, 0.8) * (np.arange(12) - 5.5)))
    return joint, np.column_stack([1 - chance, chance])


@seeds
def test_the_attacked_loss_bounds_attacks_within_the_ball_of_each_row(seed):
    rng = np.random.default_rng(seed)
    joint, head = separated_code(rng)
    floor, near = attacked_floor(joint, head, radius=2)
    assert floor > 0.1
    for _ in range(10):
        moves = near[:, None] * rng.random((12, 2, 12)) ** 8
        attacked = joint.draw("moved", ["z", "y"], moves / moves.sum(2, keepdims=True))
        assert attacked.information("moved", "y") >= floor
    # An independent copy has the code's distribution, but leaves the balls.
    assert joint.draw("copy", [], joint.marginal("z")).information("copy", "y") < TINY


def test_an_attack_that_sees_only_the_input_can_reach_the_inputs_value():
    attacked = JOINT.derive("z", ["pa", "dc"], lambda pa, dc: 2 * pa - 1 + 0.01 * dc)
    assert attacked.information("z", "y") == close(JOINT.information(X, "y"))


def test_an_attack_that_sees_the_label_adds_information():
    attacked = JOINT.derive("z", "y", lambda y: -0.01 * (2 * y - 1))
    assert attacked.information("z", "y") == close(np.log(2))
