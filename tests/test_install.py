"""The course, installed from a wheel and from a git URL, and used far from its own folder.

Each new environment borrows this one's dependencies, to save installing torch again.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from authoring import ROOT
from authoring.notebooks import SOURCES
from run import python

NEEDED = "pyproject.toml requirements.txt README.md LICENSE diffusion_lib notebooks teaching"
TINY = """
from dataclasses import replace
from diffusion_lib.cli import main
from diffusion_lib.models.recipes import RECIPES

RECIPES["quick"] = replace(RECIPES["quick"], steps=3, widths=(8, 16))
assert main(["train", "--out", "mine.safetensors"]) == 0
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    for name in [*NEEDED.split(), ".gitignore", ".gitattributes"]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    for words in "init", "add .", "-c user.name=test -c user.email= commit --no-gpg-sign -m course":
        run("git", *words.split(), cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    """By way of the source archive, so that both are whole."""
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, clone)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_the_library_and_the_lessons_and_no_solutions(wheel):
    library = (path for path in (ROOT / "diffusion_lib").rglob("*") if path.is_file())
    wanted = {p.relative_to(ROOT).as_posix() for p in library if "__pycache__" not in p.parts}
    wanted |= {f"diffusion_lib/lessons/{path.name}" for path in ROOT.glob("notebooks/*.ipynb")}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == wanted


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_start_sample_and_train_work(origin, clone, wheel, tmp_path):
    venv.create(home := tmp_path / "environment", symlinks=os.name != "nt")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    options = {"cwd": tmp_path, "env": environment | {"JUPYTER_DATA_DIR": str(tmp_path / "data")}}
    packages = run(python(home), "-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
    Path(packages.strip(), "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = "-m pip install --no-index --no-deps --no-build-isolation --ignore-installed"
    address = wheel if origin == "wheel" else f"git+{clone.as_uri()}"
    run(python(home), *install.split(), address, **options)

    command = Path(python(home)).with_name("diffusion-course")
    assert f"{len(SOURCES)} lessons added" in run(command, "start", "--copy-only", **options)
    run(python(home), "-c", TINY, **options)
    for model in "mnist", "mine.safetensors":
        run(command, "sample", "7", "--model", model, "--out", f"7-{model}.png", **options)
        assert (tmp_path / f"7-{model}.png").read_bytes().startswith(b"\x89PNG")

    where = tmp_path / "my-course/where.py"
    where.write_text("import diffusion_lib; print(diffusion_lib.__file__)")
    assert Path(run(python(home), where, **options).strip()).is_relative_to(home)
    nbval = "-m pytest -q --nbval-lax --nbval-current-env my-course/00_start_here.ipynb"
    assert " passed" in run(python(home), *nbval.split(), **options)
