"""The course from end to end: `make course`, then the real nbgrader, as the manual describes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbgrader.api import Gradebook

from cari_book.marking import part_of_exercise
from tools.course.variants import seed_of

ROOT = Path(__file__).parents[1]
FIRST = "01_causal_models.ipynb"

pytestmark = pytest.mark.slow


def run(folder, *arguments):
    """With no data at hand, as on a student's laptop."""
    environment = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    environment.pop("CARI_DATA", None)
    # nbgrader calls alembic by name.
    environment["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    command = [sys.executable, "-m", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    folder = tmp_path_factory.mktemp("course")
    (folder / "ids.txt").write_text("s1\ns2\n")
    run(folder, "tools.course", "--students", "ids.txt", "--output", folder)
    return folder


def grade(course, assignment, submissions):
    """Maps each student to their points and the most possible, on each check."""
    (course / "source" / assignment).mkdir(parents=True)
    for student, notebooks in submissions.items():
        (course / "submitted" / student / assignment).mkdir(parents=True)
        for path in notebooks:
            shutil.copy(course / "instructor" / path.name, course / "source" / assignment)
            shutil.copy(path, course / "submitted" / student / assignment)
    run(course, "nbgrader", "generate_assignment", assignment)
    run(course, "nbgrader", "autograde", assignment)
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}") as book:
        return {
            student: {
                mark.name: (mark.score, mark.max_score)
                for notebook in book.find_submission(assignment, student).notebooks
                for mark in notebook.grades
                if mark.name.endswith("-check")
            }
            for student in submissions
        }


def errors(folder):
    return [
        (path.name, output.ename, output.evalue)
        for path in folder.glob("*.ipynb")
        for cell in nbformat.read(path, 4).cells
        for output in cell.get("outputs", [])
        if output.output_type == "error"
    ]


def test_the_solutions_get_full_marks_and_an_untouched_copy_none(course):
    solved, untouched = (
        sorted(course.glob(f"{kind}/*.ipynb")) for kind in ("instructor", "student")
    )
    marks = grade(course, "all", {"s1": solved, "idle": untouched})
    assert errors(course / "autograded" / "s1" / "all") == []
    assert errors(course / "autograded" / "idle" / "all") == []  # it runs to its end
    assert len(marks["s1"]) >= 20 and set(marks["s1"].values()) == {(2, 2)}
    assert marks["idle"] == dict.fromkeys(marks["s1"], (0, 2))


def test_every_exercise_has_another_answer_for_another_student(course):
    answers = pd.read_csv(course / "keys" / "answers.csv", dtype=str)
    keys = answers.groupby(["exercise", "student"])["value"].sum().unstack()
    checks = sum(path.read_text().count('-check"') for path in course.glob("student/*.ipynb"))
    assert len(keys) == checks and keys.notna().all(axis=None)
    assert keys.index[keys["s1"] == keys["s2"]].tolist() == []


def test_a_key_fits_its_own_variant_and_a_borrowed_notebook_does_not(course, tmp_path):
    answers = pd.read_csv(course / "keys" / "answers.csv").set_index(["student", "exercise"])
    numbers = json.loads(answers.loc[[("s1", "ex-causal-price")], "value"].item())
    notebook = nbformat.read(course / "variants" / "s1" / FIRST, 4)
    assert any(f"exercise_seed = {seed_of('s1')}" in cell.source for cell in notebook.cells)
    answer = next(cell for cell in notebook.cells if part_of_exercise(cell) == "answer")
    answer.source = answer.source.replace("raise NotImplementedError()", f"return {numbers}")
    nbformat.write(notebook, tmp_path / FIRST)
    marks = grade(course, "week1", {"s1": [tmp_path / FIRST], "s2": [tmp_path / FIRST]})
    assert [marks[student]["ex-causal-price-check"][0] for student in ("s1", "s2")] == [2, 0]


def test_a_variant_keeps_its_seed_when_a_student_runs_it_with_papermill(course, tmp_path):
    shutil.copy(course / "variants" / "s2" / FIRST, tmp_path)
    run(tmp_path, "papermill", FIRST, "out.ipynb", "-p", "profile", "quick")
    given, in_key = (
        next(c for c in nbformat.read(path, 4).cells if "exercise_rng(" in c.source).outputs
        for path in (tmp_path / "out.ipynb", course / "keys" / "s2.ipynb")
    )
    assert given and given == in_key
