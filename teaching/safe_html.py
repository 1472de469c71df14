"""A cell's Markdown as HTML that runs nothing, and needs no network for formulas or pictures."""

import base64
import html
import mimetypes
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import nh3
from jinja2 import pass_context
from math_core import LatexError, LatexToMathML
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from teaching.ledger import files_in

MATHML = {
    *("math", "menclose", "merror", "mfrac", "mi", "mmultiscripts", "mn", "mo", "mover"),
    *("mpadded", "mphantom", "mprescripts", "mroot", "mrow", "mspace", "msqrt", "mstyle", "msub"),
    *("msubsup", "msup", "mtable", "mtd", "mtext", "mtr", "munder", "munderover"),
}
MATHML_ATTRIBUTES = {
    *("accent", "accentunder", "depth", "display", "displaystyle", "form", "height", "largeop"),
    *("linethickness", "lspace", "mathvariant", "maxsize", "minsize", "movablelimits", "notation"),
    *("rspace", "scriptlevel", "stretchy", "style", "symmetric", "voffset", "width"),
}
TAGS = nh3.ALLOWED_TAGS | MATHML
ATTRIBUTES = nh3.ALLOWED_ATTRIBUTES | dict.fromkeys(MATHML, MATHML_ATTRIBUTES)
STYLES = {"color", "justify-items", "padding-left", "padding-right", "text-align", "width"}
# `<` is text unless it opens a comment, or a tag that we allow: `a<b and c>d` is no tag.
ATTRIBUTE = r"""\s+([\w-]+\s*=\s*("[^"]*"|'[^']*'|[^\s>"']+)|open)"""
NOT_A_TAG = re.compile(rf"<(?!!--|/?({'|'.join(TAGS)})({ATTRIBUTE})*\s*/?>)", re.IGNORECASE)
FORMULAS = LatexToMathML(allow_unreliable_rendering=True)


class Renderer(IPythonRenderer):
    """Jupyter's Markdown, with formulas as MathML. What cannot be converted is shown as typed."""

    def formula(self, latex: str, displayed: bool) -> str:
        try:
            return FORMULAS.convert_with_local_state(latex, displaystyle=displayed)
        except LatexError:
            return f"<code>{html.escape(latex)}</code>"

    def inline_math(self, body: str) -> str:
        return self.formula(body, displayed=False)

    def block_math(self, body: str) -> str:
        return self.formula(body, displayed=True)

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")

    def image(self, text: str, url: str, title: str | None = None) -> str:
        alt = html.escape(html.unescape(nh3.clean(text, tags=set())) or url[:80])
        return f'<img src="{html.escape(url)}" alt="{alt}">'


def picture(address: str, attachments: Mapping[str, Any], folder: Path | None) -> str | None:
    """A picture that was pasted into the cell or lies in `folder`, as a data: URL; else None."""
    if address.startswith("data:image/"):
        return address
    name = unquote(address)
    if name.startswith("attachment:"):
        forms = attachments.get(name.removeprefix("attachment:"), {})
        kinds = (kind for kind in forms if kind.startswith("image/"))
        return next((f"data:{kind};base64,{forms[kind]}" for kind in kinds), None)
    kind = mimetypes.guess_type(name)[0] or ""
    if folder and kind.startswith("image/") and folder / name in files_in(folder):
        return f"data:{kind};base64,{base64.b64encode((folder / name).read_bytes()).decode()}"
    return None


def clean(markup: str, attachments: Mapping[str, Any], folder: Path | None) -> str:
    """Keep harmless tags, show the others as text, and embed the pictures."""

    def attribute(tag: str, name: str, value: str) -> str | None:
        if name == "src":
            return picture(value, attachments, folder)
        return None if value.lstrip().lower().startswith("data:") else value

    return nh3.clean(
        NOT_A_TAG.sub("&lt;", markup),
        tags=TAGS,
        attributes=ATTRIBUTES,
        attribute_filter=attribute,
        filter_style_properties=STYLES,
        url_schemes={"attachment", "data", "http", "https", "mailto"},
    )


def markdown(source: str, attachments: Mapping[str, Any], folder: Path) -> str:
    """Render a Markdown cell that has these pasted pictures, of a notebook in `folder`."""
    renderer = Renderer(escape=False, exclude_anchor_links=True)
    return clean(MarkdownWithMath(renderer=renderer).render(source), attachments, folder)


@pass_context
def markdown2html(context: Any, source: str) -> str:
    """`markdown`, in place of nbconvert's filter of this name."""
    attachments = context.get("cell", {}).get("attachments", {})
    return markdown(source, attachments, Path(context["resources"]["metadata"]["path"]))


def clean_html(output: str | bytes) -> str:
    """A cell's HTML output, less its scripts and styles. It too replaces nbconvert's filter."""
    markup = output.decode() if isinstance(output, bytes) else str(output)
    return clean(re.sub(r"(?s)<(style|script)\b.*?</\1>", "", markup), {}, None)
