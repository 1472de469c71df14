"""nbgrader's settings for this class."""

import warnings
from pathlib import Path

from nbclient.exceptions import DeadKernelError
from nbformat.v4 import new_output
from nbgrader.converters import Autograde
from nbgrader.preprocessors import Execute

warnings.filterwarnings("ignore", module="nbgrader.api")  # about its own use of SQLAlchemy

c = get_config()  # noqa: F821
c.CourseDirectory.root = str(Path(__file__).resolve().parent)
c.CourseDirectory.course_id = "diffusion"
c.Execute.timeout = 60  # seconds for each cell; the problem sets tell students so
c.KernelManager.transport_encryption = "auto"


class ExecuteFairly(Execute):
    """One bad cell costs its own points, and a warning costs none.

    A cell that hangs or ends the kernel may ignore an interrupt, so the notebook starts again
    without it.
    """

    def preprocess(self, notebook, resources=None, km=None):
        self.interrupt_on_timeout, self.error_on_timeout = False, {}
        self.shutdown_kernel, self.stopped = "immediate", {}
        while True:
            self.running = None
            try:
                return super().preprocess(notebook, resources)
            except (TimeoutError, DeadKernelError) as error:
                if self.running is None:  # the kernel did not start: not the student's fault
                    raise
                slow = isinstance(error, TimeoutError)
                self.stopped[self.running] = (
                    f"ran for more than {self.timeout} s" if slow else "ended the kernel"
                )

    def preprocess_cell(self, cell, resources, index):
        if reason := self.stopped.get(index):
            lines = [f"This cell {reason}."]
            cell.outputs = [new_output("error", ename="Stopped", evalue=reason, traceback=lines)]
            return cell, resources
        self.running = index
        cell, resources = super().preprocess_cell(cell, resources, index)
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":  # nbgrader would give the cell no points
                output.name = "stdout"
        return cell, resources

    def on_cell_executed(self, **event):
        payloads = event["execute_reply"]["content"].get("payload", [])
        if any(payload["source"] == "ask_exit" for payload in payloads):
            raise DeadKernelError("exit() would end the kernel during the next cell")
        super().on_cell_executed(**event)


c.Autograde.autograde_preprocessors = [
    ExecuteFairly if step is Execute else step
    for step in Autograde.autograde_preprocessors.default()
]
