"""The learner's own copy of the lessons, which no update touches."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from diffusion_lib.runtime.files import unused, write_atomically

PACKAGE = Path(__file__).parents[1]
# A wheel holds the notebooks inside the package. In the course's folder they lie beside it.
LESSONS = PACKAGE / "lessons" if (PACKAGE / "lessons").is_dir() else PACKAGE.parent / "notebooks"
FIRST = "00_start_here.ipynb"


def lessons() -> list[Path]:
    if not (LESSONS / FIRST).exists():
        raise ValueError(f"{LESSONS / FIRST} is missing: install the course again")
    return sorted(LESSONS.glob("*.ipynb"))


def find_lesson(name: str) -> Path:
    """The lesson called 3, 03, 03_ddim or 03_ddim.ipynb."""
    wanted = name.zfill(2) if name.isdigit() else name.lower()
    numbers = {lesson: lesson.stem.split("_")[0] for lesson in lessons()}
    for lesson, number in numbers.items():
        if wanted in (number.lower(), lesson.stem.lower(), lesson.name.lower()):
            return lesson
    raise ValueError(f"no lesson {name!r}; choose from {', '.join(numbers.values())}")


def copy_trusted(lesson: Path, copy: Path) -> Path:
    """Jupyter runs the scripts of a trusted notebook, so its scrubbers work on opening."""
    with NotebookNotary() as notary:
        notary.sign(nbformat.read(lesson, as_version=4))
    write_atomically(copy, lesson.read_bytes())
    return copy


def make_working_copy(folder: Path) -> list[Path]:
    """Add the lessons that the folder lacks."""
    lacking = [lesson for lesson in lessons() if not os.path.lexists(folder / lesson.name)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    return [copy_trusted(lesson, folder / lesson.name) for lesson in lacking]


def fresh_copy(lesson: Path, folder: Path) -> Path:
    """Another copy beside the learner's own, under a name that replaces nothing."""
    return copy_trusted(lesson, unused(folder / lesson.name))


def open_in_jupyterlab(notebook: Path, options: list[str]) -> int:
    """Serve the notebook's folder until JupyterLab is shut down."""
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for JupyterLab
    settings = [
        f"--LabApp.default_url=/lab/tree/{notebook.name}",
        f"--ServerApp.root_dir={notebook.parent.resolve()}",
    ]
    return subprocess.call([sys.executable, "-m", "jupyterlab", *settings, *options])
