"""CelebA's attributes (no images): predict Smiling from seven others."""

import numpy as np

from cari_lib.datasets.dataset import Dataset, Rows, Schema
from cari_lib.datasets.files import DataFile, read_file
from cari_lib.datasets.parsing import Layout
from cari_lib.datasets.splits import hold_out_validation

# The inputs, then the label, each with its field in a row; field 0 is the image's name.
FIELDS = {
    "Young": 40,
    "Male": 21,
    "Eyeglasses": 16,
    "Bald": 5,
    "Mustache": 23,
    "Wearing_Lipstick": 37,
    "Mouth_Slightly_Open": 22,
    "Smiling": 32,
}
# These roles are the CaRI paper's assumption, not a known causal graph.
FACTORS = {"pa": slice(0, 2), "nd": slice(2, 6), "dc": slice(6, 7)}

CELEBA_FILES = {
    "attributes": DataFile(
        "celeba/list_attr_celeba.txt",
        Layout(41, header=2, keep=tuple(FIELDS.values())),
        origin="https://mmlab.ie.cuhk.edu.hk/projects/CelebA.html (non-commercial research only)",
        rows=202_599,
        digest="430cd5035ee234741756ec034606af1e103e9c4f4c479624728bd4382218c547",
        archives=("celeba/list_attr_celeba.txt.zip", "celeba/list_attr_celeba.zip"),
    )
}


def load_celeba(seed: int) -> Dataset:
    """Attributes as 0 or 1. The last quarter of the file is the test split, whatever the seed."""
    is_present = read_file(CELEBA_FILES["attributes"]) > 0
    features = is_present[:, :-1].astype(np.float32)
    ids = np.zeros((len(features), 0), np.int64)
    factors = {role: features[:, columns].copy() for role, columns in FACTORS.items()}
    rows = Rows(features, ids, is_present[:, -1].astype(np.int64), factors)
    boundary = len(rows) * 3 // 4
    train, validation = hold_out_validation(rows[:boundary], np.random.PCG64(seed))
    schema = Schema(features.shape[1], id_counts=(), classes=2)
    return Dataset("celeba", schema, train, validation, {"iid": rows[boundary:]})
