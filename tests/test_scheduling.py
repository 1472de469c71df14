"""The rules of scheduling.py, on a small suite in a folder of its own."""

import shutil
import subprocess
import sys

import nbformat
import pytest
import scheduling
from nbformat.v4 import new_code_cell, new_notebook

SUITE = """
import os, subprocess, sys
import pytest

def helper(): subprocess.run([sys.executable, "-c", ""])

@pytest.fixture(scope="module")
def shared():
    open("set-up-once", "x").close()

@pytest.fixture
def started(): helper()

def test_plain(): assert os.environ["OMP_NUM_THREADS"] == "1"
def test_through_a_helper(): helper()
def test_through_a_fixture(started): pass

@pytest.mark.parametrize("n", range(6))
def test_shared(shared, n): pass

@pytest.mark.slow
def test_marked(): pass
"""


@pytest.fixture
def run_suite(tmp_path, monkeypatch):
    shutil.copy(scheduling.__file__, tmp_path)
    (tmp_path / "test_suite.py").write_text(SUITE)
    cells = [new_code_cell(f"x{n + 1} = x{n}") for n in range(6)]
    nbformat.write(new_notebook(cells=[new_code_cell("x0 = 0"), *cells]), tmp_path / "cells.ipynb")
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    command = [
        sys.executable,
        *["-m", "pytest", "-v", "-p", "scheduling", "--nbval-lax", "--nbval-current-env"],
    ]
    return lambda *options: (
        subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True).stdout
    )


def test_quick_leaves_out_what_is_marked_or_starts_a_process(run_suite):
    report = run_suite("--quick", "--collect-only")
    assert "test_plain" in report and "1/17 tests collected" in report


def test_workers_have_one_thread_and_split_no_notebook_or_shared_fixture(run_suite):
    assert " 17 passed" in run_suite("-n", "2", "--dist", "loadgroup")
