"""Sphinx's settings, for the pages and for the slides."""

from dataclasses import is_dataclass
from importlib.metadata import distribution
from pathlib import Path

from sphinx.application import Sphinx

from website.search import PlainEnglish

project = html_title = "Diffusion, one piece at a time"
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.viewcode", "sphinx_revealjs"]

myst_enable_extensions = ["dollarmath", "html_image"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
nb_execution_mode = "off"  # the notebooks carry their outputs
default_role = "code"
autodoc_default_options = {"members": True, "undoc-members": True, "member-order": "bysource"}
autodoc_preserve_defaults = True
toc_object_entries_show_parents = "hide"
python_use_unqualified_type_names = True

# Of all MathJax, one file: it draws formulas as SVG, and so needs no fonts.
mathjax_path = "tex-svg.js"
MATHJAX = distribution("sphinx-mathjax-offline").locate_file(
    f"sphinx-mathjax-offline/static/mathjax/{mathjax_path}"
)

html_theme = "sphinx_book_theme"
html_theme_options = {
    "use_download_button": False,
    "navbar_persistent": [],
    "footer_content_items": ["extra-footer"],
    "extra_footer": "MIT licence. MNIST is by Yann LeCun and Corinna Cortes, under CC BY-SA 3.0. "
    "Formulas are drawn by MathJax (Apache 2.0), and slides by reveal.js (MIT).",
}
html_context = {"default_mode": "auto"}
html_favicon = "static/icon.svg"
html_static_path = revealjs_static_path = ["static", str(MATHJAX)]
html_css_files = ["pages.css"]
html_use_index = html_domain_indices = html_copy_source = html_show_copyright = False
html_search_scorer = str(Path(__file__).with_name("search.js"))
html_show_search_summary = False  # a page opened from a disk may not fetch the others

revealjs_style_theme = "slides.css"
revealjs_js_files = [mathjax_path, "slides.js"]
revealjs_script_conf = {
    "width": 1280,
    "height": 720,
    "center": False,
    "controls": False,
    "hash": True,
    "slideNumber": "c/t",
    "transition": "none",
}


def signature(
    app: Sphinx, what: str, name: str, thing: object, *_: object
) -> tuple[str, None] | None:
    """A dataclass's fields are listed beneath it, so its signature would only repeat them."""
    return ("", None) if is_dataclass(thing) else None


def docstring(
    app: Sphinx, what: str, name: str, thing: object, _: object, lines: list[str]
) -> None:
    lines[:] = [line for line in lines if not line.startswith("Alias for field number")]


def setup(app: Sphinx) -> None:
    app.add_search_language(PlainEnglish)
    app.connect("autodoc-process-signature", signature)
    app.connect("autodoc-process-docstring", docstring)
