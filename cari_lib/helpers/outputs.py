"""Writing into people's folders without losing anything.

A hidden list in each folder has the name and digest of every file that was written there. Only a
file that still matches it is replaced or deleted, so one that somebody edited is theirs.
"""

import hashlib
import os
import secrets
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path

from cari_lib.helpers.paths import write_whole

LIST, EARLIER = ".cari_lib_files", "earlier"

# Columns by which a folder of results is known when it has no list, as those of version 0.1.
_KNOWN_COLUMNS = {
    "results.csv": {b"dataset", b"method", b"mode", b"seed", b"split", b"metric", b"value"},
    "scorecard.csv": {b"Claim", b"Verdict", b"Our figure"},
}
_WITHOUT_LATEX = ("results", "warnings", "world")


class ForeignFileError(FileExistsError):
    """A file is in the way that cari_lib did not write, or that was changed since."""

    def __str__(self) -> str:
        return (
            f"{self.args[0]} would be replaced, but cari_lib did not write it, or "
            "it was changed since. Move or delete it, or choose another place for the output."
        )


def is_ours(path: Path) -> bool:
    return path.is_file() and _entry(path, path.read_bytes()) in _entries(path.parent)


def require_replaceable(paths: Iterable[Path]) -> None:
    """Call it before long work, with the files that the work will write."""
    if foreign := [str(path) for path in paths if os.path.lexists(path) and not is_ours(path)]:
        raise ForeignFileError(", ".join(foreign))


def write_output(path: Path, content: bytes) -> None:
    """Write a file in one step, unless somebody else's is there with other content."""
    if path.is_file() and not is_ours(path) and path.read_bytes() == content:
        return
    require_replaceable([path])
    path.parent.mkdir(parents=True, exist_ok=True)
    note_as_ours(path, content)  # first, so that after a crash both versions are known
    write_whole(path, content)


def remove_output(path: Path) -> None:
    if is_ours(path):
        path.unlink()


def note_as_ours(path: Path, content: bytes) -> None:
    if (entry := _entry(path, content)) not in _entries(path.parent):
        with (path.parent / LIST).open("ab") as file:  # appending needs no lock
            file.write(entry + b"\n")


def prepare_folder(
    folder: Path, writes: Sequence[str], removes: Sequence[str] = (), source: Path | None = None
) -> None:
    """Before a run: refuse a folder that cannot take its files, and copy those of the last run.

    `writes` and `removes` are names or glob patterns; somebody else's file is in the way only under
    the first. `source` is the file that the run reads.
    """
    folder.mkdir(parents=True, exist_ok=True)
    replaced = sorted({path for name in writes for path in folder.glob(name)})
    removed = [path for name in removes for path in folder.glob(name)]
    unlisted = _unlisted_results(folder, replaced + removed)
    ours = [path for path in replaced + removed if path in unlisted or is_ours(path)]
    if source and any(path.samefile(source) for path in ours):
        raise FileExistsError(f"the output would replace its input, {source}; use another folder")
    require_replaceable(path for path in replaced if path not in unlisted)
    (folder / LIST).touch()  # a folder that cannot be written fails now
    if ours:
        _keep(ours, folder / EARLIER)
    for path in unlisted:
        note_as_ours(path, path.read_bytes())


def _keep(paths: list[Path], shelf: Path) -> None:
    """Copy the files to a folder named for their time, unless one holds them already."""
    contents = {path.name: path.read_bytes() for path in paths}
    for kept in shelf.glob("*"):
        if all((kept / n).is_file() and (kept / n).read_bytes() == c for n, c in contents.items()):
            return
    time = datetime.fromtimestamp(max(path.stat().st_mtime for path in paths))
    kept = shelf / f"{time:%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}"
    kept.mkdir(parents=True)
    for name, content in contents.items():
        write_whole(kept / name, content)


def _unlisted_results(folder: Path, paths: list[Path]) -> list[Path]:
    """Those of the files that a run wrote, if its folder has lost its list or never had one."""
    listed = {os.fsdecode(entry.partition(b"  ")[2]) for entry in _entries(folder)}

    def has_columns(path: Path, columns: set[bytes]) -> bool:
        with path.open("rb") as file:
            return columns <= set(file.readline().strip().split(b","))

    def is_result(path: Path) -> bool:
        has_twin = path.with_suffix(".tex").exists() and path.with_suffix(".csv").exists()
        return has_twin or path.suffix not in (".csv", ".tex") or path.stem in _WITHOUT_LATEX

    known = any(
        name not in listed and (folder / name).is_file() and has_columns(folder / name, columns)
        for name, columns in _KNOWN_COLUMNS.items()
    )
    return [p for p in paths if known and p.is_file() and p.name not in listed and is_result(p)]


def _entry(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode() + b"  " + os.fsencode(path.name)


def _entries(folder: Path) -> list[bytes]:
    return (folder / LIST).read_bytes().splitlines() if (folder / LIST).is_file() else []
