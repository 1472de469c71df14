"""From the uploads to feedback pages and one table of grades."""

import csv
import hashlib
import io
import itertools
from collections import Counter
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.apps import NbGraderAPI

from teaching.class_folder import CONFIG, nbgrader_for, notebook_in, release, require
from teaching.problem_sets import SOURCES, problem_of
from teaching.uploads import mend, read_upload, student_id, uploaded, which_set

Row = dict[str, str]


def grade(folder: Path) -> list[Row]:
    """Grade what is new or changed, and write grades.csv for all that is in uploads/."""
    api, files = nbgrader_for(folder), uploaded(folder)
    if not files:
        raise ValueError(f"nothing to grade: put the students' notebooks in {folder / 'uploads'}")
    names = [name for name in SOURCES if notebook_in(folder / "source", name).exists()]
    for name in names:  # the teacher may have mended a test
        release(api, name)
    released = {name: nbformat.read(notebook_in(folder / "release", name), 4) for name in names}
    rows = []
    for number, file in enumerate(files, 1):
        try:
            row = grade_file(api, folder, file, released)
            outcome = f"{row['score']} of {row['out of']}. {row['note']}"
        except (ValueError, OSError) as error:
            outcome = f"Not graded: {error}."
            row = {"note": outcome}
        print(f"{number}/{len(files)} {file!r}: {outcome}", flush=True)
        rows.append({"file": file} | row)
    write_grades(rows, folder / "grades.csv")
    return rows


def grade_file(api: NbGraderAPI, folder: Path, file: str, released: dict[str, NotebookNode]) -> Row:
    notebook, student = read_upload(folder / file), student_id(file)
    name = which_set(notebook, released)
    submitted, autograded, feedback = (
        notebook_in(folder / stage / student, name)
        for stage in ("submitted", "autograded", "feedback")
    )
    inputs = folder / file, notebook_in(folder / "source", name), folder / CONFIG
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not (stamp := autograded.with_name(f".{digest}")).exists():
        mend(notebook, released[name])
        submitted.parent.mkdir(parents=True, exist_ok=True)
        nbformat.write(notebook, submitted)
        require(api.autograde(name, student), "it could not be run")
        stamp.touch()
    require(api.generate_feedback(name, student), "its feedback could not be written")
    outputs = (o for cell in nbformat.read(autograded, 4).cells for o in cell.get("outputs", []))
    notes = [f"A cell {output.evalue}." for output in outputs if output.get("ename") == "Stopped"]
    return scores(api, name, student) | {
        "note": " ".join(dict.fromkeys(notes)),
        "feedback": feedback.with_suffix(".html").relative_to(folder).as_posix(),
    }


def scores(api: NbGraderAPI, name: str, student: str) -> Row:
    """The gradebook's figures, which include any mark that was changed by hand."""
    with api.gradebook as gradebook:
        submission = gradebook.find_submission(name, student)
        points: Counter[str] = Counter()
        for mark in submission.notebooks[0].grades:
            points[problem_of(mark.name)] += mark.score
        figures = {"score": submission.score, "out of": submission.max_score, **points}
    return {"set": name} | {column: f"{figure:g}" for column, figure in figures.items()}


def write_grades(rows: list[Row], path: Path) -> None:
    """Every file's name starts with uploads/, so no spreadsheet takes it for a formula."""
    first, last = ["file", "set", "score", "out of"], ["note", "feedback"]
    problems = sorted({column for row in rows for column in row} - {*first, *last})
    text = io.StringIO()
    writer = csv.DictWriter(text, first + problems + last)
    writer.writeheader()
    writer.writerows(rows)
    ours = path.with_name(f".{path.name}")  # as last written, to tell whether it has been edited
    if path.exists() and not (ours.exists() and ours.read_bytes() == path.read_bytes()):
        names = (path.with_stem(f"{path.stem}-edited-{number}") for number in itertools.count(1))
        print(f"Your edited table is now {path.rename(next(n for n in names if not n.exists()))}.")
    for copy in path, ours:  # with a byte order mark, which Excel needs to read the names
        copy.write_bytes(text.getvalue().encode("utf-8-sig", "backslashreplace"))
