import re

from jupyterlab_driver import jupyterlab, needs_chromium, open_notebook, run_all
from playwright.sync_api import expect


@needs_chromium
def test_a_learner_generates_a_digit_and_scrubs(tmp_path):
    expect.set_options(timeout=60_000)
    with jupyterlab(tmp_path) as page:
        scrubber = page.locator(".dl-scrubber").first
        slider, picture = scrubber.locator("input"), scrubber.locator("img").first

        def scrub():
            finished, height = picture.screenshot(), scrubber.bounding_box()["height"]
            slider.press("Home")
            expect(scrubber.locator("output")).to_contain_text("t = 999")
            slider.press("ArrowRight")  # JupyterLab must not swallow the key
            expect(slider).to_have_value("1")
            assert picture.screenshot() != finished and scrubber.bounding_box()["height"] == height
            scrubber.get_by_role("button", name="Play").click()
            expect(scrubber.locator("output")).to_have_text("finished")
            expect(picture).to_have_css("object-position", "0px 100%")
            assert picture.screenshot() == finished
            return finished

        before = scrub()  # a working copy is trusted, so this works before anything has run
        run_all(page)
        page.evaluate("jupyterapp.shell.currentWidget.content.scrollToItem(3)")
        page.get_by_role("button", name="Generate").click()
        expect(page.get_by_text("seed 1,")).to_be_visible()
        assert scrub() != before
        page.get_by_role("combobox", name="digit").select_option("7")
        expect(picture).to_have_attribute("alt", re.compile("handwritten 7"))

        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        page.reload()
        expect(page.get_by_role("heading", name="Start here")).to_be_visible()
    saved = (tmp_path / "my-course/00_start_here.ipynb").read_text(encoding="utf-8")
    assert "widget-view" in saved and '"output_type": "error"' not in saved
    assert not list(tmp_path.glob("my-course/**/*.py"))


@needs_chromium
def test_a_learner_changes_one_side_of_the_playground_and_saves_it(tmp_path):
    expect.set_options(timeout=60_000)
    with jupyterlab(tmp_path) as page:
        open_notebook(page, "playground.ipynb")
        run_all(page)
        page.get_by_role("combobox", name="model").last.select_option("mnist-1step")
        expect(page.get_by_text("1 network call,")).to_be_visible()
        expect(page.get_by_text("16 network calls,")).to_have_count(1)
        expect(page.get_by_role("combobox", name="sampler").last).to_be_disabled()
        page.get_by_role("button", name="Save GIF").first.click()
        expect(page.get_by_text("saved playground-1.gif")).to_be_visible()
    assert (tmp_path / "my-course/playground-1.gif").read_bytes().startswith(b"GIF89a")
