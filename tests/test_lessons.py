"""Each lesson: its built notebook is read, and its source is run once, by nbval."""

import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbformat.v4 import new_code_cell
from solutions import HEADING, exercises, prose_around, solve

from authoring import ROOT
from authoring.notebooks import SOURCES, WIDGET, built_path, read_source

TESTS = Path(__file__).parent
each_lesson = pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)


def built(source):
    return nbformat.read(built_path(source), as_version=4)


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def test_every_notebook_has_a_source():
    assert sorted((ROOT / "notebooks").glob("*.ipynb")) == [built_path(s) for s in SOURCES] != []


@each_lesson
def test_source_and_notebook_agree(source):
    def content(notebook):
        return notebook.metadata, [(c.cell_type, c.source, c.metadata) for c in notebook.cells]

    assert content(built(source)) == content(read_source(source)), (
        "run `python -m authoring notebooks`"
    )


@pytest.mark.parametrize(
    "source",
    [source for source in SOURCES if HEADING.search(source.read_text(encoding="utf-8"))],
    ids=lambda source: source.stem,
)
def test_exercises_show_their_depth_and_have_two_hints(source):
    marks = []
    for _, above, below in prose_around(read_source(source)):
        [mark] = HEADING.findall(above)
        marks.append(mark)
        assert re.findall("<summary>(.*)</summary>", below)[:3] == ["Hint 1", "Hint 2", "Solution"]
    depths, paths = map(set, zip(*marks, strict=True))
    assert "core" in paths
    if "01" <= source.stem[:2] <= "14":
        assert depths == {"write", "find", "build"}


@each_lesson
def test_it_reads_completely_with_no_kernel(source):
    notebook = built(source)
    assert built_path(source).stat().st_size <= 1_500_000
    assert not {"widgets", "jupytext"} & set(notebook.metadata)
    for cell in (cell for cell in notebook.cells if cell.cell_type == "code"):
        compile(cell.source, source.name, "exec")  # so no magic, and no shell command
        assert cell.execution_count and not any(o.get("name") == "stderr" for o in cell.outputs)
        assert not any(WIDGET in output.get("data", {}) for output in cell.outputs)
        if re.search(
            r"^(unet and )?show\.(explore|scrubber|replay|figure|digits)\(",
            cell.source,
            re.MULTILINE,
        ):
            data = cell.outputs[-1].data
            assert data["image/png"] and re.search(r' alt="[^"]{20,}"', data["text/html"])
    for cell, _ in exercises(notebook):
        assert "Not answered yet" in printed(cell)
    for link in re.findall(
        r"\]\((?!https:)([^)]+)\)", "".join(cell.source for cell in notebook.cells)
    ):
        assert (ROOT / "notebooks" / link).is_file() and link.endswith(".ipynb")


@each_lesson
def test_solutions_claims_and_controls(source, tmp_path):
    notebook = read_source(source)
    assert solve(notebook) or source.stem == "playground"
    explorers = sum(cell.source.count("show.explore(") for cell in notebook.cells)
    notebook.cells += [
        new_code_cell((TESTS / "claims" / source.name).read_text(encoding="utf-8")),
        new_code_cell((TESTS / "controls.py").read_text(encoding="utf-8")),
        new_code_cell(f"assert work_all() == {explorers}"),
    ]
    nbformat.write(notebook, path := tmp_path / built_path(source).name)
    nbval = "-m pytest -qx --color=no -p no:cacheprovider --nbval-lax --nbval-current-env"
    done = subprocess.run(
        [sys.executable, *nbval.split(), "--nbval-cell-timeout=600", path.name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout + done.stderr
