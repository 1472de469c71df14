"""docs/cheat-sheet.md, from the key formulas of the lessons."""

import re

from authoring import ROOT
from authoring.notebooks import SOURCES
from authoring.screens import screens

PATH = ROOT / "docs" / "cheat-sheet.md"
HEAD = r"""<!-- Written by `python -m authoring cheat-sheet`. Change the lessons, and not this page. -->

# Cheat sheet

A hat marks an estimate, and a prime the level where a step lands. $\alpha = 1-\beta$; $z$ is fresh noise.
The [glossary](glossary.md) has the words, and [lesson 00](../notebooks/00_start_here.ipynb) the papers' symbols.

| lesson | what | formula |
|---|---|---|
"""


def for_a_table(formula: str) -> str:
    """Markdown takes a backslash before punctuation for its own."""
    formula = re.sub(r"\\[,;!]", " ", formula).replace(r"\|", r"\Vert ")
    return " ".join(formula.split())


def page() -> str:
    rows = [
        f"| [{source.stem[:2]}](../notebooks/{source.stem}.ipynb) | {screen.title} "
        f"| ${for_a_table(screen.formula)}$ |\n"
        for source in SOURCES
        for screen in screens(source)
        if screen.key
    ]
    return HEAD + "".join(rows)


def rebuild(prefixes: tuple[str, ...]) -> None:
    PATH.write_bytes(page().encode())
