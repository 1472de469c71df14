"""A class's folder, in nbgrader's layout, with one more folder for what students upload."""

import logging
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.apps import NbGraderAPI
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import compute_checksum, temp_attrs
from traitlets.config import Config, PyFileConfigLoader

from diffusion_lib.runtime.files import write_atomically
from teaching import handouts
from teaching.cells import role
from teaching.feedback import FeedbackPage
from teaching.ledger import Ledger, alone_in
from teaching.problem_sets import SOURCES, teachers_version
from teaching.safe_html import clean_html, markdown2html

CONFIG = "nbgrader_config.py"
GLOB_CHARACTERS = set("[*?")  # nbgrader takes every path for a pattern


def course_settings() -> Config:
    """What every class gets, from `teach` and from the Formgrader's buttons alike."""
    config = Config()
    config.GenerateAssignment.preprocessors = handouts.steps()
    config.GenerateFeedback.exporter_class = FeedbackPage
    config.HTMLExporter.sanitize_html = True  # this and the next are for the Formgrader's pages
    config.HTMLExporter.filters = {"markdown2html": markdown2html, "clean_html": clean_html}
    return config


def check_is_class(folder: Path) -> None:
    if not (folder / CONFIG).is_file():
        raise ValueError(f"{folder} is not a class's folder: run `teach setup` first")
    check_path(folder)


def check_path(folder: Path) -> None:
    if GLOB_CHARACTERS & set(str(folder.resolve())):
        raise ValueError(f"nbgrader cannot use {folder.resolve()}: choose a path with no [, * or ?")


def require(result: dict[str, Any]) -> None:
    """Raise the first cause of a failure that nbgrader reports. It even catches Ctrl-C."""
    if result.get("error", "").endswith("KeyboardInterrupt\n"):
        raise KeyboardInterrupt
    if not result["success"]:
        report = result.get("log", "") + result["error"]
        cause = re.search(r"^\s*(?:\w+\.)*\w*(?:Error|Exception): \s*(.+)", report, re.MULTILINE)
        raise ValueError((cause[1] if cause else report.splitlines()[-1]).rstrip("."))


def written_earlier(folder: Path) -> dict[Path, bytes]:
    """What `teach` wrote in a folder that has no ledger, such as one made by release 0.2.0."""
    paths = [*filter(is_as_released, folder.glob("release/*/*.ipynb"))]
    for pattern in "feedback/*/*/*.html", "feedback/*/*/.*", "submitted/*/*/*.ipynb":
        paths += filter(Path.is_file, folder.glob(pattern))
    contents = {path: path.read_bytes() for path in paths}
    if (last_table := folder / ".grades.csv").exists():
        contents[folder / "grades.csv"] = last_table.read_bytes()
    return contents


def is_as_released(path: Path) -> bool:
    try:
        cells = nbformat.read(path, as_version=4).cells
        return all(role(cell)["checksum"] == compute_checksum(cell) for cell in cells)
    except ValueError, KeyError:
        return False


class ClassFolder:
    """A class's folder that no other `teach` is working in. `working_in` gives one."""

    def __init__(self, path: Path) -> None:
        config = course_settings()
        try:
            config.merge(PyFileConfigLoader(CONFIG, str(path)).load_config())
        except Exception as error:  # it is the teacher's own code
            raise ValueError(f"mend {path / CONFIG}: {error}") from None
        config.NbGraderAPI.log_level = "ERROR"
        logging.getLogger("alembic").setLevel(logging.ERROR)
        self.api = NbGraderAPI(CourseDirectory(config=config), config=config)
        self.api.log.propagate = False  # `require` reports for it
        self.path, self.ledger = path, Ledger(path, partial(written_earlier, path))
        self.gradebook = self.api.gradebook  # each `with` on it sees what nbgrader last wrote

    def generate(self, stage: str, part: Path, call: Callable[[], dict[str, Any]]) -> None:
        """Have nbgrader write stage/part elsewhere first, since it begins by deleting it."""
        with tempfile.TemporaryDirectory() as drafts:
            with temp_attrs(self.api.coursedir, **{f"{stage}_directory": drafts}):
                require(call())
            self.ledger.mirror(drafts / part, self.path / stage / part)

    def write_feedback(self, name: str, student: str) -> None:
        with temp_attrs(self.api.coursedir, ignore=["*"]):  # not the files that the tests left
            write = partial(self.api.generate_feedback, name, student)
            self.generate("feedback", Path(student, name), write)

    def release(self, name: str) -> None:
        """Write the handout of source/NAME, and remember its hidden tests."""
        if GLOB_CHARACTERS & set(name):
            raise ValueError("give it a name with no [, * or ?")
        notebooks = {path.stem for path in (self.path / "source" / name).glob("*.ipynb")}
        with self.gradebook as gradebook:
            begun = [a for a in gradebook.assignments if a.name == name and a.submissions]
            before = {notebook.name for assignment in begun for notebook in assignment.notebooks}
        if begun and notebooks != before:
            raise ValueError(
                f"a notebook ({', '.join(sorted(notebooks ^ before))}) was added, renamed or "
                "removed after grading began. Undo that, and give a new set a folder of its own"
            )
        self.generate("release", Path(name), partial(self.api.generate_assignment, name))

    def release_all(self) -> dict[str, str]:
        """Release every set in source/. Return the reason for each that had to be refused."""
        source, refused = self.path / "source", {}
        for name in sorted({path.parent.name for path in source.glob("[!.]*/*.ipynb")}):
            try:
                self.release(name)
            except (ValueError, OSError) as error:
                refused[name] = f"source/{name} was not released: {error}"
        wrappers = self.api.config.IncludeHeaderFooter.values()
        for path in sorted(source.glob("[!.]*.ipynb")):
            if not any(str(wrapper).endswith(path.name) for wrapper in wrappers):
                remedy = f"move it into a folder, source/{path.stem}"
                refused[path.name] = f"source/{path.name} was not released: {remedy}"
        return refused


@contextmanager
def working_in(folder: Path) -> Iterator[ClassFolder]:
    check_is_class(folder)
    with alone_in(folder):
        yield ClassFolder(folder)


def set_up(folder: Path) -> dict[str, str]:
    """Add what the folder lacks, and `release_all`. Nothing of the teacher's is replaced."""
    check_path(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)  # it will hold solutions and marks
    (folder / "uploads").mkdir(exist_ok=True)
    if not (folder / CONFIG).exists():
        write_atomically(folder / CONFIG, Path(__file__).with_name(CONFIG).read_bytes())
    with working_in(folder) as class_folder:
        for name, source in SOURCES.items():
            if not any((destination := folder / "source" / name).glob("*.ipynb")):
                destination.mkdir(parents=True, exist_ok=True)
                text = nbformat.writes(teachers_version(source))
                write_atomically(destination / f"{name}.ipynb", text.encode(), overwrite=False)
        return class_folder.release_all()
