"""run.py, with the commands that it would start recorded instead."""

import ctypes
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from runpy import run_path

import pytest

from authoring import ROOT
from diffusion_lib.cli import parser

TEACHING = ["venv --clear", "pip install", "ipykernel install"]


class Laptop:
    def __init__(self, folder):
        for name in "run.py", "requirements.txt", "pyproject.toml":
            shutil.copy(ROOT / name, folder)
        self.script = run_path(str(folder / "run.py"))
        self.online, self.has_pip = True, False
        self.commands, self.made_by = [], None

    def call(self, command, **options):
        words = " ".join(command[1:])
        if words.startswith("-m venv"):
            python = Path(self.script["python"](Path(command[-1])))
            python.parent.mkdir(parents=True, exist_ok=True)
            python.touch()
            self.has_pip, self.made_by = True, sys.version
        if "sys.version_info <" in words:
            return int(self.made_by.startswith("3.11"))
        if words.startswith("-c import sys"):
            return int(ascii(self.made_by) not in words)
        if words in ("-m pip --version", "-c "):
            return int("pip" in words and not self.has_pip)
        self.commands.append(command)
        self.options = options
        self.started.append(" ".join(command[2:4]))
        return int("pip install" in words and not self.online)

    def run(self, *words):
        self.started = []
        self.script["main"](list(words))
        return self.started


@pytest.fixture
def laptop(tmp_path, monkeypatch):
    laptop = Laptop(tmp_path)
    monkeypatch.setattr(subprocess, "call", laptop.call)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)
    return laptop


def test_only_the_first_run_installs(laptop):
    assert laptop.run() == ["venv --clear", "pip install", "diffusion_lib start"]
    assert laptop.run("test") == ["pip install", *TEACHING, "pytest -n"]
    laptop.online = False
    assert laptop.run() + laptop.run("test") == ["diffusion_lib start", "pytest -n"]
    assert laptop.run("website") + laptop.run("teach", "grade") == ["website", "teaching grade"]


def test_nbgrader_stays_out_of_the_learners_environment(laptop, tmp_path):
    laptop.run()
    assert laptop.run("teach", "setup") == [*TEACHING, "teaching setup"]
    (command,) = (
        command for command in laptop.commands if any(w.startswith("nbgrader") for w in command)
    )
    assert Path(command[0]).is_relative_to(tmp_path / ".venv-teaching")
    assert laptop.run("website") == ["pip install", "website"]


def test_new_requirements_are_installed_into_the_same_environment(laptop, tmp_path):
    laptop.run()
    (tmp_path / "requirements.txt").write_text("more")
    assert laptop.run("doctor") == ["pip install", "diffusion_lib doctor"]


def test_an_interrupted_install_recovers(laptop, tmp_path):
    laptop.online = False
    with pytest.raises(SystemExit, match="No network"):
        laptop.run()
    packages = tmp_path / ".venv/lib/python3.15/site-packages"
    for name in "half-1.dist-info/METADATA", "whole-1.dist-info/INSTALLER":
        (packages / name).parent.mkdir(parents=True)
        (packages / name).touch()
    laptop.online = True
    assert laptop.run() == ["pip install", "diffusion_lib start"]
    assert [path.name for path in packages.iterdir()] == ["whole-1.dist-info"]


def test_an_environment_of_too_old_a_python_is_made_again_though_it_has_torch(laptop, tmp_path):
    laptop.run()
    laptop.made_by = "3.11.7"
    (tmp_path / ".venv/lib/python3.11/site-packages/torch-2.14.1.dist-info").mkdir(parents=True)
    (tmp_path / "requirements.txt").write_text("the next release's")
    assert laptop.run("doctor") == ["venv --clear", "pip install", "diffusion_lib doctor"]


def test_an_old_python_is_told_so(laptop, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as stop:
        patch.setattr(sys, "version_info", (3, 10, 0))
        laptop.run()
    assert "3.15 or later" in str(stop.value) and laptop.started == []


@pytest.mark.parametrize(("has_torch", "remade"), [(False, ["venv --clear"]), (True, [])])
def test_another_python_mends_an_install_that_found_no_torch(
    has_torch, remade, laptop, tmp_path, monkeypatch
):
    laptop.online = False
    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="ARM64 Python"):
        patch.setattr(sys, "version", "3.13.1 [MSC v.1942 64 bit (ARM64)]")
        laptop.run()
    if has_torch:
        (info := tmp_path / ".venv/Lib/site-packages/torch-2.11.0.dist-info").mkdir(parents=True)
        (info / "INSTALLER").touch()
    laptop.online = True
    assert laptop.run() == [*remade, "pip install", "diffusion_lib start"]


def test_windows_without_the_cpp_runtime_is_told_so_before_the_download(laptop, monkeypatch):
    def missing(name):
        raise FileNotFoundError(name)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(ctypes, "CDLL", missing)
        with pytest.raises(SystemExit, match="vc_redist.x64.exe"):
            laptop.run()
        assert laptop.started == []
        patch.setattr(ctypes, "CDLL", lambda name: None)
        assert laptop.run()[-1] == "diffusion_lib start"


@pytest.mark.parametrize(
    ("line", "folder"),
    [
        ("", None),
        ("start", None),
        ("start --fresh 03", None),
        ("start --fresh=03 --copy-only", None),
        ("start --copy-only --fre 03", None),
        ("start -- --port 8890", None),
        ("start mine", "mine"),
        ("start mine --fresh 03 -- --port 8890", "mine"),
        ("start --fresh 03 mine", "mine"),
        ("start --copy-only my-course", "my-course"),
    ],
)
def test_start_uses_the_courses_own_folder_unless_one_is_named(line, folder, laptop, tmp_path):
    laptop.run(*line.split())
    words = laptop.commands[-1][3:]
    options = parser().parse_args(words[: words.index("--")] if "--" in words else words)
    assert options.folder == (Path(folder) if folder else tmp_path / "my-course")
    assert set(line.split()) <= set(words)


def test_teach_uses_the_courses_own_class_unless_one_is_named_or_is_here(
    laptop, tmp_path, monkeypatch
):
    def passed_on(line):
        laptop.run("teach", *line.split())
        return laptop.commands[-1][3:]

    (here := tmp_path / "here").mkdir()
    monkeypatch.chdir(here)
    own = str(tmp_path / "my-class")
    assert passed_on("grade") == ["grade", own]
    assert passed_on("open -- --port 8890") == ["open", own, "--", "--port", "8890"]
    assert passed_on("setup autumn") == ["setup", "autumn"] and "cwd" not in laptop.options
    (here / "my-class").mkdir()
    assert passed_on("grade") == ["grade"]
