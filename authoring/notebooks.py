"""From a lesson's source to its notebook, with outputs. It never goes the other way."""

import tempfile
import time
from pathlib import Path

import jupytext
import nbformat
from nbclient import NotebookClient
from nbformat import NotebookNode

from authoring import ROOT

SOURCES = sorted((ROOT / "notebooks" / "src").glob("*.py"))
WIDGET = "application/vnd.jupyter.widget-view+json"
METADATA = {  # nothing of jupytext's, so that a learner's copy is paired with nothing
    "kernelspec": {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"},
    "language_info": {"name": "python"},
}


def built_path(source: Path) -> Path:
    return source.parents[1] / f"{source.stem}.ipynb"


def read_source(source: Path) -> NotebookNode:
    notebook = jupytext.read(source, fmt="py:percent")
    notebook.metadata = nbformat.from_dict(METADATA)
    for index, cell in enumerate(notebook.cells):
        cell.id = f"cell-{index}"
        cell.metadata = {"tags": cell.metadata.tags} if "tags" in cell.metadata else {}
    return notebook


def execute(notebook: NotebookNode) -> NotebookNode:
    """Run All. Widgets are left out, since their kernel is gone; their stills stay."""
    # Some lessons save files. Windows may refuse to delete a folder that a kernel has just left.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
        client.execute(cwd=folder)
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        if "outputs" in cell:
            cell.outputs = [out for out in cell.outputs if WIDGET not in out.get("data", {})]
    return notebook


def rebuild(prefixes: tuple[str, ...]) -> None:
    for source in (source for source in SOURCES if source.name.startswith(prefixes)):
        started, path = time.perf_counter(), built_path(source)
        nbformat.write(execute(read_source(source)), path)
        seconds, megabytes = time.perf_counter() - started, path.stat().st_size / 1e6
        print(f"{path.name}: {seconds:.0f} s, {megabytes:.2f} MB")
