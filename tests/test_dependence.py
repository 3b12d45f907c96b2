import importlib
import itertools
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from cari_lib.studies import dependence
from cari_lib.studies.dependence import (
    correlate,
    distance_correlation,
    distance_correlations,
    permutation_null,
)


@pytest.fixture(scope="module")
def by_dcor():
    # On import dcor spends up to a minute compiling code that its NumPy method never calls.
    # guvectorize ignores NUMBA_DISABLE_JIT, and fails under it unless already cached.
    with mock.patch.dict(os.environ, NUMBA_DISABLE_JIT="1"), mock.patch("numba.guvectorize"):
        dcor = importlib.import_module("dcor")
    return lambda a, b: dcor.distance_correlation(a.astype(float), b.astype(float), method="naive")


def draw(rows, seed=0):
    generator = np.random.default_rng(seed)
    code = generator.normal(size=(rows, 8))
    targets = {
        "pa": code[:, :3] ** 2 + generator.normal(size=(rows, 3)),
        "nd": generator.normal(size=(rows, 5)),
        "dc": (code[:, 0] > 0).astype(np.int64),
    }
    return code, targets


@pytest.mark.parametrize("tile", [7, 50, 99, 256])
def test_matches_dcor_whatever_the_tile(by_dcor, monkeypatch, tile):
    monkeypatch.setattr(dependence, "CPU_TILE", tile)
    code, targets = draw(100)
    expected = {name: by_dcor(code, target) for name, target in targets.items()}
    assert distance_correlations(code, targets) == pytest.approx(expected, abs=1e-11)
    assert distance_correlation(targets["pa"], code) == pytest.approx(expected["pa"], abs=1e-11)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
def test_matches_dcor_on_integers_with_many_repeated_rows(by_dcor, dtype):
    a = np.random.default_rng(1).integers(0, 3, size=(300, 4)).astype(dtype)
    b = a[:, 1:3] > 0
    assert distance_correlation(a, b) == pytest.approx(by_dcor(a, b), abs=1e-11)
    as_tensors = distance_correlation(torch.from_numpy(a), torch.from_numpy(b))
    assert as_tensors == pytest.approx(by_dcor(a, b), abs=1e-11)


def test_two_binary_columns_score_their_absolute_correlation():
    code, _ = draw(300)
    a, b = code[:, 0] > 0.5, code[:, 0] + code[:, 1] < 0
    assert distance_correlation(a, b) == pytest.approx(abs(np.corrcoef(a, b)[0, 1]), abs=1e-12)


def test_a_full_grid_is_exactly_independent():
    grid = np.array(list(itertools.product([0.1, 0.7, 2.3], [1.0, 1.1, 5.0, 9.0])))
    assert distance_correlation(grid[:, 0], grid[:, 1]) < 1e-7


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e7)])
def test_rotating_scaling_and_shifting_change_nothing(scale, shift):
    code, targets = draw(60)
    moved = scale * code @ np.linalg.qr(code[:8])[0] + shift
    assert distance_correlation(code, moved) == pytest.approx(1)
    expected = distance_correlations(code, targets)
    assert distance_correlations(moved, targets) == pytest.approx(expected)


@pytest.mark.parametrize("value", [0, 0.1, -3e8 / 7])
def test_a_constant_sample_scores_zero(value):
    code, _ = draw(37)
    constant = np.full((37, 4), value)
    assert distance_correlation(constant, code) == distance_correlation(code, constant) == 0
    assert not permutation_null(constant, {"pa": code})["pa"].any()


def test_inputs_are_left_alone_and_may_be_read_only_reversed_or_tracked():
    code, targets = draw(30)
    expected = distance_correlation(code, targets["pa"])
    code.flags.writeable = False
    assert distance_correlation(code[::-1], targets["pa"][::-1]) == pytest.approx(expected)
    tracked = torch.tensor(code, requires_grad=True)
    assert distance_correlation(tracked, targets["pa"].tolist()) == pytest.approx(expected)
    np.testing.assert_array_equal(tracked.detach(), code)


def test_each_order_scores_as_the_shuffled_target_does(by_dcor, monkeypatch):
    monkeypatch.setattr(dependence, "CPU_TILE", 16)
    code, targets = draw(50)
    orders = np.random.default_rng(2).random((3, 50)).argsort()
    blocks = [targets["pa"], targets["nd"]]
    scores = correlate(torch.tensor(code), list(map(torch.tensor, blocks)), torch.tensor(orders))
    expected = [[by_dcor(code, block[order]) for order in orders] for block in blocks]
    np.testing.assert_allclose(scores, expected, atol=1e-11)


def test_the_null_is_what_fresh_independent_data_score():
    code, targets = draw(120)
    null = permutation_null(code, targets, permutations=100)
    fresh = [distance_correlations(draw(120, seed)[0], targets) for seed in range(1, 101)]
    for name, scores in null.items():
        assert scores.mean() == pytest.approx(np.mean([row[name] for row in fresh]), abs=0.01)
    assert distance_correlation(code, targets["dc"]) > null["dc"].max()


def test_the_null_is_seeded():
    first, again, other = (
        permutation_null(*draw(40), permutations=5, seed=seed)["pa"] for seed in (3, 3, 4)
    )
    assert len(set(first)) == 5
    assert list(first) == list(again) != list(other)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ({"pa": np.ones(4)}, "code has 5 rows but pa has 4"),
        ({"pa": [0, 1, 2, 3, np.nan]}, "pa holds a missing"),
        ({"pa": np.ones((5, 0))}, r"pa must be .* not of shape \(5, 0\)"),
        ({"pa": np.ones((5, 2, 2))}, "pa must be a vector"),
        ({"pa": [1]}, "at least two rows"),
        ({}, "targets is empty"),
    ],
)
@pytest.mark.parametrize("measure", [distance_correlations, permutation_null])
def test_bad_samples_are_named(measure, targets, message):
    with pytest.raises(ValueError, match=message):
        measure(np.arange(5), targets)


@pytest.mark.parametrize("option", [{"permutations": 0}, {"seed": -1}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        permutation_null(*draw(5), **option)


def test_an_absent_device_is_named():
    with pytest.raises(ValueError, match="cuda:99"):
        distance_correlations(*draw(5), device="cuda:99")


@pytest.mark.parametrize("permutations", [None, 2])
def test_no_misplaced_tensors_and_no_wait_for_the_host(permutations):
    rows = dependence.GPU_TILE + 1
    with FakeTensorMode():
        code, target = (torch.empty(rows, columns, device="meta") for columns in (8, 3))
        orders = permutations and torch.empty(permutations, rows, dtype=torch.int64, device="meta")
        scores = correlate(code, [target], orders)
    assert (scores.device.type, scores.dtype) == ("meta", torch.float64)
    assert scores.shape == (1, permutations or 1)


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    code, targets = draw(dependence.GPU_TILE + 100)
    expected = distance_correlations(code, targets)
    assert distance_correlations(code, targets, device="cuda") == pytest.approx(expected, abs=1e-9)
    on_gpu = distance_correlation(torch.tensor(code, device="cuda"), targets["pa"])
    assert on_gpu == pytest.approx(expected["pa"], abs=1e-9)
    cpu, cuda = (permutation_null(code, targets, permutations=2, device=d) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(list(cuda.values()), list(cpu.values()), atol=1e-9)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak from /proc")
def test_25000_rows_fit_in_a_gigabyte():
    # VmHWM and not ru_maxrss, which a child inherits from the test process.
    script = """
import re, numpy as np
from cari_lib.studies.dependence import distance_correlation
sample = np.random.default_rng(0).normal(size=(25_000, 69))
print(distance_correlation(sample[:, :64], sample[:, 64:]))
print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""
    score, kilobytes = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert 0.04 < float(score) < 0.07
    assert int(kilobytes) * 1024 < 1e9
