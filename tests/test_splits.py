"""A user's rows are split by class, and a seed of `register_dataset` keeps its rows for good."""

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from cari_lib.tabular.splits import split_rows


@pytest.mark.parametrize("seed", range(5))
def test_a_share_is_that_of_train_test_split(seed):
    labels = np.random.default_rng(seed).integers(3, size=50 + seed)
    expected = train_test_split(
        range(len(labels)), test_size=0.2, random_state=seed, stratify=labels
    )
    assert [part.tolist() for part in split_rows(labels, 0.2, seed)] == expected


@pytest.mark.parametrize("rows", [14, 60, 400])
def test_folds_share_out_the_classes_and_keep_groups_whole(rows):
    rng = np.random.default_rng(rows)
    groups = np.append(np.arange(rows), rng.integers(rows, size=rows // 3))
    labels = groups % 2
    folds = split_rows(labels, 5, 0, groups=groups, environment=rng.integers(4, size=len(groups)))
    assert sorted(np.concatenate(folds)) == list(range(len(groups)))
    members = [np.unique(groups[fold]) for fold in folds]
    assert sum(map(len, members)) == rows
    assert np.ptp([np.bincount(some % 2, minlength=2) for some in members], axis=0).max() <= 1


def test_there_are_no_more_folds_than_a_class_can_fill():
    labels = np.array([0, 0, 1, 1])
    assert [labels[fold].tolist() for fold in split_rows(labels, 5, 0)] == [[0, 1], [0, 1]]
