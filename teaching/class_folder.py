"""A class's folder, in nbgrader's layout, with one more folder for what students upload."""

import logging
import shutil
import sys
from pathlib import Path
from typing import Any

import nbformat
from nbgrader.apps import NbGraderAPI
from nbgrader.coursedir import CourseDirectory
from traitlets.config import PyFileConfigLoader

from teaching.problem_sets import SOURCES, teachers_version

CONFIG = "nbgrader_config.py"


def notebook_in(stage: Path, name: str) -> Path:
    return stage / name / f"{name}.ipynb"


def nbgrader_for(folder: Path) -> NbGraderAPI:
    if not (folder / CONFIG).is_file():
        raise ValueError(f"{folder} is not a class's folder: run `teach setup` first")
    config = PyFileConfigLoader(CONFIG, str(folder)).load_config()
    config.NbGraderAPI.log_level = "ERROR"
    logging.getLogger("alembic").setLevel(logging.ERROR)
    return NbGraderAPI(CourseDirectory(config=config), config=config)


def require(result: dict[str, Any], failure: str) -> None:
    """nbgrader's calls report a failure, and do not raise it. They even catch Ctrl-C."""
    if result.get("error", "").endswith("KeyboardInterrupt\n"):
        raise KeyboardInterrupt
    if not result["success"]:
        print(result["log"] or result["error"], file=sys.stderr)
        raise ValueError(f"{failure}; nbgrader's reason is in the terminal")


def release(api: NbGraderAPI, name: str) -> None:
    """Write the students' version from the teacher's, and remember its hidden tests."""
    require(api.generate_assignment(name), f"cannot release source/{name}")


def set_up(folder: Path) -> None:
    """Add what the folder lacks. The teacher's versions and settings are never replaced."""
    if set("[*?") & set(str(folder.resolve())):
        raise ValueError(f"nbgrader cannot use {folder.resolve()}: choose a path with no [, * or ?")
    (folder / "uploads").mkdir(parents=True, exist_ok=True)
    if not (folder / CONFIG).exists():
        shutil.copyfile(Path(__file__).with_name(CONFIG), folder / CONFIG)
    api = nbgrader_for(folder)
    for name, source in SOURCES.items():
        if not (path := notebook_in(folder / "source", name)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(teachers_version(source), path)
        release(api, name)
