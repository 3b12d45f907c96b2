"""The one way in which a user's rows are split."""

import warnings

import numpy as np
from sklearn.model_selection import StratifiedKFold, StratifiedShuffleSplit


def split_rows(
    labels: np.ndarray,
    parts: int | float,
    seed: int,
    *,
    groups: np.ndarray | None = None,
    environment: np.ndarray | None = None,
) -> list[np.ndarray]:
    """The rows' positions, in parts that each have their share of every class.

    `parts` is a number of folds, of which there are fewer if no class could fill them. Or it is a
    share to hold out, which gives the other rows and then those, shuffled. Rows of one group stay
    together, under their rarest class. Folds also get their share of each environment, and of
    each size of group.
    """
    groups = np.arange(len(labels)) if groups is None else groups
    _, first, group = np.unique(groups, return_index=True, return_inverse=True)
    # One row stands for each group: StratifiedGroupKFold takes minutes on a large table.
    by_rarity = np.argsort(np.bincount(labels)[labels], kind="stable")
    classes = labels[by_rarity[np.unique(group[by_rarity], return_index=True)[1]]]
    if isinstance(parts, float):
        splitter = StratifiedShuffleSplit(1, test_size=parts, random_state=seed)
        rest, held = next(splitter.split(first, classes))
        turn = np.argsort(np.concatenate([rest, held]))[group]
        return np.split(np.argsort(turn, kind="stable"), [np.count_nonzero(turn < len(rest))])
    keys = [classes, np.bincount(group), *([] if environment is None else [environment[first]])]
    strata = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    if np.bincount(strata).max() < parts:
        strata = classes if np.bincount(classes).max() > 1 else np.zeros_like(classes)
        if (parts := min(parts, np.bincount(strata).max())) == 1:
            return [np.arange(len(labels))]
    order, fold = np.argsort(strata, kind="stable"), np.zeros(len(first), int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class|The number of unique classes")
        splitter = StratifiedKFold(parts, shuffle=True, random_state=seed)
        for number, (_, held) in enumerate(splitter.split(order, strata[order])):
            fold[order[held]] = number
    return [np.flatnonzero(fold[group] == number) for number in range(parts)]
