"""A teacher's own tiny problem sets, which need no torch, and the commands that a teacher types."""

import csv
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from importlib.util import find_spec

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from authoring import ROOT
from authoring.notebooks import METADATA
from run import TEACHING, python

PYTHON = sys.executable if find_spec("nbgrader") else python(TEACHING)
needs_nbgrader = pytest.mark.skipif(
    not os.path.exists(PYTHON) and not os.environ.get("CI"), reason="run.py test installs nbgrader"
)
TEACH = [PYTHON, "-m", "teaching"]
OPTIONS = {"env": os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}, "encoding": "utf-8"}
RIGHT, WRONG = "def double(x):\n    return 2 * x", "def double(x):\n    print(x)\n    return x * x"
TEST = """assert double(2) == 4, "two twos are four"
### BEGIN HIDDEN TESTS
assert double(12345) == 24690, "wanted 24690"
### END HIDDEN TESTS"""


def marked(cell, name, points=None, solution=False, task=False):
    """The cell, as nbgrader's toolbar leaves it."""
    cell.id = name
    cell.metadata.nbgrader = {
        "schema_version": 3,
        "grade_id": name,
        "grade": points is not None and not task,
        "solution": solution,
        "locked": not solution,
        "task": task,
    } | ({} if points is None else {"points": points})
    return cell


def quiz():
    """Problem 1 is tested, for 4 points. Problem 2 is marked by hand, for 3."""
    code = "def double(x):\n    ### BEGIN SOLUTION\n    return x + x\n    ### END SOLUTION"
    cells = [
        marked(new_markdown_cell("# Quiz\n\n**2 problems, 7 points.**"), "title"),
        marked(new_markdown_cell("## 1. Double (4 points)\n\nReturn $2x$."), "first"),
        marked(new_code_cell(code), "code", solution=True),
        marked(new_code_cell(TEST), "test", 4),
        marked(new_markdown_cell("## 2. Derive (3 points)"), "second"),
        marked(new_markdown_cell("By symmetry."), "essay", 3, solution=True),
    ]
    return new_notebook(cells=cells, metadata=METADATA)


def write(notebook, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(notebook, path)


def version(folder, stage, name="quiz"):
    (path,) = (folder / stage / name).glob("*.ipynb")
    return nbformat.read(path, as_version=4)


def cell_of(notebook, name):
    return next(cell for cell in notebook.cells if cell.id == name)


def paper(folder, name="quiz", **answers):
    """The handout, with these cells filled in."""
    notebook = version(folder, "release", name)
    for cell, source in answers.items():
        cell_of(notebook, cell).source = source
    return notebook


def teach(*words):
    return subprocess.run([*TEACH, *words], capture_output=True, **OPTIONS)


def table(folder):
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    by_file = {row.pop("file").removeprefix("uploads/"): row for row in rows}
    assert len(by_file) == len(rows)
    return by_file


def grades(folder):
    result = teach("grade", folder)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return table(folder)


def mark_by_hand(folder, student, cell, score):
    """Change the gradebook as the Formgrader does, for the one student id that starts so."""
    with closing(sqlite3.connect(folder / "gradebook.db")) as gradebook, gradebook:
        changed = gradebook.execute(
            """update grade set manual_score = ?, needs_manual_grade = 0
            where cell_id in (select id from base_cell where name = ?)
            and notebook_id in (select n.id from submitted_notebook n join submitted_assignment a
                                on n.assignment_id = a.id where a.student_id like ?)""",
            (score, cell, f"{student}%"),
        )
        assert changed.rowcount == 1
