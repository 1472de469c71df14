"""Two runs of Sphinx: one for the pages, and one for the slides."""

import sys
import tempfile
from pathlib import Path

from sphinx.cmd.build import build_main

from website import pages, slides

HERE = Path(__file__).parent


def build(site: Path) -> None:
    """Any warning, such as a broken link, fails the build."""
    for builder, write, out in (
        ("html", pages.write, site),
        ("revealjs", slides.write, site / "slides"),
    ):
        with tempfile.TemporaryDirectory() as scratch:
            sources = Path(scratch, "sources")
            sources.mkdir()
            write(sources)
            folders = ["-c", HERE, "-d", Path(scratch, "cache", "trees"), sources, out]
            if build_main(["-q", "-W", "-b", builder, *map(str, folders)]):
                sys.exit("error: the website was not built; Sphinx's reasons are above")
