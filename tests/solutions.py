"""A lesson's exercises, left blank and then solved as its reader would."""

import re

from nbformat.v4 import new_code_cell

FOLDED = r"<summary>Hint</summary>.*<summary>Solution</summary>\s*```python\n(.*?)```"
CHECKED = """
import contextlib as _contextlib, io as _io
with _contextlib.redirect_stdout(_io.StringIO()) as _verdict:
    {check}
assert {expected}, _verdict.getvalue()
"""


def exercises(notebook):
    """Each exercise's cell, with the solution that is folded beneath it."""
    for cell, below in zip(notebook.cells, notebook.cells[1:], strict=False):
        if "exercise" in cell.metadata.get("tags", []):
            yield cell, re.search(FOLDED, below.source, re.DOTALL)[1]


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
