"""A chapter as nbgrader's source notebook, and that as a student's copy."""

import ast
import copy
import re
from dataclasses import dataclass, field

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.preprocessors import ClearSolutions, ComputeChecksums, LockCells

from cari_book.marking import part_of_exercise
from tools.course.plain_markdown import PlainMarkdown

POINTS, CHECK_POINTS = 3, 2  # for an exercise, and the part of that which its check awards
BEGIN, END = "### BEGIN SOLUTION", "### END SOLUTION"
EXERCISE = re.compile(r"^:::\{exercise\}.*\n:label: (\S+)", re.M)


@dataclass
class Exercise:
    label: str
    task: NotebookNode
    cells: list[NotebookNode] = field(default_factory=list)

    def tagged(self, tag: str) -> list[NotebookNode]:
        return [cell for cell in self.cells if tag in tags(cell)]

    def worked(self, cell_type: str) -> str:
        """The solution's words or its code, without the functions that the check calls."""
        cells = [cell for cell in self.tagged("solution") if "answer" not in tags(cell)]
        return "\n\n".join(cell.source for cell in cells if cell.cell_type == cell_type)


def tags(cell: NotebookNode) -> list[str]:
    return cell.metadata.get("tags", [])


def read_parts(chapter: NotebookNode) -> list[NotebookNode | Exercise]:
    """The lesson's cells and the exercises, in order, without the chapter's closing asserts."""
    parts: list[NotebookNode | Exercise] = []
    for cell in chapter.cells:
        if {"given", "solution", "answer", "check"} & set(tags(cell)):
            if not parts or not isinstance(parts[-1], Exercise):
                raise ValueError(f"this cell follows no exercise:\n{cell.source}")
            parts[-1].cells.append(cell)
        elif cell.cell_type == "markdown" and (found := EXERCISE.search(cell.source)):
            parts.append(Exercise(found[1], cell))
        elif "remove-cell" not in tags(cell) or "parameters" in tags(cell):
            parts.append(cell)
    return parts


def instructor_copy(name: str, chapter: NotebookNode, plain: PlainMarkdown) -> NotebookNode:
    cells = []
    for part in read_parts(chapter):
        if isinstance(part, Exercise):
            cells += exercise_cells(part, name, plain)
        elif part.cell_type == "markdown":
            cells.append(new_markdown_cell(plain.convert(part.source, name)))
        else:
            cell = new_code_cell(plain.convert_links(part.source, name))
            if "parameters" in tags(part):
                cell.metadata["tags"] = ["parameters"]
            elif {"hide-input", "remove-input"} & set(tags(part)):
                cell.metadata["jupyter"] = {"source_hidden": True}
            cells.append(cell)
    for place, cell in enumerate(cells):
        cell.id = f"cell-{place}"  # the same on every build
    return new_notebook(cells=cells, metadata={"kernelspec": chapter.metadata["kernelspec"]})


def exercise_cells(exercise: Exercise, chapter: str, plain: PlainMarkdown) -> list[NotebookNode]:
    def marked(cell: NotebookNode, part: str, points: int = 0, own: bool = False) -> NotebookNode:
        """The student fills in their `own` cells, and the others are restored before grading."""
        cell.metadata["nbgrader"] = {
            "schema_version": 3,
            "grade_id": f"{exercise.label}-{part}",
            "grade": points > 0,
            "solution": own,
            "locked": not own,
            "task": False,
        } | ({"points": points} if points else {})
        return cell

    cells = [marked(new_markdown_cell(plain.convert(exercise.task.source, chapter)), "task")]
    checked = [exercise.tagged(tag) for tag in ("given", "answer", "check")]
    if any(checked):
        if any(len(found) != 1 for found in checked):
            raise ValueError(f"{exercise.label} needs one cell each tagged given, answer and check")
        (given,), (answer,), (check,) = checked
        folded = {"jupyter": {"source_hidden": True}}
        cells += [
            marked(new_code_cell(given.source), "given"),
            marked(new_code_cell(mark_bodies(answer.source, exercise.label)), "answer", own=True),
            marked(new_code_cell(check.source, metadata=folded), "check", CHECK_POINTS),
        ]
    words = new_markdown_cell(plain.convert(exercise.worked("markdown"), chapter))
    cells.append(marked(words, "words", POINTS - CHECK_POINTS * any(checked), own=True))
    if (code := exercise.worked("code")) or "**Explore.**" in exercise.task.source:
        cells.append(marked(new_code_cell(f"{BEGIN}\n{code}\n{END}"), "scratch", own=True))
    return cells


def mark_bodies(source: str, label: str) -> str:
    """Put nbgrader's markers around each function's body, after its docstring."""
    lines = source.splitlines()
    for function in reversed(ast.parse(source).body):
        if not (isinstance(function, ast.FunctionDef) and ast.get_docstring(function)):
            raise ValueError(f"the answer to {label} may hold only functions with docstrings")
        lines.insert(function.end_lineno or 0, f"    {END}")
        lines.insert(function.body[0].end_lineno or 0, f"    {BEGIN}")
    return "\n".join(lines)


def student_copy(instructor: NotebookNode) -> NotebookNode:
    notebook = copy.deepcopy(instructor)
    for step in (LockCells, ClearSolutions, ComputeChecksums):
        notebook, _ = step().preprocess(notebook, {})
    for cell in notebook.cells:
        if part_of_exercise(cell) == "scratch":
            cell.source = "# Room for your own experiments."  # nbgrader's stub would stop the run
    return notebook
