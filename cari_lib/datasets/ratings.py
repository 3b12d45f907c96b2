"""Coat, PCIC and Yahoo! R3: ratings that users chose to give, and ratings asked for at random."""

import hashlib
from functools import lru_cache

import numpy as np

from cari_lib.datasets.dataset import Dataset, Rows, Schema
from cari_lib.datasets.files import DataFile, Download, read_file
from cari_lib.datasets.parsing import LARGEST, Layout, digest_numbers
from cari_lib.datasets.splits import hold_out, hold_out_validation
from cari_lib.helpers.checks import check_count

COAT_ZIP = Download(
    "coat/coat.zip",
    "https://www.cs.cornell.edu/~schnabts/mnar/coat.zip",
    "6073d0b515ed1f6e830e4fead66dc76ad7991a7553eaa58e228b234a9d19daed",
)
PCIC_URL = (
    "https://raw.githubusercontent.com/ymy4323460/CaRI/"
    "d9d30e9297d804e203cffebc25288f9ca94b64a9/dataset/pcic"
)


def _coat_file(path: str, rows: int, columns: int, digest: str) -> DataFile:
    return DataFile(
        f"coat/{path}", Layout(columns), COAT_ZIP.url, rows, digest, (COAT_ZIP.path,), COAT_ZIP
    )


def _pcic_file(path: str, rows: int, digest: str, sha256: str) -> DataFile:
    download = Download(f"pcic/cari/{path}", f"{PCIC_URL}/{path}", sha256)
    return DataFile(download.path, Layout(4, ","), download.url, rows, digest, download=download)


def _yahoo_file(part: str) -> DataFile:
    ranges = ("user id", 1, LARGEST), ("song id", 1, LARGEST), ("rating", 1, 5)
    origin = "your own licensed copy of Yahoo! R3 (Webscope, under a data sharing agreement)"
    path = f"yahoo/ydata-ymusic-rating-study-v1_0-{part}.txt"
    return DataFile(path, Layout(3, ranges=ranges), origin)


COAT_FILES = {
    "chosen": _coat_file(
        "train.ascii", 290, 300, "1bdb940479395ad3a1b04eef9654c2b44fad39fb60e6ab109a421508c44d2e73"
    ),
    "random": _coat_file(
        "test.ascii", 290, 300, "73b648220f4f62a9f1495e43098c6b5538b99d07f3a2a15be0eaa5be64c0593b"
    ),
    "users": _coat_file(
        "user_item_features/user_features.ascii",
        290,
        14,
        "a6c3e70a44e5831383c5b5aa1e55bce63cb302f5efda63519a00240b07e23181",
    ),
    "items": _coat_file(
        "user_item_features/item_features.ascii",
        300,
        33,
        "60f9b75fd44e6a3acf73a55cd2d41eb62165a35ba481e2b4da322107ac8c9d6d",
    ),
}
PCIC_FILES = {
    "chosen": _pcic_file(
        "train/data_nonuniform.csv",
        19_421,
        digest="b34715533cab463793b9f5d48d0ee724cf4cb580832d8fd0a77074e76e9c0a73",
        sha256="5b7423ed16f6c2b4c12c597b7e8c94e8684320cc7b0ce8ee5ce71799a7e6bee5",
    ),
    "random": _pcic_file(
        "dev/data_uniform.csv",
        2_039,
        digest="5dafbb1d1ccbcf98fb5b35815efefbfddd32a2654c158cc0479d116b41d7c2f3",
        sha256="83f8369585e15884694dfd2723eec135128e3d46e614342fb2d6d0ed17e179fd",
    ),
}
PCIC_SCHEMA = Schema(features=0, id_counts=(1000, 1720), classes=2)
YAHOO_FILES = {"chosen": _yahoo_file("train"), "random": _yahoo_file("test")}
YAHOO_SHA256 = {
    "chosen": "85538b3c4a93eafc4f0ce2d39a6cd178e32a6b615ce775b9d635f7995706269d",
    "random": "f27a73bef8c7ccedb17576fe2d4cc52b80c2d5fa60f13529596f003ffd0d8533",
}


def load_coat(name: str, seed: int, *, threshold: int = 4) -> Dataset:
    """Coat with user and item features ("coat"), ids ("coat_ids") or both ("coat_both")."""
    threshold = check_count("threshold", threshold, low=2, high=5)
    tables = {part: read_file(file) for part, file in COAT_FILES.items()}
    users, items = tables["users"], tables["items"]
    id_counts = () if name == "coat" else (len(users), len(items))
    columns = 0 if name == "coat_ids" else users.shape[1] + items.shape[1]

    def to_rows(ratings: np.ndarray) -> Rows:
        user, item = np.nonzero(ratings)  # 0 stands for "not rated"
        features = np.hstack([users[user], items[item]])[:, :columns].astype(np.float32)
        ids = np.column_stack([user, item])[:, : len(id_counts)].astype(np.int64)
        return Rows(features, ids, (ratings[user, item] >= threshold).astype(np.int64))

    splits = _split_ratings(to_rows(tables["chosen"]), to_rows(tables["random"]), seed)
    return Dataset(name, Schema(columns, id_counts, classes=2), *splits)


def load_pcic(seed: int) -> Dataset:
    """PCIC 2021: whether a user likes a film tag."""
    chosen, random = (read_file(file) for file in PCIC_FILES.values())
    rows = _id_rows(chosen[:, :2], chosen[:, 2])
    train, validation = hold_out_validation(rows, np.random.PCG64(seed))
    tests = {"ood": _id_rows(random[:, :2], random[:, 2])}
    return Dataset("pcic", PCIC_SCHEMA, train, validation, tests)


def load_yahoo(seed: int, *, threshold: int = 4) -> Dataset:
    """Yahoo! R3 from the user's own copy; the users and songs in it are numbered in order of id."""
    threshold = check_count("threshold", threshold, low=2, high=5)
    tables = {part: read_file(file) for part, file in YAHOO_FILES.items()}
    warnings = tuple(
        f"{YAHOO_FILES[part].name} is not the known Yahoo! R3 file (it has {len(table):,} ratings, "
        f"with the digest {digest_numbers(table)[:12]}), so results may not be comparable with "
        "published ones"
        for part, table in tables.items()
        if YAHOO_SHA256[part] not in _text_digests(table.tobytes())
    )
    user, song, rating = np.vstack([tables["chosen"], tables["random"]]).T
    (users, user), (songs, song) = (np.unique(ids, return_inverse=True) for ids in (user, song))
    rows = _id_rows(np.column_stack([user, song]), rating >= threshold)
    chosen = len(tables["chosen"])
    splits = _split_ratings(rows[:chosen], rows[chosen:], seed)
    return Dataset("yahoo", Schema(0, (len(users), len(songs)), classes=2), *splits, warnings)


@lru_cache(maxsize=2)
def _text_digests(ratings: bytes) -> frozenset[str]:
    """The sha256 of these ratings as tab-separated text, with each usual kind of line end.

    Only the digests of Yahoo's bytes are known, so a re-saved copy is recognised by writing it out.
    """
    values = np.frombuffer(ratings, np.int64).tolist()
    unix = b"%d\t%d\t%d\n" * (len(values) // 3) % tuple(values)
    windows = unix.replace(b"\n", b"\r\n")
    texts = unix, windows, unix.rstrip(), windows.rstrip()
    return frozenset(hashlib.sha256(text).hexdigest() for text in texts)


def _id_rows(ids: np.ndarray, labels: np.ndarray) -> Rows:
    features = np.zeros((len(labels), 0), np.float32)
    return Rows(features, ids.astype(np.int64), labels.astype(np.int64))


def _split_ratings(chosen: Rows, random: Rows, seed: int) -> tuple[Rows, Rows, dict[str, Rows]]:
    stream = np.random.PCG64(seed)
    rest, iid = hold_out(chosen, 3, stream)
    train, validation = hold_out_validation(rest, stream)
    return train, validation, {"iid": iid, "ood": random}
