import codecs
import json
import os
import shutil
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest
from tiny_studies import measured, run, tiny_study

from cari_lib.studies import NewerFormatError, choose, read_records, to_frame
from cari_lib.studies import records as storage
from cari_lib.studies.records import sort_records, store_record

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"


@pytest.fixture
def path(tmp_path, unbroken):
    """Base's file, in a folder that holds the whole tiny study."""
    for record in unbroken:
        store_record(tmp_path, record)
    sort_records(tmp_path, unbroken)
    return tmp_path / "synthetic.base.jsonl"


def change_a_digit(line):
    place = line.index(b'"auc":[') + len(b'"auc":[0.')
    return line[:place] + (b"1" if line[place : place + 1] != b"1" else b"2") + line[place + 1 :]


DAMAGE = {
    "cut": lambda line: line[: len(line) // 2],
    "a changed digit": change_a_digit,
    "binary junk": lambda line: bytes(range(128, 256)),
    "zeros": lambda line: bytes(len(line)),
    "no checksum": lambda line: line[: line.index(b',"checksum"')] + b"}",
    "a list": lambda line: b"[1, 2]",
    "null": lambda line: b"null",
    "endless brackets": lambda line: b"[" * 100_000,
}


def test_a_line_is_json_with_the_documented_checksum(path, unbroken):
    lines = [json.loads(line) for line in path.read_text(encoding="ascii").splitlines()]
    for record in lines:
        checksum = record.pop("checksum")
        assert int(checksum, 16) == zlib.crc32(json.dumps(record, sort_keys=True).encode())
    expected = [record for record in unbroken if record["method"] == "base"]
    assert lines == sorted(expected, key=lambda record: record["key"])


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_is_named_set_aside_and_rerun(path, unbroken, trained, damage):
    lines = path.read_bytes().splitlines()
    lines[1] = DAMAGE[damage](lines[1])
    path.write_bytes(b"\n".join(lines))
    with pytest.warns(UserWarning, match=r"synthetic\.base\.jsonl, line 2: a damaged record"):
        records = run(tiny_study(), path.parent)
    assert {trial.method.name for trial in trained} == {"base"}
    assert measured(records) == measured(read_records(path.parent)) == measured(unbroken)
    assert Path(f"{path}.damaged").read_bytes() == lines[1] + b"\n"


def test_no_flipped_bit_passes_for_another_result(tmp_path, unbroken):
    store_record(tmp_path, unbroken[0])
    path = tmp_path / "synthetic.base.jsonl"
    line = path.read_bytes().rstrip()
    for place in range(0, len(line), 3):
        path.write_bytes(line[:place] + bytes([line[place] ^ 1]) + line[place + 1 :])
        with pytest.warns(UserWarning, match="damaged"):
            assert read_records(tmp_path) == []


@pytest.mark.parametrize("fresh", [False, True])
def test_a_newer_format_is_refused_and_left_untouched(path, unbroken, trained, fresh):
    content = path.read_bytes() + b'{"format":2,"something":"else"}\n'
    path.write_bytes(content)
    message = r"synthetic\.base\.jsonl, line 5: this record has format 2.*Upgrade cari_lib"
    with pytest.raises(NewerFormatError, match=message):
        run(tiny_study(), path.parent, fresh=fresh)
    with pytest.raises(NewerFormatError, match=message):
        store_record(path.parent, unbroken[0])
    assert path.read_bytes() == content
    assert not trained


@pytest.mark.parametrize("start", [b"", codecs.BOM_UTF8, codecs.BOM_UTF8 + b"\r\n"])
def test_what_an_editor_does_is_harmless(path, unbroken, trained, start):
    path.write_bytes(start + path.read_bytes().replace(b"\n", b"\r\n\r\n").rstrip())
    assert run(tiny_study(), path.parent) == unbroken
    assert not trained


def test_a_copy_of_a_file_adds_no_runs(path, unbroken):
    shutil.copy(path, path.with_name("a copy.jsonl"))
    assert measured(read_records(path.parent)) == measured(unbroken)


def test_a_crash_in_mid_write_loses_nothing(path, unbroken, monkeypatch):
    def fill_the_disk(descriptor):
        os.ftruncate(descriptor, len(before) + 100)
        raise OSError("no space left on device")

    before, new = path.read_bytes(), unbroken[0] | {"key": "new"}
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(os, "fsync", fill_the_disk)
        store_record(path.parent, new)
    assert path.read_bytes() == before
    assert measured(read_records(path.parent)) == measured(unbroken)
    store_record(path.parent, new)
    assert measured(read_records(path.parent)) == measured([*unbroken, new])


def test_a_line_that_a_killed_process_cut_short_spoils_no_other(path, unbroken):
    with path.open("ab") as file:
        file.write(b'{"format":1,"ke')
    store_record(path.parent, new := unbroken[0] | {"key": "new"})
    assert measured(read_records(path.parent)) == measured([*unbroken, new])
    assert Path(f"{path}.damaged").read_bytes() == b'{"format":1,"ke\n'


@pytest.mark.parametrize("writers", [1, 2])
def test_the_work_of_storing_grows_as_the_runs_do(tmp_path, unbroken, monkeypatch, writers):
    checksum, lines = storage._checksum, []  # each line that is read or written has one taken
    monkeypatch.setattr(storage, "_checksum", lambda record: lines.append(1) or checksum(record))

    def work(runs):
        (folder := tmp_path / str(runs)).mkdir()
        lines.clear()
        processes = [{} for _ in range(writers)]
        for number in range(runs):
            monkeypatch.setattr(storage, "_CHECKED", processes[number % writers])
            store_record(folder, unbroken[0] | {"key": str(number)})
        sort_records(folder, unbroken[:1])
        return len(lines)

    assert 9 < work(100) / work(10) < 11
    assert len(read_records(tmp_path / "100")) == 100


def test_a_study_leaves_one_line_a_key_in_order(tmp_path):
    run(tiny_study(), tmp_path)
    records = run(tiny_study()[::-1], tmp_path, fresh=True)
    for path in tmp_path.glob("*.jsonl"):
        own = [record for record in records if path.name.endswith(f".{record['method']}.jsonl")]
        keys = [json.loads(line)["key"] for line in path.read_bytes().splitlines()]
        assert keys == sorted(record["key"] for record in own)
    assert {r["key"]: r for r in read_records(tmp_path)} == {r["key"]: r for r in records}


def test_writers_at_once_lose_nothing(tmp_path, unbroken):
    records = [unbroken[0] | {"key": str(number)} for number in range(24)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda record: store_record(tmp_path, record), records))
    assert measured(read_records(tmp_path)) == measured(records)


def test_awkward_names_stay_in_the_folder_and_come_back_whole(tmp_path, unbroken):
    record = unbroken[0] | {"method": "mine/v2: β", "variant": 'two\nlines, "quoted"\u2028'}
    store_record(tmp_path, record)
    assert read_records(tmp_path) == [record]


def test_an_absent_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="no folder of records at .*absent"):
        read_records(tmp_path / "absent")


def test_committed_records_of_format_1_open_whole():
    lines = [line for path in FORMAT_1.glob("*.jsonl") for line in path.read_bytes().splitlines()]
    opened = {record["key"]: record for record in read_records(FORMAT_1)}
    assert len(lines) == len(opened) == 6
    for written in map(json.loads, lines):
        del written["checksum"]
        assert {name: opened[written["key"]][name] for name in written} == written


@pytest.mark.parametrize(("name", "every_epoch"), [("chosen", False), ("curves", True)])
def test_committed_records_of_format_1_give_the_same_rows(name, every_epoch):
    expected = pd.read_csv(FORMAT_1 / f"{name}.csv", dtype={"norm": str})
    expected = expected.astype(object).where(expected.notna(), "")
    rows = to_frame(choose(read_records(FORMAT_1)), every_epoch=every_epoch)[expected.columns]
    pd.testing.assert_frame_equal(rows.astype(object).where(rows.notna(), ""), expected)
