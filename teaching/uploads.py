"""What students hand in: files under any name, in any subfolder, in any state."""

import hashlib
import json
import os
import re
import unicodedata
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from teaching.cells import digest, grade_id, is_teachers, stamp_of

LITTER = re.compile(r"__MACOSX|Thumbs\.db|desktop\.ini|\.[_~].*|\.(?!.*ipynb$).*")
ATTEMPT = r"_attempt_\d{4}(-\d\d){5}"  # Blackboard's
# What differs between two files of one student: in Blackboard, in Moodle, and on a desktop.
COPY = rf"{ATTEMPT}.*|_assignsubmission_.*|( ?\(\d+\)| - Copy| copy|-Copy\d+)?\.ipynb$"
MAX_BYTES = 50_000_000
MAX_ID_CHARACTERS, MAX_ID_BYTES = 110, 200  # for a path on Windows, and for a name anywhere


def uploaded(folder: Path) -> list[str]:
    """Each file in uploads/, named from the class's folder, but for litter and receipts."""
    files = []
    for parent, folders, names in os.walk(folder / "uploads", followlinks=True):
        folders[:] = [name for name in folders if not LITTER.fullmatch(name)]
        files += [
            Path(parent, name).relative_to(folder).as_posix()
            for name in names
            if not LITTER.fullmatch(name) and not is_receipt(name, names)
        ]
    return sorted(files)


def is_receipt(name: str, neighbours: list[str]) -> bool:
    """Whether this is Blackboard's note of a file that is here. A lone one deserves its row."""
    found = re.fullmatch(rf"(.*{ATTEMPT})\.txt", name)
    return bool(found and any(other.startswith(f"{found[1]}_") for other in neighbours))


def student_id(file: str) -> str:
    """A name for nbgrader's folders that shows whose file this is, and that no two files share."""
    path = file.removeprefix("uploads/").removesuffix(".ipynb").replace("assignsubmission_file", "")
    letters = (
        character if unicodedata.category(character)[0] in "LMN" or character == "/" else " "
        for character in unicodedata.normalize("NFC", path)
    )
    parts = ["-".join(part.split()) for part in "".join(letters).split("/") if part.strip()]

    def too_long(name: str) -> bool:
        return len(name) > MAX_ID_CHARACTERS or len(name.encode()) > MAX_ID_BYTES

    # The outermost folders name the course. The last two parts name the student.
    while len(parts) > 2 and too_long("-".join(parts)):
        del parts[0]
    while too_long("-".join(parts)):
        longest = parts.index(max(parts, key=len))
        middle = len(parts[longest]) // 2
        parts[longest] = parts[longest][:middle] + parts[longest][middle + 1 :]
    return "-".join([*parts, hashlib.sha256(ascii(file).encode()).hexdigest()[:8]])


def same_author(file: str, other: str) -> bool:
    """Whether two paths differ only by outer folders, or as a copy or another attempt would."""
    paths = (re.sub(COPY, "", path).removeprefix("uploads") for path in (file, other))
    short, long = sorted((unicodedata.normalize("NFC", path) for path in paths), key=len)
    return long.endswith(short)


def read_upload(path: Path) -> NotebookNode:
    """The file's text, pictures and cell names. Nothing else that an editor added is kept."""
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(
            f"larger than {MAX_BYTES // 10**6} MB: ask for it with its outputs cleared"
        )
    if re.search(rf"{ATTEMPT}\.txt$", path.name):
        raise ValueError("Blackboard's receipt, with no file beside it")
    try:
        notebook = nbformat.v4.to_notebook_json(json.loads(path.read_bytes()))
        return nbformat.v4.new_notebook(cells=[essentials(cell) for cell in notebook.cells])
    except json.JSONDecodeError as error:
        fault = f"its JSON breaks at line {error.lineno}" if error.doc else "it is empty"
        raise ValueError(f"not a notebook, or cut short: {fault}") from None
    except ValueError, AttributeError, TypeError, RecursionError, nbformat.ValidationError:
        raise ValueError("not a notebook; unpack it if it is an archive") from None


def essentials(cell: NotebookNode) -> NotebookNode:
    theirs, kept = cell.get("metadata", {}), NotebookNode(id=str(cell.get("id")))
    if name := theirs.get("nbgrader", {}).get("grade_id"):
        kept.nbgrader = {**theirs.nbgrader, "grade_id": str(name)}
    if stamp := theirs.get("handout"):
        kept.handout = {key: str(stamp.get(key)) for key in ("set", "text")}
    if cell.cell_type == "code":
        return nbformat.v4.new_code_cell(cell.source, metadata=kept)
    pictures = {"attachments": cell.attachments} if cell.get("attachments") else {}
    new_cell = nbformat.v4.new_markdown_cell
    if cell.cell_type != "markdown":
        new_cell = nbformat.v4.new_raw_cell
    return new_cell(cell.source, metadata=kept, **pictures)


def work_in(notebook: NotebookNode) -> str:
    """A fingerprint of what the student wrote and pasted, which saving again does not change."""
    cells = [cell for cell in notebook.cells if not is_teachers(cell) and cell.source.strip()]
    return digest([(cell.source, cell.get("attachments") or None) for cell in cells])


def possible_sets(
    notebook: NotebookNode, file: str, versions: dict[str, list[NotebookNode]]
) -> list[str]:
    """The sets that the notebook may answer: just one, unless several cannot be told apart.

    `versions` gives each set's name with its teacher's version and its handout. The handout's
    stamp decides. Failing that, the cells' text does, then their names, then the file's name.
    """
    stamps = [stamp_of(cell).get("set") for cell in notebook.cells]
    ids = set(map(grade_id, notebook.cells)) - {None}
    texts = {cell.source for cell in notebook.cells}
    evidence = {}
    for name, notebooks in versions.items():
        cells, folder = [cell for n in notebooks for cell in n.cells], name.split("/")[0]
        set_ids = set(map(grade_id, cells)) - {None}
        if name in stamps or ids & set_ids:
            evidence[name] = (
                stamps.count(name),
                len(texts & {cell.source for cell in cells}),
                -len(ids ^ set_ids),
                len(folder) * (folder in file),
            )
    if not evidence:
        raise ValueError(
            "not one of the problem sets, or its cells were pasted into a new notebook"
        )
    return [name for name in evidence if evidence[name] == max(evidence.values())]
