"""Write student and instructor notebooks, and with a list of students their variants and keys."""

import argparse
import sys
from pathlib import Path

import nbformat
from joblib import Parallel, cpu_count, delayed
from nbformat import NotebookNode
from tqdm import tqdm

from cari_book.marking import part_of_exercise
from cari_lib.helpers.outputs import is_ours, require_replaceable, write_output
from tools.course import variants
from tools.course.notebooks import instructor_copy, student_copy
from tools.course.plain_markdown import PlainMarkdown

ROOT = Path(__file__).resolve().parents[2]


def derive(folder: Path = ROOT / "chapters") -> dict[str, NotebookNode]:
    """The instructor's copy of each chapter."""
    chapters = {path.stem: nbformat.read(path, 4) for path in sorted(folder.glob("*.ipynb"))}
    plain = PlainMarkdown(chapters, ROOT / "refs.bib")
    return {name: instructor_copy(name, chapter, plain) for name, chapter in chapters.items()}


def write_course(copies: dict[str, NotebookNode], students: list[str], output: Path) -> None:
    """Replaces only what it wrote itself, since the instructor's work lies in the same folder."""
    notebooks = {}
    for name, notebook in copies.items():
        notebooks[output / "instructor" / f"{name}.ipynb"] = notebook
        notebooks[output / "student" / f"{name}.ipynb"] = unsolved = student_copy(notebook)
        if "given" in map(part_of_exercise, notebook.cells):
            for student in students:
                path = output / "variants" / student / f"{name}.ipynb"
                notebooks[path] = variants.variant(student, unsolved)
    table = output / "keys" / "answers.csv"
    key_paths = [table.with_name(f"{student}.ipynb") for student in students]
    require_replaceable([*notebooks, *key_paths, *([table] if students else [])])
    for path, notebook in notebooks.items():
        write_output(path, f"{nbformat.writes(notebook)}\n".encode())
    write_config(output / "nbgrader_config.py")
    if not students:
        return

    key = variants.key_notebook(copies)
    keys = Parallel(min(cpu_count(), len(students), 4), return_as="generator_unordered")(
        delayed(variants.write_key)(student, key, output / "keys") for student in students
    )
    failures = list(filter(None, tqdm(keys, "Answer keys", len(students))))
    write_output(table, variants.answers_table(table.parent).to_csv(index=False).encode())
    if failures:
        sys.exit("\n".join(["These keys are incomplete; the others are written.", *failures]))


def write_config(path: Path) -> None:
    ours = Path(__file__).with_name(path.name)
    if is_ours(path) or not path.exists():
        write_output(path, ours.read_bytes())
    elif b"cari_book.marking" not in path.read_bytes():
        print(f"Kept your {path}. To grade as the manual says, copy into it the lists from {ours}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="make course", description=__doc__)
    parser.add_argument("--students", type=Path, help="a text file with one id on each line")
    parser.add_argument("--output", type=Path, default=ROOT / "_build" / "course")
    options = parser.parse_args()
    try:
        students = variants.read_students(options.students.expanduser()) if options.students else []
        copies = derive()
        write_course(copies, students, options.output.expanduser())
    except (ValueError, OSError) as error:
        parser.error(str(error))
    print(
        f"Wrote {len(copies)} chapters, and variants for {len(students)} ids, to {options.output}"
    )


if __name__ == "__main__":
    main()
