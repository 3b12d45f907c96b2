import numpy as np
import pytest
from scipy import stats

from cari_lib.theory import Joint, bottleneck_curve, enumerate_encoders, four_bit_model

X = ["pa", "nd", "dc"]


def objective(curve):
    return curve.label_information - curve.weights * curve.input_information


def test_a_noisy_bit_follows_the_closed_form():
    # For a symmetric bit the best encoder flips it at some rate (Mrs Gerber's lemma).
    flips = np.linspace(0, 0.5, 200_001)
    cost = np.log(2) - stats.bernoulli.entropy(flips)
    value = np.log(2) - stats.bernoulli.entropy(0.8 * flips + 0.1)
    weights = np.array([0.2, 0.3, 0.45, 0.6, 0.7])
    curve = bottleneck_curve(four_bit_model().joint(), "dc", "y", weights)
    assert objective(curve) == pytest.approx((value - weights[:, None] * cost).max(1), abs=1e-8)


def test_an_erased_label_is_kept_whole_or_dropped():
    erased = Joint(["x", "y"], [[0.3, 0], [0, 0.3], [0.2, 0.2], [0, 0]])
    curve = bottleneck_curve(erased, "x", "y", [1e-3, 1.0])
    assert curve.label_information == pytest.approx([0.6 * np.log(2), 0], abs=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_the_curve_is_attained_and_no_deterministic_encoder_beats_it(seed):
    table = np.random.default_rng(seed).dirichlet(np.full(18, 0.5)).reshape(2, 3, 3)
    joint, inputs = Joint(["a", "y", "b"], table), ["b", "a"]
    curve = bottleneck_curve(joint, inputs, "y", np.geomspace(1, 0.02, 8))
    encoders = enumerate_encoders(joint, inputs, "y")
    scores = encoders.information("y") - curve.weights[:, None] * encoders.information(inputs)
    assert (objective(curve) >= scores.max(1) - 1e-9).all()
    assert (np.diff(curve.label_information) > -1e-9).all()
    coded = [joint.draw("z", inputs, encoder) for encoder in curve.tables]
    assert curve.input_information == pytest.approx([c.information("z", inputs) for c in coded])
    assert curve.label_information == pytest.approx([c.information("z", "y") for c in coded])


def test_the_four_bit_optimum_reads_the_child():
    joint = four_bit_model().joint()
    coded = joint.draw("z", X, bottleneck_curve(joint, X, "y", [1 / 5]).tables[0])
    assert coded.information("z", "pa") == pytest.approx(0.124, abs=5e-4)
    assert coded.information("z", "dc") == pytest.approx(0.668, abs=5e-4)


@pytest.mark.parametrize("weights", [[], 0.1, [0], [np.nan], ["0.1"]])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weights? must be"):
        bottleneck_curve(four_bit_model().joint(), X, "y", weights)


def test_a_model_too_large_is_refused_with_its_size_and_the_limit():
    with pytest.raises(ValueError, match="take 1,000 values.* the limit is 128"):
        bottleneck_curve(Joint(["x", "y"], np.full((1000, 2), 5e-4)), "x", "y", [0.1])
