"""The same runs, scored under other protocols, from the rows of `load_results("curves")`."""

from dataclasses import dataclass, replace

import pandas as pd

from cari_lib.book import pick

RUN = ["dataset", "method", "seed"]
SCORES = ("Clean “AUC”", "Attacked “AUC”", "Accuracy")


@dataclass(frozen=True)
class Protocol:
    """How a run becomes a number. The defaults are this book's rules."""

    labels: bool = False  # take the AUC of predicted labels, which is balanced accuracy
    oracle: bool = False  # choose the epoch by the clean score on the rows that are reported
    attack: str = "pgd"
    variant: str = ""
    on_training_rows: bool = False


ALL_THREE = Protocol(labels=True, oracle=True, attack="noise")

PROTOCOLS = {
    "Ours": Protocol(),
    "Predicted labels": Protocol(labels=True),
    "Epoch on test data (oracle)": Protocol(oracle=True),
    "Weaker attack": Protocol(attack="noise"),
    "All three (oracle)": ALL_THREE,
    "Three stars": Protocol(variant="three stars"),
    "Training rows": Protocol(on_training_rows=True),
    "All three, three stars (oracle)": replace(ALL_THREE, variant="three stars"),
    "All three, training rows (oracle)": replace(ALL_THREE, on_training_rows=True),
    "All five (oracle)": replace(ALL_THREE, variant="three stars", on_training_rows=True),
}


def score_names(labels: bool) -> dict[str, str]:
    """Which metric fills each of the paper's columns."""
    area = "balanced_accuracy" if labels else "auc"
    return dict(zip((area, f"adv_{area}", "accuracy"), SCORES, strict=True))


def rescore(curves: pd.DataFrame, split: str, protocol: Protocol) -> pd.DataFrame:
    """Each run's `SCORES`, all read at the one epoch that the protocol chooses."""
    names = score_names(protocol.labels)
    scored = "train" if protocol.on_training_rows else split
    rows = pick(curves, split=scored, attack=protocol.attack, variant=protocol.variant)
    clean = pick(rows, metric=next(iter(names)))
    criterion = "value" if protocol.oracle else "validation_score"
    best_first = clean.sort_values([criterion, "epoch"], ascending=[False, True])
    epochs = best_first.drop_duplicates(RUN)[[*RUN, "epoch"]]
    rows = pick(rows, metric=list(names)).merge(epochs)
    return rows.assign(split=split, score=rows["metric"].map(names))


def under_all_protocols(curves: pd.DataFrame) -> pd.DataFrame:
    """`rescore` for both test splits. Training rows stand in for the i.i.d. split only."""
    return pd.concat(
        rescore(curves, split, protocol).assign(protocol=name)
        for split in ("ood", "iid")
        for name, protocol in PROTOCOLS.items()
        if split == "iid" or not protocol.on_training_rows
    )
