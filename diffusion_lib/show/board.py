"""What explorers and the playground share: controls that never leave a misleading picture.

Only the browser can say that the kernel has not answered, and only a plain output outlives the
kernel. So a `Pane` is watched by a script, and a `Board` shows a still beside its widget.
"""

import html
import json
import time
from collections.abc import Iterable
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display
from traitlets import Any as AnyTrait

from diffusion_lib.show.pictures import Picture
from diffusion_lib.show.scrubbing import Scrubber

WIDGET = "application/vnd.jupyter.widget-view+json"
NO_KERNEL = "<p><em>To get this picture's controls, choose Run ▸ Run All Cells.</em></p>"
NOTICES = """
<div class="dl-waiting-notice" role="status"><b>Waiting for the kernel:</b> the picture is out of
date. If no cell is running, choose Run ▸ Run All Cells.</div>
<div class="dl-stopped-notice" role="status"><b>These controls have stopped.</b>
To get them back, choose Run ▸ Run All Cells.</div>"""
STYLE = """
.dl-board .widget-inline-hbox { max-width: calc(100% - 4px) }
.dl-board .widget-html-content { min-width: 0; line-height: 1.5 }
.dl-waiting .dl-view, .dl-view.dl-outdated { opacity: 0.35; transition: opacity 0s 0.25s }
.dl-waiting-notice, .dl-stopped-notice { display: none; padding: 3px 8px }
.dl-waiting-notice, .dl-stopped-notice { background: #FFF3CD; color: #222 }
.dl-waiting:not(:has(progress)) .dl-waiting-notice { display: block; animation: dl-late 0.25s }
@keyframes dl-late { from, to { visibility: hidden; height: 0; padding: 0 } }
.dl-board.jupyter-widgets-disconnected .dl-stopped-notice { display: block }
.dl-board.jupyter-widgets-disconnected :is(.dl-waiting-notice, .dl-status) { display: none }
.dl-board.jupyter-widgets-disconnected::before { content: none }
.dl-board .jupyter-widgets-disconnected::before { content: none }
"""
# JupyterLab shows an error in place of a widget whose kernel is gone. The still follows it.
HIDE_DEAD_WIDGET = """<style>
.jp-OutputArea-child:has(+ * .dl-still):not(:has(.dl-board, [data-mime-type])) { display: none }
</style>"""
WATCH = """
const board = this.closest('.dl-board');
if (!board) return void setTimeout(() => this.onload(), 100);
const compare = () => {
  for (const pane of board.querySelectorAll('.dl-pane')) {
    const answer = pane.querySelector('[data-settings]');
    if (!answer) continue;
    const settings = JSON.parse(answer.dataset.settings).map(String);
    const mirrors = [...pane.querySelectorAll('.dl-mirror input')];
    const moved = mirrors.some((mirror, i) => mirror.placeholder != settings[i]);
    pane.classList.toggle('dl-waiting', moved || 'pressed' in answer.dataset);
  }
};
new MutationObserver(compare).observe(board,
  {subtree: true, childList: true, attributeFilter: ['placeholder', 'data-pressed']});
compare();
board.addEventListener('click', ({target}) => {
  const answer = target.closest('.widget-button')?.closest('.dl-pane')
    .querySelector('[data-settings]');
  if (answer) answer.dataset.pressed = '';
});
// To JupyterLab, Down means "next cell" and X means "cut this cell".
board.addEventListener('keydown', event => {
  const runs = event.key == 'Enter' && (event.shiftKey || event.altKey);
  if (!(event.ctrlKey || event.metaKey || runs || event.key == 'Escape')) event.stopPropagation();
});
"""
PIXEL = "data:image/gif;base64,R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def hidden(markup: str = "") -> widgets.HTML:
    return widgets.HTML(markup, layout={"display": "none"})


def row(*children: widgets.Widget) -> widgets.HBox:
    return widgets.HBox(children, layout={"flex_flow": "row wrap"})


class Mirror(widgets.Text):
    """A hidden copy of a control's setting, which the browser keeps with no help from a kernel."""

    placeholder = AnyTrait().tag(sync=True)

    def __init__(self, control: Any) -> None:
        super().__init__(layout={"display": "none"})
        self.control, self.key = control, "index" if control.has_trait("index") else "value"
        self.add_class("dl-mirror")
        widgets.jsdlink((control, self.key), (self, "placeholder"))

    def in_kernel(self) -> Any:
        return self.control.get_state(self.key)[self.key]


class Pane:
    """A view under a status line. It is marked as waiting from a change until `answer`."""

    def __init__(self, depends_on: Iterable[Any], *above: widgets.Widget) -> None:
        self.mirrors, self.receipt = [Mirror(control) for control in depends_on], hidden()
        self.view, self.status = widgets.HTML(), widgets.HTML(layout={"min_height": "22px"})
        self.view.add_class("dl-view")
        self.status.add_class("dl-status")
        parts = [*above, self.status, widgets.HTML(NOTICES), self.view, self.receipt, *self.mirrors]
        self.widget = widgets.VBox(parts, layout={"max_width": "100%"})
        self.widget.add_class("dl-pane")
        self.reported, self.answers = 0.0, 0

    def begin(self) -> None:
        self.status.value, self.reported = "<progress></progress> working", time.monotonic()

    def report(self, fraction: float) -> None:
        if time.monotonic() - self.reported > 0.25:
            self.status.value = f'<progress value="{fraction:.2f}"></progress> working'
            self.reported = time.monotonic()

    def answer(self, status: str) -> None:
        """Show this status, and tell the browser which settings it is the answer to."""
        self.answers += 1  # the answer to a button differs in nothing else
        settings = html.escape(json.dumps([mirror.in_kernel() for mirror in self.mirrors]))
        self.status.value = html.escape(status)
        self.receipt.value = f'<span data-settings="{settings}">{self.answers}</span>'


def failure(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "Stopped. Change a setting to draw again."
    return f"✗ {error}" if type(error) is ValueError else f"✗ {type(error).__name__}: {error}"


class Board:
    """Two outputs: a widget, and a still for a saved notebook. The first hides the second."""

    def __init__(self, *parts: widgets.Widget) -> None:
        self.handles: list[DisplayHandle] = []
        self.widget = widgets.VBox()
        self.widget.add_class("dl-board")
        style = f"<style>{STYLE}.dl-still-{self.widget.model_id} {{ display: none }}</style>"
        script = f'<img src="{PIXEL}" alt="" onload="{html.escape(WATCH)}">'
        self.widget.children = [*parts, hidden(style + script)]

    def still(self) -> tuple[Picture | Scrubber, str] | None:
        """The last picture, and its settings in words."""
        raise NotImplementedError

    def still_bundle(self) -> dict[str, str]:
        bundle, settings = {"text/html": ""}, ""
        if still := self.still():
            bundle, settings = still[0]._repr_mimebundle_(), html.escape(still[1])
        bundle["text/html"] = (
            f'<div class="dl-still dl-still-{self.widget.model_id}">{bundle["text/html"]}'
            f"<div>{settings}</div>{NO_KERNEL}</div>{HIDE_DEAD_WIDGET}"
        )
        return bundle

    def update_still(self) -> None:
        for handle in self.handles:
            handle.update(self.still_bundle(), raw=True)

    def _ipython_display_(self) -> None:
        view = {"version_major": 2, "version_minor": 0, "model_id": self.widget.model_id}
        display({WIDGET: view}, raw=True)
        self.handles.append(display(self.still_bundle(), raw=True, display_id=True))
