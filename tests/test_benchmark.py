import json

import pytest

from cari_lib import benchmark


def test_it_prints_one_object_whose_figures_agree(capsys, monkeypatch):
    monkeypatch.setattr(benchmark, "COAT_ROWS", 64)
    monkeypatch.setattr(benchmark, "MNIST_ROWS", 64)
    benchmark.main(["--json", "--rounds", "1", "--epochs", "1"])
    report = json.loads(capsys.readouterr().out)
    plain, stacked = report["cari_plain_us_per_row"], report["cari_stacked_us_per_row"]
    assert report["cari_speedup"] == pytest.approx(plain / stacked, abs=0.01)
    limit = report["cari_kflop_per_row"] / report["matmul_gflops"]
    assert report["cari_share_of_limit"] == pytest.approx(limit / stacked, abs=0.01)
    plain, stacked = report["csg_plain_us_per_row"], report["csg_stacked_us_per_row"]
    assert report["csg_speedup"] == pytest.approx(plain / stacked, abs=0.01)
    limit = report["csg_kflop_per_row"] / report["matmul_gflops"]
    assert report["csg_share_of_limit"] == pytest.approx(limit / stacked, abs=0.01)


def test_the_operation_count_is_near_one_made_by_hand():
    first_layers = 2 * 2 * 47 * 64  # encoder and k: forward, and the weights' gradient
    square_layers = 4 * 3 * 64 * 64  # mean, spread, k and head: also the input's gradient
    critic = 3 * 64 * 32
    attacks = (5 + 1) * 64 * 64 + 5 * 32 * 32  # one product a step, and one to leave the head
    by_hand = 2 * (first_layers + square_layers + critic + attacks)
    run = benchmark.make_runs(benchmark.make_data(2048), epochs=1)[0]
    assert by_hand < benchmark.operations_per_row(run) < 1.1 * by_hand


@pytest.mark.parametrize("arguments", [["--device", "cuda:99"], ["--rounds", "0"]])
def test_bad_options_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(arguments)


def test_csg_s_operation_count_is_near_one_made_by_hand():
    trunk = 2 * 784 * 400  # forward, and the weights' gradient
    others = 3 * (2 * 400 * 200 + 2 * 200 * 50 + 400 * 100 + 50 * 100 + 400 * 784)
    run = benchmark.make_csg_runs(benchmark.make_data(512, benchmark.MNIST), epochs=1)[0]
    assert 1 < benchmark.operations_per_row(run) / (2 * (trunk + others)) < 1.1
