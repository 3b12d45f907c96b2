import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from mixed_table import mixed_table
from scipy.stats import spearmanr
from sklearn.preprocessing import StandardScaler

from cari_lib import read_table
from cari_lib.tabular.estimators.preprocessing import Preprocessor, encode_labels

NORMAL = np.random.default_rng(0).normal(size=2000)


def features(train, test=None, **options):
    fitted = Preprocessor.fit(pd.DataFrame({"x": train}), **options)
    return fitted.transform(pd.DataFrame({"x": train if test is None else test}))[0]


def test_features_are_named_after_their_columns():
    fitted = Preprocessor.fit(mixed_table()[0])
    assert fitted.feature_names == [
        *("wave", "heavy", "gaps", "gaps is missing", "flag", "constant", "day"),
        *("city is missing", "city=Rome", "city=Zürich", "city=1", "size=10", "size=20", "size=30"),
    ]
    assert fitted.feature_sources.tolist() == [0, 1, 2, 2, 3, 4, 5, 6, 6, 6, 6, 7, 7, 7]
    assert fitted.id_counts == (38,)


def test_the_linear_form_is_scikit_learns_standardisation():
    values = np.exp(3 * NORMAL)
    expected = StandardScaler().fit_transform(values[:, None])
    np.testing.assert_allclose(features(values, linear=True), expected, rtol=1e-5)


@pytest.mark.parametrize("scale, shift", [(1e-300, 0), (1e300, 0), (1, 1e9), (1e-6, -3)])
def test_units_do_not_matter(scale, shift):
    np.testing.assert_allclose(features(NORMAL * scale + shift), features(NORMAL), atol=1e-5)


@pytest.mark.parametrize(
    "values",
    [
        np.exp(5 * NORMAL),
        NORMAL / np.roll(NORMAL, 1),
        np.append(NORMAL, 1e30),
        np.append(NORMAL, [-999] * 1500),
        np.append(np.exp(4 * NORMAL), [0] * 3000),
    ],
    ids=["lognormal", "cauchy", "outlier", "sentinel", "mostly zero"],
)
def test_tails_do_not_flatten_the_ordinary_values(values):
    ordinary = features(values)[:2000, 0]
    assert np.abs(ordinary).max() < 4 and np.subtract(*np.percentile(ordinary, [75, 25])) > 0.5
    assert spearmanr(ordinary, values[:2000]).statistic > 0.999


def test_a_wild_value_at_prediction_stays_small():
    assert np.abs(features(NORMAL * 1e-20, [1e308, -1e308])).max() < 10


def test_a_constant_column_ignores_later_values():
    assert not features([0.3, 0.1 + 0.2] * 5, [7.0]).any()
    assert not features([np.nan] * 5, [7.0]).any()
    assert not features([None] * 5, ["text"]).any()


def test_missing_values_are_central_and_marked_if_training_had_any():
    assert features([1.0, 3.0, None]).tolist() == [[-1, 0], [1, 0], [0, 1]]
    assert features([1.0, 3.0], [None]).tolist() == [[0]]


@pytest.mark.parametrize(
    "values",
    [
        pd.array([False, True, None], dtype="boolean"),
        pd.array([5, 9, None], dtype="UInt8"),
        np.array([1, 2.5, pd.NA], object),
        np.array([False, True, np.nan], object),
        [Decimal("0.1"), Decimal("0.2"), None],
        [datetime.date(2024, 1, 1), datetime.date(9999, 12, 31), None],
        ["2024-01-01", "9999-12-31", "NA"],
        [datetime.date(1500, 1, 1), datetime.date(2020, 1, 1), None],
        pd.to_datetime(["2020-01-01", "2021-01-01", None]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta([1, 2, None], unit="h"),
        pd.PeriodIndex(["2020-01", "2020-02", None], freq="M"),
    ],
)
def test_whatever_is_ordered_is_a_number(values):
    np.testing.assert_allclose(features(values), [[-1, 0], [1, 0], [0, 1]], atol=1e-6)


def test_categories_match_by_value_and_an_unseen_one_is_the_average():
    later = pd.Categorical(["b", "new", None], categories=["new", "b"])
    assert features(["a", "a", "a", "b"], later).tolist() == [[-0.75, 0.75], [0, 0], [0, 0]]
    assert features([1, 2], [2.0, np.nan], categorical_features="x")[0].tolist() == [-0.5, 0.5]
    assert features(pd.cut([1, 9], 2)).tolist() == [[0.5, -0.5], [-0.5, 0.5]]


@pytest.mark.parametrize("chosen", [["id"], [0], [True, False]])
def test_an_id_seen_once_or_never_is_unknown(chosen):
    table = pd.DataFrame({"id": [*range(40), *range(41)], "row": [f"r{n}" for n in range(81)]})
    fitted = Preprocessor.fit(table, chosen)
    assert fitted.id_counts == (41,) and fitted.feature_names == []
    _, ids = fitted.transform(pd.DataFrame({"id": [0, 39, 40, 99], "row": "r0"}))
    assert ids[:, 0].tolist() == [1, 40, 0, 0]


def test_a_list_keeps_its_numbers_beside_text():
    assert Preprocessor.fit([[1.5, "a"], [2.5, "b"]]).feature_names == ["0", "1=a", "1=b"]


def test_a_masked_value_is_missing():
    masked = np.ma.masked_equal([[1], [3], [-1]], -1)
    assert Preprocessor.fit(masked).transform(masked)[0].tolist() == [[-1, 0], [1, 0], [0, 1]]


def test_a_word_among_numbers_is_refused_unless_they_are_a_few_categories():
    with pytest.raises(ValueError, match=r"'x' holds numbers.*'\?'.*missing='\?'.*read_table"):
        features([*map(str, NORMAL[:40].tolist() * 2), "?"])
    assert features(["0", "1", "2", "3+"]).shape == (4, 4)


def test_the_users_table_is_left_alone():
    table = pd.DataFrame({"x": np.array([1.5, " 2.5", "3 "], object)})
    Preprocessor.fit(table).transform(table)
    assert table["x"].tolist() == [1.5, " 2.5", "3 "]


@pytest.mark.parametrize("through", [pd.DataFrame, read_table])
@pytest.mark.parametrize(
    "train, later, meant",
    [
        (["31/01/2024", "01/03/2024"], "01/02/2024", pd.Timestamp("2024-02-01")),
        (["01/31/2024", "01/01/2024"], "01/02/2024", pd.Timestamp("2024-01-02")),
        (["1.250,5 €", "900 €"], "1.200 €", 1200),
        (["10%", "30%"], "15%", 0.15),
        (["10 kg", "30 kg"], "15", 15),
    ],
)
def test_a_later_row_is_read_as_the_training_rows_were(through, train, later, meant):
    fitted = Preprocessor.fit(through(pd.DataFrame({"x": train})))
    as_text, as_value = (fitted.transform(pd.DataFrame({"x": [x]}))[0] for x in (later, meant))
    assert as_text == as_value and abs(as_value) < 1.01


def test_a_later_file_in_another_unit_is_refused():
    kilos, pounds = (read_table(pd.DataFrame({"x": [f"5 {u}", f"7 {u}"]})) for u in ("kg", "lb"))
    fitted = Preprocessor.fit(kilos)
    with pytest.raises(ValueError, match="'kg'.*'lb'.*attrs.clear"):
        fitted.transform(pounds)
    pounds.attrs.clear()
    assert fitted.transform(pounds)[0].tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    "train, test, message",
    [
        ([1.0, np.inf], None, "'x' holds an infinite value, first at position 1"),
        ([1.0, 2.0], [-np.inf], "infinite"),
        ([1.0, 2.0], ["many"], "held numbers in training, and now holds text.* 'many'"),
        (pd.to_datetime(["2020", "2021"]), [3], "held dates"),
        (["5 kg", "7 kg"], ["6 lb"], "'6 lb' in row 0, where its other values have the unit 'kg'"),
        (["950", "780"], ["1.200"], "can be read in two ways"),
        ([5, 7], ["$6"], "have no unit"),
        (["31/01/2024", "01/03/2024"], ["01/31/2024"], "not in the order 'dmy'"),
        (["01/02/2024", "01/03/2024"], None, "date_order='dmy'.*read_table"),
        (["01", "02"], [1], "held text in training, and now holds numbers"),
        ([f"r{n}" for n in range(50)], None, "nothing to learn from"),
        ([1j, 2j], None, "Complex"),
        ([], None, "empty"),
    ],
)
def test_bad_columns_are_named(train, test, message):
    with pytest.raises(ValueError, match=message):
        features(train, test)


@pytest.mark.parametrize("chosen", [["y"], [1], [-1]])
def test_an_unknown_categorical_column_lists_the_known(chosen):
    with pytest.raises(ValueError, match="the columns are 'x'"):
        features([1, 2], categorical_features=chosen)


@pytest.mark.parametrize(
    "y, message",
    [
        (["a", "a"], "one class"),
        (NORMAL, "continuous"),
        (np.arange(200) // 2, "continuous"),
        (["a", None, "b"], "missing in 1 rows, first at position 1"),
        (pd.array([0, 1, None], dtype="Int64"), "missing"),
        ([0, np.inf], "infinity"),
        ([1, "a"], "int and str"),
        ([f"c{n}" for n in range(1001)], "the limit is 1000"),
    ],
)
def test_bad_labels_are_explained(y, message):
    with pytest.raises(ValueError, match=message):
        encode_labels(y)
