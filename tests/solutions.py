"""A lesson's exercises, left blank and then solved as its reader would."""

import re

from nbformat.v4 import new_code_cell

HEADING = re.compile(r"^#{2,3} Exercise \((write|find|build), (core|extra)\): \S", re.MULTILINE)
FOLDED = r"<summary>Hint(?: 1)?</summary>.*<summary>Solution</summary>\s*```python\n(.*?)```"
CHECKED = """
import contextlib as _contextlib, io as _io
with _contextlib.redirect_stdout(_io.StringIO()) as _verdict:
    {check}
assert {expected}, _verdict.getvalue()
"""


def prose_around(notebook):
    """Each exercise's cell, with all the prose since the last one, and the next cell of prose."""
    above = ""
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type == "markdown":
            above += cell.source + "\n"
        elif "exercise" in cell.metadata.get("tags", []):
            below = next(c for c in notebook.cells[index:] if c.cell_type == "markdown")
            yield cell, above, below.source
            above = ""


def exercises(notebook):
    """Each exercise's cell, with the solution that is folded beneath it."""
    for cell, _, below in prose_around(notebook):
        yield cell, re.search(FOLDED, below, re.DOTALL)[1]


def solve(notebook):
    """Have each exercise run blank, then solved, and assert both verdicts. Return their number."""
    found = list(exercises(notebook))
    for cell, solution in found:
        blank, check = cell.source.rsplit("\n", 1)
        unanswered = CHECKED.format(
            check=check, expected='"Not answered yet" in _verdict.getvalue()'
        )
        passed = CHECKED.format(check=check, expected='_verdict.getvalue().startswith("✓")')
        notebook.cells.insert(notebook.cells.index(cell), new_code_cell(blank + unanswered))
        cell.source = solution + passed
    return len(found)
