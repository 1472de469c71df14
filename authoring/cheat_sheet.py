"""docs/cheat-sheet.md, from the key formulas of the lessons."""

from authoring import ROOT
from authoring.notebooks import SOURCES
from authoring.screens import equations, screens

PATH = ROOT / "docs" / "cheat-sheet.md"
HEAD = r"""<!-- Written by `python -m authoring cheat-sheet`, from the lessons. -->

# Cheat sheet

A hat marks an estimate, and a prime the level where a step lands. Throughout, $\alpha = 1-\beta$
and $z$ is fresh noise. The [glossary](glossary.md) has the words, and
[lesson 00](../notebooks/00_start_here.ipynb) the papers' symbols.

| lesson | what | formula |
|---|---|---|
"""


def for_a_table(formula: str) -> str:
    """Each equation on its own, so that a row can wrap, with nothing that Markdown unescapes."""
    for theirs, ours in (
        (r"\,", r"\ "),
        (r"\;", r"\ "),
        (r"\!", ""),
        (r"\|", r"\Vert "),
        (r"\boxed", ""),
    ):
        formula = formula.replace(theirs, ours)
    return ", &emsp; ".join(rf"$\displaystyle {part.strip()}$" for part in equations(formula))


def page() -> str:
    rows = [
        f"| [{source.stem[:2]}](../notebooks/{source.stem}.ipynb) | {screen.title} "
        f"| {for_a_table(screen.formula)} |\n"
        for source in SOURCES
        for screen in screens(source)
        if screen.key
    ]
    return HEAD + "".join(rows)


def rebuild(prefixes: tuple[str, ...]) -> None:
    PATH.write_bytes(page().encode())
