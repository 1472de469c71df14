"""JupyterLab's ■ button, pressed in lesson 07's training during Run All."""

import re

import nbformat
from jupyterlab_driver import NOTEBOOK, jupyterlab, needs_chromium
from lesson_cells import cell_with, code_of, needed_by, with_steps
from nbformat.v4 import new_code_cell, new_notebook
from playwright.sync_api import expect

from authoring.notebooks import METADATA

SENTENCE = re.compile(r"^Stopped after (\d+) of 100,000 steps: run this cell again to go on\.\s*$")


@needs_chromium
def test_it_ends_run_all_with_one_sentence_and_the_cell_goes_on(tmp_path):
    cells = code_of("07")
    training = cell_with("train(STEPS)", cells)
    earlier = [cell.replace("levels(15)", "levels(1)") for cell in needed_by(training, cells)]
    starry = training.replace("losses.append(", "print(end='*', flush=True); losses.append(")
    sources = [*earlier, with_steps(100_000, starry), "open('later', 'w')"]
    notebook = new_notebook(cells=list(map(new_code_cell, sources)), metadata=METADATA)

    with jupyterlab(tmp_path) as lab:
        nbformat.write(notebook, lab.folder / "stop.ipynb")
        lab.open("stop.ipynb")
        panel = lab.page.locator("#" + lab.page.evaluate(f"{NOTEBOOK}.id"))
        error = panel.locator('[data-mime-type="application/vnd.jupyter.stderr"]')
        stars = panel.locator(".jp-OutputArea-output", has_text="***")

        def stop(command, before):
            """Run, and press ■. Each step since `before` has left a star. The steps in all."""
            lab.page.evaluate(f"void jupyterapp.commands.execute('{command}')")
            expect(error).to_have_count(0, timeout=120_000)
            lab.scroll_to(len(earlier))
            stars.wait_for()
            panel.get_by_title("Interrupt the kernel").click()
            expect(error).to_have_text(SENTENCE, timeout=120_000)
            steps = int(SENTENCE.match(error.inner_text())[1])
            expect(stars).to_have_text("*" * (steps - before), timeout=30_000)
            return steps

        lab.page.wait_for_function(f"{NOTEBOOK}.sessionContext.session?.kernel?.status == 'idle'")
        first = stop("notebook:run-all-cells", 0)
        lab.page.evaluate(f"({NOTEBOOK}).content.activeCellIndex = {len(earlier)}")
        assert stop("notebook:run-cell", first) > first
        assert not (lab.folder / "later").exists()
