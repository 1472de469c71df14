"""The learner's own copy of the lessons, which no update touches."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import nbformat
from nbformat.sign import NotebookNotary

from diffusion_lib.runtime.files import Exists, write_atomically, write_numbered

PACKAGE = Path(__file__).parent
# A wheel holds the notebooks inside the package. In the course's folder they lie beside it.
LESSONS = PACKAGE / "lessons" if (PACKAGE / "lessons").is_dir() else PACKAGE.parent / "notebooks"
FIRST = "00_start_here.ipynb"
# JupyterLab's own interval is two minutes, and it does not save when it is shut down. Any
# shorter, and on a busy machine one save overtakes another, which it reports as a conflict.
AUTOSAVE = {"@jupyterlab/docmanager-extension:plugin": {"autosaveInterval": 5}}
# The offer of Jupyter's news would cover a small screen's sliders.
NO_NEWS = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}}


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


def trusted(lesson: Path) -> bytes:
    """The lesson's bytes, signed: Jupyter then runs its scripts, so scrubbers work on opening."""
    with NotebookNotary() as notary:
        notary.sign(nbformat.read(lesson, as_version=4))
    return lesson.read_bytes()


def make_working_copy(folder: Path) -> list[Path]:
    """Add the lessons that the folder lacks, and return their paths."""
    lacking = [lesson for lesson in lessons() if not os.path.lexists(folder / lesson.name)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ValueError(f"cannot make the folder {folder}: {error.strerror}") from None
    added = []
    for lesson in lacking:
        with suppress(Exists):  # another program has just made it
            write_atomically(folder / lesson.name, trusted(lesson), overwrite=False)
            added.append(folder / lesson.name)
    return added


def fresh_copy(lesson: Path, folder: Path) -> Path:
    """Another copy beside the learner's own, under a name that replaces nothing."""
    return write_numbered(folder / lesson.name, trusted(lesson))


def write_default_settings(folder: Path) -> None:
    """This installation's defaults for JupyterLab, and ours, which every other setting outranks."""
    from jupyterlab.commands import get_app_dir

    with suppress(FileNotFoundError):
        shutil.copytree(Path(get_app_dir(), "settings"), folder, dirs_exist_ok=True)
    (folder / "overrides.d").mkdir(exist_ok=True)
    ours = json.dumps(AUTOSAVE | NO_NEWS)
    (folder / "overrides.d" / "0-course.json").write_text(ours, encoding="utf-8")


def open_in_jupyterlab(notebook: Path, options: list[str]) -> int:
    """Serve the notebook's folder until JupyterLab is shut down, and return its exit status."""
    with tempfile.TemporaryDirectory() as defaults:
        write_default_settings(Path(defaults))
        settings = [
            f"--LabApp.default_url=/lab/tree/{notebook.name}",
            f"--LabApp.app_settings_dir={defaults}",
            f"--ServerApp.root_dir={notebook.parent.resolve()}",
        ]
        signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl-C is for JupyterLab
        return subprocess.call([sys.executable, "-m", "jupyterlab", *settings, *options])
