"""The methods on a user's own network, and in a user's own loop."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from small_problems import CSG_FAMILY, SMALL, make_data, small
from torch import nn

from cari_lib import (
    CSG,
    Attack,
    CaRI,
    PlainCaRI,
    PlainCSG,
    Run,
    encode,
    evaluate,
    register_loss,
    train,
)
from cari_lib.datasets import AdaptationDataset, Rows, Schema
from cari_lib.methods import CE, IRM, METHODS
from cari_lib.robustness import bracket

SHAPE = (1, 8, 8)


def bars(rows, seed):
    """A bright row or a bright column, anywhere in a noisy image."""
    generator = np.random.default_rng(seed)
    x, y = generator.normal(0, 0.3, (rows, *SHAPE)), np.arange(rows) % 2
    for image, label, place in zip(x[:, 0], y, generator.integers(8, size=rows), strict=True):
        (image.T if label else image)[place] += 1.5
    extras = {"environment": np.arange(rows) % 3, "randomized": np.arange(rows) % 5 == 0}
    return Rows.of(x.astype(np.float32), y, **extras)


# The last batch of an epoch has one row, which batch normalisation would refuse.
PARTS = bars(193, 0), bars(60, 1), {"iid": bars(60, 2)}
IMAGES = AdaptationDataset("bars", Schema(SHAPE), *PARTS, target=bars(50, 3).features)


class Convolutional(nn.Module):
    def __init__(self):
        super().__init__()
        self.convolution, self.norm = nn.Conv2d(1, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.last = nn.Sequential(nn.Dropout(0.1), nn.BatchNorm1d(8))

    def forward(self, images):
        assert images.shape[1:] == SHAPE
        return self.last(self.norm(self.convolution(images)).relu().amax(dim=(2, 3)))


def on_images(kind):
    class OnImages(kind):
        name = f"{kind.name}-cnn"

        def backbone(self, schema):
            return Convolutional()

        def decoder(self, schema):
            lift = nn.Linear(self.code_size + self.variation_size, 4 * 4 * 4)
            return nn.Sequential(lift, nn.Unflatten(1, (4, 4, 4)), nn.ConvTranspose2d(4, 1, 2, 2))

    return OnImages


def fit(*runs):
    return train(runs, device="cpu", progress=False)


LONG = {"learning_rate": 0.01, "max_epochs": 12, "patience": 12}
LIGHT = {"generative_weight": 1e-3, "prediction_weight": 1e-3, "activation": "relu"}


@pytest.mark.filterwarnings("ignore::cari_lib.robustness.MaskedGradientWarning")
@pytest.mark.parametrize(
    "method",
    [
        on_images(CaRI)(**SMALL, **LONG, beta=0.1),
        small(on_images(CSG), **LONG, **LIGHT, code_activation="tanh", samples=2),
        on_images(IRM)(**SMALL, **LONG, penalty_weight=1),
    ],
    ids=lambda method: method.name,
)
def test_a_method_trains_on_a_convolutional_network_whose_input_is_then_attacked(method):
    run, rows = Run(method, IMAGES), IMAGES.tests["iid"]
    (result,) = fit(run)
    before, after = run.build().backbone, result.networks.backbone
    assert not torch.equal(before.convolution.weight, after.convolution.weight)
    assert after.norm.num_batches_tracked == 6 * result.best_epoch
    clean = evaluate(result, rows)
    assert clean["auc"] > 0.95
    np.testing.assert_allclose(encode(result, rows[:1]), encode(result, rows)[:1], atol=1e-5)

    found = bracket(result, rows, Attack(0.5, "inf", space="input"))
    assert found.certified is None and found.high < clean["accuracy"] - 0.3
    assert np.abs(found.examples.features - rows.features).max() <= 0.5 + 1e-6
    assert evaluate(result, found.examples)["accuracy"] == found.high


@pytest.mark.parametrize("name", METHODS)
def test_every_method_takes_a_backbone_and_repeats_with_its_seed(name):
    kind = on_images(METHODS[name])
    method = replace(small(kind) if name in CSG_FAMILY else kind(**SMALL), max_epochs=1)
    first, other, again = fit(*(Run(method, IMAGES, seed) for seed in (0, 1, 0)))
    assert first.history == again.history != other.history
    moved = weights(first.networks) - weights(first.run.build())
    assert moved.abs().max() > 1e-4


def weights(model):
    return next(part for part in model.modules() if isinstance(part, nn.Conv2d)).weight


def test_a_registered_loss_gets_images_as_images():
    def network(inputs, classes):
        return nn.Sequential(Convolutional(), nn.Linear(8, classes))

    method = register_loss("own", lambda m, x, y: nn.functional.cross_entropy(m(x), y), network)
    (result,) = fit(Run(method(batch_size=32, **LONG), IMAGES))
    assert evaluate(result, IMAGES.tests["iid"])["auc"] > 0.95


@pytest.mark.parametrize(
    ("kind", "settings"), [(PlainCaRI, CaRI(beta=0.1)), (PlainCSG, small(CSG, **LIGHT, samples=2))]
)
def test_an_objective_drops_into_a_loop_of_one_s_own(kind, settings):
    torch.manual_seed(0)
    x, y = torch.tensor(IMAGES.train.features), torch.tensor(IMAGES.train.labels)
    model = kind(settings, Schema(SHAPE), backbone=Convolutional())
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(60):
        optimiser.zero_grad()
        model.loss(x, y).backward()
        optimiser.step()
    assert model.steps == 60 and (model.eval()(x).argmax(dim=1) == y).float().mean() > 0.9


def test_a_frozen_backbone_stays_as_it_is_in_a_stack():
    class Frozen(CaRI):
        name = "frozen"

        def backbone(self, schema):
            return nn.Linear(schema.features, 5).requires_grad_(False)

    data = make_data()
    for result in fit(
        *(Run(Frozen(**SMALL, max_epochs=2, weight_decay=1), data, s) for s in (0, 1))
    ):
        assert result.stack_size == 2
        assert torch.equal(result.networks.backbone.weight, result.run.build().backbone.weight)


@pytest.mark.parametrize("seeds", [1, 2])
def test_a_pretrained_backbone_is_copied_and_keeps_what_is_frozen(seeds):
    class Pretrained(nn.Module):
        def __init__(self):
            super().__init__()
            self.fixed, self.norm, self.free = nn.Linear(6, 6), nn.BatchNorm1d(6), nn.Linear(6, 4)
            self.norm.eval()

        def forward(self, x):
            with torch.no_grad():
                x = self.norm(self.fixed(x))
            return self.free(x)

    network = Pretrained()
    before = {name: values.clone() for name, values in network.state_dict().items()}
    kind = type("Mine", (CE,), {"name": "mine", "backbone": lambda self, schema: network})
    data = make_data()
    for result in fit(*(Run(small(kind, max_epochs=3), data, seed) for seed in range(seeds))):
        after = result.networks.backbone.state_dict()
        moved = {name for name in before if not torch.equal(before[name], after[name])}
        assert moved == {"free.weight", "free.bias"} and result.stack_size == seeds
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)
    assert network.free.weight.requires_grad


def test_rows_may_be_tensors():
    data = make_data()
    rows = Rows(
        *(
            torch.tensor(part)
            for part in (data.train.features.astype(float), data.train.ids, data.train.labels)
        )
    )
    method = CaRI(**SMALL, max_epochs=1)
    assert (
        fit(Run(method, replace(data, train=rows)))[0].history == fit(Run(method, data))[0].history
    )


class WithAttribute(CaRI):
    def __init__(self):
        super().__init__()
        self.alpha = 2


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (
            lambda: PlainCaRI(CaRI(), Schema(6), nn.Linear(5, 3)),
            r"cannot take rows of shape \(6,\)",
        ),
        (lambda: PlainCaRI(CaRI(), Schema(SHAPE), nn.Conv2d(1, 2, 3)), "rows x features"),
        (lambda: PlainCaRI(CaRI(), Schema(6), nn.Linear), "must be an nn.Module"),
        (lambda: PlainCSG(small(CSG), Schema(6), decoder=nn.Linear(10, 7)), "give 6 numbers"),
        (lambda: type("Mine", (PlainCaRI,), {"loss": None}), "state its loss in `terms`"),
        (lambda: PlainCSG(CSG_FAMILY["csg-da"], Schema(6)).loss(None, None), "as `target`"),
        (lambda: type("Mine", (CaRI,), {"club_weight": 0})(), "club_weight would be ignored"),
        (lambda: Run(WithAttribute(), IMAGES), "keeps alpha where"),
        (lambda: register_loss("a", lambda m, x, y, step=0: 0), "`step` no default"),
        (lambda: replace(IMAGES, schema=Schema(64)), "have shapes"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises((TypeError, ValueError), match=message):
        attempt()
