"""The shipped sets' way through nbgrader, with the commands that a teacher types."""

import json
import os
import re
import shutil
import stat

import pytest
from own_sets import cell_of, grades, needs_nbgrader, teach, version, write

from authoring import ROOT
from teaching.problem_sets import SOURCES

pytestmark = needs_nbgrader
SET, ODD = "problems_04", "=Zoë O'Neil [late]_12/answers (1).ipynb.txt"


def answered(folder, problems="1234"):
    """The students' version, with the teacher's answers to these problems."""
    notebook, source = version(folder, "release", SET), version(folder, "source", SET)
    for ours, theirs in zip(source.cells, notebook.cells, strict=True):
        if re.match(f"04-[{problems}]-answer", ours.id):
            theirs.source = ours.source
    return notebook


def points(row):
    return [float(row[column]) for column in ["score", *(f"problem {n}" for n in "1234")]]


@pytest.fixture(scope="module")
def new_class(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teaching") / "mön cours"
    result = teach("setup", folder)
    assert result.returncode == 0 and not result.stderr, result.stderr
    return folder


@pytest.fixture
def folder(new_class, tmp_path):
    return shutil.copytree(new_class, tmp_path / "class")


@pytest.mark.parametrize("name", SOURCES)
def test_students_get_no_solution_and_no_hidden_test(new_class, name):
    ours, theirs = (version(new_class, stage, name).cells for stage in ("source", "release"))
    for teachers, students in zip(ours, theirs, strict=True):
        secret = re.search(r"### BEGIN [A-Z ]+\n(.*?)### END", teachers.source, re.DOTALL)
        marks = teachers.metadata.nbgrader
        assert bool(secret) == (marks.solution or marks.grade)
        assert "###" not in students.source and not students.get("outputs")
        if secret:
            lines = {line.strip() for line in secret[1].splitlines()} - {""}
            assert not lines & {line.strip() for line in students.source.splitlines()}
    assert [path.name for path in (new_class / "release" / name).iterdir()] == [f"{name}.ipynb"]


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_only_the_teacher_can_read_a_new_class(new_class):
    assert stat.S_IMODE(new_class.stat().st_mode) == 0o700


def test_a_whole_round(folder):
    perfect, messy, partly = answered(folder), answered(folder), answered(folder, "12")
    cell_of(partly, "04-1-answer-2").source = "fatal_alpha_bar = 0.8"
    cell_of(partly, "04-3-tests-1").source = "pass"  # grading uses the teacher's tests
    cell_of(partly, "04-3-answer-1").source = "def blend(*given): expect(1, 2)"
    # Right answers, in a notebook that another editor has had its way with.
    noisy = cell_of(messy, "04-2-answer-1")
    noisy.source = noisy.source.replace("    return", "    torch.tensor(snr)  # warns\n    return")
    messy.cells.append(cell_of(messy, "04-1-tests-1"))
    messy.cells.remove(cell_of(messy, "04-3-tests-1"))
    messy.cells.remove(cell_of(messy, "04-4-given-2"))
    messy.metadata.kernelspec.name = "conda-env-mine"

    uploads = folder / "uploads"
    blank = version(folder, "release", SET)
    for name, notebook in dict(perfect=perfect, blank=blank, partly=partly).items():
        write(notebook, uploads / f"{name}.ipynb")
    (uploads / ODD).parent.mkdir()
    (uploads / ODD).write_text(json.dumps(messy, indent=1), "utf-8-sig", newline="\r\n")
    (uploads / "cut.ipynb").write_bytes((uploads / "perfect.ipynb").read_bytes()[:999])
    (uploads / "essay.pdf").write_bytes(b"%PDF-1.7\n\xe2\xe3")
    (uploads / "list.json").write_text("[1, 2]")
    (uploads / ".DS_Store").touch()
    shutil.copy(ROOT / "notebooks/playground.ipynb", uploads)

    rows = grades(folder)
    assert points(rows["blank.ipynb"]) == [0, 0, 0, 0, 0]
    assert points(rows["perfect.ipynb"]) == points(rows.pop(ODD)) == [20, 5, 5, 5, 5]
    assert points(rows["partly.ipynb"]) == [8, 3, 5, 0, 0]
    assert {file: row["note"][:26] for file, row in rows.items()} == {
        "blank.ipynb": "",
        "perfect.ipynb": "",
        "partly.ipynb": "",
        "cut.ipynb": "Not graded: not a notebook",
        "essay.pdf": "Not graded: not a notebook",
        "list.json": "Not graded: not a notebook",
        "playground.ipynb": "Not graded: not one of the",
    }
    assert rows["cut.ipynb"]["score"] == ""
    feedback = (folder / rows["partly.ipynb"]["feedback"]).read_text(encoding="utf-8")
    assert "8.0 / 20.0" in feedback and "you give 1.0, and not 2.0" in feedback


def test_setting_up_again_keeps_the_teachers_version(folder):
    source = version(folder, "source", SET)
    cell_of(source, "04-2-tests-1").metadata.nbgrader.points += 2
    write(source, folder / "source" / SET / f"{SET}.ipynb")
    assert teach("setup", folder).returncode == 0 and version(folder, "source", SET) == source
    text = "".join(cell.source for cell in version(folder, "release", SET).cells)
    assert "4 problems, 22 points." in text and re.search(r"## 2\..*\(7 points\)", text)
    assert not list(folder.glob("*-edited-*"))


def test_mistakes_get_one_line(folder, tmp_path):
    for words, message in [
        (["grade", folder], "nothing to grade"),
        (["grade", tmp_path / "nowhere"], "run `teach setup` first"),
        (["open", tmp_path], "run `teach setup` first"),
        (["setup", folder / "gradebook.db"], "gradebook.db"),
        (["setup", tmp_path / "class [b]"], "a path with no ["),
    ]:
        result = teach(*words)
        (line,) = result.stderr.splitlines()
        assert result.returncode == 1 and line.startswith("error: ") and message in line
