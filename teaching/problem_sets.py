"""From a problem set's source to the notebook that nbgrader takes as the teacher's version."""

import re
from collections import Counter
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from authoring.notebooks import METADATA

PROBLEMS = Path(__file__).parent / "problems"
SOURCES = {f"problems_{path.name[:2]}": path for path in sorted(PROBLEMS.glob("[0-9][0-9]_*.py"))}


def problem_of(grade_id: str) -> str:
    """The cell 03-2-tests-1 belongs to problem 2. A cell that a teacher added stands for itself."""
    found = re.fullmatch(r"\d\d-(\d+)-\w+-\d+", grade_id)
    return f"problem {found[1]}" if found else grade_id


def teachers_version(source: Path) -> NotebookNode:
    """A cell tagged `answer` is the student's, one with `points` is a test; the rest are given."""
    title, *body = jupytext.read(source, fmt="py:percent").cells
    cells = [title, *jupytext.read(PROBLEMS / "opening.py", fmt="py:percent").cells, *body]
    problem, headings = "0", {}
    points: Counter[str] = Counter()
    seen: Counter[str] = Counter()
    for cell in cells:
        if cell.cell_type == "markdown" and (found := re.match(r"## (\d+)\.", cell.source)):
            problem = found[1]
            headings[problem] = cell
        answer, worth = "answer" in cell.metadata.get("tags", []), cell.metadata.get("points", 0)
        kind = "answer" if answer else "tests" if worth else "given"
        name = f"{source.name[:2]}-{problem}-{kind}"
        seen[name] += 1
        points[problem] += worth
        cell.id = f"{name}-{seen[name]}"
        marks = {"grade": bool(worth), "solution": answer, "locked": not answer, "task": False}
        marks |= {"points": worth} if worth else {}
        cell.metadata = {"nbgrader": {"schema_version": 3, "grade_id": cell.id, **marks}}
    for problem, cell in headings.items():
        cell.source = cell.source.replace("\n", f" ({points[problem]} points)\n", 1)
    title.source += f"\n\n**{len(headings)} problems, {points.total()} points.**"
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": METADATA["kernelspec"]})
