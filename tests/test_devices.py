"""Every method, attack and measure keeps to its device, and CUDA agrees with the CPU."""

from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
import torch
from small_problems import CSG_FAMILY, SMALL, double_precision, make_data, with_target
from torch._subclasses.fake_tensor import FakeTensorMode

from cari_lib import Attack, Run, evaluate, register_loss, train
from cari_lib.attacks import NORMS, pgd, plain_pgd
from cari_lib.helpers.devices import resolve_device, seeded
from cari_lib.methods import METHODS, CaRI, PlainCaRI
from cari_lib.methods.cari import two_layers
from cari_lib.robustness.evaluation import noise_attack
from cari_lib.training import plan_stacks
from cari_lib.training.batches import Batches
from cari_lib.training.loop import start_stack, train_epoch
from cari_lib.training.metrics import METRICS
from cari_lib.training.stack import OneByOne, Stack

META = torch.device("meta")
OWN_LOSS = register_loss("own", lambda model, x, y: torch.nn.functional.cross_entropy(model(x), y))
EVERY_METHOD = (
    {name: kind(**SMALL) for name, kind in METHODS.items() if name not in CSG_FAMILY}
    | {f"cari, {norm}": CaRI(**SMALL, beta=0.3, norm=norm, attack_steps=3) for norm in NORMS}
    | {"own loss": OWN_LOSS()}
    | {name: CSG_FAMILY[name] for name in CSG_FAMILY if name in METHODS or "csg-da" in name}
)
# The number of classes changes the code of only the linear head and the attack.
CASES = [(name, 3) for name in EVERY_METHOD] + [(name, 2) for name in ("cari, 2", "mdd")]
every_method = pytest.mark.parametrize(("name", "classes"), CASES)
alone_and_stacked = pytest.mark.parametrize("count", [1, 3])


def runs_of(name, classes, count):
    method = EVERY_METHOD[name]
    data = make_data(classes, () if method.adapts else (5,), rows=64)
    row = np.arange(32)
    rows = replace(data.train, environment=row % 3, randomized=row < 16)
    data = with_target(replace(data, train=rows, validation=rows))
    return [Run(method, data, seed) for seed in (0, 0, 1)[:count]]


@pytest.fixture(autouse=True)
def fused_adam_on_meta(monkeypatch):
    """The kernel takes fake tensors, but the optimiser's class has a list of real devices."""
    adam = import_module("torch.optim.adam")
    monkeypatch.setattr(adam, "_device_dtype_check_for_fused", lambda *_, **__: None)


def fake_epoch(runs):
    """On fake tensors a stray CPU tensor raises, and so does reading a value on the host."""
    stack, batches = start_stack(runs, META)
    assert type(stack) is (Stack if len(runs) > 1 else OneByOne)
    with FakeTensorMode(allow_non_fake_inputs=True):
        return train_epoch(stack, batches)


@every_method
@alone_and_stacked
def test_an_epoch_has_no_misplaced_tensor_and_never_waits(name, classes, count):
    measures = fake_epoch(runs_of(name, classes, count))
    assert {"loss", "validation_score"} <= set(measures)
    assert {(value.device, value.shape) for value in measures.values()} == {(META, (count,))}


@alone_and_stacked
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x + torch.ones(x.shape), "device"),
        (lambda x: x * x.sum().item(), "item|local_scalar"),
    ],
)
def test_the_fake_epoch_notices_a_fault(fault, message, count, monkeypatch):
    stack, batches = start_stack(runs_of("cari", 2, count), META)
    monkeypatch.setattr(PlainCaRI, "shift_penalty", lambda self, shift: fault(shift).mean())
    with FakeTensorMode(allow_non_fake_inputs=True), pytest.raises(RuntimeError, match=message):
        train_epoch(stack, batches)


def test_stacks_are_sized_by_the_device():
    data = make_data()
    runs = [Run(CaRI(), data, seed) for seed in range(210)]
    assert list(map(len, plan_stacks(runs, "cpu"))) == [20] * 10 + [10]
    assert list(map(len, plan_stacks(runs, "cuda"))) == [200, 10]


def attack_and_score(norm, classes, device):
    with seeded(0):
        head, z, y = two_layers(5, 7, classes), torch.randn(50, 5), torch.randint(classes, (50,))
    for layer in (head[0], head[2]):  # `head.to` does not work on fake tensors
        for name, parameter in list(layer.named_parameters()):
            setattr(layer, name, torch.nn.Parameter(parameter.to(device), requires_grad=False))
    z, y = z.to(device), y.to(device)
    deltas = [attack(head, z, y, beta=0.3, norm=norm, steps=5) for attack in (pgd, plain_pgd)]
    weak = noise_attack(head, z, y, z.flip(0), beta=0.3, norm=norm)
    return [*deltas, weak, *(metric(head(z + deltas[0]), y) for metric in METRICS.values())]


@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_attacks_and_measures_keep_to_their_device(norm, classes):
    with FakeTensorMode():
        assert {result.device for result in attack_and_score(norm, classes, META)} == {META}


@pytest.mark.cuda
@pytest.mark.parametrize("norm", NORMS)
@pytest.mark.parametrize("classes", [2, 3])
def test_cuda_agrees_on_attacks_and_measures(norm, classes):
    with double_precision():
        results = [attack_and_score(norm, classes, device) for device in ("cpu", "cuda")]
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.cuda
@every_method
@alone_and_stacked
def test_cuda_agrees_on_training_steps(name, classes, count):
    runs = runs_of(name, classes, count)

    def three_steps(device):
        stack, _ = start_stack(runs, torch.device(device))
        drawn = Batches(runs, runs[0].build(), torch.device("cpu"))  # CUDA draws other numbers
        batches = [batch for _ in range(3) for batch in drawn.epoch()]
        terms = stack.train({k: v.to(device) for k, v in batch.items()} for batch in batches)
        return terms, stack.weights

    with double_precision():
        cpu, cuda = three_steps("cpu"), three_steps("cuda")
    torch.testing.assert_close(cpu, cuda, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.cuda
@alone_and_stacked
def test_a_seed_repeats_on_cuda_and_scores_as_on_the_cpu(count):
    runs = runs_of("cari, 2", 2, count)
    first, second = (train(runs, device="cuda", progress=False)[0] for _ in range(2))
    assert first.history == second.history
    second.networks.cpu()
    on_input = Attack(0.1, space="input", changes=1, bounds=[(0, -1, 1)], certify=True)
    for attack in (None, Attack(0.1), Attack(0.1, kind="noise"), on_input):
        cuda, cpu = (evaluate(fit, runs[0].data.tests["iid"], attack) for fit in (first, second))
        assert cuda == pytest.approx(cpu, abs=0.02)


def test_auto_takes_the_gpu_if_cuda_can_start_it(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert resolve_device("auto") == torch.device("cuda")
    assert resolve_device("cuda:1") == torch.device("cuda:1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)  # listed, but the driver is old
    assert resolve_device("auto") == torch.device("cpu")
    with pytest.raises(ValueError, match="no device 'cuda'; choose from auto, cpu$"):
        resolve_device("cuda")


@pytest.mark.parametrize(
    ("device", "message"), [("cuda:99", "no device 'cuda:99'"), ("gpu", "unknown device 'gpu'")]
)
def test_an_absent_device_is_refused(device, message):
    with pytest.raises(ValueError, match=f"{message}; choose from auto, cpu"):
        train([], device=device)
