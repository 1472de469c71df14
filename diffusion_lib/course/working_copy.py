"""The learner's own copy of the lessons, which `git pull` never touches."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from diffusion_lib.models.files import write_atomically

LESSONS = Path(__file__).parents[2] / "notebooks"
FIRST = "00_start_here.ipynb"


def make_working_copy(folder: Path) -> list[Path]:
    """Add the lessons that the folder lacks, trusted so that their scrubbers work on opening."""
    if not (LESSONS / FIRST).exists():
        raise ValueError("the lessons come with the course's folder: run `python3 run.py` in there")
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    added = []
    with NotebookNotary() as notary:
        for lesson in sorted(LESSONS.glob("*.ipynb")):
            if not os.path.lexists(copy := folder / lesson.name):
                notary.sign(nbformat.read(lesson, as_version=4))
                write_atomically(copy, lesson.read_bytes())
                added.append(copy)
    return added


def open_in_jupyterlab(folder: Path, options: list[str]) -> int:
    """Serve the folder until JupyterLab is shut down."""
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for JupyterLab
    command = [sys.executable, "-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{FIRST}"]
    return subprocess.call([*command, f"--ServerApp.root_dir={folder.resolve()}", *options])
