"""Reading what students hand in. None of this needs nbgrader."""

import json
import re

import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from own_sets import cell_of, quiz, write

from teaching.cells import digest, grade_id, problems, restate_points
from teaching.mending import mend
from teaching.uploads import possible_sets, read_upload, same_author, student_id, uploaded, work_in

COURSE = "CS 4780 Deep Generative Models, Autumn term-Problem set 4 (v-prediction)-1234567"
ATTEMPT = "Problem set 4_jsmith_attempt_2026-10-05-23-58-01"


@pytest.fixture
def handed_in(tmp_path):
    def handed_in(notebook):
        write(notebook, tmp_path / "upload.ipynb")
        return read_upload(tmp_path / "upload.ipynb")

    return handed_in


def stamped(notebook, name="quiz/quiz"):
    for cell in notebook.cells:
        cell.metadata.handout = {"set": name, "text": digest(cell.source)}
    return notebook


def test_no_two_files_share_a_student():
    files = ["a b.ipynb", "a-b.ipynb", "a/b.ipynb", "王", "李", "?", "Jos\udce9", "../*"]
    ids = {student_id(f"uploads/{file}") for file in files}
    assert len(ids) == len(files) and all(re.fullmatch(r"\w[\w-]*", name) for name in ids)


@pytest.mark.parametrize("name", ["Анна Иванова", "王小明", "José Núñez", "प्रिया शर्मा"])
@pytest.mark.parametrize(
    "path",
    [
        "{}.ipynb",
        COURSE + "/{}_7654321_assignsubmission_file_/problems_04.ipynb",
        COURSE + "/{}_7654321_assignsubmission_file_/" + "моё решение " * 10 + ".ipynb",
        COURSE + "_{}_attempt_2026-10-05-23-58-01_problems_04.ipynb",
        COURSE + "/{}/homework/problems_04.ipynb",
    ],
)
def test_a_students_folder_has_their_name(name, path):
    student = student_id("uploads/" + path.format(name))
    assert name.replace(" ", "-") in student and len(student.encode()) < 255


def test_litter_and_receipts_are_passed_over_and_nothing_else(tmp_path):
    kept = [f"{ATTEMPT}_quiz.ipynb", "Set 4_nofile_attempt_2026-10-05-23-58-01.txt", ".mine.ipynb"]
    litter = [
        f"{ATTEMPT}.txt",
        "._a.ipynb",
        ".ipynb_checkpoints/a.ipynb",
        "__MACOSX/a",
        ".DS_Store",
    ]
    for name in kept + litter:
        (path := tmp_path / "uploads" / name).parent.mkdir(exist_ok=True)
        path.touch()
    assert uploaded(tmp_path) == sorted(f"uploads/{name}" for name in kept)
    with pytest.raises(ValueError, match="receipt"):
        read_upload(tmp_path / "uploads" / kept[1])


@pytest.mark.parametrize(
    ("file", "other", "same"),
    [
        ("ann.ipynb", "late/ann (1).ipynb", True),
        (f"{ATTEMPT}_a.ipynb", f"{ATTEMPT[:-1]}9_b.ipynb", True),
        ("Ann_1_assignsubmission_file/a.ipynb", "Ann_1_assignsubmission_file/b.ipynb", True),
        ("ann.ipynb", "joann.ipynb", False),
        ("ann/quiz.ipynb", "bo/quiz.ipynb", False),
        ("student-1.ipynb", "student-2.ipynb", False),
    ],
)
def test_one_students_files_are_recognised(file, other, same):
    assert same_author(f"uploads/{file}", f"uploads/{other}") == same


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_again_holds_the_same_work(tmp_path, handed_in, encoding):
    notebook = quiz()
    before = work_in(handed_in(notebook))
    cell_of(notebook, "code").execution_count = 7
    notebook.cells.append(new_code_cell())
    (path := tmp_path / "again").write_text(
        json.dumps(notebook, indent=2), encoding, newline="\r\n"
    )
    assert work_in(read_upload(path)) == before
    cell_of(notebook, "essay").attachments = {"a.png": {"image/png": "AAAA"}}
    assert work_in(handed_in(notebook)) != before


def test_a_set_is_known_by_its_stamp_or_else_by_its_text_or_its_folder(handed_in):
    reworded = quiz()
    cell_of(reworded, "first").source += " Mind the sign."
    versions = {"quiz/quiz": [quiz()], "twin/quiz": [quiz()], "resit/quiz": [reworded]}

    def sets(notebook, file="uploads/a.ipynb"):
        return possible_sets(handed_in(notebook), file, versions)

    assert sets(stamped(quiz(), "twin/quiz"), "uploads/quiz.ipynb") == ["twin/quiz"]
    assert sets(reworded, "uploads/quiz.ipynb") == ["resit/quiz"]
    assert sets(quiz(), "uploads/twin/a.ipynb") == ["twin/quiz"]
    assert sets(quiz()) == ["quiz/quiz", "twin/quiz"]


@pytest.mark.parametrize(
    ("students", "teachers", "graded_with", "noted"),
    [
        ("n = 1", "n = 1", ["n = 1"], False),
        ("n = 5", "n = 1", ["n = 5"], False),
        ("n = 1", "n = 2", ["n = 2"], True),
        ("n = 5", "n = 2", ["n = 5", "n = 2"], True),
        (None, "n = 1", ["n = 1"], True),
    ],
)
def test_an_unlocked_cell_that_either_side_changed(
    handed_in, students, teachers, graded_with, noted
):
    upload, handout = quiz(), quiz()
    upload.cells.insert(1, new_code_cell("n = 1", id="helper"))
    handout.cells.insert(1, new_code_cell(teachers, id="helper"))
    stamped(upload).cells[1].source = students
    if students is None:
        del upload.cells[1]
    mended, notes = mend(handed_in(upload), stamped(handout))
    assert [cell.source for cell in mended.cells[1:-5]] == graded_with
    assert bool(notes) == noted


def test_a_photo_in_place_of_code_is_kept_and_a_lost_answer_is_noted(handed_in):
    upload = stamped(quiz())
    photo = {"a.png": {"image/png": "AAAA"}}
    metadata = cell_of(upload, "code").metadata
    upload.cells[2] = new_markdown_cell(
        "![](attachment:a.png)", attachments=photo, metadata=metadata
    )
    upload.cells.remove(cell_of(upload, "essay"))
    mended, notes = mend(handed_in(upload), stamped(quiz()))
    assert mended.cells[2].attachments == photo and mended.cells[3].cell_type == "code"
    assert list(filter(None, map(grade_id, mended.cells))) == list(map(grade_id, quiz().cells))
    assert notes == ["It lacks the cell for an answer to problem 2."]


@pytest.mark.parametrize(
    ("heading", "restated", "column"),
    [
        ("## 2. Derive (9 points)", "## 2. Derive (3 points)", "problem 2"),
        ("## Bonus (9 points)", "## Bonus (9 points)", "essay"),
        ("## 1.1 Derive (9 points)", "## 1.1 Derive (9 points)", "essay"),
        ("## 1. Again (3 points)", "## 1. Again (3 points)", "problem 1"),
    ],
)
def test_only_a_numbered_heading_has_its_points_restated(heading, restated, column):
    notebook = quiz()
    cell_of(notebook, "second").source = heading
    restate_points(notebook)
    assert cell_of(notebook, "second").source == restated and problems(notebook)["essay"] == column
    assert "(4 points)" in cell_of(notebook, "first").source


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "it is empty"), (b'{\n"cells": [,', "line 2"), (b"PK\x03\x04\xff", "unpack it")],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "a.ipynb").write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_upload(path)
