import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from small_problems import make_data
from tiny_studies import run, tiny_grid

from cari_lib import load_dataset
from cari_lib.studies.baselines import Logistic, Majority


@pytest.mark.filterwarnings("error::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(("features", "id_counts"), [(6, ()), (0, (5, 300)), (6, (5,))])
def test_logistic_equals_scikit_learn_on_dense_one_hot_columns(classes, features, id_counts):
    data = make_data(classes, id_counts, features)

    def dense(rows):
        one_hot = [rows.ids[:, [j]] == np.arange(count) for j, count in enumerate(id_counts)]
        return np.hstack([rows.features.astype(float), *one_hot])

    # Weighting every row by c is the same as dividing the penalty by c, in any version.
    weights = np.full(len(data.train), 0.3)
    model = LogisticRegression().fit(dense(data.train), data.train.labels, sample_weight=weights)
    found = Logistic(c=0.3).fit(data.train, data.schema)(data.validation)
    np.testing.assert_allclose(found, model.predict_proba(dense(data.validation)), atol=1e-5)


def test_unpenalised_logistic_on_one_id_gives_each_id_s_share():
    data = make_data(id_counts=(2,), features=0)
    ids, labels = data.train.ids[:, 0], data.train.labels
    shares = np.array([labels[ids == value].mean() for value in (0, 1)])
    found = Logistic(c=1e8).fit(data.train, data.schema)(data.train)
    np.testing.assert_allclose(found[:, 1], shares[ids], atol=1e-3)


@pytest.mark.parametrize("baseline", [Majority(), Logistic()])
def test_a_class_unseen_in_training_keeps_its_column(baseline):
    data = make_data(classes=3)
    found = baseline.fit(data.train[data.train.labels != 1], data.schema)(data.validation)
    assert (found[:, 1] == 0).all() and (found[:, [0, 2]] > 0).all()
    np.testing.assert_allclose(found.sum(axis=1), 1)


def test_recorded_scores_equal_closed_forms_and_scikit_learn_s():
    majority, logistic = run(tiny_grid([Majority(), Logistic()]))
    data = load_dataset("synthetic", rows=80)
    model = LogisticRegression().fit(data.train.features.astype(float), data.train.labels)

    def area(rows):
        return metrics.roc_auc_score(rows.labels, model.decision_function(rows.features))

    assert logistic["validation_score"] == pytest.approx(area(data.validation), abs=1e-6)
    for split, rows in data.tests.items():
        share = round(np.mean(rows.labels == np.bincount(data.train.labels).argmax()), 4)
        expected = {"auc": [0.5], "balanced_accuracy": [0.5], "accuracy": [share]}
        assert majority["scores"][split] == expected
        predicted = model.predict(rows.features)
        expected = {
            "auc": area(rows),
            "balanced_accuracy": metrics.balanced_accuracy_score(rows.labels, predicted),
            "accuracy": metrics.accuracy_score(rows.labels, predicted),
        }
        found = {name: value for name, (value,) in logistic["scores"][split].items()}
        assert found == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("c", [0, -1, float("inf"), "1"])
def test_a_bad_penalty_is_refused(c):
    with pytest.raises(ValueError, match="c must be a finite number above 0"):
        Logistic(c=c)
