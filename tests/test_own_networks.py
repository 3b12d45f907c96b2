"""Any module can be attacked, and only one that can be read as layers is certified."""

import itertools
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
from small_problems import SMALL, make_data, small
from torch import nn

from cari_lib import CE, CSG, Attack, Base, encode, evaluate, register_loss
from cari_lib.attacks import NORMS
from cari_lib.datasets import Dataset, Schema
from cari_lib.methods import PlainCaRI
from cari_lib.robustness import bracket, bracket_curve
from cari_lib.studies import Scoring, grid, run_study, to_frame

pytestmark = pytest.mark.filterwarnings("ignore::cari_lib.robustness.MaskedGradientWarning")

ATTACKED = {"adv_auc", "adv_balanced_accuracy", "adv_accuracy", "adv_masked_share"}


def variant(of=Base, backbone=None, **members):
    """A small method with that backbone, and whose model has those members."""
    namespace = {"name": "own", "model": type("OwnModel", (of.model,), members)}
    if backbone:
        namespace["backbone"] = lambda self, schema: backbone()
    kind = type("Own", (of,), namespace)
    return kind(**SMALL, max_epochs=1) if of is Base else small(kind, activation="tanh")


def edited(edit):
    """A small Base, whose fresh model is passed to `edit`."""
    return variant(prepare=lambda model, rows: edit(model))


def images(shape=(2, 4, 4), id_counts=()):
    data = make_data(3, id_counts, features=np.prod(shape), rows=80)
    train, validation, test = (
        replace(rows, features=rows.features.reshape(-1, *shape)) for rows in data.splits.values()
    )
    return Dataset("images", Schema(shape, id_counts, 3), train, validation, {"iid": test})


def seasoned(norm):
    """Batch normalisation with statistics other than 0 and 1, and scales of either sign."""
    norm.running_mean.normal_(), norm.running_var.uniform_(0.5, 2), norm.weight.data.normal_(0, 0.5)
    return norm


def convolutional(*middle):
    return nn.Sequential(nn.Conv2d(2, 3, 3, padding=1), *middle, nn.Flatten())


BACKBONES = {
    "convolution": lambda: convolutional(nn.ReLU(inplace=True), nn.Conv2d(3, 2, 2, stride=2)),
    "batch norm": lambda: convolutional(seasoned(nn.BatchNorm2d(3)), nn.Tanh(), nn.Dropout2d()),
    "pooled": lambda: convolutional(nn.ELU(), nn.AvgPool2d(2), nn.Sigmoid(), nn.ReLU()),
    "nested": lambda: nn.Sequential(
        nn.Tanh(),
        convolutional(nn.ReLU(), nn.AdaptiveAvgPool2d((2, 1))),
        nn.Unflatten(1, (2, 3)),
        nn.Linear(3, 2, bias=False),
        seasoned(nn.BatchNorm1d(2)),
        nn.Flatten(),
    ),
}


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize(("of", "norm"), [(Base, "inf"), (CSG, "2")])
def test_the_certificate_of_a_backbone_holds_on_a_grid_and_is_tight(of, norm, backbone):
    fit, rows = untrained(variant(of, BACKBONES[backbone]), images(), gain=2)
    free = [0, 5, 26]
    attack = Attack(0.2, norm, space="input", frozen=np.delete(range(32), free), restarts=2)
    found = bracket(fit, rows, attack)
    close(found.attacked, logits_of(fit, found.examples), atol=1e-3)
    steps = np.array(list(itertools.product(np.linspace(-0.2, 0.2, 7), repeat=3)))
    steps = steps[np.linalg.norm(steps, float(norm), axis=1) <= 0.2 + 1e-9]
    many = rows[np.tile(np.arange(len(rows)), len(steps))]
    many.features.reshape(-1, 32)[:, free] += steps.repeat(len(rows), axis=0)
    worst = excess(logits_of(fit, many), many.labels).unflatten(0, (len(steps), -1)).amax(dim=0)
    assert (worst <= found.certified + 1e-5).all()

    near = bracket(fit, rows, Attack(1e-3, norm, space="input", restarts=2))
    ends = logits_of(fit, rows), near.attacked, near.certified
    clean, high, low = (margins(logits, rows.labels) for logits in ends)
    assert (low <= high + 1e-9).all() and (high - low).mean() < 0.1 * (clean - high).mean()


CATEGORIES = {"groups": GROUPS, "changes": 2, "frozen_ids": [0], "bounds": [(0, -0.5, 1)]}
THREATS = {
    "code": (table, None, {}),
    "relative code": (table, None, {"relative": "spread"}),
    "columns": (table, None, {"space": "input", "frozen": [1], "bounds": [(0, -0.5, None)]}),
    "groups and ids": (lambda: table(3, (4, 3)), None, {"space": "input", **CATEGORIES}),
    "ids alone": (lambda: make_data(2, (4, 3), 0, 120), None, {"space": "input", "changes": 1}),
    "pixels": (images, BACKBONES["batch norm"], {"space": "input", "bounds": [(7, -1, 1)]}),
    "pixels and ids": (
        lambda: images(id_counts=(4,)),
        convolutional,
        {"space": "input", "changes": 1},
    ),
}


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("threat", THREATS)
def test_calling_a_model_finds_what_reading_its_layers_does(threat, norm):
    data, backbone, limits = THREATS[threat]
    fit, rows = untrained(variant(backbone=backbone), data(), gain=2)
    attack = Attack(0.1, norm, steps=10, restarts=1, **limits)
    read, called = (bracket(each, rows, attack) for each in (fit, opaque(fit)))
    assert read.certified is not None and (called.certified is None) == (threat != "ids alone")
    close(called.attacked, logits_of(fit, called.examples, attack.space))
    clean, *found = (
        margins(logits, rows.labels)
        for logits in (logits_of(fit, rows), read.attacked, called.attacked)
    )
    close(*found, atol=0.01 * (clean - found[0]).mean().item())
    assert (found[1] < clean - 1e-3).double().mean() > 0.8
    assert (margins(read.certified, rows.labels) <= found[1] + 1e-4).all()


def test_one_change_of_category_is_exact_without_layers():
    fit, rows = untrained(variant(backbone=nn.GELU), table(3, (4, 3)))
    found = bracket(fit, rows, Attack(0, space="input", groups=GROUPS, changes=1))
    by_variant = [
        margins(logits_of(fit, other), rows.labels).where(is_open, torch.inf)
        for other, is_open in variants(rows, (4, 3), 1)
    ]
    for end in (found.attacked, found.certified):
        close(margins(end, rows.labels), torch.stack(by_variant).amin(dim=0))


def capped(model, x):
    """No row here reaches the cap, so only the code shows that this is another encoder."""
    return PlainCaRI.encode(model, x.clamp(max=100))


def cap_input(module, inputs):
    return inputs[0].clamp(max=100), *inputs[1:]


UNREADABLE = {
    "encode": variant(encode=capped),
    "an instance's encode": edited(lambda m: setattr(m, "encode", capped.__get__(m))),
    "layers": variant(CE, layers=lambda m, x: CE.model.layers(m, x.clamp(max=100))),
    "a layer's hook": edited(lambda m: m.trunk.register_forward_pre_hook(cap_input)),
    "the model's hook": edited(lambda m: m.register_forward_pre_hook(cap_input)),
    "a layer's forward": edited(
        lambda m: setattr(m.backbone, "forward", lambda x: x.clamp(max=100))
    ),
    "wrongly stated layers": variant(encoder_layers=lambda m: [m.trunk, m.mean]),
    "unknown layer": variant(backbone=lambda: nn.LayerNorm(6)),
    "another slope": variant(backbone=lambda: nn.ELU(0.5)),
    "too wide": variant(
        backbone=lambda: nn.Sequential(nn.Linear(6, 2049), nn.BatchNorm1d(2049), nn.Linear(2049, 6))
    ),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_an_encoder_of_one_s_own_gets_an_attack_and_no_certificate(name):
    fit, rows = untrained(UNREADABLE[name], make_data(rows=120), gain=2)
    attack = Attack(1, "inf", steps=5, space="input", certify=True)
    scores = evaluate(fit, rows, attack)
    assert set(scores) == ATTACKED and scores["adv_accuracy"] < 0.8
    assert "adv_certified_auc" in evaluate(fit, rows, replace(attack, space="code"))
    none, near, far = bracket_curve(fit, rows, attack, [0, 0.1, 1])
    assert near.certified is far.certified is None and far.low == 0
    assert 1 == none.low == none.high >= near.high > far.high
    close(far.attacked, logits_of(fit, far.examples))


def test_a_whole_network_of_one_s_own_is_attacked_on_images():
    def network(inputs, classes):
        return convolutional(nn.MaxPool2d(2), nn.SiLU()).append(nn.Linear(12, classes))

    method = register_loss("pooled", lambda model, x, y: model(x).sum(), network)()
    fit, rows = untrained(method, images())
    found = bracket(fit, rows, Attack(0.3, "inf", space="input"))
    assert np.abs(found.examples.features - rows.features).max() == pytest.approx(0.3)
    close(found.attacked, logits_of(fit, found.examples))
    assert found.certified is None and found.high < 0.5
    # With no encoder, its code is its input.
    assert evaluate(fit, rows, Attack(0.3, "inf"))["adv_accuracy"] == found.high


@pytest.mark.parametrize("space", ["code", "input"])
@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
def test_a_head_may_end_in_an_activation(activation, space):
    fit, rows = untrained(edited(lambda m: m.head.append(activation())), make_data(3, rows=120))
    found = bracket(fit, rows, Attack(0.05, "inf", space=space))
    close(found.attacked, logits_of(fit, found.examples, space))
    assert (excess(found.attacked, rows.labels) <= found.certified + 1e-9).all()
    assert 0 < found.low <= found.high < 1
    plain, weak = (evaluate(fit, rows, Attack(0.5, "inf", kind=kind)) for kind in ("pgd", "noise"))
    assert plain["adv_accuracy"] < weak["adv_accuracy"] < 1


@pytest.mark.parametrize(
    "attack", [Attack(0.1), Attack(0.1, kind="noise"), Attack(0.1, certify=True)]
)
def test_logits_that_do_not_come_from_the_code_are_attacked_only_on_the_input(attack):
    method = variant(forward=lambda m, x, ids=None: PlainCaRI.forward(m, x, ids) + x[:, :2])
    fit, rows = untrained(method, make_data(rows=120))
    with pytest.raises(ValueError, match="own's logits are not its head's.*space='input'"):
        evaluate(fit, rows, attack)
    found = bracket(fit, rows, Attack(0.1, space="input"))
    close(found.attacked, logits_of(fit, found.examples))


def test_a_model_left_in_training_mode_is_scored_as_it_predicts_and_stays_as_it_was():
    fit, rows = untrained(variant(backbone=BACKBONES["batch norm"]), images())

    def measures():
        attacks = None, Attack(0.1), Attack(0.01, space="input", certify=True)
        return [evaluate(fit, rows, attack) for attack in attacks], encode(fit, rows).tolist()

    expected = measures()
    fit.networks.train().requires_grad_()
    assert measures() == expected
    assert fit.networks.training and all(w.grad is None for w in fit.networks.parameters())


def test_result_rows_give_a_certificate_only_to_the_attack_that_has_one(tmp_path):
    on_input = Attack(0.1, steps=2, space="input", certify=True)
    attacks = on_input, Attack(0.2), Attack(0.3, certify=True), replace(on_input, beta=0.4)
    trials = grid("synthetic", [variant(encode=capped)], 1, Scoring(attacks), rows=80)
    fits = []
    run_study(trials, tmp_path, device="cpu", progress=False, on_fit=fits.append)
    rows = to_frame(run_study(trials, tmp_path, progress=False))  # now read from the file
    assert set(rows.query("metric == 'adv_certified_auc'")["beta"]) == {0.3}
    (fit,), test = fits, fits[0].run.data.tests["iid"]
    for attack in attacks:
        own = rows.query("split == 'iid' and beta == @attack.beta")[["metric", "value"]]
        expected = evaluate(fit, test) | evaluate(fit, test, attack)
        assert dict(own.values) == pytest.approx(expected, abs=1e-4)
