"""The page that goes back to a student: their work and marks, and nothing of the hidden tests."""

import base64
import html
import itertools
import re
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import nbformat
from nbconvert.exporters import Exporter
from nbconvert.filters import strip_ansi
from nbformat import NotebookNode
from nbgrader.api import Gradebook

from teaching.cells import grade_id, is_graded, is_teachers, problems, role
from teaching.papers import Paper, is_unmarked
from teaching.safe_html import clean_html, markdown

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
)


def output_html(output: NotebookNode, folder: Path) -> str:
    """What a cell printed, drew or raised."""
    forms = output.get("data", {})
    for kind in "image/png", "image/jpeg", "image/svg+xml":
        if content := forms.get(kind):
            encoded = base64.b64encode(content.encode()).decode() if "svg" in kind else content
            return f'<img alt="output" src="data:{kind};base64,{html.escape(encoded)}">'
    if text := forms.get("text/markdown") or forms.get("text/latex"):
        return markdown(text, {}, folder)
    if markup := forms.get("text/html"):
        return clean_html(markup)
    if output.output_type == "error":
        text = f"{output.ename}: {output.evalue}"
    else:
        text = output.get("text") or forms.get("text/plain", "")
    return f'<pre class="output">{html.escape(strip_ansi(text))}</pre>'


def verdict(test: NotebookNode, visible: str) -> list[NotebookNode]:
    """The outputs that may be shown of a test cell of which the student has seen only `visible`.

    What a hidden test prints or raises would give away its inputs and its answer.
    """
    pairs = zip(test.source.splitlines(), visible.splitlines(), strict=False)
    shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
    for error in (output for output in test.outputs if output.output_type == "error"):
        line = re.search(r"Cell In\[\d+\], line (\d+)", strip_ansi("\n".join(error.traceback)))
        if error.ename == "Stopped" or (line and int(line[1]) <= shared):
            return [error]
        return [nbformat.v4.new_output("stream", text=f"A hidden test failed: {error.ename}.")]
    return []


class FeedbackPage(Exporter):
    """nbgrader's exporter for feedback. It is given the autograded notebook, marks filled in."""

    def _file_extension_default(self) -> str:
        return ".html"

    def from_notebook_node(self, nb: NotebookNode, resources: Any = None, **kw: Any) -> Any:
        notebook, resources = super().from_notebook_node(nb, resources, **kw)
        names, root = resources["nbgrader"], Path(self.parent.coursedir.root)  # type: ignore[union-attr]
        folder = root / "release" / names["assignment"]
        handout = nbformat.read(folder / f"{names['notebook']}.ipynb", as_version=4)
        handed_out = {grade_id(cell): cell.source for cell in handout.cells}
        for cell in filter(is_teachers, notebook.cells):
            visible = handed_out.get(grade_id(cell), "")
            if cell.cell_type == "code" and cell.source != visible:
                cell.outputs = verdict(cell, visible)
            cell.source = visible
        paper = Paper(root, names["student"], names["assignment"], names["notebook"])
        with Gradebook(names["db_url"]) as gradebook:
            unmarked = {mark.name for mark in paper.marks(gradebook) if is_unmarked(mark)}
            record = paper.record(gradebook)
        page = TEMPLATES.get_template("feedback.html").render(
            names=names,
            author=record.file.removeprefix("uploads/"),
            cells=notebook.cells,
            problem_of=problems(handout),
            unmarked=unmarked,
            role=role,
            is_graded=is_graded,
            # Only files that were handed out are embedded.
            markdown=partial(markdown, folder=folder),
            output_html=partial(output_html, folder=folder),
        )
        return page.encode(errors="replace").decode(), resources
