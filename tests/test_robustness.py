"""Brackets against independent truth: the real networks, closed forms, enumeration and Foolbox."""

import copy
import itertools
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
import torch
from attacked_models import (
    GROUPS,
    close,
    excess,
    logits_of,
    margins,
    opaque,
    table,
    untrained,
    variants,
)
from scipy.optimize import minimize
from small_problems import SMALL, make_data, small

from cari_lib import CE, CSG, Attack, Base, CaRI, Run, encode, evaluate, train
from cari_lib.attacks import NORMS
from cari_lib.datasets import Rows
from cari_lib.robustness import MaskedGradientWarning, bracket, bracket_curve
from cari_lib.robustness.certificate import TOUCHES, enclose
from cari_lib.robustness.chain import FUNCTIONS
from cari_lib.robustness.region import Region

pytestmark = pytest.mark.filterwarnings("ignore::cari_lib.robustness.MaskedGradientWarning")

MODELS = {"elu": Base(**SMALL)} | {
    name: small(CE, activation=name, code_activation=name) for name in ("sigmoid", "tanh", "relu")
}
LINEAR = small(CE, activation="identity", code_activation="identity")


@pytest.fixture(scope="module")
def trained():
    settings = SMALL | {"max_epochs": 8, "patience": 8, "learning_rate": 0.02}
    runs = [Run(CaRI(**settings), make_data(classes, rows=400)) for classes in (2, 4)]
    return {fit.run.data.schema.classes: fit for fit in train(runs, device="cpu", progress=False)}


@pytest.mark.parametrize("activation", FUNCTIONS)
def test_a_band_holds_its_activation_and_touches_it_on_both_sides(activation):
    assert activation in TOUCHES
    generator = torch.Generator().manual_seed(0)
    scales = 10 ** torch.linspace(-9, 2.5, 400, dtype=torch.float64)
    low = torch.randn(400, generator=generator).double() * 4 - scales / 2
    high = low + scales * (torch.arange(400) % 10 > 0)  # some ranges are single points
    band = enclose(activation, low, high)
    h = torch.lerp(low, high, torch.linspace(0, 1, 2001, dtype=torch.float64)[:, None])
    residual = FUNCTIONS[activation](h) - band.slope * h - band.offset
    assert (residual.abs() <= band.error + 1e-12).all()
    for side in (residual.amax(dim=0), -residual.amin(dim=0)):
        assert (side >= band.error - (high - low) / 2000 - 1e-12).all()


@pytest.mark.parametrize("seed", range(4))
def test_moves_in_a_ball_within_a_box_agree_with_a_general_solver(seed):
    generator = np.random.default_rng(seed)
    room, v = generator.exponential(0.5, (2, 1, 5)), generator.normal(size=5)
    room[:, 0, 0], room[0, 0, 1], v[2] = np.inf, 0, 0
    region = Region(torch.zeros(1, 1), torch.zeros(5, 1), 0.7, "2", torch.tensor(room))
    limits = {
        "bounds": list(zip(-room[0, 0], room[1, 0], strict=True)),
        "constraints": {"type": "ineq", "fun": lambda u: 0.49 - u @ u},
    }
    for ours, loss in [
        (region.project, lambda u: (u - v) @ (u - v)),
        (region.furthest, lambda u: -u @ v),
    ]:
        best = minimize(loss, np.zeros(5), tol=1e-12, **limits).x
        close(ours(torch.tensor(v)[None])[0], torch.tensor(best))


@pytest.mark.parametrize("space", ["code", "input"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("seed", range(3))
def test_no_attack_beats_the_certificate(seed, model, norm, space):
    fit, rows = untrained(MODELS[model], make_data(2 + seed, rows=120, seed=seed), seed)
    attack = Attack((0.03, 0.3, 3.0)[seed], norm, steps=10, space=space, restarts=2)
    found = bracket(fit, rows, attack)
    real = logits_of(fit, found.examples, space)
    close(found.attacked, real, atol=1e-3)
    assert (excess(found.attacked, rows.labels) <= found.certified + 1e-9).all()
    assert found.low <= found.high

    clean = encode(fit, rows) if space == "code" else rows.features
    lengths = np.linalg.norm(found.examples.features - clean, float(norm), axis=1)
    assert lengths.max() <= attack.beta * (1 + 1e-9)
    noise = np.random.default_rng(seed).uniform(-1, 1, (100, *clean.shape)) ** 3
    noise *= attack.beta / np.linalg.norm(noise, float(norm), axis=2, keepdims=True)
    many = rows[np.tile(np.arange(len(rows)), 100)]
    sampled = logits_of(fit, replace(many, features=np.vstack(clean + noise)), space)
    assert (excess(sampled, many.labels) <= found.certified.tile(100, 1) + 1e-3).all()


@pytest.mark.parametrize("model", MODELS)
def test_the_bracket_closes_faster_than_the_radius_shrinks(model):
    """So the certificate is no vacuous bound, nor plain interval arithmetic."""
    fit, rows = untrained(MODELS[model], make_data(rows=120))
    found = bracket(fit, rows, Attack(1e-3, "inf", space="input"))
    clean, high, low = (
        margins(logits, rows.labels)
        for logits in (logits_of(fit, rows), found.attacked, found.certified)
    )
    assert (high - low).mean() < 0.05 * (clean - high).mean()


@pytest.mark.parametrize("space", ["code", "input"])
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("classes", [2, 4])
def test_both_ends_are_exact_on_a_linear_model(classes, norm, space):
    fit, rows = untrained(LINEAR, make_data(classes, rows=120), gain=2)
    width = 4 if space == "code" else 6
    corners = Rows(np.eye(width + 1, width), np.zeros((width + 1, 0), int), np.zeros(width + 1))
    at_corners = logits_of(fit, corners, space)
    weight = (at_corners[:-1] - at_corners[-1]).T
    dual = (weight - weight[rows.labels][:, None]).norm(1 if norm == "inf" else 2, dim=2)
    clean = excess(logits_of(fit, rows), rows.labels)
    beta = (-clean / dual).nan_to_num(np.inf).amin(dim=1).quantile(0.5).item()  # it breaks half
    expected = clean + beta * dual

    found = bracket(fit, rows, Attack(beta, norm, space=space, restarts=classes - 1))
    close(found.certified, expected)
    close(margins(found.attacked, rows.labels), margins(expected, rows.labels))
    assert found.low == found.high == 0.5


@pytest.mark.parametrize("changes", [0, 1, 2])
@pytest.mark.parametrize("norm", NORMS)
def test_a_linear_model_stays_exact_with_bounds_and_categories(norm, changes):
    fit, rows = untrained(LINEAR, table())
    limits = {"bounds": [(0, -0.5, 1), (1, None, 0.5)], "groups": GROUPS, "changes": changes}
    found = bracket(fit, rows, Attack(0.6, norm, space="input", **limits))
    close(excess(found.attacked, rows.labels), found.certified, atol=1e-9)


@pytest.mark.parametrize("changes", [1, 2])
@pytest.mark.parametrize("classes", [2, 3])
def test_categories_against_enumeration(classes, changes):
    fit, rows = untrained(MODELS["elu"], table(classes, (4, 3)))
    found = bracket(fit, rows, Attack(0, space="input", groups=GROUPS, changes=changes))
    worst = torch.stack(
        [
            margins(logits_of(fit, other), rows.labels).where(is_open, torch.inf)
            for other, is_open in variants(rows, (4, 3), changes)
        ]
    ).amin(dim=0)
    low, high = (margins(end, rows.labels) for end in (found.certified, found.attacked))
    assert (low <= worst + 1e-4).all() and (worst <= high + 1e-4).all()
    if changes == 1:
        close(low, worst)
        close(high, worst)
    else:
        assert ((high - worst).abs() < 1e-4).double().mean() > 0.7


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("model", MODELS)
def test_two_free_columns_against_a_grid(model, norm):
    fit, rows = untrained(MODELS[model], table(3))
    attack = Attack(0.3, norm, space="input", frozen=range(2, 6), restarts=4)
    found = bracket(fit, rows, attack)
    steps = np.array(list(itertools.product(np.linspace(-0.3, 0.3, 21), repeat=2)))
    steps = steps[np.linalg.norm(steps, float(norm), axis=1) <= 0.3 + 1e-9]
    many = rows[np.tile(np.arange(len(rows)), len(steps))]
    many.features[:, :2] += steps.repeat(len(rows), axis=0)
    worst = margins(logits_of(fit, many), many.labels).view(len(steps), -1).amin(dim=0)
    assert (margins(found.certified, rows.labels) <= worst + 1e-4).all()
    lost = margins(logits_of(fit, rows), rows.labels) - worst
    assert (margins(found.attacked, rows.labels) - worst).mean() < 0.01 * lost.mean()


@pytest.mark.parametrize("norm", NORMS)
def test_every_example_is_a_valid_row(norm):
    fit, rows = untrained(MODELS["elu"], table(3, (4, 3)))
    limits = {"frozen": [1, 5], "bounds": [(0, -0.5, 1)], "groups": GROUPS, "frozen_ids": [0]}
    found = bracket(fit, rows, Attack(0.8, norm, space="input", changes=1, restarts=1, **limits))
    x, new = rows.features, found.examples
    close(found.attacked, logits_of(fit, new), atol=1e-3)
    assert (excess(found.attacked, rows.labels) <= found.certified + 1e-9).all()
    assert (new.features[:, [1, 5]] == x[:, [1, 5]]).all() and (new.ids == rows.ids)[:, 0].all()
    assert (new.features[:, 0] >= np.minimum(x[:, 0], -0.5) - 1e-9).all()
    assert (new.features[:, 0] <= np.maximum(x[:, 0], 1) + 1e-9).all()
    assert np.abs(new.features - x)[:, 0].max() == pytest.approx(0.8)
    assert (np.sort(new.features[:, 2:5]) == [0, 0, 1]).all()
    block, second_id = (new.features != x)[:, 2:5].any(axis=1), (new.ids != rows.ids)[:, 1]
    assert block.any() and second_id.any() and not (block & second_id).any()


def recoded(fit, matrix):
    """The same classifier, with `matrix @ z` for its code."""
    networks = copy.deepcopy(fit.networks)
    networks.represent = lambda features, ids: fit.networks.represent(features, ids) @ matrix.T
    networks.head[0].weight.data = networks.head[0].weight @ matrix.inverse()
    return replace(fit, networks=networks)


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("scale", [0.01, 30])
def test_rescaling_the_code_moves_only_the_absolute_figure(trained, scale, norm):
    fit, rows = trained[2], trained[2].run.data.tests["iid"]
    other = recoded(fit, scale * torch.eye(8))
    relative = Attack(0.5, norm, relative="spread", restarts=1, certify=True)
    scores = evaluate(fit, rows, relative)
    assert evaluate(other, rows, relative) == pytest.approx(scores, abs=1e-3)
    spread = encode(fit, fit.run.data.validation).var(axis=0).mean() ** 0.5
    absolute = replace(relative, relative="", beta=0.5 * spread)
    assert evaluate(fit, rows, absolute) == pytest.approx(scores, abs=1e-3)
    assert abs(evaluate(other, rows, absolute)["adv_auc"] - scores["adv_auc"]) > 0.02


def test_no_linear_recoding_moves_the_figure_relative_to_the_covariance(trained):
    fit, rows = trained[2], trained[2].run.data.tests["iid"]
    mixing = torch.randn(8, 8, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 9)
    for relative, is_same in [("covariance", True), ("spread", False)]:
        attack = Attack(0.5, relative=relative)
        one, other = (bracket(model, rows, attack) for model in (fit, recoded(fit, mixing)))
        for end in ("attacked", "certified"):
            assert torch.allclose(getattr(one, end), getattr(other, end), atol=5e-3) == is_same


def test_a_row_keeps_its_worst_start_whatever_its_neighbours(monkeypatch):
    fit, rows = untrained(MODELS["tanh"], make_data(3, rows=120), gain=6)
    attacks = [Attack(1, "inf", steps=5, space="input", restarts=count) for count in (0, 1, 4)]
    none, one, four = (margins(bracket(fit, rows, a).attacked, rows.labels) for a in attacks)
    assert (four <= one).all() and (one <= none).all() and (four < none - 0.01).any()
    monkeypatch.setattr("cari_lib.robustness.search.BLOCK_ROWS", 7)
    close(margins(bracket(fit, rows, attacks[2]).attacked, rows.labels), four)


def test_a_curve_never_rises_and_its_examples_are_real():
    fit, rows = untrained(MODELS["tanh"], make_data(3, rows=120), gain=6)
    radii, attack = [1, 0, 0.3, 3, 0.01], Attack(0, "inf", steps=1, space="input")
    curve = bracket_curve(fit, rows, attack, radii)
    assert [each.attack.beta for each in curve] == sorted(radii)
    assert curve[0].low == curve[0].high == 1 and curve[-1].low == 0
    for end in ("attacked", "certified"):
        by_radius = torch.stack([margins(getattr(each, end), rows.labels) for each in curve])
        assert (by_radius.diff(dim=0) <= 0).all()
    close(curve[-1].attacked, logits_of(fit, curve[-1].examples), atol=1e-3)


def test_a_staircase_is_caught_and_a_smooth_model_is_not(trained):
    fit, rows = untrained(MODELS["tanh"], make_data(rows=200))
    for parameter in fit.networks.trunk.parameters():
        parameter *= 1e6
    rows = replace(rows, labels=logits_of(fit, rows).argmax(dim=1).numpy())
    with pytest.warns(MaskedGradientWarning, match="gradient is zero.*a random point") as caught:
        found = bracket(fit, rows, Attack(0.2, "inf", space="input"))
    assert caught[0].filename == __file__
    assert found.scores()["adv_masked_share"] > 0.5 and found.low < found.high < 1
    with warnings.catch_warnings(action="error"):
        for smooth in trained.values():
            attack = Attack(0.3, "inf", space="input", restarts=2)
            assert not bracket(smooth, smooth.run.data.tests["iid"], attack).warnings


@pytest.mark.parametrize("space", ["code", "input"])
@pytest.mark.parametrize(("norm", "beta"), [("2", 0.8), ("inf", 0.3)])
@pytest.mark.parametrize("classes", [2, 4])
def test_our_pgd_is_no_weaker_than_foolbox(trained, classes, norm, beta, space, monkeypatch):
    # Its PGD needs no Numba, which the tests of dcor leave switched off.
    for name in ("numba", "numba.experimental"):
        monkeypatch.setitem(sys.modules, name, None)
    import foolbox

    fit, rows = trained[classes], trained[classes].run.data.tests["iid"]
    module = fit.networks.head if space == "code" else fit.networks
    model = foolbox.PyTorchModel(module, bounds=(-1e3, 1e3), device="cpu")
    clean = torch.tensor(encode(fit, rows) if space == "code" else rows.features)
    read, called = (bracket(f, rows, Attack(beta, norm, space=space)) for f in (fit, opaque(fit)))
    assert read.high < evaluate(fit, rows)["accuracy"]
    kind = foolbox.attacks.L2PGD if norm == "2" else foolbox.attacks.LinfPGD
    for theirs in (kind(), kind(rel_stepsize=2.5 / 20, steps=20, random_start=False)):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            _, points, broken = theirs(model, clean, torch.tensor(rows.labels), epsilons=beta)
        their_margins = margins(module(points).double(), rows.labels)
        assert (margins(read.certified, rows.labels) <= their_margins + 1e-4).all()
        for found in (read, called):
            assert found.high <= 1 - broken.double().mean().item() + 1e-9
            assert margins(found.attacked, rows.labels).mean() <= their_margins.mean() + 1e-4
        if space == "code":  # the faster attack that the tables use
            plain = evaluate(fit, rows, Attack(beta, norm))["adv_accuracy"]
            assert plain <= 1 - broken.double().mean().item() + 1e-9


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("gain", [2, 30], ids=["smooth", "saturated"])
def test_an_attack_of_radius_zero_changes_no_score(gain, classes, norm):
    """A saturated model ties many rows, which a sum in another precision would tell apart."""
    threats = [{}, {"certify": True}, {"relative": "spread"}, {"space": "input", "certify": True}]
    threats += [{"relative": "covariance"}] * (norm == "2")
    data = make_data(classes, (4,), rows=400)
    for name, others in (("elu", [{"kind": "noise"}]), ("sigmoid", [])):
        read, rows = untrained(MODELS[name], data, gain=gain)[0], data.tests["iid"]
        clean = evaluate(read, rows)
        for fit, threat in itertools.product((read, opaque(read)), threats + others):
            scores = evaluate(fit, rows, Attack(0, norm, **threat))
            assert scores.pop("adv_masked_share", 0) == 0
            for metric, value in scores.items():
                assert value == clean[metric.removeprefix("adv_").removeprefix("certified_")]


def test_evaluate_adds_metrics_only_when_asked(trained):
    (csg,) = train([Run(small(CSG, max_epochs=1), make_data())], device="cpu", progress=False)
    usual = {"adv_auc", "adv_balanced_accuracy", "adv_accuracy"}
    added = {"adv_certified_accuracy", "adv_certified_balanced_accuracy", "adv_masked_share"}
    for fit, auc in [(csg, True), (trained[2], True), (trained[4], False)]:
        rows = fit.run.data.tests["iid"]
        plain, both = (evaluate(fit, rows, Attack(0.1, certify=flag)) for flag in (False, True))
        assert set(plain) == usual
        assert set(both) == usual | added | ({"adv_certified_auc"} if auc else set())
        assert {name: both[name] for name in usual} == pytest.approx(plain, abs=0.011)
        with torch.inference_mode():
            assert evaluate(fit, rows, Attack(0.1, certify=True)) == both


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"space": "pixels"}, "unknown space 'pixels'; choose from code, input"),
        ({"relative": True}, "choose from spread, covariance"),
        ({"relative": "covariance", "norm": "inf"}, "needs norm='2'"),
        ({"relative": "spread", "space": "input"}, "standardise the columns"),
        ({"restarts": -1}, "restarts must be a whole number"),
        ({"frozen": [0]}, "need space='input'"),
        ({"kind": "noise", "certify": True}, "the noise attack takes only"),
        ({"kind": "noise"}, "it has no bracket"),
        ({"space": "input", "frozen": 3}, "frozen must be a list"),
        ({"space": "input", "frozen": ["age"]}, "a column in frozen must be a whole number"),
        ({"space": "input", "frozen": [6]}, "feature column 6, but the data have 6"),
        ({"space": "input", "frozen_ids": [0]}, "id column 0, but the data have 0"),
        ({"space": "input", "groups": [2, 3]}, "a group must be a list"),
        ({"space": "input", "groups": [[2, 3], [3]]}, "only one group or one bound"),
        ({"space": "input", "bounds": [(0, 1)]}, r"must be \(column, low, high\)"),
        ({"space": "input", "bounds": [(0, 1, 0)]}, "high end must be a finite number of at le"),
        ({"space": "input", "frozen": range(6)}, "leaves nothing to change"),
        ({"space": "input", "changes": 1}, "leaves nothing to change"),
    ],
)
def test_a_bad_threat_model_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        bracket(*untrained(LINEAR, table()), Attack(0.1, **settings))


def test_strange_rows_are_refused(trained):
    fit, rows = trained[2], trained[2].run.data.tests["iid"]
    for bad, message in [
        (rows[:0], "rows must be at least 1 rows of 6 features"),
        (replace(rows, features=rows.features * np.nan), "must have finite features"),
        (replace(rows, labels=rows.labels + 1), "labels that the run knows"),
    ]:
        with pytest.raises(ValueError, match=message):
            bracket(fit, bad, Attack(0.1))
