import json

import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score

from cari_lib import CSG, Run
from cari_lib.benchmark import __main__ as benchmark
from cari_lib.benchmark import trainer
from cari_lib.benchmark.estimators import make_table


def test_it_prints_one_object_whose_figures_agree(capsys, monkeypatch):
    monkeypatch.setattr(trainer, "COAT_ROWS", 64)
    monkeypatch.setattr(trainer, "MNIST_ROWS", 64)
    benchmark.main(
        ["--json", "--rounds", "1", "--epochs", "1", "--only", "trainer", "--no-compile"]
    )
    report = json.loads(capsys.readouterr().out)
    plain, stacked = report["cari_plain_us_per_row"], report["cari_stacked_us_per_row"]
    assert report["cari_speedup"] == pytest.approx(plain / stacked, abs=0.01)
    eager = report["cari_eager_us_per_row"]
    assert report["cari_eager_speedup"] == pytest.approx(plain / eager, abs=0.01)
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
    attacks = 5 * (64 * 64 + 32 * 32) + 2 * 64 * (64 + 32)  # a product a step, one in and one out
    by_hand = 2 * (first_layers + square_layers + critic + attacks)
    run = trainer.make_runs(trainer.make_data(2048), epochs=1)[0]
    assert by_hand < trainer.operations_per_row(run) < 1.1 * by_hand


@pytest.mark.parametrize("arguments", [["--device", "cuda:99"], ["--rounds", "0"], ["--rows", "5"]])
def test_bad_options_are_refused(arguments):
    with pytest.raises(SystemExit, match="2"):
        benchmark.main(arguments)


def test_csg_s_operation_count_is_near_one_made_by_hand():
    trunk = 2 * 784 * 400  # forward, and the weights' gradient
    others = 3 * (2 * 400 * 200 + 2 * 200 * 50 + 400 * 100 + 50 * 100 + 400 * 784)
    run = Run(CSG(max_epochs=1), trainer.make_data(512, trainer.MNIST))
    assert 1 < trainer.operations_per_row(run) / (2 * (trunk + others)) < 1.1


def test_the_estimators_task_is_beyond_a_linear_model():
    X, y, truth = make_table(5000, seed=0)
    linear = LinearRegression().fit(X / X.std(axis=0), y).predict(X / X.std(axis=0))
    assert roc_auc_score(y, linear) + 0.15 < roc_auc_score(y, truth) < 0.9


@pytest.mark.slow
def test_the_estimators_are_measured_at_both_sizes(capsys):
    benchmark.main(["--json", "--only", "estimators", "--rows", "500"])
    report = json.loads(capsys.readouterr().out)
    for name in ("cari_classifier", "csg_classifier"):
        assert report[f"{name}_auc_at_500"] + 0.05 < report[f"{name}_auc_at_5000"]
        assert report[f"{name}_auc_at_5000"] < report["best_possible_auc"]
        assert f"{name}_seconds_at_5000" in report
    assert report["boosting_auc_at_500"] > 0.55
    assert 0.1 < report["peak_gigabytes_at_5000"] < 20
