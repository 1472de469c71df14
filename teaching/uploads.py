"""What students hand in: files under any name, in any subfolder, in any state."""

import hashlib
import json
import re
from pathlib import Path

import nbformat
from nbformat import NotebookNode

LITTER = {"__MACOSX", "Thumbs.db", "desktop.ini"}
MAX_BYTES = 50_000_000


def uploaded(folder: Path) -> list[str]:
    """Each file in uploads/, named from the class's folder."""
    files = (path.relative_to(folder) for path in folder.glob("uploads/**/*") if path.is_file())
    return sorted(
        path.as_posix()
        for path in files
        if not any(part.startswith(".") or part in LITTER for part in path.parts)
    )


def student_id(file: str) -> str:
    """A name that nbgrader can use as a folder's, and that no two files share."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", file.removeprefix("uploads/").removesuffix(".ipynb"))
    return f"{readable[:40]}-{hashlib.sha256(ascii(file).encode()).hexdigest()[:8]}".lstrip("-")


def grade_id(cell: NotebookNode) -> str | None:
    return cell.metadata.get("nbgrader", {}).get("grade_id")


def read_upload(path: Path) -> NotebookNode:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(
            f"larger than {MAX_BYTES // 10**6} MB: ask for it with its outputs cleared"
        )
    try:
        notebook = nbformat.v4.to_notebook_json(json.loads(path.read_bytes()))
        # Only the text and the marks go on, so nothing that an editor added can get in the way.
        new_cell = {"code": nbformat.v4.new_code_cell, "markdown": nbformat.v4.new_markdown_cell}
        cells = [
            new_cell.get(cell.cell_type, nbformat.v4.new_raw_cell)(
                cell.source, metadata={"nbgrader": cell.metadata.nbgrader} if grade_id(cell) else {}
            )
            for cell in notebook.cells
        ]
    except (ValueError, AttributeError, TypeError, nbformat.ValidationError):
        raise ValueError("not a notebook, or cut short; unpack it if it is an archive") from None
    return nbformat.v4.new_notebook(cells=cells)


def which_set(notebook: NotebookNode, released: dict[str, NotebookNode]) -> str:
    """The problem set that most of the notebook's cells come from."""
    ids = set(map(grade_id, notebook.cells)) - {None}
    shared = {name: len(ids & set(map(grade_id, ours.cells))) for name, ours in released.items()}
    if not any(shared.values()):
        raise ValueError(
            "not one of the problem sets, or its cells were pasted into a new notebook"
        )
    return max(shared, key=lambda name: shared[name])


def mend(notebook: NotebookNode, released: NotebookNode) -> None:
    """Undo what an editor lets a student do to our cells: copy them, or delete locked ones."""
    unclaimed = {grade_id(cell): cell.metadata for cell in released.cells if grade_id(cell)}
    for cell in reversed(notebook.cells):  # of two copies, the later counts
        cell.metadata = unclaimed.pop(grade_id(cell), {})
    place = len(notebook.cells)  # a deleted cell goes back before the one that followed it
    for cell in reversed(released.cells):
        ids = [grade_id(theirs) for theirs in notebook.cells]
        if grade_id(cell) and grade_id(cell) in ids:
            place = ids.index(grade_id(cell))
        elif cell.metadata.get("nbgrader", {}).get("locked"):
            notebook.cells.insert(place, cell)
    notebook.metadata = released.metadata
