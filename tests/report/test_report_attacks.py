"""The report: its attack on a network."""

from dataclasses import replace

import numpy as np
import pytest
import torch.nn.functional as F
from report_tables import ROWS, make_table, pose
from torch import nn

from cari_lib import Run, register_loss, train
from cari_lib.robustness.evaluation import evaluate
from cari_lib.tabular.report import attacks
from cari_lib.tabular.report.splits import make_data, plan_splits

pytestmark = pytest.mark.filterwarnings("ignore::cari_lib.tabular.report.TableWarning")


def test_the_attack_on_a_users_network_stays_in_its_box_and_finds_a_linear_worst_case():

    problem, _ = pose(make_table(c=np.resize([0, 1], ROWS)))
    data, test, preprocessor = make_data(problem, plan_splits(problem, 1)[0][""][0])
    linear = register_loss("linear", lambda m, x, y: F.cross_entropy(m(x), y), nn.Linear)
    (fit,) = train([Run(linear(max_epochs=1), data)], progress=False)
    attack = replace(attacks.choose_attack(preprocessor, data.train), beta=0.2)
    weight = fit.networks.network.weight.detach().numpy()
    away = np.sign(weight[1 - test.labels] - weight[test.labels]) * [1, 1, 0]
    worst = evaluate(fit, replace(test, features=(test.features + 0.2 * away).astype("float32")))
    _, found = list(attacks.attack_curve(fit, test, attack, [0.2]))[-1]
    assert (
        found["adv_auc"] == pytest.approx(worst["auc"])
        and worst["auc"] < evaluate(fit, test)["auc"]
    )
