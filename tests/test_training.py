from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score
from small_problems import METHODS, MODES, SMALL, double_precision, make_data

from cari_lib.methods import IB, RCVAE, Base, CaRI
from cari_lib.reference import plain_pgd
from cari_lib.robustness.evaluation import Attack, encode, evaluate
from cari_lib.training import Run, plan_stacks, train

DATA = make_data(id_counts=(5,))
ROBUST = CaRI(**SMALL, beta=0.2, max_epochs=12, patience=2)


def fit(*runs):
    return train(runs, device="cpu", progress=False)


def test_a_seed_repeats_and_another_differs():
    first, other = fit(Run(ROBUST, DATA, 0), Run(ROBUST, DATA, 1))
    torch.manual_seed(123)
    again, _ = fit(Run(ROBUST, DATA, 0), Run(ROBUST, DATA, 1))
    assert first.history == again.history != other.history


def test_a_run_does_not_depend_on_its_neighbours():
    other_rows = make_data(id_counts=(5,), seed=1)
    runs = [
        Run(replace(ROBUST, max_epochs=1), other_rows, 3),
        Run(replace(ROBUST, patience=12), DATA, 1),
        Run(replace(ROBUST, learning_rate=0.03, beta=0.5, kl_weight=0.2), DATA, 1),
        Run(replace(ROBUST, max_epochs=5, patience=5), other_rows, 2),
    ]
    assert len(plan_stacks(runs)) == 1
    with double_precision():
        together = fit(*runs)
        assert len({result.epochs for result in together}) > 2  # runs leave at different times
        for run, stacked in zip(runs, together, strict=True):
            (alone,) = fit(run)
            torch.testing.assert_close(stacked.history, alone.history)
            torch.testing.assert_close(stacked.networks.state_dict(), alone.networks.state_dict())


def test_a_diverging_run_fails_and_harms_no_other():
    healthy, wild = Run(ROBUST, DATA, 0), Run(replace(ROBUST, learning_rate=1e12), DATA, 0)
    failed, survivor = fit(wild, healthy)
    assert failed.failure == "loss was not finite in epoch 1" and failed.networks is None
    torch.testing.assert_close(survivor.history, fit(healthy)[0].history, rtol=1e-4, atol=1e-5)
    with pytest.raises(ValueError, match="this run failed"):
        evaluate(failed, DATA.validation)


@pytest.mark.parametrize("mode", MODES)
def test_early_stopping_returns_the_epoch_with_the_best_clean_and_attacked_auc(mode):
    method = IB(**SMALL, **MODES[mode], learning_rate=0.05, patience=3)
    (result,) = fit(Run(method, DATA))
    curve = result.history["validation_score"]
    assert result.best_epoch == np.argmax(curve) + 1 == result.epochs - 3
    scores = evaluate(
        result, DATA.validation, Attack(method.beta, method.norm, method.attack_steps)
    )
    assert (scores["adv_auc"] + evaluate(result, DATA.validation)["auc"]) / 2 == pytest.approx(
        max(curve)
    )


def test_test_rows_do_not_affect_training():
    blind = replace(DATA, tests={})
    assert fit(Run(ROBUST, DATA))[0].history == fit(Run(ROBUST, blind))[0].history


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns(method, classes):
    data = make_data(classes, rows=800)
    (result,) = fit(Run(method(**SMALL, beta=0.05, learning_rate=0.01, max_epochs=15), data))
    assert evaluate(result, data.tests["iid"])["auc"] > 0.88


def test_evaluation_equals_pgd_by_autograd_and_scikit_learn(monkeypatch):
    for module in ("problems", "evaluation"):
        monkeypatch.setattr(f"cari_lib.robustness.{module}.block_rows", lambda schema: 16)
    run, rows = Run(ROBUST, DATA), DATA.tests["iid"]
    (result,) = fit(run)
    model, y = result.networks, torch.tensor(rows.labels)
    z, _ = model.encode(model.embed(torch.tensor(rows.features), torch.tensor(rows.ids)))
    np.testing.assert_allclose(encode(result, rows), z.detach(), atol=1e-5)
    for beta in (0, 0.3):
        delta = plain_pgd(model.head, z, y, beta=beta, norm="2", steps=20)
        p = model.head(z + delta).softmax(dim=1)[:, 1].detach()
        assert evaluate(result, rows, Attack(beta))["adv_auc"] == pytest.approx(roc_auc_score(y, p))


def test_unlike_runs_come_back_in_order():
    runs = [Run(m(**SMALL, max_epochs=1), DATA, s) for s in range(2) for m in (Base, CaRI, IB)]
    assert [result.run for result in fit(*runs)] == runs


def test_the_conditional_prior_gives_each_class_its_own_mean():
    assert RCVAE(code_size=3).prior_means(2).tolist() == [[0, 0, 0], [1, 1, 1]]
    assert len(RCVAE().prior_means(300).unique(dim=0)) == 300
    assert not IB().prior_means(5).any()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"learning_rate": 0}, "learning_rate must be a finite number above 0"),
        ({"beta": -0.1}, "beta must be a finite number of at least 0"),
        ({"kl_weight": float("nan")}, "kl_weight must be a finite number"),
        ({"kl_weight": "0.1"}, "kl_weight must be a finite number"),
        ({"batch_size": 2.5}, "batch_size must be a whole number"),
        ({"norm": 1}, "unknown norm '1'; choose from 2, inf"),
    ],
)
def test_a_bad_setting_is_refused_by_name(setting, message):
    with pytest.raises(ValueError, match=message):
        CaRI(**setting)


def test_training_leaves_the_caller_s_process_as_it_was(monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", None)  # through which the allocator is tuned
    before = torch.get_rng_state(), np.random.get_state()[1].copy(), torch.get_num_threads()
    fit(Run(ROBUST, DATA, 0), Run(ROBUST, DATA, 1), Run(Base(max_epochs=1), DATA))
    assert torch.equal(before[0], torch.get_rng_state()) and before[2] == torch.get_num_threads()
    assert (before[1] == np.random.get_state()[1]).all()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("seeds", [1, 2])
def test_it_trains_whatever_the_caller_has_switched_off(mode, seeds):
    runs = [Run(replace(ROBUST, max_epochs=2), DATA, seed) for seed in range(seeds)]
    with mode():
        inside = fit(*runs)
    assert inside[0].history == fit(*runs)[0].history
