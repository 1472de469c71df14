"""Two runs of Sphinx: one for the pages, and one for the slides."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from sphinx.cmd.build import build_main

from teaching.ledger import Ledger, alone_in, files_in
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


def rebuild(site: Path, build: Callable[[Path], None]) -> None:
    """Build elsewhere and then update `site`, so that a failure leaves it as it was.

    Files that the teacher added stay, and one that they edited is kept beside the site.
    """
    site.mkdir(parents=True, exist_ok=True)
    with alone_in(site.parent), tempfile.TemporaryDirectory() as scratch:
        build(drafts := Path(scratch))

        def built_earlier() -> dict[Path, bytes]:
            paths = (site / path.relative_to(drafts) for path in files_in(drafts))
            return {path: path.read_bytes() for path in paths if path.is_file()}

        Ledger(site.parent, built_earlier).mirror(drafts, site)
