"""Every reason to doubt a score, in words for the table's `note` column."""

import re
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

from nbformat import NotebookNode
from nbgrader.api import Grade, SubmittedNotebook

from teaching.cells import grade_id, problems, role, stamp_of
from teaching.mending import is_helper, reworded_problems
from teaching.papers import Record, Upload, is_unmarked
from teaching.uploads import same_author

# Errors that may come from this computer, or from a file left behind, and not from the answer.
CIRCUMSTANCES = {
    "FileNotFoundError",
    "ImportError",
    "MemoryError",
    "ModuleNotFoundError",
    "StdinNotImplementedError",
    "URLError",
}
PICTURE = re.compile(r"""!\[[^\]]*\]\(([^)]+?)(?: +"[^"]*")?\)|<img\s[^>]*src=["']([^"']+)""")


def listed(sentence: str, names: Iterable[str]) -> list[str]:
    """The sentence with these names at its end, or nothing if there are none."""
    text = ", ".join(sorted(set(names)))
    return [f"{sentence}: {text}."] if text else []


def on_marks(entry: SubmittedNotebook, record: Record, problem_of: dict[str, str]) -> Iterator[str]:
    """Marks that the teacher has yet to give, or should look at again."""
    doubts: dict[str, Callable[[Grade], bool]] = {
        "Not marked yet, and counted as 0": is_unmarked,
        "Marked by hand before the paper, its name or its test changed": record.is_outdated,
        "Marked above its points": lambda mark: (mark.manual_score or 0) > mark.max_score,
    }
    for sentence, applies in doubts.items():
        names = (mark.name for mark in entry.grades if applies(mark))
        yield from listed(sentence, (problem_of.get(name, name) for name in names))
    if entry.flagged:
        yield "Flagged in the Formgrader."
    if not entry.grades:
        yield "No cell of this set has points."


def on_answers(
    marks: list[Grade], upload: NotebookNode, mended: NotebookNode, handout: NotebookNode
) -> Iterator[str]:
    """Points that the autograder took, perhaps for no fault of the student's."""
    problem_of = problems(handout)
    lost = {
        mark.name
        for mark in marks
        if mark.manual_score is None and not is_unmarked(mark) and mark.auto_score < mark.max_score
    }
    reworded = reworded_problems(upload, handout) & {problem_of[name] for name in lost}
    yield from listed("It lost points where its handout differs from today's", reworded)
    for before, cell, after in zip(
        [None, *mended.cells], mended.cells, [*mended.cells[1:], None], strict=False
    ):
        is_blank = role(cell).get("solution") and grade_id(cell) in lost
        if is_blank and any(c and c.source.strip() and not c.metadata for c in (before, after)):
            problem = problem_of[role(cell)["grade_id"]]
            yield f"Left blank, but the answer may be in a cell beside it: {problem}."


def on_set(upload: NotebookNode, name: str) -> list[str]:
    """A paper that was handed out as one set, and graded as another."""
    stamps = {stamp["set"].split("/")[0] for stamp in map(stamp_of, upload.cells) if stamp}
    return listed("It has cells that were handed out in another set", stamps - {name.split("/")[0]})


def on_other_files(upload: Upload, everyone: list[Upload], blank: str) -> Iterator[str]:
    """Rows that may count one student twice. `blank` is the `work_in` the handout."""
    rivals = [other for other in everyone if other.paper.set_name == upload.paper.set_name]
    rivals.remove(upload)
    copies = [other.file for other in rivals if other.work == upload.work != blank]
    attempts = [other.file for other in rivals if same_author(other.file, upload.file)]
    yield from listed("The same work is in", copies[:3])
    yield from listed("Perhaps the same student as", [f for f in attempts if f not in copies][:3])


def on_run(autograded: NotebookNode) -> Iterator[str]:
    """Cells that were stopped, or that failed for a reason other than a wrong answer."""
    for cell in autograded.cells:
        for error in (output for output in cell.get("outputs", []) if "ename" in output):
            summary = " ".join(f"{error.ename}: {error.evalue}".split())[:100]
            if error.ename == "Stopped":
                yield f"A cell {error.evalue}."
            elif error.ename in CIRCUMSTANCES:
                yield f"It may have run on the student's computer, but here: {summary}."
            elif stamp_of(cell) and is_helper(cell) and error.ename != "NotImplementedError":
                yield f"A cell of yours failed: {summary}."


def on_pictures(paper: NotebookNode, handout: NotebookNode) -> Iterator[str]:
    """Pictures that the student linked to and did not paste in."""
    handed_out = "\n".join(cell.source for cell in handout.cells)
    for cell in (cell for cell in paper.cells if cell.cell_type == "markdown"):
        pasted = {f"attachment:{name}" for name in cell.get("attachments", {})}
        for found in PICTURE.finditer(cell.source):
            address = unquote(found[1] or found[2])
            if not (address.startswith("data:") or address in pasted or found[0] in handed_out):
                yield f"It shows a picture that is not inside it: {address[:100]}."
