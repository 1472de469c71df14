"""What a cell of a problem set is for, and which problem it belongs to."""

import hashlib
import json
import re
from collections import Counter
from typing import Any

from nbformat import NotebookNode

HEADING = re.compile(r"^## (?:(\d+)\. )?.*", re.MULTILINE)
POINTS = r"[\d.]+ points?"


def digest(content: object) -> str:
    """A short fingerprint of bytes, or of anything that JSON can hold."""
    encoded = content if isinstance(content, bytes) else json.dumps(content).encode()
    return hashlib.sha256(encoded).hexdigest()[:16]


def role(cell: NotebookNode) -> dict[str, Any]:
    """nbgrader's metadata: whether the cell is a `solution`, a `grade`, a `task` or `locked`."""
    return cell.metadata.get("nbgrader", {})


def grade_id(cell: NotebookNode) -> str | None:
    return role(cell).get("grade_id")


def stamp_of(cell: NotebookNode) -> dict[str, str]:
    """The `set` that the cell was handed out in and the digest of its `text` then, if known."""
    return cell.metadata.get("handout", {})


def is_graded(cell: NotebookNode) -> bool:
    return bool(role(cell).get("grade") or role(cell).get("task"))


def is_teachers(cell: NotebookNode) -> bool:
    """Whether grading puts the teacher's text back in this cell."""
    return not role(cell).get("solution") and (is_graded(cell) or bool(role(cell).get("locked")))


def problems(notebook: NotebookNode) -> dict[str, str]:
    """Each grade id's problem: `problem 2` under a heading `## 2. …`, and otherwise the id."""
    problem, found = None, {}
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and (numbers := HEADING.findall(cell.source)):
            problem = numbers[-1] and f"problem {numbers[-1]}"
        if name := grade_id(cell):
            found[name] = problem or name
    return found


def restate_points(notebook: NotebookNode) -> None:
    """Make `## 2. … (5 points)` and `4 problems, 20 points` say what the cells are worth."""
    problem_of = problems(notebook)
    worth: Counter[str] = Counter()
    for cell in filter(is_graded, notebook.cells):
        worth[problem_of[role(cell)["grade_id"]]] += role(cell)["points"]

    def in_words(points: float) -> str:
        return f"{points:g} point{'s' * (points != 1)}"

    prose = [cell for cell in notebook.cells if cell.cell_type == "markdown"]
    numbers = Counter(number for cell in prose for number in HEADING.findall(cell.source))

    def heading(found: re.Match[str]) -> str:
        if numbers[found[1]] != 1:  # it has no number, or none of its own
            return found[0]
        return re.sub(rf"\({POINTS}\)", f"({in_words(worth[f'problem {found[1]}'])})", found[0])

    total = f"**{len(worth)} problem{'s' * (len(worth) != 1)}, {in_words(worth.total())}"
    for cell in prose:
        cell.source = HEADING.sub(heading, cell.source)
        cell.source = re.sub(rf"\*\*\d+ problems?, {POINTS}", total, cell.source)
