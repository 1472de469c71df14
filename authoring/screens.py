"""The formulas and pictures that a lesson's source marks for the projector.

`# %% slides=["Title"]` marks a code cell's picture. A Markdown cell takes one title for each of its
$$formulas$$, or "" to leave one out. A title that starts with "* " is on the cheat sheet too.
"""

import re
from pathlib import Path
from typing import NamedTuple

import jupytext
import nbformat

from authoring.notebooks import built_path


class Screen(NamedTuple):
    title: str
    formula: str = ""  # in TeX
    picture: str = ""  # in HTML
    key: bool = False


def equations(formula: str) -> list[str]:
    """Those that stand side by side in one formula."""
    return re.split(r",\s*\\q?quad", formula)


def title_of(source: Path) -> str:
    return str(jupytext.read(source, fmt="py:percent").cells[0].source.split("\n")[0].lstrip("# "))


def screens(source: Path) -> list[Screen]:
    found = []
    built = nbformat.read(built_path(source), as_version=4).cells
    for cell, run in zip(jupytext.read(source, fmt="py:percent").cells, built, strict=True):
        if not (titles := cell.metadata.get("slides")):
            continue
        if cell.cell_type == "markdown":
            formulas = re.findall(r"\$\$(.*?)[.,]?\$\$", cell.source, re.DOTALL)
            parts = [{"formula": " ".join(formula.split())} for formula in formulas]
        else:
            shown = [output.get("data", {}).get("text/html") for output in run.outputs]
            parts = [{"picture": html} for html in shown if html]
        if len(parts) != len(titles):
            raise ValueError(f"{source.name}: {len(parts)} things to show for the titles {titles}")
        for title, part in zip(titles, parts, strict=True):
            if title:
                found.append(Screen(title.removeprefix("* "), key=title.startswith("* "), **part))
    return found
