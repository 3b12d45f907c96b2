import pytest

from cari_lib.studies.reported import load_reported

CELL = ["dataset", "split", "method", "mode", "norm", "metric"]


@pytest.fixture
def reported():
    return load_reported()


def test_every_cell_of_the_tables_is_there_once(reported):
    columns = "dataset method mode norm beta split metric value std table"
    assert list(reported.columns) == columns.split()
    assert len(reported) == 5 * 7 * 2 * 4
    assert not reported.duplicated(CELL).any()
    assert set(reported["norm"]) == {"2", "inf"}
    assert set(reported["metric"]) == {"auc", "accuracy", "adv_auc", "adv_accuracy"}
    assert reported["value"].between(0.3, 0.8).all()
    sources = set(zip(reported["dataset"], reported["beta"], reported["table"], strict=True))
    assert sources == {("yahoo", 0.2, 1), ("pcic", 0.1, 1), ("coat", 0.1, 2)}


def test_cells_give_the_figures_quoted_in_the_papers_prose(reported):
    value = reported.set_index(CELL)["value"].to_dict()

    def pcic(method, mode, norm, metric):
        return 100 * value["pcic", "ood", method, mode, norm, metric]

    assert pcic("cari", "standard", "inf", "auc") == pytest.approx(64.47)
    assert pcic("cari", "robust", "inf", "auc") == pytest.approx(63.9)
    attacked = pcic("cari", "robust", "inf", "adv_auc")
    assert attacked == pytest.approx(62.25)
    assert attacked - pcic("base", "robust", "inf", "adv_auc") == pytest.approx(8.37)
    margin = pcic("cari", "robust", "2", "adv_auc") - pcic("cari", "standard", "2", "adv_auc")
    assert margin == pytest.approx(1.42)


def test_spread_is_given_for_the_methods_of_table_3_except_the_cut_off_cell(reported):
    in_table_3 = reported["method"].isin(["cari", "r-cvae"])
    assert reported.loc[~in_table_3, "std"].isna().all()
    missing = reported.loc[in_table_3 & reported["std"].isna(), CELL]
    assert missing.to_numpy().tolist() == [
        ["coat", "ood", "cari", "standard", "inf", "adv_accuracy"]
    ]
    assert reported["std"].dropna().between(0.0001, 0.05).all()


def test_only_the_documented_cells_rise_under_attack(reported):
    wide = reported.pivot(index=CELL[:-1], columns="metric", values="value")
    rises = wide.query("adv_auc > auc or adv_accuracy > accuracy")
    assert rises.index.tolist() == [
        ("pcic", "ood", "base", "robust", "inf"),
        ("yahoo", "iid", "cari", "robust", "2"),
    ]
