"""The website's sources: the README, the manual and the notebooks, in the repository's layout."""

import re
import shutil
from pathlib import Path

import nbformat

from authoring import ROOT
from authoring.notebooks import SOURCES, built_path
from authoring.screens import screens, title_of
from diffusion_lib.show.board import NO_KERNEL
from website.generate import recorded_generator

NOTE = """```{{note}}
Here you can read, and drag the sliders under the pictures. To do the exercises and work the other
controls, [install the course](../docs/installing.md).{slides}
```"""
CONTENTS = {
    "Part I": ["notebooks/0[0-6]*"],
    "Part II": ["notebooks/0[7-9]*", "notebooks/1*", "notebooks/playground"],
    "Appendices": ["notebooks/[AB]*", "docs/cheat-sheet", "docs/glossary"],
    "Teaching": ["docs/teaching", "docs/lesson-plans", "slides", "docs/projects", "docs/classroom"],
    "Manual": [
        *(
            "docs/installing",
            "docs/library",
            "api",
            "docs/training",
            "docs/own-images",
            "docs/bring-your-own",
        ),
        *("docs/performance", "docs/troubleshooting", "docs/authoring", "CHANGELOG"),
    ],
}


def front_page() -> str:
    """The README, with a generator in place of its banner."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    generator = f"```{{raw}} html\n{recorded_generator()}\n```"
    page = re.sub(r"^!\[.*", lambda banner: generator, readme, count=1, flags=re.MULTILINE)
    for caption, entries in CONTENTS.items():
        listed = "\n".join(entries)
        page += f"\n```{{toctree}}\n:caption: {caption}\n:hidden:\n:glob:\n\n{listed}\n```\n"
    return page


def lesson(source: Path, has_slides: bool) -> nbformat.NotebookNode:
    notebook = nbformat.read(built_path(source), as_version=4)
    notebook.metadata.language_info.pygments_lexer = "python"
    link = (
        f' There are <a href="../slides/{source.stem}.html">slides</a> too.' if has_slides else ""
    )
    title, text = notebook.cells[0].source.split("\n", 1)
    notebook.cells[0].source = f"{title}\n\n{NOTE.format(slides=link)}\n{text}"
    for output in (output for cell in notebook.cells for output in cell.get("outputs", [])):
        if html := output.get("data", {}).get("text/html"):
            instead = "<p><em>In JupyterLab, this has controls that rerun the model.</em></p>"
            output.data["text/html"] = html.replace(NO_KERNEL, instead)
    return notebook


def slides_page(sources: list[Path]) -> str:
    links = (f'- <a href="slides/{source.stem}.html">{title_of(source)}</a>' for source in sources)
    return "# Slides\n\n[How to use them](docs/teaching.md#slides).\n\n" + "\n".join(links)


def write(folder: Path) -> None:
    for name in "docs", "figures":
        shutil.copytree(ROOT / name, folder / name)
    for name in "LICENSE", "CHANGELOG.md":
        shutil.copy(ROOT / name, folder)
    shutil.copy(ROOT / "website" / "api.md", folder)
    (credit := folder / "diffusion_lib/assets/mnist/LICENSE.md").parent.mkdir(parents=True)
    text = (ROOT / credit.relative_to(folder)).read_text(encoding="utf-8")
    credit.write_text(f"---\norphan: true\n---\n{text}", encoding="utf-8")

    with_slides = [source for source in SOURCES if screens(source)]
    (folder / "index.md").write_text(front_page(), encoding="utf-8")
    (folder / "slides.md").write_text(slides_page(with_slides), encoding="utf-8")
    (folder / "notebooks").mkdir()
    for source in SOURCES:
        path = folder / "notebooks" / built_path(source).name
        nbformat.write(lesson(source, source in with_slides), path)
