"""Our steps in nbgrader's making of a handout. Each changes a copy of the teacher's version."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import nbformat
from jupyter_client.kernelspec import find_kernel_specs
from nbformat import NotebookNode
from nbgrader.api import Gradebook, SourceCell
from nbgrader.converters import GenerateAssignment
from nbgrader.preprocessors import CheckCellMetadata, SaveCells

from authoring.notebooks import METADATA
from teaching.cells import digest, is_graded, is_teachers, restate_points, role

Resources = dict[str, Any]
Converted = tuple[NotebookNode, Resources]


def tidy(notebook: NotebookNode, resources: Resources) -> Converted:
    """State the points as they now are, and name a kernel that this computer has."""
    restate_points(notebook)
    if notebook.metadata.get("kernelspec", {}).get("name") not in find_kernel_specs():
        notebook.metadata.kernelspec = nbformat.from_dict(METADATA["kernelspec"])
    return notebook, resources


def follow_given_cells(notebook: NotebookNode, resources: Resources) -> Converted:
    """Let a locked cell with no points come or go after grading has begun, as nbgrader does not.

    Raises a ValueError if an answer or a test came or went, since marks hang on those.
    """
    names = resources["nbgrader"]
    cells = {role(cell)["grade_id"]: cell for cell in notebook.cells if "checksum" in role(cell)}
    given = {name for name, cell in cells.items() if is_teachers(cell) and not is_graded(cell)}
    with Gradebook(names["db_url"]) as gradebook:
        for saved in gradebook.find_assignment(names["assignment"]).notebooks:
            if saved.name != names["notebook"] or not saved.submissions:
                continue
            marked = [*saved.grade_cells, *saved.solution_cells, *saved.task_cells]
            if changed := {cell.name for cell in marked} ^ (cells.keys() - given):
                raise ValueError(
                    f"an answer or a test ({', '.join(sorted(changed))}) was added or removed "
                    "after grading began. Undo that: you can still put more tests in an existing "
                    "cell and change its points, or hand out a copy of the folder as a new set"
                )
            before = {cell.name: cell for cell in saved.source_cells}
            for name in before.keys() - cells.keys():
                gradebook.db.delete(before[name])
            for name in given - before.keys():
                cell_type = cells[name].cell_type
                gradebook.db.add(SourceCell(name=name, cell_type=cell_type, notebook=saved))
            gradebook.db.commit()
    return notebook, resources


def stamp(notebook: NotebookNode, resources: Resources) -> Converted:
    """Record in each cell its set and its text, to tell later where it came from."""
    name = "{assignment}/{notebook}".format(**resources["nbgrader"])
    for cell in notebook.cells:
        cell.metadata.handout = {"set": name, "text": digest(cell.source)}
    return notebook, resources


def drop_solutions_pictures(notebook: NotebookNode, resources: Resources) -> Converted:
    """nbgrader removes a solution's text, and leaves a picture that was pasted into it."""
    for cell in notebook.cells:
        for name in list(cell.get("attachments", {})):
            if f"attachment:{name}" not in unquote(cell.source):
                del cell.attachments[name]
    return notebook, resources


def steps() -> list[type | Callable[[NotebookNode, Resources], Converted]]:
    """nbgrader's preprocessors, with ours among them."""
    theirs = GenerateAssignment.preprocessors.default()
    saving = theirs.index(SaveCells)
    checked = theirs.index(CheckCellMetadata) + 1
    return [
        *theirs[:checked],
        tidy,
        *theirs[checked:saving],
        follow_given_cells,
        *theirs[saving:],
        drop_solutions_pictures,
        stamp,
    ]
