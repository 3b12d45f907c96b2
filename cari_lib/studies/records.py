"""Run records on disk: one line of JSON a run, one file for each data set and method.

`docs/records.md` describes the format. Under a lock, a file gains a line or is replaced whole.
"""

import codecs
import json
import os
import re
import shutil
import subprocess
import warnings
import zlib
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from cari_lib.helpers.paths import PACKAGE_DIR, write_whole

FORMAT = 1

Record = dict[str, Any]

_CHECKED: dict[Path, int] = {}  # how many bytes of each file this process has found intact


class NewerFormatError(ValueError):
    """A record was written by a later version of the library."""


def read_records(folder: str | Path) -> list[Record]:
    """All intact records in a study's folder. Each damaged one is named in a warning."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"there is no folder of records at {folder}")
    records: dict[str, Record] = {}  # by key, so that a copy of a file adds no runs
    for path in sorted(Path(folder).glob("*.jsonl")):
        intact, damaged = _parse(path.read_bytes(), path)
        records |= sorted(intact.items())
        for number in damaged:
            warnings.warn(f"{path}, line {number}: a damaged record was left out", stacklevel=2)
    return list(records.values())


def store_record(folder: Path, record: Record) -> None:
    """Append a record, which supersedes any with its key. The cost does not grow with the file."""
    path = _file_of(folder, record)
    with FileLock(f"{path}.lock"):
        if path.exists() and not _ends_intact(path):
            _rewrite(path)
        size = path.stat().st_size if path.exists() else 0
        try:
            _append(path, _to_line(record).encode())
        except OSError:
            if path.exists():
                os.truncate(path, size)
            raise
        _CHECKED[path] = path.stat().st_size


def sort_records(folder: Path, records: Iterable[Record]) -> None:
    """Leave these records' files with one line a key, in order, however the runs came in."""
    for path in {_file_of(folder, record) for record in records}:
        if path.exists():
            with FileLock(f"{path}.lock"):
                _rewrite(path)


def _file_of(folder: Path, record: Record) -> Path:
    return folder / (re.sub(r"[^\w.-]", "_", f"{record['dataset']}.{record['method']}") + ".jsonl")


def _append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _ends_intact(path: Path) -> bool:
    """Whether the lines that others added since this process last looked are whole records."""
    with path.open("rb") as file:
        file.seek(max(_CHECKED.get(path, 0) - 1, 0))  # with the line end, in case it was rewritten
        added = file.read()
    try:
        return added.endswith(b"\n") and not _parse(added, path)[1]
    except NewerFormatError:  # reading the whole file names the right line
        return False


def _rewrite(path: Path) -> None:
    """Sort a file by key. Damaged lines move to a `.damaged` file."""
    records, damaged = _parse(content := path.read_bytes(), path)
    if damaged:
        _append(Path(f"{path}.damaged"), b"".join(line + b"\n" for line in damaged.values()))
    in_order = "".join(_to_line(records[key]) for key in sorted(records)).encode()
    if in_order != content:
        write_whole(path, in_order)
    _CHECKED[path] = len(in_order)


def _parse(content: bytes, path: Path) -> tuple[dict[str, Record], dict[int, bytes]]:
    """The intact records by key, and the damaged lines by number."""
    intact, damaged = {}, {}
    lines = content.removeprefix(codecs.BOM_UTF8).splitlines()
    for number, line in enumerate(lines, start=1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            newer = record["format"] > FORMAT
        except (ValueError, KeyError, TypeError, RecursionError):
            record, newer = {}, False
        if newer:
            raise NewerFormatError(
                f"{path}, line {number}: this record has format {record['format']}, and this "
                f"version of cari_lib reads formats up to {FORMAT}. Upgrade cari_lib to read it."
            )
        if record.pop("checksum", None) == _checksum(record):
            intact[record["key"]] = record
        else:
            damaged[number] = line
    return intact, damaged


def _checksum(record: Record) -> str:
    return f"{zlib.crc32(json.dumps(record, sort_keys=True).encode()):08x}"


def _to_line(record: Record) -> str:
    return json.dumps({**record, "checksum": _checksum(record)}, separators=(",", ":")) + "\n"


@cache
def code_version() -> str:
    """The checkout's commit, with "+" if the library was edited since; else the package version."""
    if not ((PACKAGE_DIR.parent / ".git").exists() and shutil.which("git")):
        return f"v{version('cari-lib')}"

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", *arguments]  # or a user's own commit could fail
        done = subprocess.run(command, cwd=PACKAGE_DIR, capture_output=True, text=True)
        return done.stdout.strip()

    return git("rev-parse", "--short=10", "HEAD") + "+" * bool(git("status", "--porcelain", "."))
