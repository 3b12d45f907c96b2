"""Each student's own numbers in the exercises, and the answers that go with them."""

import copy
import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
import pandas as pd
import papermill
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from cari_book.marking import part_of_exercise
from cari_lib.book.exercises import ANSWERS
from cari_lib.helpers.outputs import write_output
from tools.course.notebooks import tags

STUDENT_ID = re.compile(r"\w[\w.@-]{0,99}")
HEADING = re.compile(r"(student[ _-]?)?ids?|students?|user(name)?s?|e-?mails?", re.I)


def read_students(path: Path) -> list[str]:
    """One id on each line, perhaps under a heading such as "student_id"."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeDecodeError) as error:
        raise ValueError(f"STUDENTS must be a UTF-8 file with one id on a line: {error}") from None
    rows = [(number, line.strip().strip('"')) for number, line in enumerate(lines, 1)]
    rows = [row for row in rows if row[1]]
    students: dict[str, str] = {}
    for number, student in rows[1:] if rows and HEADING.fullmatch(rows[0][1]) else rows:
        if not STUDENT_ID.fullmatch(student):
            raise ValueError(
                f"{path}, line {number}: {student!r} is not one id. An id names a folder, so it "
                "starts with a letter or digit, and holds only those and _ . @ -"
            )
        if student.casefold() in students:
            raise ValueError(f"{path}, line {number}: {student!r} is listed twice")
        students[student.casefold()] = student
    if not students:
        raise ValueError(f"{path} lists no students")
    return list(students.values())


def seed_of(student: str) -> int:
    """Depends on the id alone, so a late arrival changes nobody's variant. 0 is the book's."""
    return 1 + int.from_bytes(hashlib.sha256(student.encode()).digest()) % (2**31 - 1)


def variant(student: str, notebook: NotebookNode) -> NotebookNode:
    """The notebook with the student's seed in a cell after its parameters."""
    own = copy.deepcopy(notebook)
    note = f"The variant for {student}. Leave it as it is: your work is marked with it."
    seed = new_code_cell(f"# {note}\nexercise_seed = {seed_of(student)}", id="variant")
    place = next(place for place, cell in enumerate(own.cells) if "parameters" in tags(cell))
    own.cells.insert(place + 1, seed)
    own.metadata["papermill"] = {"parameters": {"exercise_seed": seed_of(student)}}
    return own


def key_notebook(instructor_copies: Mapping[str, NotebookNode]) -> NotebookNode:
    """The checked exercises with their solutions. They run without their lessons."""
    cells = [new_code_cell("exercise_seed = 0", metadata={"tags": ["parameters"]})]
    for name, notebook in instructor_copies.items():
        for place, cell in enumerate(notebook.cells):
            if part_of_exercise(cell) == "given":
                task, given, answer, check, words = notebook.cells[place - 1 : place + 4]
                heading = task.source[task.source.index("### Exercise") :]
                cells.append(new_markdown_cell(heading.replace("###", f"### `{name}`,", 1)))
                cells += [new_code_cell(given.source), new_markdown_cell(words.source)]
                cells += [new_code_cell(answer.source), copy.deepcopy(check)]
                cells[-1].id = cells[-1].metadata.pop("nbgrader")["grade_id"]
                cells.append(new_code_cell("check.answers"))
    return new_notebook(cells=cells, metadata=notebook.metadata)


def write_key(student: str, key: NotebookNode, folder: Path) -> str | None:
    """Returns what went wrong, if a solution fails with this student's numbers."""
    path, parameters = folder / f"{student}.ipynb", {"exercise_seed": seed_of(student)}
    with TemporaryDirectory() as scratch:
        source, solved = Path(scratch) / "key.ipynb", Path(scratch) / path.name
        failure = None
        nbformat.write(key, source)
        try:
            papermill.execute_notebook(
                source, solved, parameters, progress_bar=False, request_save_on_cell_execute=False
            )
        except papermill.PapermillExecutionError as error:
            failure = f"{path} stopped at In [{error.exec_count}]: {error.ename}: {error.evalue}"
        write_output(path, solved.read_bytes())
    return failure


def rounded(value: object) -> object:
    if isinstance(value, list):
        return list(map(rounded, value))
    return float(f"{value:.5g}") if isinstance(value, float) else value


def answers_table(folder: Path) -> pd.DataFrame:
    """What the checks named in every key of the folder."""
    rows = [
        (path.stem, seed_of(path.stem), label, name, json.dumps(rounded(value), ensure_ascii=False))
        for path in sorted(folder.glob("*.ipynb"))
        for cell in nbformat.read(path, 4).cells
        for output in cell.get("outputs", [])
        for label, answers in output.get("metadata", {}).get(ANSWERS, {}).items()
        for name, value in answers.items()
    ]
    return pd.DataFrame(rows, columns=["student", "exercise_seed", "exercise", "quantity", "value"])
