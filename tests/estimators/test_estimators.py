import random
from functools import partial

import numpy as np
import pandas as pd
import pytest
import sklearn
import torch
from mixed_table import mixed_table
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_validate, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_estimator,
    check_set_output_transform_pandas,
    check_transformer_get_feature_names_out_pandas,
)

from cari_lib import CaRIClassifier, CSGClassifier
from cari_lib.benchmark.estimators import make_table

both = pytest.mark.parametrize("kind", [CaRIClassifier, CSGClassifier])
brief = partial(CaRIClassifier, max_steps=3)
X, Y = datasets.load_iris(return_X_y=True)


@pytest.mark.slow
@both
def test_scikit_learns_checks_pass_at_the_defaults(kind):
    check_estimator(kind(), on_skip=None)


@pytest.mark.filterwarnings("ignore:X .* feature names")  # which the checks provoke
@pytest.mark.parametrize(
    "check",
    [
        check_dataframe_column_names_consistency,
        check_set_output_transform_pandas,
        check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learns_checks_of_data_frames_pass(check):
    check("CaRIClassifier", brief())


@both
@pytest.mark.parametrize(
    "name",
    ["wine", *(pytest.param(n, marks=pytest.mark.slow) for n in ("breast_cancer", "digits"))],
)
def test_real_tables_are_predicted_about_as_well_as_by_logistic_regression(kind, name):
    table = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, X_test, y, y_test = train_test_split(*table, test_size=0.4, random_state=0)
    ours, linear = kind().fit(X, y), make_pipeline(StandardScaler(), LogisticRegression()).fit(X, y)
    assert ours.score(X_test, y_test) > linear.score(X_test, y_test) - 0.04
    losses = [log_loss(y_test, model.predict_proba(X_test)) for model in (ours, linear)]
    assert losses[0] < losses[1] + 0.08


@pytest.mark.slow
@both
def test_a_nonlinear_task_is_learned_as_well_as_by_boosting(kind):
    (X, y, _), (X_test, y_test, truth) = make_table(10_000, seed=0), make_table(10_000, seed=1)
    ours, trees = (
        model.fit(X, y).predict_proba(X_test)[:, 1]
        for model in (kind(), HistGradientBoostingClassifier(random_state=0))
    )
    assert roc_auc_score(y_test, ours) > roc_auc_score(y_test, trees) - 0.02
    assert np.abs(ours - truth).mean() < 0.12


def test_labels_of_pure_noise_get_modest_probabilities():
    generator = np.random.default_rng(0)
    noise, labels = generator.normal(size=(400, 10)), generator.integers(2, size=400)
    model = CaRIClassifier().fit(noise[:200], labels[:200])
    assert log_loss(labels[200:], model.predict_proba(noise[200:])) < np.log(2) + 0.03


@both
def test_a_mixed_table_is_learned_and_nothing_else_changes(kind):
    table, y = mixed_table()
    states = np.random.get_state()[1].copy(), torch.get_rng_state(), random.getstate()
    model = kind(max_steps=60, random_state=None).fit(table, y)
    assert model.score(table, y) > 0.8
    later = table.assign(city="Oslo", user="stranger", heavy=np.nan, flag=None, constant=1e9)
    assert model.score(later, y) > 0.7
    pd.testing.assert_frame_equal(table, mixed_table()[0])
    assert (np.random.get_state()[1] == states[0]).all() and random.getstate() == states[2]
    assert torch.equal(torch.get_rng_state(), states[1])


@both
def test_ids_alone_are_learned_and_a_stranger_is_not_guessed_at(kind):
    users = np.arange(2400) % 60
    model = kind(categorical_features=[0], max_steps=60).fit(users[:, None], users % 2)
    assert model.score(np.arange(60)[:, None], np.arange(60) % 2) == 1
    assert model.predict_proba([[1000]]).max() < 0.9


@pytest.mark.parametrize("y", [[0, 1], [0, 1, 2], [0, 0, 0, 1], [0, 0, 1, 1, 2]])
def test_tiny_tables_and_classes_of_one_row(y):
    x = np.array(y, float)[:, None]
    assert CaRIClassifier().fit(x, y).predict(x).tolist() == y


def test_the_seed_decides_the_model():
    first, again, other = (brief(random_state=s).fit(X, Y).predict_proba(X) for s in (1, 1, 2))
    assert (first == again).all() and not np.allclose(first, other)
    first, again = (brief(random_state=np.random.RandomState(0)).fit(X, Y) for _ in range(2))
    assert (first.transform(X) == again.transform(X)).all()


@pytest.mark.parametrize("settings", [{"beta": 0.5}, {"kl_weight": 1}, {"club_weight": 0}])
def test_each_of_caris_terms_acts(settings):
    assert not np.allclose(*(brief(**s).fit_transform(X, Y) for s in ({}, settings)), atol=1e-4)


def test_csgs_test_prior_acts_only_in_the_sampled_form():
    def gap(samples):
        make = partial(CSGClassifier, samples=samples, max_steps=3)
        plain, independent = (make(variant=v).fit_transform(X, Y) for v in ("csg", "csg-ind"))
        return np.abs(plain - independent).max()

    assert gap(samples=0) < 1e-4 and gap(samples=4) > 1e-3


def test_adaptation_reads_the_unlabelled_rows():
    table, y = mixed_table()
    model = CSGClassifier(variant="csg-da", adaptation_weight=1, max_steps=3)
    codes = [model.fit_transform(table, y, unlabelled=rows) for rows in (table[:5], table[5:10])]
    assert not np.allclose(*codes, atol=1e-3)
    with pytest.raises(ValueError, match="csg-da needs unlabelled rows"):
        model.fit(table, y)
    with pytest.raises(ValueError, match="unlabelled rows must be like X"):
        model.fit(table, y, unlabelled=table.drop(columns="day"))
    with pytest.raises(ValueError, match="csg does not adapt"):
        CSGClassifier().fit(table, y, unlabelled=table)


@both
def test_the_environment_is_routed_to_each_fold_and_changes_nothing(kind):
    environment = np.array(["north", "south"] * 75)
    pipeline = make_pipeline(StandardScaler(), kind(max_steps=2))
    with sklearn.config_context(enable_metadata_routing=True):
        plain = cross_validate(pipeline, X, Y, cv=2)
        routed = cross_validate(pipeline, X, Y, cv=2, params={"environment": environment})
        assert (plain["test_score"] == routed["test_score"]).all()
        grid = {f"{kind.__name__.lower()}__code_size": [2]}
        search = GridSearchCV(pipeline, grid, cv=2, error_score="raise")
        assert search.fit(X, Y, environment=environment).transform(X).shape == (150, 2)
        with pytest.raises(ValueError, match="one label for each of the 75 rows"):
            search.fit(X, Y, environment=environment[:7])


@pytest.mark.parametrize(
    "model, message",
    [
        (CaRIClassifier(max_steps=0), "max_steps"),
        (CaRIClassifier(norm="1"), "choose from"),
        (CaRIClassifier(device="tpu"), "choose from auto, cpu"),
        (CaRIClassifier(random_state="one"), "random_state"),
        (CaRIClassifier(learning_rate=1e6), "diverged"),
        (CSGClassifier(variant="ind"), "choose from csg, csg-ind, csg-da"),
        (CSGClassifier(code_size=-1), "code_size"),
    ],
)
def test_bad_settings_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, Y)


def test_a_failed_fit_leaves_no_model():
    model = brief().fit(X, Y)
    with pytest.raises(ValueError, match="X has 150 rows, and y has 100"):
        model.fit(X[:, :2], Y[:100])
    with pytest.raises(NotFittedError):
        model.predict(X[:, :2])


@pytest.mark.cuda
@both
def test_a_model_trains_on_the_gpu(kind):
    table, y = mixed_table()
    assert kind(device="cuda").fit(table, y).score(table, y) > 0.8
