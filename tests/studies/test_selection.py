from dataclasses import replace

import pandas as pd
import pytest
from tiny_studies import TINY, run, tiny_grid

from cari_lib import Attack, Base, load_dataset
from cari_lib.studies import Scoring, choose, to_frame
from cari_lib.studies.baselines import Logistic
from cari_lib.studies.selection import COLUMNS


def test_each_seed_takes_its_best_validation_score_whatever_the_tests_say(unbroken):
    def record(seed, validation, test):
        scores = {"iid": {"auc": [test]}}
        changes = {"seed": seed, "validation_score": validation, "scores": scores}
        return unbroken[0] | changes | {"key": f"{seed}{test}"}

    records = [record(0, 0.6, 0.9), record(0, 0.7, 0.1), record(1, 0.5, 0.2), record(1, 0.4, 0.8)]
    assert list(to_frame(choose(records))["value"]) == [0.1, 0.2]


def test_other_test_labels_change_no_choice_of_setting_or_epoch(monkeypatch):
    def with_flipped_tests(*arguments, **options):
        data = load_dataset(*arguments, **options)
        tests = {name: replace(rows, labels=1 - rows.labels) for name, rows in data.tests.items()}
        return replace(data, tests=tests)

    def chosen():
        methods = [Base(**TINY, learning_rate=rate) for rate in (0.001, 0.01)]
        records = run(tiny_grid([*methods, Logistic()], seeds=3))
        assert len({r["validation_score"] for r in records if r["method"] == "base"}) == 6  # no tie
        return to_frame(choose(records)).query("metric == 'auc'")

    honest = chosen()
    monkeypatch.setattr("cari_lib.studies.trials.load_dataset", with_flipped_tests)
    flipped = chosen()
    pd.testing.assert_frame_equal(honest.drop(columns="value"), flipped.drop(columns="value"))
    assert list(flipped["value"]) == pytest.approx(list(1 - honest["value"]), abs=2e-4)


@pytest.mark.parametrize(
    "change",
    [
        {"dataset": "coat"},
        {"options": {"rows": 84}},
        {"task": "sketch"},
        {"method": "ib"},
        {"mode": "robust"},
        {"variant": "other"},
        {"settings": {"beta": 0.5, "norm": "2"}},
        {"settings": {"beta": 0.0, "norm": "inf"}},
        {"scoring": {}},
    ],
    ids=str,
)
def test_different_arms_do_not_compete(unbroken, change):
    assert len(choose([unbroken[0], unbroken[0] | change | {"key": "other"}])) == 2


def test_the_order_of_options_makes_no_new_arm(unbroken):
    first = unbroken[0] | {"options": {"rows": 80, "noise": 0.3}}
    second = first | {"options": {"noise": 0.3, "rows": 80}, "key": "other", "validation_score": 2}
    assert choose([first, second]) == [second]


def test_ties_and_rows_do_not_depend_on_the_order_of_records(unbroken):
    tied = [record | {"validation_score": 0.5, "best_epoch": 1} for record in unbroken]
    assert choose(tied) == choose(tied[::-1])
    pd.testing.assert_frame_equal(to_frame(tied), to_frame(tied[::-1]))


def test_each_attack_has_its_own_score_beside_the_clean_one():
    attacks = Attack(0.0), Attack(5.0, "inf"), Attack(5.0, "inf", kind="noise")
    (record,) = run(tiny_grid([Base(**TINY)], scoring=Scoring(attacks)))
    rows = to_frame([record]).query("split == 'iid'")
    table = rows.pivot(index=["norm", "beta", "attack"], columns="metric", values="value")
    assert table["auc"].nunique() == 1 and len(table) == 3
    assert table["adv_auc"]["2", 0.0, "pgd"] == table["auc"].iloc[0]
    assert table["adv_auc"]["inf", 5.0, "pgd"] < table["adv_auc"]["inf", 5.0, "noise"]
    assert set(rows["rows"]) == {80} and set(rows["batch_size"]) == {32}


def test_no_records_give_an_empty_table_with_the_columns():
    assert list(to_frame([]).columns) == COLUMNS
