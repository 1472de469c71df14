"""A whole round through nbgrader, with the commands that a teacher types."""

import csv
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from importlib.util import find_spec

import nbformat
import pytest
from nbformat.v4 import new_code_cell

from authoring import ROOT
from run import TEACHING, python
from teaching.problem_sets import SOURCES
from teaching.uploads import student_id

PYTHON = sys.executable if find_spec("nbgrader") else python(TEACHING)
pytestmark = pytest.mark.skipif(
    not os.path.exists(PYTHON) and not os.environ.get("CI"), reason="run.py test installs nbgrader"
)
SET, ODD = "problems_04", "uploads/=Zoë O'Neil [late]_12/answers (1).ipynb.txt"
FOR_EVER = """
def min_snr_factor(target, snr, gamma):
    while True:
        try:
            while True:
                print("still thinking")
        except KeyboardInterrupt:
            pass
"""


TEACH = [PYTHON, "-m", "teaching"]
OPTIONS = {"env": os.environ | {"PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}, "encoding": "utf-8"}


def teach(*words):
    return subprocess.run([*TEACH, *words], capture_output=True, **OPTIONS)


def version(folder, stage, name=SET):
    return nbformat.read(folder / stage / name / f"{name}.ipynb", as_version=4)


def cell_of(notebook, name):
    return next(cell for cell in notebook.cells if cell.id == name)


def answered(folder, problems="1234"):
    """The students' version, with the teacher's answers to these problems."""
    notebook = version(folder, "release")
    for ours, theirs in zip(version(folder, "source").cells, notebook.cells, strict=True):
        if re.match(f"04-[{problems}]-answer", ours.id):
            theirs.source = ours.source
    return notebook


def grades(folder):
    result = teach("grade", folder)
    assert result.returncode == 0 and not result.stderr, result.stderr
    with (folder / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        return {row.pop("file"): row for row in csv.DictReader(file)}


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


def test_a_whole_round(folder):
    config = folder / "nbgrader_config.py"
    config.write_text(config.read_text("utf-8").replace("timeout = 60", "timeout = 19"), "utf-8")
    perfect, endless, quitter, messy = (answered(folder) for _ in range(4))
    partly = answered(folder, "12")
    cell_of(partly, "04-1-answer-2").source = "fatal_alpha_bar = 0.8"
    cell_of(partly, "04-3-tests-1").source = "pass"  # grading uses the teacher's tests
    cell_of(endless, "04-2-answer-1").source = FOR_EVER
    quitter.cells.insert(4, new_code_cell("exit()"))
    cell_of(quitter, "04-3-answer-1").source = "import os\ndef blend(*given): os._exit(1)"
    # Right answers, in a notebook that another editor has had its way with.
    noisy = cell_of(messy, "04-2-answer-1")
    noisy.source = noisy.source.replace("    return", "    torch.tensor(snr)  # warns\n    return")
    messy.cells.append(cell_of(messy, "04-1-tests-1"))
    messy.cells.remove(cell_of(messy, "04-3-tests-1"))
    messy.cells.remove(cell_of(messy, "04-4-given-2"))
    messy.metadata.kernelspec.name = "conda-env-mine"

    uploads = folder / "uploads"
    blank = version(folder, "release")
    for name, notebook in dict(
        perfect=perfect, blank=blank, partly=partly, endless=endless, quitter=quitter
    ).items():
        nbformat.write(notebook, uploads / f"{name}.ipynb")
    (folder / ODD).parent.mkdir()
    (folder / ODD).write_text(json.dumps(messy, indent=1), "utf-8-sig", newline="\r\n")
    (uploads / "cut.ipynb").write_bytes((uploads / "perfect.ipynb").read_bytes()[:999])
    (uploads / "essay.pdf").write_bytes(b"%PDF-1.7\n\xe2\xe3")
    (uploads / "list.json").write_text("[1, 2]")
    (uploads / ".DS_Store").touch()
    shutil.copy(ROOT / "notebooks/playground.ipynb", uploads)

    rows = grades(folder)
    assert points(rows.pop("uploads/blank.ipynb")) == [0, 0, 0, 0, 0]
    assert points(rows["uploads/perfect.ipynb"]) == points(rows.pop(ODD)) == [20, 5, 5, 5, 5]
    assert points(rows["uploads/partly.ipynb"]) == [8, 3, 5, 0, 0]
    assert points(rows["uploads/endless.ipynb"]) == [15, 5, 0, 5, 5]
    assert points(rows["uploads/quitter.ipynb"]) == [15, 5, 5, 0, 5]
    assert {file.removeprefix("uploads/"): row["note"][:26] for file, row in rows.items()} == {
        "perfect.ipynb": "",
        "partly.ipynb": "",
        "endless.ipynb": "A cell ran for more than 1",
        "quitter.ipynb": "A cell ended the kernel.",
        "cut.ipynb": "Not graded: not a notebook",
        "essay.pdf": "Not graded: not a notebook",
        "list.json": "Not graded: not a notebook",
        "playground.ipynb": "Not graded: not one of the",
    }
    assert rows["uploads/cut.ipynb"]["score"] == ""
    feedback = (folder / rows["uploads/partly.ipynb"]["feedback"]).read_text(encoding="utf-8")
    assert "8.0 / 20.0" in feedback and "you give" in feedback


def test_grading_again_does_only_what_changed_and_loses_nothing(folder):
    upload, table = folder / "uploads/a.ipynb", folder / "grades.csv"
    nbformat.write(answered(folder, "1"), upload)
    assert points(grades(folder)["uploads/a.ipynb"])[0] == 5
    (autograded,) = folder.glob("autograded/*/*/*.ipynb")
    written = autograded.stat().st_mtime_ns
    table.write_text("my own marks")
    grades(folder)
    assert autograded.stat().st_mtime_ns == written
    assert [path.read_text() for path in folder.glob("grades-*.csv")] == ["my own marks"]

    nbformat.write(answered(folder, "12"), upload)  # handed in again
    assert points(grades(folder)["uploads/a.ipynb"]) == [10, 5, 5, 0, 0]

    source = version(folder, "source")  # the teacher makes a hidden test stricter
    cell = cell_of(source, "04-2-tests-1")
    cell.source = cell.source.replace("### END", "assert False\n### END")
    nbformat.write(source, folder / "source" / SET / f"{SET}.ipynb")
    assert points(grades(folder)["uploads/a.ipynb"]) == [5, 5, 0, 0, 0]
    assert teach("setup", folder).returncode == 0 and version(folder, "source") == source
    assert len(list(folder.glob("grades-*.csv"))) == 1


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_ctrl_c_stops_the_grading_and_is_not_held_against_the_student(folder, tmp_path):
    notebook, begun = answered(folder), tmp_path / "begun"
    once = f"import pathlib, time\nif not (f := pathlib.Path({str(begun)!r})).exists():\n"
    notebook.cells.insert(1, new_code_cell(once + "    f.touch()\n    time.sleep(50)"))
    nbformat.write(notebook, folder / "uploads/a.ipynb")
    with subprocess.Popen(
        [*TEACH, "grade", folder],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may be ignoring it
        **OPTIONS,
    ) as grading:
        while not begun.exists() and grading.poll() is None:
            time.sleep(0.1)
        grading.send_signal(signal.SIGINT)
        assert "Stopped." in grading.communicate()[1]
    assert not (folder / "grades.csv").exists()
    row = grades(folder)["uploads/a.ipynb"]
    assert (row["score"], row["note"]) == ("20", "")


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


def test_no_two_files_share_a_student():
    files = [
        "uploads/a b.ipynb",
        "uploads/a-b.ipynb",
        "uploads/a/b.ipynb",
        "uploads/王",
        "uploads/李",
    ]
    ids = {student_id(file) for file in files}
    assert len(ids) == len(files) and all(re.fullmatch(r"\w[\w-]*", name) for name in ids)
