"""The slides' sources: for each lesson, a title and then one formula or picture to a screen."""

import html
from pathlib import Path

from authoring.notebooks import SOURCES
from authoring.screens import Screen, equations, screens, title_of
from diffusion_lib.show.board import NO_KERNEL

KEYS = "← → turn the page · ↑ ↓ scrub · Enter plays · F fills the screen"


def stacked(formula: str) -> str:
    """Equations that stand side by side in the lesson get a line each, and so larger type."""
    return r"\begin{gathered}" + r"\\[0.8em]".join(equations(formula)) + r"\end{gathered}"


def slide(screen: Screen) -> str:
    content = (
        screen.picture.replace(NO_KERNEL, "") or rf"\[{html.escape(stacked(screen.formula))}\]"
    )
    swipe = " data-prevent-swipe" if "dl-scrubber" in content else ""  # a finger is for the slider
    stage = f'<div class="stage"{swipe}><div>{content}</div></div>'
    return f"## {screen.title}\n\n```{{raw}} html\n{stage}\n```\n"


def write(folder: Path) -> None:
    for source in SOURCES:
        if slides := [slide(screen) for screen in screens(source)]:
            deck = "\n".join([f"---\norphan: true\n---\n# {title_of(source)}\n\n{KEYS}\n", *slides])
            (folder / f"{source.stem}.md").write_text(deck, encoding="utf-8")
    index = '# Slides\n\n<a href="../slides.html">Choose a lesson</a>'
    (folder / "index.md").write_text(index, encoding="utf-8")
