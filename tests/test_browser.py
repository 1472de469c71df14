import re

import pytest
import torch
from jupyterlab_driver import NOTEBOOK, jupyterlab, needs_chromium
from playwright.sync_api import expect

from diffusion_lib import show
from diffusion_lib.show.style import DPI, RC

pytestmark = needs_chromium
LESSON = "00_start_here.ipynb"
EXPLORER, EXERCISE = 3, 13  # its cells


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    expect.set_options(timeout=60_000)
    with jupyterlab(tmp_path_factory.mktemp("home")) as lab:
        yield lab


def words(page, text):
    return page.get_by_text(text).locator("visible=true")


def scrub(page):
    """Work the first scrubber, and return its last frame."""
    scrubber = page.locator(".dl-scrubber:visible").first
    slider, picture = scrubber.locator("input"), scrubber.locator("img").first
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


def expect_picture(page, digit):
    """One picture, and not a live one beside a still."""
    pictures = page.get_by_alt_text(re.compile(r"^(noisy image\. )?Noise turns"))
    expect(pictures.locator("visible=true")).to_have_attribute("alt", re.compile(f"n {digit}"))


def expect_still(page, settings):
    expect(words(page, settings)).to_be_visible()
    expect(words(page, "To get this picture's controls")).to_be_visible()
    expect(words(page, re.compile("Error displaying widget|Loading widget"))).to_have_count(0)


def test_a_learner_runs_a_lesson_leaves_and_comes_back(lab):
    page = lab.page
    generate = page.get_by_role("button", name="Generate")
    digit = page.get_by_role("combobox", name="digit")
    waiting = words(page, "Waiting for the kernel")
    lab.open(LESSON)
    lab.scroll_to(EXPLORER)
    before = scrub(page)  # a working copy is trusted, so this works before anything has run
    lab.run_all()
    lab.scroll_to(EXPLORER)
    generate.click()
    expect(words(page, "seed 1,")).to_be_visible()
    assert scrub(page) != before
    digit.press("ArrowDown")
    expect_picture(page, 4)

    for act in generate.click, lambda: digit.select_option("7"):
        expect(page.locator(".dl-waiting")).to_have_count(0)
        with lab.busy_kernel():
            act()
            expect(waiting).to_be_visible()
    expect_picture(page, 7)
    expect(waiting).to_have_count(0)

    page.evaluate(
        f"{NOTEBOOK}.content.model.cells.get({EXERCISE}).sharedModel.setSource('# my answer')"
    )
    lab.wait_until_saved(LESSON, "# my answer", "digit 7, seed 2")
    saved = (lab.folder / LESSON).read_text(encoding="utf-8")
    assert "widget-view" in saved and '"output_type": "error"' not in saved
    assert not list(lab.folder.glob("**/*.py"))

    page.reload()  # the kernel lives on, and so do the controls
    lab.open(LESSON)
    lab.scroll_to(EXPLORER)
    expect(digit).to_have_value("7")
    expect_picture(page, 7)
    expect(page.locator(".dl-waiting")).to_have_count(0)
    lab.restart_kernel()
    expect(words(page, "These controls have stopped")).to_be_visible()
    expect_picture(page, 7)

    lab.stop()
    lab.start()
    lab.open(LESSON)
    lab.scroll_to(EXPLORER)
    expect(page.get_by_text("Error displaying widget")).to_be_attached()  # JupyterLab has given up
    expect_still(page, "digit 7, seed 2")
    expect_picture(page, 7)
    scrub(page)

    (lab.folder / "untrusted.ipynb").write_text(saved.replace("my answer", "theirs"), "utf-8")
    lab.open("untrusted.ipynb")
    lab.scroll_to(EXPLORER)
    expect_still(page, "digit 7, seed 2")
    expect_picture(page, 7)
    expect(page.locator(".dl-scrubber:visible")).to_have_count(0)


def test_a_learner_changes_one_side_of_the_playground_and_saves_it(lab):
    page, name = lab.page, "playground.ipynb"
    lab.open(name)
    lab.run_all()
    lab.scroll_to(1)
    with lab.busy_kernel():
        page.get_by_role("combobox", name="model").last.select_option("mnist-1step")
        expect(words(page, "Waiting for the kernel")).to_have_count(1)
    expect(page.get_by_text("1 network call,")).to_be_visible()
    expect(page.get_by_text("16 network calls,")).to_have_count(1)
    expect(page.get_by_role("combobox", name="sampler").last).to_be_disabled()
    page.get_by_role("button", name="Save GIF").first.click()
    expect(page.get_by_text("saved playground-1.gif")).to_be_visible()
    expect(page.locator(".dl-waiting")).to_have_count(0)
    assert (lab.folder / "playground-1.gif").read_bytes().startswith(b"GIF89a")

    lab.wait_until_saved(name, "B: model mnist-1step")
    lab.close_and_shut_down()
    lab.open(name)
    lab.scroll_to(1)
    expect_still(page, "B: model mnist-1step")
    expect(page.get_by_alt_text("The finished samples of side B.")).to_be_visible()


@pytest.mark.parametrize(("width", "height"), [(640, 800), (375, 667)])
def test_on_a_small_screen_labels_are_legible_and_the_slider_is_with_its_pictures(
    width, height, lab
):
    images, cloud = torch.zeros(10, 1, 28, 28), show.cloud(torch.randn(9, 2))
    plot = show.film("plot", [cloud])
    tracks = show.strip("digits", [images[:9]], columns=3), plot, plot
    shown = [
        show.scrubber(*tracks, captions=["t = 0"], alt="plots"),
        show.figure(cloud, cloud, cloud, alt="plots"),
        show.digits({"猫": images}, ["guidance 1.5"] * 10),
    ]
    with lab.browser.new_page(viewport={"width": width, "height": height}) as page:
        # What JupyterLab leaves for an output, beside its file browser and under its toolbars.
        room = {"width": 250, "height": height - 110}
        parts = "".join(f"<section>{thing.html()}</section>" for thing in shown)
        page.set_content(f'<!doctype html><main style="width:{room["width"]}px">{parts}</main>')
        assert page.locator("main").evaluate("main => main.scrollWidth") == room["width"]
        assert page.locator(".dl-scrubber").bounding_box()["height"] <= room["height"]
        zooms = page.locator("[alt^=plot], section:nth-child(2) img").evaluate_all(
            "plots => plots.map(plot => plot.width / plot.naturalWidth)"
        )
        assert len(zooms) == 5 and min(zooms) * RC["xtick.labelsize"] * DPI / 72 > 8.9
        for heading in page.get_by_text("猫"), page.get_by_text("guidance 1.5").first:
            expect(heading).to_have_css("font-size", "13px")
            assert heading.evaluate("text => text.scrollWidth <= text.clientWidth")
