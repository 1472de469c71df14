"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import diffusion_lib

PACKAGE = Path(diffusion_lib.__file__).parent
FRONT = {"cli", "doctor", "course", "show", "working_copy", "__main__", "__init__"}
MATHEMATICS = {path.stem for path in PACKAGE.glob("*.py")} - FRONT
MAY_IMPORT = {
    "runtime": set(),
    "data": {"runtime", *MATHEMATICS},
    "models": {"runtime", "data", *MATHEMATICS},
    "trainer": {"runtime", "data", "models", *MATHEMATICS},
    **dict.fromkeys(MATHEMATICS, MATHEMATICS),
}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "write imports in full"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, part, *_ = f"{prefix}{alias.name}.__init__".split(".")
                if package == "diffusion_lib":
                    yield part


def part_of(path):
    return path.relative_to(PACKAGE).parts[0].removesuffix(".py")


@pytest.mark.parametrize("part", sorted({part_of(path) for path in PACKAGE.rglob("*.py")} - FRONT))
def test_a_part_imports_only_what_lies_beneath_it(part):
    files = [path for path in PACKAGE.rglob("*.py") if part_of(path) == part]
    assert {name for path in files for name in imported_parts(path)} <= {part, *MAY_IMPORT[part]}
