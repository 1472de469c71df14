"""grades.csv: a row for each file, and a column for each problem."""

import csv
import io
import re
from collections import Counter

from nbgrader.api import SubmittedNotebook

Row = dict[str, str]
FIRST, LAST = ["file", "set", "score", "out of"], ["note", "feedback"]


def figures(entry: SubmittedNotebook, problem_of: dict[str, str]) -> Row:
    """The gradebook's figures for a paper, which include the marks made by hand."""
    points: Counter[str] = Counter()
    for mark in entry.grades:
        problem = problem_of.get(mark.name, mark.name)
        points[f"cell {problem}" if problem in FIRST + LAST else problem] += mark.score
    totals = {"score": entry.score, "out of": entry.max_score}
    return {column: f"{figure:g}" for column, figure in (totals | points).items()}


def as_csv(rows: list[Row]) -> bytes:
    """No field starts with a student's text, so no spreadsheet takes one for a formula."""
    columns = {column for row in rows for column in row} - {*FIRST, *LAST}
    in_order = sorted(columns, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(9), name))
    text = io.StringIO()
    writer = csv.DictWriter(text, FIRST + in_order + LAST)
    writer.writeheader()
    writer.writerows(rows)
    # With a byte order mark, which Excel needs to read the names.
    return text.getvalue().encode("utf-8-sig", "backslashreplace")
