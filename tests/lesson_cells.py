"""A lesson's cells, run one at a time and in any order in a real kernel."""

import dis
import re
from typing import NamedTuple

from authoring.notebooks import SOURCES, read_source
from diffusion_lib.course.ingredients import globals_read


def names(source):
    """The global names that a cell binds, and those that it or its functions read."""
    code = compile(source, "cell", "exec")
    stores = ("STORE_NAME", "STORE_GLOBAL")
    bound = {step.argval for step in dis.get_instructions(code) if step.opname in stores}
    return bound, set(globals_read(code)) - bound


def notebook_of(lesson):
    (source,) = (source for source in SOURCES if source.name.startswith(lesson))
    return read_source(source)


def code_of(lesson):
    return [cell.source for cell in notebook_of(lesson).cells if cell.cell_type == "code"]


def cell_with(text, cells):
    (cell,) = (cell for cell in cells if text in cell)
    return cell


def needed_by(cell, cells):
    """The earlier cells that must have run before this one."""
    needed, wanted = [], names(cell)[1]
    for earlier in reversed(cells[: cells.index(cell)]):
        bound, read = names(earlier)
        if bound & wanted:
            needed.insert(0, earlier)
            wanted |= read
    return needed


def with_steps(steps, cell):
    """The cell as a reader would edit it to train for this long."""
    cell, edits = re.subn(r"(STEPS = (?:\d+, )?|steps=)\d+", rf"\g<1>{steps}", cell)
    assert edits, cell
    return cell


class Outcome(NamedTuple):
    status: str  # "ok", "error" or "aborted"
    printed: str
    traceback: list[str]
    pictures: str  # as HTML


class Kernel:
    def __init__(self, manager, client):
        self.manager, self.client = manager, client

    def queue(self, *cells, on_print=lambda text: None):
        """Send all the cells at once, as Run All does."""
        sent = {self.client.execute(cell): [] for cell in cells}
        busy = set(sent)
        while busy:
            message = self.client.get_iopub_msg(timeout=600)
            if (cell := message["parent_header"].get("msg_id")) in sent:
                sent[cell].append(content := message["content"])
                on_print(content.get("text", ""))
                if content.get("execution_state") == "idle":
                    busy.remove(cell)
        replies = {}
        while not replies.keys() >= sent.keys():
            reply = self.client.get_shell_msg(timeout=600)
            replies[reply["parent_header"]["msg_id"]] = reply["content"]
        return [
            Outcome(
                replies[cell]["status"],
                "".join(output.get("text", "") for output in outputs),
                [line for output in outputs for line in output.get("traceback", [])],
                "".join(output.get("data", {}).get("text/html", "") for output in outputs),
            )
            for cell, outputs in sent.items()
        ]

    def run(self, *cells):
        """Run cells that must succeed, and return the last one's outcome."""
        outcomes = self.queue(*cells)
        for outcome in outcomes:
            assert outcome.status == "ok", "\n".join(outcome.traceback)
        return outcomes[-1]

    def value(self, expression):
        return self.run(f"print({expression}, end='')").printed
