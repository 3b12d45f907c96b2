"""Every method, attack and measure keeps to its device, and CUDA agrees with the CPU."""

import pytest
import torch
from small_problems import (
    CSG_FAMILY,
    METHODS,
    MODES,
    SMALL,
    double_precision,
    make_data,
    with_target,
)
from torch._subclasses.fake_tensor import FakeTensorMode

from cari_lib.attacks import NORMS, noise_attack, pgd
from cari_lib.helpers.devices import resolve_device
from cari_lib.layers import TwoLayers
from cari_lib.methods import CaRI
from cari_lib.methods.method import Batch
from cari_lib.robustness.evaluation import Attack, evaluate
from cari_lib.training import train
from cari_lib.training.metrics import METRICS
from cari_lib.training.stack import Run, Stack

META = torch.device("meta")
every_method = pytest.mark.parametrize("method", METHODS)
every_mode = pytest.mark.parametrize("mode", MODES)
two_or_more_classes = pytest.mark.parametrize("classes", [2, 3])


def two_runs(method, mode, classes):
    data = make_data(classes, id_counts=(5,), rows=64)
    return [Run(method(**SMALL, **MODES[mode]), data, seed) for seed in (0, 0, 1)]


def fake_epoch(runs):
    """On fake tensors a stray CPU tensor raises, and so does reading a value on the host."""
    stack = Stack(runs, META)
    with FakeTensorMode(allow_non_fake_inputs=True):
        return stack.train_epoch()["loss"], stack.validation_score()


@every_method
@every_mode
@two_or_more_classes
def test_an_epoch_has_no_misplaced_tensor_and_never_waits(method, mode, classes):
    for result in fake_epoch(two_runs(method, mode, classes)):
        assert (result.device, result.shape) == (META, (3,))


def csg_runs(name, classes):
    data = with_target(make_data(classes, rows=64))
    return [Run(CSG_FAMILY[name], data, seed) for seed in (0, 0, 1)]


@pytest.mark.parametrize("name", CSG_FAMILY)
@two_or_more_classes
def test_csg_and_its_baselines_have_no_misplaced_tensor_and_never_wait(name, classes):
    for result in fake_epoch(csg_runs(name, classes)):
        assert (result.device, result.shape) == (META, (3,))


@pytest.mark.parametrize("fault", [lambda x: x + torch.ones(x.shape), lambda x: x * x.sum().item()])
def test_the_fake_epoch_notices_a_fault(fault, monkeypatch):
    monkeypatch.setattr("cari_lib.methods.cari.elu_", fault)
    with pytest.raises(RuntimeError):
        fake_epoch(two_runs(CaRI, "standard", 2))


def attack_and_score(norm, classes, device):
    generator = torch.Generator().manual_seed(0)
    head = TwoLayers(5, 7, classes, [generator, generator])
    for layer in (head.first, head.second):  # `head.to` does not work on fake tensors
        for name, parameter in list(layer.named_parameters()):
            setattr(layer, name, torch.nn.Parameter(parameter.to(device), requires_grad=False))
    z = torch.randn(2, 5, 50, generator=generator).to(device)
    y = torch.randint(classes, (2, 50), generator=generator).to(device)
    delta = pgd(head, z, y, beta=torch.full((2,), 0.3, device=device), norm=norm, steps=5)
    weak = noise_attack(head, z, y, z.flip(2), beta=torch.full((2,), 0.3, device=device), norm=norm)
    return [delta, weak, *(metric(head(z + delta), y) for metric in METRICS.values())]


@pytest.mark.parametrize("norm", NORMS)
@two_or_more_classes
def test_attacks_and_measures_keep_to_their_device(norm, classes):
    with FakeTensorMode():
        assert {result.device for result in attack_and_score(norm, classes, META)} == {META}


@pytest.mark.cuda
@pytest.mark.parametrize("norm", NORMS)
@two_or_more_classes
def test_cuda_agrees_on_attacks_and_measures(norm, classes):
    with double_precision():
        results = [attack_and_score(norm, classes, device) for device in ("cpu", "cuda")]
    torch.testing.assert_close(*results, check_device=False)


@pytest.mark.cuda
@every_method
@every_mode
@two_or_more_classes
def test_cuda_agrees_on_training_steps(method, mode, classes):
    runs = two_runs(method, mode, classes)

    def three_steps(device):
        stack, generator = Stack(runs, torch.device(device)), torch.Generator().manual_seed(0)
        batch = Batch.of([run.data.train for run in runs], device)
        for _ in range(3):
            noise = torch.randn(3, SMALL["code_size"], 32, generator=generator).to(device)
            terms = stack.networks.set_gradients(batch, noise)
            stack.optimiser.step()
        return terms, stack.optimiser.gradients, stack.optimiser.weights, stack.validation_score()

    with double_precision():
        cpu, cuda = three_steps("cpu"), three_steps("cuda")
    torch.testing.assert_close(cpu, cuda, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.cuda
@pytest.mark.parametrize("name", CSG_FAMILY)
@two_or_more_classes
def test_cuda_agrees_on_csg_and_its_baselines(name, classes):
    runs = csg_runs(name, classes)

    def three_steps(device):
        stack, generator = Stack(runs, torch.device(device)), torch.Generator().manual_seed(0)
        batch = Batch.of([run.data.train for run in runs], device)
        if runs[0].method.adapts:  # the second half of the rows stands for the target
            batch = batch._replace(labels=batch.labels[:, :16])
        for _ in range(3):
            noise = torch.randn(3, stack.networks.noise_size, 32, generator=generator).to(device)
            terms = stack.networks.set_gradients(batch, noise)
            gradients = [parameter.grad.clone() for parameter in stack.networks.parameters()]
            stack.optimiser.step()
        return terms, gradients, stack.optimiser.weights, stack.validation_score()

    with double_precision():
        cpu, cuda = three_steps("cpu"), three_steps("cuda")
    torch.testing.assert_close(cpu, cuda, check_device=False, rtol=1e-5, atol=1e-6)


@pytest.mark.cuda
def test_a_seed_repeats_on_cuda():
    run = two_runs(CaRI, "2", 2)[0]
    first, second = (train([run], device="cuda", progress=False)[0] for _ in range(2))
    assert first.history == second.history
    assert evaluate(first, run.data.validation, Attack(0.1)) == evaluate(
        second, run.data.validation, Attack(0.1)
    )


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
