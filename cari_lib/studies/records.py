"""Run records on disk: one line of JSON a run, one file for each data set and method.

`docs/records.md` describes the format. A file is only ever replaced whole, under a lock.
"""

import codecs
import json
import re
import shutil
import subprocess
import warnings
import zlib
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock

from cari_lib.helpers.paths import PACKAGE_DIR, write_whole

FORMAT = 1

Record = dict[str, Any]


class NewerFormatError(ValueError):
    """A record was written by a later version of the library."""


def read_records(folder: str | Path) -> list[Record]:
    """All intact records in a study's folder. Each damaged one is named in a warning."""
    if not Path(folder).is_dir():
        raise FileNotFoundError(f"there is no folder of records at {folder}")
    records: dict[str, Record] = {}  # by key, so that a copy of a file adds no runs
    for path in sorted(Path(folder).glob("*.jsonl")):
        intact, damaged = _read_file(path)
        records |= intact
        for number in damaged:
            warnings.warn(f"{path}, line {number}: a damaged record was left out", stacklevel=2)
    return list(records.values())


def store_record(folder: Path, record: Record) -> None:
    """Add a record, or replace the one with its key. Damaged lines move to a `.damaged` file."""
    path = folder / (re.sub(r"[^\w.-]", "_", f"{record['dataset']}.{record['method']}") + ".jsonl")
    with FileLock(f"{path}.lock"):
        records, damaged = _read_file(path) if path.exists() else ({}, {})
        if damaged:
            with open(f"{path}.damaged", "ab") as file:
                file.writelines(line + b"\n" for line in damaged.values())
        records[record["key"]] = record
        text = "".join(_to_line(records[key]) for key in sorted(records))
        write_whole(path, text.encode(), Path(f"{path}.partial"))


def _read_file(path: Path) -> tuple[dict[str, Record], dict[int, bytes]]:
    """The intact records by key, and the damaged lines by number."""
    intact, damaged = {}, {}
    lines = path.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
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
