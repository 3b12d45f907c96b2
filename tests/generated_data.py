"""Made-up data files in each real format, written into a folder that CARI_DATA can name.

A generated Yahoo! R3 loads anywhere, with a warning. The other data sets are held to their
digests, so their generated files load only in a process that has called `trust`.
"""

import dataclasses
import gzip
import struct
import zipfile
from pathlib import Path

import numpy as np

from cari_lib.datasets.parsing import digest_numbers

YAHOO_REAL_SIZE = {"users": 15_400, "songs": 1_000, "ratings": 311_704, "surveyed": 5_400}
CELEBA_NAMES = """5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips
Big_Nose Black_Hair Blond_Hair Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee
Gray_Hair Heavy_Makeup High_Cheekbones Male Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard
Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair
Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young"""


def write_yahoo(folder, *, users=150, songs=60, ratings=3_000, surveyed=60, seed=0):
    """Write `ratings` self-selected rows, and ten random ones for each of `surveyed` users."""
    generator = np.random.default_rng(seed)
    tastes = generator.normal(size=users), generator.normal(size=songs)
    per_user = ratings // users + (np.arange(users) < ratings % users)
    tables = {
        "chosen": _draw_ratings(generator, *tastes, per_user, centre=3.0),
        "random": _draw_ratings(generator, *tastes, [10] * surveyed, centre=2.0),
    }
    for name, table in zip(("train", "test"), tables.values(), strict=True):
        table[:, :2] += 1
        _save(Path(folder, f"yahoo/ydata-ymusic-rating-study-v1_0-{name}.txt"), table, "%d", "\t")
    return tables


def write_coat(folder, *, zipped=False, seed=0):
    """Write Coat at its real size, as loose files or as coat.zip alone."""
    generator = np.random.default_rng(seed)
    users, items = generator.integers(2, size=(290, 14)), generator.integers(2, size=(300, 33))
    tastes = 2 * users[:, 0] - 1, 2 * items[:, 0] - 1
    tables = {}
    for part, count, centre in (("chosen", 24, 2.7), ("random", 16, 2.2)):
        user, item, rating = _draw_ratings(generator, *tastes, [count] * 290, centre).T
        tables[part] = np.zeros((290, 300), np.int64)
        tables[part][user, item] = rating
    tables |= {"users": users, "items": items}
    names = "train", "test", "user_item_features/user_features", "user_item_features/item_features"
    paths = [Path(folder, f"coat/{name}.ascii") for name in names]
    for path, table in zip(paths, tables.values(), strict=True):
        _save(path, table, "%d", " ")
    if zipped:
        _move_into_zip(Path(folder, "coat/coat.zip"), paths, root=folder)
    return tables


def write_pcic(folder, *, users=100, seed=0):
    generator = np.random.default_rng(seed)
    tastes = generator.normal(size=users), generator.normal(size=1720)
    tables = {}
    for part, name, count in (
        ("chosen", "train/data_nonuniform", 19),
        ("random", "dev/data_uniform", 2),
    ):
        user, tag, rating = _draw_ratings(generator, *tastes, [count] * users, centre=3.0).T
        tables[part] = np.column_stack([user, tag, rating >= 4, np.ones_like(user)])
        _save(Path(folder, f"pcic/cari/{name}.csv"), tables[part], "%.1f", ",")
    return tables


def write_celeba(folder, *, rows=403, zipped=False, seed=0):
    """Write the attribute list; the table returned has the paper's seven inputs, then Smiling."""
    names = CELEBA_NAMES.split()
    values = np.random.default_rng(seed).choice([-1, 1], size=(rows, len(names)))
    lines = [str(rows), " ".join(names) + " "]
    for image, row in enumerate(values, start=1):
        lines.append(f"{image:06}.jpg " + " ".join(f"{value:2}" for value in row))
    path = Path(folder, "celeba/list_attr_celeba.txt")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(lines) + "\n", newline="\r\n")
    if zipped:
        _move_into_zip(path.with_suffix(".txt.zip"), [path], root=path.parent)
    used = "Young Male Eyeglasses Bald Mustache Wearing_Lipstick Mouth_Slightly_Open Smiling"
    return {"attributes": values[:, [names.index(name) for name in used.split()]]}


def write_mnist(folder, *, train=600, test=400, seed=0):
    """Write digits from 0 to 2. Each image is one bright column, the 14th, on fainter noise."""
    generator, tables = np.random.default_rng(seed), {}
    Path(folder, "mnist").mkdir(parents=True, exist_ok=True)
    for part, stem, rows in (("train", "train", train), ("test", "t10k", test)):
        images = generator.integers(1, 200, size=(rows, 28, 28), dtype=np.uint8)
        images[:, :, 13] = 255
        labels = generator.integers(3, size=rows, dtype=np.uint8)
        for kind, values in (("images", images), ("labels", labels)):
            header = struct.pack(f">2xBB{values.ndim}I", 8, values.ndim, *values.shape)
            path = Path(folder, f"mnist/{stem}-{kind}-idx{values.ndim}-ubyte.gz")
            path.write_bytes(gzip.compress(header + values.tobytes(), compresslevel=1))
            tables[f"{part} {kind}"] = values.reshape(rows, -1)
    return tables


def trust(monkeypatch, files, tables):
    """Take generated tables for the published ones: `trust(monkeypatch, COAT_FILES, tables)`."""
    for part, table in tables.items():
        known = dataclasses.replace(files[part], rows=len(table), digest=digest_numbers(table))
        monkeypatch.setitem(files, part, known)


def isolate(monkeypatch, tmp_path):
    """Return an empty CARI_DATA folder. The cache is empty too, and only loopback is fetched."""
    import pooch

    retrieve = pooch.retrieve

    def retrieve_from_loopback(url, *args, **kwargs):
        assert url.startswith("http://127.0.0.1:"), f"a test tried to download {url}"
        return retrieve(url, *args, **kwargs)

    folder = tmp_path / "data"
    folder.mkdir()
    monkeypatch.setenv("CARI_DATA", str(folder))
    monkeypatch.setattr(pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setattr(pooch, "retrieve", retrieve_from_loopback)
    return folder


def _draw_ratings(generator, user_effects, item_effects, per_user, centre):
    """Rows of user, item and rating, with no pair twice and a signal that a model can learn."""
    user = np.repeat(np.arange(len(per_user)), per_user)
    item = np.concatenate(
        [np.sort(generator.choice(len(item_effects), count, replace=False)) for count in per_user]
    )
    liking = centre + user_effects[user] + item_effects[item] + generator.normal(size=len(user))
    return np.column_stack([user, item, liking.round().clip(1, 5).astype(np.int64)])


def _save(path, table, number_format, delimiter):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, table, number_format, delimiter)


def _move_into_zip(target, paths, root):
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, path.relative_to(root))
            path.unlink()
