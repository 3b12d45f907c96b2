"""Damaged submissions, put back in order and graded by the real nbgrader."""

import copy
import os
import random
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_raw_cell
from nbgrader.api import Gradebook

from cari_book.marking import grade_id, restore
from cari_lib.book import exercises
from tools.course.__main__ import ROOT, write_course
from tools.course.notebooks import instructor_copy, student_copy
from tools.course.plain_markdown import PlainMarkdown

NAMES = "abc"
# `Check` without the rest of `cari_lib.book`, so that a kernel is ready in a second.
IMPORT = f"import runpy\nCheck = runpy.run_path({exercises.__file__!r})['Check']"


def chapter():
    def code(source, *tags):
        return new_code_cell(source, metadata={"tags": list(tags)})

    cells = [
        code("exercise_seed = 0", "parameters"),
        code("import math"),
        code("one = math.cos(0)"),
    ]
    for name in NAMES:
        check = f"check.close('it', {name}(), sum([n, n]), hint='')"
        cells += [
            new_markdown_cell(
                f":::{{exercise}} Double\n:label: {name}\n\n**Explore.** {name}\n:::"
            ),
            code(f"{IMPORT}\nn = exercise_seed + {ord(name)}", "given"),
            code(f'def {name}():\n    """Twice n."""\n    return 2 * n', "solution", "answer"),
            code(f"with Check('{name}') as check:\n    {check}", "check"),
        ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = new_notebook(cells=cells, metadata={"kernelspec": kernel})
    return instructor_copy("one", notebook, PlainMarkdown({"one": notebook}, ROOT / "refs.bib"))


SOURCE = chapter()


def find(cells, name):
    return next(cell for cell in cells if grade_id(cell) == name)


def solved():
    cells = student_copy(SOURCE).cells
    for name in NAMES:
        find(cells, f"{name}-answer").source = f"def {name}():\n    return n + n"
        find(cells, f"{name}-words").source = f"My words on {name}."
    return cells


def contents(cells):
    return [(grade_id(cell), cell.cell_type, cell.source) for cell in cells]


def without_metadata(cell):
    return nbformat.from_dict({"cell_type": cell.cell_type, "source": cell.source, "metadata": {}})


@pytest.mark.parametrize("seed", range(30))
def test_shuffling_copying_retyping_and_deleting_change_nothing_that_a_student_kept(seed):
    draw, cells = random.Random(seed), []
    for cell in solved():
        own = cell.metadata.get("nbgrader", {}).get("solution")
        if grade_id(cell) and draw.random() < 0.3:
            cell.cell_type = draw.choice(["code", "markdown", "raw"])
        if draw.random() < 0.3:
            cell.metadata = {}
        cells += [cell] * (draw.randrange(3) if grade_id(cell) and not own else 1)
    cells += [cell for cell in student_copy(SOURCE).cells if grade_id(cell) and draw.random() < 0.3]
    draw.shuffle(cells)
    assert contents(restore(cells, student_copy(SOURCE).cells)) == contents(solved())


def test_cells_without_metadata_or_ids_are_known_by_what_they_hold():
    cells = [without_metadata(cell) for cell in solved() if "scratch" not in grade_id(cell)]
    assert contents(restore(cells, student_copy(SOURCE).cells)) == contents(solved())


def test_words_and_pictures_in_a_new_cell_join_the_written_answer():
    cells, picture = solved(), {"proof.png": {"image/png": "AAAA"}}
    cells.insert(-1, new_markdown_cell("![](attachment:proof.png)", attachments=picture))
    words = find(restore(cells, student_copy(SOURCE).cells), "c-words")
    assert words.source == "My words on c.\n\n![](attachment:proof.png)"
    assert words.attachments == picture


def answering(body, before=""):
    def change(cells):
        lines = "".join(f"    {line}\n" for line in body.splitlines())
        find(cells, "b-answer").source = f"import logging, os, sys\n{before}\ndef b():\n{lines}"

    return change


def deleting(*names):
    def change(cells):
        cells[:] = [cell for cell in cells if grade_id(cell) not in names]

    return change


def adding(cell, after):
    return lambda cells: cells.insert(cells.index(find(cells, after)) + 1, cell)


def copying_answer(source, after):
    def change(cells):
        twin = copy.deepcopy(find(cells, "b-answer"))
        twin.update(source=source, id=f"after-{after}")
        adding(twin, after)(cells)

    return change


def stripping(cells):
    cells[:] = [new_code_cell(cell.source) for cell in cells if cell.cell_type == "code"]


def skipping_check(cells):
    find(cells, "b-check").metadata.tags = ["skip-execution"]
    find(cells, "b-check").source = "pass"


NOISE = """import numpy as np
np.log(np.zeros(1)); print("so far", file=sys.stderr); log.error("odd"); os.write(2, b"from C")
return 2 * n"""
STUBBORN = "while True:\n    try:\n        time.sleep(1)\n    except BaseException:\n        pass"
WRONG = "def b():\n    return 0"
RIGHT_ANSWERS = {
    "noisy": [answering(NOISE, "logging.basicConfig(); log = logging.getLogger()")],
    "lost_cells": [deleting("a-words", "b-task", "b-given", "b-check"), lambda c: c.pop(0)],
    "reversed": [answering("return 2 * n * one"), list.reverse],
    "stripped": [stripping],
    "own_helper": [answering("return two * n"), adding(new_code_cell("two = 2"), "a-words")],
    "drafts": [copying_answer(WRONG, "b-given"), copying_answer(WRONG, "b-check")],
    "raw_note": [adding(new_raw_cell("Ask about this."), "b-answer")],
    "lost_builtin": [adding(new_code_cell("sum = 0"), "a-words")],
    "exit_between": [adding(new_code_cell("exit()"), "a-words")],
}
WRONG_ANSWERS = {
    "deleted": [deleting("b-answer")],
    "raises": [answering("return 1 / 0")],
    "bad_syntax": [answering("return (")],
    "silenced": [answering("raise NotImplementedError()", "sys.stderr = sys.stdout")],
    "skipped": [answering("return 0"), skipping_check],
    "crashes": [answering("os._exit(1)")],
    "hangs": [answering(STUBBORN, "import time")],
    "floods": [answering("while True:\n    print('again')")],
}


@pytest.mark.slow
def test_a_check_awards_what_it_says_and_damage_costs_only_its_own_exercise(tmp_path):
    write_course({"one": SOURCE}, [], tmp_path)
    (tmp_path / "source" / "week").mkdir(parents=True)
    nbformat.write(SOURCE, tmp_path / "source" / "week" / "one.ipynb")
    for student, changes in (RIGHT_ANSWERS | WRONG_ANSWERS).items():
        notebook = new_notebook()
        notebook.cells = solved()
        for change in changes:
            change(notebook.cells)
        (tmp_path / "submitted" / student / "week").mkdir(parents=True)
        nbformat.write(notebook, tmp_path / "submitted" / student / "week" / "one.ipynb")
    # nbgrader calls alembic by name.
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for step in (["generate_assignment"], ["autograde", "--Execute.timeout=15"]):
        command = [sys.executable, "-m", "nbgrader", *step, "week"]
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | path, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()[-3000:]

    awarded, said = {}, {}
    with Gradebook(f"sqlite:///{tmp_path / 'gradebook.db'}") as book:
        for student in RIGHT_ANSWERS | WRONG_ANSWERS:
            cells = nbformat.read(tmp_path / "autograded" / student / "week" / "one.ipynb", 4).cells
            checks = [f"{name}-check" for name in NAMES]
            awarded[student] = [book.find_grade(c, "one", "week", student).score for c in checks]
            said[student] = [2 * ("passes its check" in str(find(cells, c))) for c in checks]
        for name, written in {"a-words": False, "b-words": True}.items():
            assert book.find_grade(name, "one", "week", "lost_cells").needs_manual_grade == written
    expected = dict.fromkeys(RIGHT_ANSWERS, [2, 2, 2]) | dict.fromkeys(WRONG_ANSWERS, [2, 0, 2])
    assert awarded == said == expected
