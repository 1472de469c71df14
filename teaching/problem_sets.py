"""From a problem set's source to the notebook that nbgrader takes as the teacher's version."""

from collections import Counter
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from authoring.notebooks import METADATA
from teaching.cells import HEADING, restate_points

PROBLEMS = Path(__file__).parent / "problems"
SOURCES = {f"problems_{path.name[:2]}": path for path in sorted(PROBLEMS.glob("[0-9][0-9]_*.py"))}


def teachers_version(source: Path) -> NotebookNode:
    """A cell tagged `answer` is the student's, one with `points` is a test; the rest are given."""
    title, *body = jupytext.read(source, fmt="py:percent").cells
    cells = [title, *jupytext.read(PROBLEMS / "opening.py", fmt="py:percent").cells, *body]
    problem = "0"
    seen: Counter[str] = Counter()
    for cell in cells:
        if cell.cell_type == "markdown" and (found := HEADING.match(cell.source)) and found[1]:
            problem = found[1]
            cell.source = cell.source.replace("\n", " (0 points)\n", 1)
        answer, worth = "answer" in cell.metadata.get("tags", []), cell.metadata.get("points", 0)
        kind = "answer" if answer else "tests" if worth else "given"
        name = f"{source.name[:2]}-{problem}-{kind}"
        seen[name] += 1
        cell.id = f"{name}-{seen[name]}"
        marks = {"grade": bool(worth), "solution": answer, "locked": not answer, "task": False}
        marks |= {"points": worth} if worth else {}
        cell.metadata = {"nbgrader": {"schema_version": 3, "grade_id": cell.id, **marks}}
    title.source += "\n\n**0 problems, 0 points.**"
    notebook = nbformat.v4.new_notebook(
        cells=cells, metadata={"kernelspec": METADATA["kernelspec"]}
    )
    restate_points(notebook)
    return notebook
