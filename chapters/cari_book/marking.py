"""The steps that the course's `nbgrader_config.py` adds to `nbgrader autograde`."""

import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import nbformat
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output, new_raw_cell
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import Execute, NbGraderPreprocessor

from cari_lib.book.exercises import ANSWERS

Cells = list[NotebookNode]
NEW_CELL = {"code": new_code_cell, "markdown": new_markdown_cell, "raw": new_raw_cell}
FUNCTION = re.compile(r"^def (\w+)", re.M)
SEED = re.compile(r"^exercise_seed *= *(\d+)", re.M)


def grade_id(cell: NotebookNode) -> str:
    """An exercise's label and the cell's part in it, as in "ex-causal-price-check"."""
    return (cell.metadata.get("nbgrader") or {}).get("grade_id", "")


def part_of_exercise(cell: NotebookNode) -> str:
    return grade_id(cell).rpartition("-")[2]


class RestoreLayout(NbGraderPreprocessor):
    """Puts a student's work back into the notebook that was released."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        course, names = CourseDirectory(parent=self), resources["nbgrader"]
        folder = course.format_path(course.release_directory, ".", names["assignment"])
        released = nbformat.read(Path(folder, f"{names['notebook']}.ipynb"), 4)
        released.cells = restore(notebook.cells, released.cells)
        return released, resources


class RestoreVariant(NbGraderPreprocessor):
    """Marks work with the seed that its author was given, whatever the notebook now says."""

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        student, name = resources["nbgrader"]["student"], resources["nbgrader"]["notebook"]
        issued = Path(CourseDirectory(parent=self).root, "variants", student, f"{name}.ipynb")
        if not issued.exists():
            self.log.warning("%s was given no variant of %s: using its own seed", student, name)
        cells = (nbformat.read(issued, 4) if issued.exists() else notebook).cells
        seeds = SEED.findall("\n".join(c.source for c in cells if c.cell_type == "code")) or [0]
        for cell in notebook.cells:
            if part_of_exercise(cell) == "given":
                cell.source = f"exercise_seed = {seeds[-1]}\n{cell.source}"
        return notebook, resources


def restore(submitted: Cells, released: Cells) -> Cells:
    """The released order and exercise cells, with all that the student wrote.

    A cell of the student's own stays in front of the cell that it stood in front of.
    """
    copies: dict[int, Cells] = defaultdict(list)
    in_front: dict[int, Cells] = defaultdict(list)
    waiting: Cells = []
    for cell, place in zip(submitted, find_places(submitted, released), strict=True):
        if place is None:
            waiting.append(bare(cell))
        else:
            copies[place].append(cell)
            in_front[place] += waiting
            waiting = []
    cells = []
    for place, original in enumerate(released):
        cells += in_front[place]
        if not grade_id(original):
            cells += map(bare, copies[place])
        elif original.metadata.nbgrader.solution:
            cells += filled_in(original, copies[place])
        else:
            cells.append(original)
    return cells + waiting


def find_places(submitted: Cells, released: Cells) -> list[int | None]:
    """Which released cell each submitted one is: by its metadata, text, id or functions."""
    texts = Counter(cell.source for cell in released)
    by_name = {grade_id(cell): place for place, cell in enumerate(released) if grade_id(cell)}
    by_text = {cell.source: place for place, cell in enumerate(released) if texts[cell.source] == 1}
    by_id = {cell.id: place for place, cell in enumerate(released)}
    by_function = {
        function: place
        for place, cell in enumerate(released)
        if part_of_exercise(cell) == "answer"
        for function in FUNCTION.findall(cell.source)
    }
    places: list[int | None] = []
    exercise, answered = "", set()
    for cell in submitted:
        clues = [by_name.get(grade_id(cell)), by_text.get(cell.source), by_id.get(cell.get("id"))]
        if cell.cell_type == "code":
            clues += map(by_function.get, FUNCTION.findall(cell.source))
        else:  # words under an exercise are its written answer
            clues.append(by_name.get(f"{exercise}-words"))
        place = next((clue for clue in clues if clue is not None), None)
        if place is not None:
            exercise, _, part = grade_id(released[place]).rpartition("-")
            if part == "answer" and is_written(cell, released[place]):
                if place in answered and by_name.get(f"{exercise}-check") in places:
                    place = None  # an experiment below the check does not replace the answer
                answered.add(place)
        places.append(place)
    return places


def is_written(cell: NotebookNode, original: NotebookNode) -> bool:
    return cell.source.strip() not in ("", original.source.strip())


def filled_in(original: NotebookNode, copies: Cells) -> Cells:
    """A cell for the student to fill in, from however many copies of it came back."""
    written = [cell for cell in copies if is_written(cell, original)]
    if not written:
        return [original]
    if original.cell_type == "markdown":
        original.source = "\n\n".join(cell.source for cell in written)
        for cell in written:
            original.setdefault("attachments", {}).update(cell.get("attachments", {}))
        return [original]
    last = ([cell for cell in written if cell.cell_type == "code"] or written)[-1]
    original.source = last.source
    return [*(bare(cell) for cell in written if cell is not last), original]


def bare(cell: NotebookNode) -> NotebookNode:
    """The cell without outputs or metadata, which may be anything."""
    new = NEW_CELL[cell.cell_type](cell.source)
    if cell.cell_type != "code" and "attachments" in cell:
        new.attachments = cell.attachments
    return new


class ExecuteChecks(Execute):
    """Runs the notebook, so that a check gets its points exactly when it says that it passes."""

    running: Any = None  # the cell that the kernel is at

    def preprocess(self, notebook: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        # A loop can outlast an interrupt, so a cell that takes too long ends the kernel.
        self.interrupt_on_timeout, self.shutdown_kernel = False, "immediate"
        cells = self.run_all(notebook.cells, notebook.metadata, resources)
        given = 0
        for place, cell in enumerate(cells):
            if part_of_exercise(cell) == "given":
                given = place
            if part_of_exercise(cell) == "check" and "Check(" in cell.source:
                if any(output.output_type == "error" for output in cell.outputs):
                    # The fault may lie elsewhere, as when another cell has set `sum = 0`.
                    alone = [bare(each) for each in cells[given : place + 1]]
                    self.run_all(alone, notebook.metadata, resources)
                    cell.outputs = alone[-1].outputs if passes(alone[-1]) else cell.outputs
                settle_points(cell)
        return notebook, resources

    def run_all(self, cells: Cells, metadata: NotebookNode, resources: Any) -> Cells:
        """Starts again without any cell that hangs or ends the kernel. Returns the other cells."""
        while True:
            notebook = new_notebook(metadata=metadata)
            notebook.cells, self.running = cells, None
            try:
                super().preprocess(notebook, resources)
                return cells
            except (CellTimeoutError, DeadKernelError) as error:
                if self.running is None:
                    raise
                hung = isinstance(error, CellTimeoutError)
                cause = f"ran for over {self.timeout} seconds" if hung else "ended the kernel"
                self.running.outputs = [failure(f"This cell {cause}, so it was left out.")]
                cells = [cell for cell in cells if cell is not self.running]

    def preprocess_cell(self, cell: NotebookNode, resources: Any, index: int) -> Any:
        self.running = cell
        return super().preprocess_cell(cell, resources, index)

    def on_cell_executed(self, **event: Any) -> None:
        super().on_cell_executed(**event)
        requests = event["execute_reply"]["content"].get("payload", [])
        if any(request["source"] == "ask_exit" for request in requests):
            raise DeadKernelError("exit()")  # or the kernel would end during the next cell


def passes(check: NotebookNode) -> bool:
    return any(ANSWERS in output.get("metadata", {}) for output in check.outputs)


def settle_points(check: NotebookNode) -> None:
    """nbgrader gives a cell its points unless it shows an error or has written to stderr."""
    if passes(check):
        check.outputs = [o for o in check.outputs if o.output_type in ("stream", "display_data")]
        for output in check.outputs:
            if output.output_type == "stream":
                output.name = "stdout"
    else:
        check.outputs.insert(0, new_output("stream", name="stderr", text="No points.\n"))


def failure(message: str) -> NotebookNode:
    return new_output("error", ename="RuntimeError", evalue=message, traceback=[message])
