"""The estimators' inner hold-out keeps the rows of a group together."""

import numpy as np
import pytest

from cari_lib import CaRIClassifier, CausalClassifier, CSGClassifier
from cari_lib.tabular.estimators.folds import plan_folds


@pytest.mark.parametrize(("rows", "count"), [(300, 50), (3000, 200), (60, 2), (60, 1)])
def test_held_out_folds_keep_groups_whole_and_leave_every_class_to_train_on(rows, count):
    rng = np.random.default_rng(rows)
    groups, labels = rng.integers(count, size=rows), rng.integers(2, size=rows)
    folds = plan_folds(labels, rng, groups)
    assert sum(map(len, folds)) > 0 or count == 1
    for fold in folds:
        assert not set(groups[fold]) & set(np.delete(groups, fold))
        assert set(np.delete(labels, fold)) == {0, 1}


@pytest.mark.parametrize("kind", [CaRIClassifier, CSGClassifier, CausalClassifier])
def test_with_groups_remembering_a_patient_does_not_pass_for_skill(kind):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    X, y = rng.normal(size=(60, 8))[patient], patient % 2
    plain, grouped = (kind(max_steps=100).fit(X, y, groups=g) for g in (None, patient))
    assert min(plain.history_["validation_loss"]) < 0.4
    assert min(grouped.history_["validation_loss"]) > 0.6
    with pytest.raises(ValueError, match="groups must have one label for each of the 360 rows"):
        kind().fit(X, y, groups=patient[1:])
