"""Bring an upload into line with today's handout, whatever the student or the teacher did since."""

import copy

from nbformat import NotebookNode

from teaching.cells import digest, grade_id, is_graded, is_teachers, problems, role, stamp_of


def twin_of(ours: NotebookNode, cells: list[NotebookNode]) -> NotebookNode | None:
    """The student's copy of a cell of the handout. Of two copies, the later counts."""
    named = [cell for cell in cells if grade_id(cell) and grade_id(cell) == grade_id(ours)]
    plain = [cell for cell in cells if not grade_id(cell) and cell.cell_type == ours.cell_type]
    twins = (
        named
        or [cell for cell in plain if cell.metadata.id == ours.get("id")]
        or [cell for cell in plain if stamp_of(cell) and stamp_of(cell) == stamp_of(ours)]
        or [cell for cell in plain if cell.source == ours.source]
    )
    return twins[-1] if twins else None


def is_outdated(twin: NotebookNode, ours: NotebookNode) -> bool:
    """Whether the teacher has changed this cell since the student's copy was handed out."""
    if stamp_of(twin):
        return stamp_of(twin)["text"] != digest(ours.source)
    if checksum := role(twin).get("checksum"):
        return checksum != role(ours).get("checksum")
    return not grade_id(ours) and twin.source != ours.source


def reconciled(twin: NotebookNode | None, ours: NotebookNode) -> list[NotebookNode]:
    """What stands in the paper for one cell of the handout. The last is in that cell's role."""
    if twin is None or is_teachers(ours):
        return [ours]
    if role(ours).get("solution"):  # nbgrader would turn it back into code, and a photo cannot be
        return [twin, ours] if "attachments" in twin and ours.cell_type == "code" else [twin]
    if stamp_of(twin).get("text") == digest(twin.source):  # the student has not touched it
        return [ours]
    return [twin, ours] if is_outdated(twin, ours) else [twin]


def mend(upload: NotebookNode, handout: NotebookNode) -> tuple[NotebookNode, list[str]]:
    """The upload with each of the handout's cells once, and notes on what may sway its score.

    Nothing that the student wrote is dropped, except in a locked cell.
    """
    notebook, problem_of, notes = copy.deepcopy(upload), problems(handout), []
    cells, unclaimed = notebook.cells, list(notebook.cells)
    place = len(cells)  # a missing cell goes before the one that follows it in the handout
    for ours in reversed(copy.deepcopy(handout.cells)):
        twin = twin_of(ours, unclaimed)
        if twin is None and role(ours).get("solution"):
            notes.append(
                f"It lacks the cell for an answer to {problem_of[role(ours)['grade_id']]}."
            )
        elif twin is None and is_graded(ours):
            notes.append(
                f"It lacked a cell of {problem_of[role(ours)['grade_id']]}, so yours was used."
            )
        elif is_helper(ours) and (twin is None or is_outdated(twin, ours)):
            line = ours.source.strip().splitlines()[0][:40]
            notes.append(f"It was graded with a cell of yours that it lacked: `{line}`.")
        instead = reconciled(twin, ours)
        if twin is not None:
            unclaimed.remove(twin)
            place = cells.index(twin)
        cells[place : place + (twin is not None)] = instead
        instead[0].metadata, instead[-1].metadata = {}, ours.metadata
    for cell in unclaimed:
        cell.metadata = {}
    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    notebook.metadata = handout.metadata
    return notebook, notes[::-1]


def is_helper(cell: NotebookNode) -> bool:
    """Whether this is code that the handout gives, and that answers or tests may rely on."""
    is_code = cell.cell_type == "code" and bool(cell.source.strip())
    return is_code and not is_graded(cell) and not role(cell).get("solution")


def reworded_problems(upload: NotebookNode, handout: NotebookNode) -> set[str]:
    """The problems that read otherwise now than in the student's handout."""
    problem_of = problems(handout)
    return {
        problem_of[name]
        for ours in handout.cells
        if (name := grade_id(ours)) and (twin := twin_of(ours, upload.cells))
        if is_outdated(twin, ours)
    }
