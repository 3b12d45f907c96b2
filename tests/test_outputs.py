"""Nothing that the project did not write is replaced or deleted, and earlier results are kept."""

import os
import shutil

import numpy as np
import pandas as pd
import pytest

from cari_lib import CaRIClassifier, load_model, make_report
from cari_lib.book import prepare_output, write_results
from cari_lib.helpers.outputs import LIST
from cari_lib.studies import export_table, to_frame
from tools.build_book import claim_build

FIRST, SECOND = pd.DataFrame({"a": [1]}), pd.DataFrame({"a": [2]})


def files(folder):
    return {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file() and p.name != LIST}


def kept(folder):
    return [files(run) for run in folder.glob("earlier/*")]


def table(seed=0):
    rng = np.random.default_rng(seed)
    columns = {"hours": rng.normal(size=120), "passed": rng.choice(["yes", "no"], 120)}
    return pd.DataFrame(columns | {"site": rng.choice(["a", "b"], 120)})


def report(source, folder, environment=None):
    options = {"methods": ["logistic"], "seeds": 1, "parents": False, "progress": False}
    return make_report(source, "passed", environment, output_dir=folder, radii=(), **options)


def run_chapter(folder, dataset):
    output = prepare_output(folder, "table_*")
    write_results(to_frame([]).reindex([0]).assign(dataset=dataset), output)
    for suffix in ("csv", "tex"):
        export_table(FIRST.assign(on=dataset), output / f"table_1.{suffix}")


@pytest.fixture
def no_training(monkeypatch):
    """From when it is called, a report that gets as far as its warnings fails the test."""
    return lambda: monkeypatch.setattr("cari_lib.tabular.report._announce", pytest.fail)


@pytest.mark.parametrize("name", ["t.csv", "t.tex"])
def test_an_export_replaces_its_own_file_until_somebody_edits_it(tmp_path, name):
    export_table(FIRST, path := tmp_path / name)
    export_table(SECOND, path)
    assert "2" in path.read_text()
    path.write_text(edited := path.read_text() + "a note")
    with pytest.raises(FileExistsError, match=f"{name} would be replaced"):
        export_table(FIRST, path)
    assert path.read_text() == edited


def test_a_users_file_stays_theirs_though_an_export_equals_it(tmp_path):
    FIRST.to_csv(path := tmp_path / "t.csv", index=False)
    export_table(FIRST, path)
    with pytest.raises(FileExistsError):
        export_table(SECOND, path)


def test_a_link_to_a_users_file_is_not_written_through(tmp_path):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "t.csv").symlink_to(tmp_path / "mine")
    with pytest.raises(FileExistsError):
        export_table(FIRST, tmp_path / "t.csv")
    assert (tmp_path / "mine").read_text() == "mine"


def test_a_failed_write_leaves_the_old_file_whole_and_replaceable(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError("no space")

    export_table(FIRST, tmp_path / "t.csv")
    before = files(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="no space"):
        patch.setattr(os, "fsync", full_disk)
        export_table(SECOND, tmp_path / "t.csv")
    assert files(tmp_path) == before
    export_table(SECOND.assign(a=3), tmp_path / "t.csv")


def test_a_model_replaces_a_model_and_nothing_else(tmp_path):
    for labels in ("ab", "cd"):
        model = CaRIClassifier(max_steps=1).fit([[0], [1]], list(labels))
        model.save(tmp_path / "model")
    assert list(load_model(tmp_path / "model").classes_) == ["c", "d"]
    (tmp_path / "input.csv").write_text("a\n1\n")
    with pytest.raises(FileExistsError, match="input.csv would be replaced"):
        model.save(tmp_path / "input.csv")
    assert (tmp_path / "input.csv").read_text() == "a\n1\n"


@pytest.mark.parametrize("name", ["scores.csv", "results.csv", "environments.tex", "report.md"])
def test_a_report_is_refused_before_training_if_a_file_is_in_its_way(tmp_path, no_training, name):
    table().to_csv(tmp_path / name, index=False)
    before = files(tmp_path)
    no_training()
    with pytest.raises(FileExistsError, match=name):
        report(table(), tmp_path, "site")
    assert files(tmp_path) == before


def test_a_report_does_not_replace_its_input_even_if_that_is_an_export(tmp_path, no_training):
    export_table(table(), tmp_path / "scores.csv")
    no_training()
    with pytest.raises(FileExistsError, match="would replace its input"):
        report(tmp_path / "scores.csv", tmp_path)


@pytest.mark.parametrize("has_list", [True, False])
def test_a_report_keeps_the_last_one_and_leaves_the_users_files(tmp_path, has_list):
    report(table(0), tmp_path, "site")
    first = files(tmp_path)
    if not has_list:
        (tmp_path / LIST).unlink()
    (tmp_path / "attacks.csv").write_text("mine")
    second = report(table(1), tmp_path)
    assert kept(tmp_path) == [first]
    gone = {name + end for name in ("environments", "gaps") for end in (".csv", ".tex")}
    assert set(first) - set(files(tmp_path)) == gone
    assert (tmp_path / "attacks.csv").read_text() == "mine"
    written = pd.read_csv(tmp_path / "results.csv")["value"]
    np.testing.assert_allclose(written, second.results["value"])


@pytest.mark.parametrize("has_list", [True, False])
def test_a_chapter_runs_again_and_keeps_each_distinct_result_once(tmp_path, has_list):
    run_chapter(tmp_path, "coat")
    on_coat = files(tmp_path)
    if not has_list:
        (tmp_path / LIST).unlink()
    for dataset in ("coat", "coat", "pcic"):
        run_chapter(tmp_path, dataset)
    assert pd.read_csv(tmp_path / "results.csv")["dataset"].tolist() == ["pcic"]
    assert kept(tmp_path) == [on_coat]


@pytest.mark.parametrize("name", ["results.csv", "table_1.tex"])
def test_a_chapter_refuses_at_its_start_a_result_that_was_edited(tmp_path, name):
    run_chapter(tmp_path, "coat")
    with (tmp_path / name).open("a") as file:
        file.write("a note")
    with pytest.raises(FileExistsError, match=name):
        prepare_output(tmp_path, "table_*")


def test_the_book_is_not_built_over_another_site_or_an_annotated_pdf(tmp_path):
    (tmp_path / "html").mkdir()
    with pytest.raises(FileExistsError, match="html"):
        claim_build(tmp_path, "html")
    (tmp_path / "config.yml").write_text("extra_extensions: [tools.status_page]")
    (tmp_path / "latex").mkdir()
    (tmp_path / "latex" / "book.pdf").write_text("typeset")
    shutil.copy(tmp_path / "latex" / "book.pdf", tmp_path)
    claim_build(tmp_path, "pdf")
    (tmp_path / "book.pdf").write_text("annotated")
    claim_build(tmp_path, "html")
    with pytest.raises(FileExistsError, match="book.pdf"):
        claim_build(tmp_path, "pdf")
