"""Source code and tables, as notebook output."""

import html
import inspect
from collections.abc import Callable, Mapping, Sequence

from IPython.display import HTML, Markdown

from diffusion_lib.course.results import Sweep


def source(*functions: Callable[..., object]) -> Markdown:
    """The library's own code, so that a lesson cannot disagree with it."""
    return Markdown("```python\n" + "\n\n".join(map(inspect.getsource, functions)) + "```")


def table(columns: Sequence[str], rows: Mapping[str, Sequence[object]]) -> HTML:
    """Named rows of text or numbers. The first column heads the names."""

    def cell(tag: str, value: object) -> str:
        text = value if isinstance(value, str) else f"{value:.3g}"
        return f"<{tag}>{html.escape(text)}</{tag}>"

    head = "".join(cell("th", name) for name in columns)
    body = "".join(
        f"<tr>{cell('th', name)}{''.join(cell('td', value) for value in values)}</tr>"
        for name, values in rows.items()
    )
    return HTML(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")


def scores(sweep: Sweep, real: Sweep, only: Sequence[str] = ()) -> HTML:
    """A recorded comparison: the mean over seeds and the range, with real digits last."""
    rows = {
        str(name): [
            f"{distance.mean():.1f} ({distance.min():.1f} to {distance.max():.1f})",
            f"{accuracy.mean():.1%} ({accuracy.min():.1%} to {accuracy.max():.1%})",
        ]
        for part in (sweep, real)
        for name, distance, accuracy in zip(
            part.settings, part.distance, part.accuracy, strict=True
        )
        if part is real or not only or name in only
    }
    return table(["recorded", "Fréchet distance", "accuracy"], rows)
