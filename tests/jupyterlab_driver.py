"""Real JupyterLab in real Chromium, started the way a learner starts it."""

import json
import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
needs_chromium = pytest.mark.skipif(
    not CHROMIUM and not (os.environ.get("CI") and sys.platform == "linux"), reason="no Chromium"
)
NOTEBOOK = "window.jupyterapp?.shell.currentWidget"
OPTIONS = [
    "--no-browser",
    "--allow-root",
    "--ip=127.0.0.1",
    "--LabApp.expose_app_in_browser=True",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]


class Lab:
    """A server for the working copy in home/my-course, and a page that shows it."""

    def __init__(self, home, browser):
        self.home, self.folder, self.browser = home, home / "my-course", browser
        self.page = browser.new_page(viewport={"width": 1400, "height": 1100})
        self.page.set_default_timeout(120_000)
        self.page.on("dialog", lambda dialog: dialog.accept())  # "Leave this page?"

    def start(self):
        homes = {f"JUPYTER_{k}_DIR": str(self.home / k) for k in ("DATA", "CONFIG", "RUNTIME")}
        command = [sys.executable, "-m", "diffusion_lib", "start", self.folder, "--", *OPTIONS]
        self.server = subprocess.Popen(command, env=os.environ | homes)
        deadline = time.monotonic() + 120
        while not list(self.home.glob("RUNTIME/jpserver-*-open.html")):
            if self.server.poll() is not None or time.monotonic() > deadline:
                self.server.kill()
                pytest.fail("JupyterLab did not start")
            time.sleep(0.2)
        (about,) = self.home.glob("RUNTIME/jpserver-*.json")
        self.about = json.loads(about.read_text(encoding="utf-8"))
        self.page.goto(self.url(""))

    def url(self, path):
        return f"{self.about['url']}{path}?token={self.about['token']}"

    def stop(self):
        request = urllib.request.Request(self.url("api/shutdown"), b"")
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).close()
        self.server.wait(120)

    def open(self, name):
        showing = f"name => {NOTEBOOK}?.context?.path == name"
        self.page.wait_for_function(f"{NOTEBOOK}?.isAttached")
        self.page.evaluate("jupyterapp.restored.then(() => {})")
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(showing, arg=name)
        self.page.evaluate(f"{NOTEBOOK}.context.ready")

    def command(self, name, **arguments):
        run = "([name, args]) => jupyterapp.commands.execute(name, args).then(() => {})"
        self.page.evaluate(run, [name, arguments])

    def kernel(self, action):
        self.page.evaluate(f"void {NOTEBOOK}.sessionContext.session.kernel.{action}")

    @contextmanager
    def busy_kernel(self):
        """The kernel is running a cell until this block ends."""
        (flag := self.folder / "busy").touch()
        code = "import os, time\nwhile os.path.exists('busy'): time.sleep(0.05)"
        self.kernel(f"requestExecute({json.dumps({'code': code})})")
        try:
            yield
        finally:
            flag.unlink()

    def close_and_shut_down(self):
        self.command("docmanager:save")
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.shutdown()")
        self.page.evaluate(f"{NOTEBOOK}.dispose()")

    def restart_kernel(self):
        self.page.evaluate(f"{NOTEBOOK}.sessionContext.restartKernel()")

    def run_all(self):
        self.page.wait_for_function(
            f"{NOTEBOOK}?.sessionContext?.session?.kernel?.status == 'idle'"
        )
        self.command("notebook:run-all-cells")

    def scroll_to(self, cell):
        self.page.evaluate(f"cell => {NOTEBOOK}.content.scrollToItem(cell, 'start')", cell)

    def wait_until_saved(self, name, *texts):
        """Nobody presses Save. The wait is half of JupyterLab's own two minutes."""
        deadline = time.monotonic() + 60
        while not all(text in (self.folder / name).read_text("utf-8") for text in texts):
            assert time.monotonic() < deadline, f"{texts} was not saved"
            self.page.wait_for_timeout(200)


@contextmanager
def jupyterlab(home):
    with sync_playwright() as playwright:
        lab = Lab(home, playwright.chromium.launch(executable_path=CHROMIUM))
        lab.start()
        try:
            yield lab
        finally:
            if lab.server.poll() is None:
                lab.stop()
