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


@contextmanager
def jupyterlab(folder):
    """A page that shows a new working copy, folder/my-course."""
    homes = {f"JUPYTER_{kind}_DIR": str(folder / kind) for kind in ("DATA", "CONFIG", "RUNTIME")}
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    command = [sys.executable, "-m", "diffusion_lib", "start", folder / "my-course", "--", *options]
    with subprocess.Popen(command, env=os.environ | homes) as server:
        deadline = time.monotonic() + 120
        while not list(folder.glob("RUNTIME/jpserver-*-open.html")):
            if server.poll() is not None or time.monotonic() > deadline:
                server.kill()
                pytest.fail("JupyterLab did not start")
            time.sleep(0.2)
        info = json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text(encoding="utf-8"))
        try:
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=CHROMIUM)
                page = browser.new_page(viewport={"width": 1400, "height": 1100})
                page.set_default_timeout(120_000)
                page.goto(f"{info['url']}?token={info['token']}")
                yield page
        finally:
            stop = urllib.request.Request(f"{info['url']}api/shutdown?token={info['token']}", b"")
            urllib.request.build_opener(urllib.request.ProxyHandler({})).open(stop).close()


def open_notebook(page, name):
    showing = "name => window.jupyterapp?.shell.currentWidget?.context?.path?.endsWith(name)"
    page.wait_for_function(showing, arg=".ipynb")
    page.evaluate("path => { jupyterapp.commands.execute('docmanager:open', {path}) }", name)
    page.wait_for_function(showing, arg=name)


def run_all(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
