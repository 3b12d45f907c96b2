"""`load_results`, on made-up scores for the paper's real lists of trials."""

import hashlib
from collections import Counter
from dataclasses import replace

import pytest
from tiny_studies import key_of

from cari_lib import CaRI, load_results
from cari_lib.studies import cari_paper, read_records
from cari_lib.studies.cari_paper import CHAPTER_STUDIES, STUDIES, search_space
from cari_lib.studies.records import FORMAT, store_record

COAT = [
    trial
    for trial in cari_paper.benchmarks("coat", seeds=2)
    if trial.method.name == "cari" and trial.method.mode == "standard"
    if trial.method.batch_size == 128
]


def store(folder, trials, value, *, validation=0.5, copy="first", day=1, **more):
    folder.mkdir(exist_ok=True)
    for trial in trials:
        digest = hashlib.sha256(f"{copy}{trial.seed}".encode()).hexdigest()[:12]
        scores = {name: [value] for name in ("auc", "null_dcor_pa")}
        record = {
            "format": FORMAT,
            "key": key_of(trial, digest),
            **trial.describe(),
            "digest": digest,
            "finished": f"2026-01-{day:02}T00:00:00Z",
            "failure": None,
            "best_epoch": 1,
            "validation_score": validation,
            "scores": {"iid": scores},
        }
        store_record(folder, record | more)


def test_the_headline_has_the_chosen_run_at_the_paper_s_radius(tmp_path):
    store(tmp_path / "benchmarks", COAT, 0.9)
    store(tmp_path / "benchmarks", [COAT[1], COAT[6]], 0.1, validation=0.6)
    for trial in cari_paper.representations("celeba", seeds=1):
        if trial.method.name == "cari":
            store(tmp_path / "representations", [trial], trial.method.beta + bool(trial.variant))
    rows = load_results(folder=tmp_path)
    assert rows[["dataset", "norm", "seed", "value", "learning_rate"]].values.tolist() == [
        ["celeba", "2", 0, 0.3, 3e-3],
        ["coat", "2", 0, 0.1, 3e-3],
        ["coat", "2", 1, 0.1, 1e-3],
        ["coat", "inf", 0, 0.1, 3e-3],
        ["coat", "inf", 1, 0.1, 1e-3],
    ]
    assert len(load_results("search", tmp_path)) == 4 * len(load_results("benchmarks", tmp_path))


def test_curves_have_every_epoch(tmp_path):
    curve = [{"iid": {"auc": [value]}} for value in (0.6, 0.7)]
    trials = cari_paper.protocols("pcic", seeds=1)[:1]
    store(tmp_path / "protocols", trials, 0.6, curve=curve, validation_curve=[0.5, 0.4])
    rows = load_results("curves", tmp_path).query("attack == 'noise'")
    expected = [[1, 0.5, 0.6], [2, 0.4, 0.7]]
    assert rows[["epoch", "validation_score", "value"]].values.tolist() == expected


@pytest.mark.parametrize("stale", ["settings", "scoring", "older", "newer", "data"])
@pytest.mark.parametrize("study", [None, "benchmarks", "search"])
def test_stale_records_open_but_are_never_mixed_in(tmp_path, monkeypatch, stale, study):
    """They have the better validation scores, and a seed that has not been rerun yet."""
    folder, old = tmp_path / "benchmarks", COAT
    with monkeypatch.context() as patch:
        if stale == "settings":
            old = [replace(t, method=replace(t.method, hidden_size=7)) for t in COAT]
        if stale == "scoring":
            old = [replace(t, scoring=replace(t.scoring, dependence=True)) for t in COAT]
        patch.setattr(CaRI, "revision", CaRI.revision + {"older": -1, "newer": 1}.get(stale, 0))
        store(folder, old, 0.9, validation=0.9, copy="old" if stale == "data" else "first")
    assert set(load_results(study, tmp_path)["value"]) == {0.9}
    store(folder, COAT[:2], 0.1, day=2)
    assert len(read_records(folder)) == len(COAT) + 2
    assert set(load_results(study, tmp_path)["value"]) == {0.1}


def test_of_two_past_revisions_the_higher_stands(tmp_path, monkeypatch):
    for day, revision in enumerate((2, 1), start=1):
        monkeypatch.setattr(CaRI, "revision", revision)
        store(tmp_path / "benchmarks", COAT, revision, day=day)
    monkeypatch.setattr(CaRI, "revision", 3)
    assert set(load_results(folder=tmp_path)["value"]) == {2}


def test_an_empty_folder_gives_no_rows_and_mistakes_are_named(tmp_path):
    assert all(load_results(study, tmp_path).empty for study in (None, "curves", *STUDIES))
    with pytest.raises(ValueError, match="unknown study 'tables'; choose from benchmarks"):
        load_results("tables", tmp_path)
    with pytest.raises(FileNotFoundError, match="no folder of results"):
        load_results(folder=tmp_path / "absent")


@pytest.mark.parametrize("dataset", STUDIES["benchmarks"].seeds)
def test_every_method_is_searched_over_twelve_distinct_settings(dataset):
    space = search_space(dataset)
    counts = Counter(method.name for method in set(space))
    assert len(space) == 48 and counts == {"base": 12, "ib": 12, "r-cvae": 12, "cari": 12}
    weights = Counter(method.kl_weight for method in space if method.name == "cari")
    assert list(weights.values()) == [4, 4, 4]
    assert len(set(cari_paper.PENALTIES)) == 12


@pytest.mark.parametrize("study", STUDIES)
def test_a_study_has_a_chapter_five_seeds_and_no_trial_twice(study):
    assert sum(study in studies for studies in CHAPTER_STUDIES.values()) == 1
    for dataset, seeds in STUDIES[study].seeds.items():
        trials = STUDIES[study].trials(dataset, 1)
        assert seeds >= 5 and len({str(trial.describe()) for trial in trials}) == len(trials)
