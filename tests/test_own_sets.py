"""A teacher's own sets through `teach grade`: marks by hand, changes of mind, and feedback."""

import base64
import io
import os
import shutil
import signal
import stat
import subprocess
import tarfile
import time

import pytest
from bs4 import BeautifulSoup
from jupyterlab_driver import CHROMIUM, needs_chromium
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from own_sets import (
    OPTIONS,
    PYTHON,
    RIGHT,
    TEACH,
    TEST,
    WRONG,
    cell_of,
    grades,
    mark_by_hand,
    marked,
    needs_nbgrader,
    paper,
    quiz,
    table,
    teach,
    version,
    write,
)
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from authoring import ROOT

pytestmark = needs_nbgrader
UNMARKED = "Not marked yet, and counted as 0: problem 2."
OUTDATED = "Marked by hand before the paper, its name or its test changed: problem 2."
FOR_EVER = """
def double(x):
    while True:
        try:
            while True:
                print("still thinking")
        except KeyboardInterrupt:
            pass
"""
ESSAY = r"""
$$\begin{aligned} \bar\alpha_t &= \prod_s \alpha_s \\ x &\sim \mathcal N(0, 1) \end{aligned}$$
so a<b and c>d, <b>really</b>. $\text{<script>alert(1)</script>}$ $\nonsense$

<script>document.title = "ran"</script>

<img src="x" onerror="document.title = 'ran'"> [link](javascript:alert(1)) ![](../../secret.png)
"""


def png(width):
    Image.new("RGB", (width, 20), "teal").save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def paste(cell, width, markup="![photo](attachment:my%20photo.png)"):
    cell.source += f"\n\n{markup}"
    cell.attachments = {"my photo.png": {"image/png": base64.b64encode(png(width)).decode()}}


def save(source, folder, name="quiz"):
    write(source, folder / "source" / name / "quiz.ipynb")


def scores(rows):
    return {file: (row["score"], row["note"]) for file, row in rows.items()}


@pytest.fixture(scope="module")
def marked_class(tmp_path_factory):
    """Ann's paper is right, and has 2.5 by hand. `twin` is the quiz with another hidden test."""
    folder = tmp_path_factory.mktemp("class")
    shutil.copy(ROOT / "teaching/nbgrader_config.py", folder)
    twin = quiz()
    cell_of(twin, "test").source = TEST.replace("double(12345) == 24690", "double(-1) == 2")
    save(quiz(), folder), save(twin, folder, "twin")
    unstamped = quiz()
    cell_of(unstamped, "test").source = ""
    write(unstamped, folder / "uploads/ann.ipynb")
    assert "it could be quiz or twin" in grades(folder)["ann.ipynb"]["note"]
    write(paper(folder, code=RIGHT, essay="Because."), folder / "uploads/ann.ipynb")
    assert scores(grades(folder)) == {"ann.ipynb": ("4", UNMARKED)}
    mark_by_hand(folder, "ann", "essay", 2.5)
    return folder


@pytest.fixture
def folder(marked_class, tmp_path):
    return shutil.copytree(marked_class, tmp_path / "class")


def test_a_copied_set_is_graded_as_itself_and_one_fault_stops_only_its_set(folder):
    answer = "def double(x):\n    return 2 * abs(x)"
    write(paper(folder, "twin", code=answer), folder / "uploads/bo/quiz.ipynb")
    write(paper(folder, code=WRONG), folder / "uploads/cy.ipynb")
    handout, source = version(folder, "release"), quiz()
    source.cells.append(marked(new_code_cell("assert True"), "afterthought", 1))
    save(source, folder)
    (folder / "source/cut").mkdir()
    (folder / "source/cut/cut.ipynb").write_text("{")
    write(quiz(), folder / "source/stray.ipynb")

    result, rows = teach("grade", folder), table(folder)
    cut, changed, stray = result.stderr.splitlines()
    assert result.returncode == 1 and "source/cut" in cut and "move it into a folder" in stray
    assert "(afterthought) was added" in changed and "Undo that" in changed
    assert version(folder, "release") == handout
    assert [rows["bo/quiz.ipynb"][key] for key in ("set", "score", "note")] == ["twin", "4", ""]
    assert rows["ann.ipynb"]["score"] == "6.5" and "afterthought" in rows["ann.ipynb"]["note"]
    assert rows["cy.ipynb"]["score"] == "" and "afterthought" in rows["cy.ipynb"]["note"]


def test_marks_follow_a_file_and_are_questioned_when_it_changes(folder):
    (late := folder / "uploads/late").mkdir()
    (folder / "uploads/ann.ipynb").rename(late / "ann.ipynb")
    assert scores(grades(folder)) == {"late/ann.ipynb": ("6.5", "")}
    assert [path.name[:8] for path in folder.glob("feedback/*")] == ["late-ann"]

    write(paper(folder, code=WRONG, essay="On second thoughts…"), late / "ann.ipynb")
    for _ in range(2):
        assert scores(grades(folder)) == {"late/ann.ipynb": ("2.5", OUTDATED)}
    mark_by_hand(folder, "late-ann", "essay", 2.5)  # what Resolve does
    assert scores(grades(folder)) == {"late/ann.ipynb": ("2.5", "")}

    (late / "ann.ipynb").rename(late / "bo.ipynb")  # is this Ann's, or a copy of it?
    assert scores(grades(folder)) == {"late/bo.ipynb": ("2.5", OUTDATED)}
    (late / "bo.ipynb").rename(late / "bo.txt").write_text("")
    row = grades(folder)["late/bo.ipynb"]
    assert row["score"] == "2.5" and "no longer in uploads/" in row["note"]


def test_grading_again_does_only_what_changed_and_loses_nothing(folder):
    (autograded,) = folder.glob("autograded/*/*/*.ipynb")
    (page,) = folder.glob("feedback/*/*/*")
    written = autograded.stat().st_mtime_ns
    (folder / "grades.csv").write_text("my own marks")
    (folder / "grades.csv").chmod(0o600)
    write(paper(folder, title="My own title"), folder / "release/quiz/quiz.ipynb")
    extras = [page.with_name("scan.pdf"), folder / "release/quiz/hints.pdf"]
    for path in extras:
        path.write_text("mine")
    assert scores(grades(folder)) == {"ann.ipynb": ("6.5", "")}
    assert autograded.stat().st_mtime_ns == written
    assert [path.read_text() for path in extras] == ["mine", "mine"]
    assert "My own title" in (folder / "quiz-edited-1.ipynb").read_text("utf-8")
    assert (folder / "grades-edited-1.csv").read_text() == "my own marks"
    if os.name != "nt":
        assert {stat.S_IMODE(path.stat().st_mode) for path in folder.glob("grades*.csv")} == {0o600}

    source = quiz()  # a stricter hidden test leaves the mark for the essay in no doubt
    cell_of(source, "test").source = TEST.replace("### END", "assert False\n### END")
    save(source, folder)
    assert scores(grades(folder)) == {"ann.ipynb": ("2.5", "")}
    assert len(list(folder.glob("*-edited-*"))) == 2


def test_helpers_and_points_may_change_after_grading_has_begun(folder):
    source = quiz()
    source.cells[1:1] = [marked(new_code_cell("two = 2"), "helper"), new_code_cell("four = 4")]
    cell_of(source, "test").source = "assert double(two) == four"
    cell_of(source, "essay").metadata.nbgrader.points = 2
    save(source, folder)
    row = grades(folder)["ann.ipynb"]
    assert (row["score"], row["out of"]) == ("6.5", "6")
    for note in "`two = 2`", "`four = 4`", OUTDATED, "Marked above its points: problem 2":
        assert note in row["note"]
    text = "".join(cell.source for cell in version(folder, "release").cells)
    assert "2 problems, 6 points" in text and "Derive (2 points)" in text


def test_a_doubtful_score_says_why(folder):
    config, uploads = folder / "nbgrader_config.py", folder / "uploads"
    config.write_text(config.read_text("utf-8").replace("timeout = 60", "timeout = 6"), "utf-8")
    quitter = paper(folder, code="import os\ndef double(x): os._exit(1)")
    leaver, beside = paper(folder, code=RIGHT), paper(folder, code="import not_installed")
    leaver.cells.insert(1, new_code_cell("exit()"))
    beside.cells.append(new_markdown_cell("My derivation: ![](scan.jpg)"))
    endless = paper(folder, code=FOR_EVER)
    for name, notebook in dict(
        endless=endless, quitter=quitter, leaver=leaver, beside=beside
    ).items():
        write(notebook, uploads / f"{name}.ipynb")
    shutil.copy(uploads / "ann.ipynb", uploads / "ann (1).ipynb")
    rows = scores(grades(folder))
    score, note = rows.pop("beside.ipynb")
    assert score == "0" and all(
        word in note for word in ("Left blank", "not_installed", "scan.jpg")
    )
    assert rows == {
        "ann.ipynb": ("6.5", "The same work is in: uploads/ann (1).ipynb."),
        "ann (1).ipynb": ("4", f"The same work is in: uploads/ann.ipynb. {UNMARKED}"),
        "endless.ipynb": ("0", "A cell ran for more than 6 s."),
        "quitter.ipynb": ("0", "A cell ended the kernel."),
        "leaver.ipynb": ("4", "A cell ended the kernel."),
    }


@needs_chromium
def test_a_feedback_page_shows_pictures_and_formulas_and_no_secret(folder):
    student = paper(folder, code=WRONG, essay=ESSAY)
    paste(cell_of(student, "essay"), 31)
    shown = "from IPython.display import HTML\nHTML('<img src=x onerror=alert(1)>')"
    student.cells += [new_code_cell(shown), new_markdown_cell("![gone](attachment:gone.png)")]
    write(student, folder / "uploads/Анна 王_77_assignsubmission_file/quiz.ipynb")
    source = quiz()  # the figures come after the handout
    paste(cell_of(source, "first"), 32, '<img src="attachment:my photo.png" width="200">')
    paste(cell_of(source, "essay"), 33)  # the solution's
    source.cells.append(new_markdown_cell("![figure](figure.png)"))
    save(source, folder)
    (folder / "source/quiz/figure.png").write_bytes(png(34))
    (folder / "secret.png").write_bytes(png(35))

    (row,) = (row for file, row in grades(folder).items() if "Анна" in file)
    path = folder / row["feedback"]
    assert row["score"] == "0" and "Анна-王" in row["feedback"]
    assert list(path.parent.iterdir()) == [path]
    assert not cell_of(version(folder, "release"), "essay").get("attachments")
    text = path.read_text(encoding="utf-8")
    for secret in "12345", "24690", "HIDDEN", "x + x", "symmetry", "<script", 'href="javascript':
        assert secret not in text
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM).new_page(offline=True)
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()] and "Анна 王" in page.title()
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert sorted(filter(None, widths)) == [31, 32, 34]
        expect(page.locator("[onerror]")).to_have_count(0)
        expect(page.locator("math[display=block] mtr")).to_have_count(2)
        for words in "<script>document", "a<b and c>d", "A hidden test failed", "not marked yet":
            expect(page.locator("body")).to_contain_text(words)


def test_the_formgraders_pages_run_nothing_of_a_students(tmp_path):
    notebook = quiz()
    cell_of(notebook, "essay").source = ESSAY
    paste(cell_of(notebook, "essay"), 31)
    shown = new_output("display_data", {"text/html": "<img src=x onerror=alert(1)>"})
    cell_of(notebook, "code").outputs = [shown]
    write(notebook, tmp_path / "quiz.ipynb")
    settings = ROOT / "teaching/formgrader/nbgrader_config.py"
    command = [PYTHON, "-m", "nbconvert", "--config", settings, "--to", "html", "--stdout"]
    html = subprocess.check_output(
        [*command, "--template", "classic", tmp_path / "quiz.ipynb"], **OPTIONS
    )
    body = BeautifulSoup(html, "html.parser").body
    assert not body.select("script, [onerror]") and "<script>document" in body.text
    assert body.select("math") and body.select('img[src^="data:image/png"]')


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_a_second_run_is_refused_and_ctrl_c_is_not_held_against_the_student(folder, tmp_path):
    notebook, begun = paper(folder, code=RIGHT), tmp_path / "begun"
    once = f"import pathlib, time\nif not (f := pathlib.Path({str(begun)!r})).exists():\n"
    notebook.cells.insert(1, new_code_cell(once + "    f.touch()\n    time.sleep(50)"))
    write(notebook, folder / "uploads/a.ipynb")
    before = (folder / "grades.csv").read_bytes()
    with subprocess.Popen(
        [*TEACH, "grade", folder],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # CI may be ignoring it
        **OPTIONS,
    ) as grading:
        while not begun.exists() and grading.poll() is None:
            time.sleep(0.1)
        second = teach("grade", folder)
        grading.send_signal(signal.SIGINT)
        assert "Stopped." in grading.communicate()[1]
    assert second.returncode == 1 and "another run is at work" in second.stderr
    assert (folder / "grades.csv").read_bytes() == before
    assert scores(grades(folder)) == {"a.ipynb": ("4", ""), "ann.ipynb": ("6.5", "")}


def test_a_class_made_by_release_0_2_0_keeps_its_marks(tmp_path):
    """The archive is `quiz` as problems_01, with two papers marked by hand. Never make it again."""
    with tarfile.open(ROOT / "tests/released/class.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "uploads/late").mkdir()
    (tmp_path / "uploads/bo.ipynb").rename(tmp_path / "uploads/late/bo.ipynb")
    rows = grades(tmp_path)
    assert scores(rows) == {"late/bo.ipynb": ("3", ""), "Анна.ipynb": ("6.5", "")}
    pages = sorted(path for path in tmp_path.glob("feedback/**/*") if path.is_file())
    assert pages == sorted(tmp_path / row["feedback"] for row in rows.values())
    assert all("24690" not in path.read_text("utf-8") for path in pages)
    assert "Анна" in rows["Анна.ipynb"]["feedback"] and not list(tmp_path.glob("*-edited-*"))
