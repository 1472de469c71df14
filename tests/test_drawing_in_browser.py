"""The lessons' pads, drawn on in JupyterLab with real pointer, touch and key events."""

import base64
import io
import re

import nbformat
import pytest
from jupyterlab_driver import jupyterlab, needs_chromium
from lesson_cells import cell_with, code_of, needed_by
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image
from playwright.sync_api import expect

from authoring.notebooks import METADATA

pytestmark = needs_chromium
ZIGZAG = [(-0.5, 0.5), (0.5, 0.5), (-0.5, -0.5), (0.5, -0.5)]
FINISHED = re.compile(r"^\d+\.\d\d s$")
ECHO = """
from diffusion_lib import show

def echo(shape):
    return show.figure(show.cloud(shape.points(99)), alt=str([s.path[-1] for s in shape.strokes]))

show.explore(echo, shape=show.shape_pad("cross"))"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    expect.set_options(timeout=120_000)
    with jupyterlab(tmp_path_factory.mktemp("home")) as lab:
        yield lab


def run(lab, name, cells):
    """Run a new notebook, and return the explorer in its last cell."""
    notebook = new_notebook(cells=[new_code_cell(cell) for cell in cells], metadata=METADATA)
    nbformat.write(notebook, lab.folder / name)
    lab.open(name)
    lab.run_all()
    board = lab.page.locator(".dl-board:visible")
    expect(board.locator(".dl-pad svg").first).to_be_visible()
    return board


def run_lesson(lab, lesson):
    cells = code_of(lesson)
    last = cell_with("_pad(", cells)
    return run(lab, f"pad-{lesson}.ipynb", [*needed_by(last, cells), last])


def on_screen(pad, path):
    pad.scroll_into_view_if_needed()
    box = pad.bounding_box()
    return [
        (box["x"] + (1 + x) * box["width"] / 2, box["y"] + (1 - y) * box["height"] / 2)
        for x, y in path
    ]


def drag(pad, path):
    mouse, (first, *rest) = pad.page.mouse, on_screen(pad, path)
    mouse.move(*first)
    mouse.down()
    for point in rest:
        mouse.move(*point, steps=8)
    mouse.up()


def clear(board, pad=0):
    board.get_by_role("button", name="Clear").nth(pad).click()
    expect(board.locator(".dl-status")).to_contain_text("empty")
    expect(board.locator(".dl-view img")).to_have_count(0)


def expect_answer(board):
    expect(board.locator(".dl-status .widget-html-content")).to_have_text(FINISHED)
    expect(board.locator(".dl-waiting")).to_have_count(0)


def test_a_mouse_a_finger_and_the_keyboard_all_draw(lab):
    page, board = lab.page, run(lab, "echo.ipynb", [ECHO])
    pad, picture = board.locator("svg"), board.locator(".dl-view img")

    def expect_ends(pattern):
        expect(picture).to_have_attribute("alt", re.compile(rf"^\[{pattern}\]$"))

    clear(board)
    drag(pad, [(0, 0), (1.5, 1.2)])  # let go beyond the corner
    page.mouse.move(*on_screen(pad, [(-0.5, 0)])[0])
    pad.click(button="right")
    page.keyboard.press("Escape")
    expect_ends(r"\(1, 1\)")

    touch, top = page.context.new_cdp_session(page), pad.bounding_box()["y"]
    path = on_screen(pad, [(-0.5, 0.8), (-0.5, 0), (-0.5, -0.8)])
    for kind, (x, y) in zip(["touchStart", "touchMove", "touchMove"], path, strict=True):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect_ends(r"\(1, 1\), \(-0\.(5|49)\d*, -0\.(8|79)\d*\)")
    assert pad.bounding_box()["y"] == top  # the finger did not scroll the page

    board.get_by_role("button", name="Undo").click()
    expect_ends(r"\(1, 1\)")
    for key in ["ArrowLeft"] * 6 + ["ArrowDown"] * 3 + ["Space", "ArrowUp", "ArrowRight", "Space"]:
        pad.press(key)
    expect_ends(r"\(1, 1\), \(-0\.9, -0\.9\)")

    with lab.busy_kernel():
        board.get_by_role("button", name="ring").click()
        expect(board.get_by_text("Waiting for the kernel")).to_be_visible()
    expect_ends(r"\(0\.85, [^)]*\)")
    expect_answer(board)

    lab.wait_until_saved("echo.ipynb", "shape of 1 stroke", "[(0.85, ")
    lab.close_and_shut_down()
    lab.open("echo.ipynb")
    expect(page.locator(".dl-still:visible")).to_contain_text("shape of 1 stroke")
    expect(page.locator(".dl-still:visible img")).to_be_visible()


def test_lesson_02_learns_a_drawing_in_view_and_then_plays(lab):
    board = run_lesson(lab, "02")
    clear(board)
    drag(board.locator("svg"), ZIGZAG)
    expect(board.get_by_alt_text(re.compile(r"Samples after \d+ steps"))).to_be_visible()
    expect(board.locator(".dl-waiting")).to_have_count(0)
    board.get_by_role("button", name="Pause").wait_for()
    expect(board.locator("output")).to_contain_text("frame 10,")
    expect_answer(board)
    lab.wait_until_saved("pad-02.ipynb", "shape of 1 stroke")
    lab.close_and_shut_down()


def test_lesson_10_takes_a_drawing_at_each_end(lab):
    board = run_lesson(lab, "10")
    clear(board, 0)
    clear(board, 1)
    drag(board.locator("svg").first, [(0, 0)])
    drag(board.locator("svg").last, ZIGZAG)
    expect(board.locator("output")).to_contain_text("u = 0.0")
    expect_answer(board)
    lab.wait_until_saved("pad-10.ipynb", "start of 1 stroke, end of 1 stroke")
    lab.close_and_shut_down()


def test_lesson_11_follows_the_ink_and_then_the_mask(lab):
    def given():
        """The first picture of the upper row, as 28 × 28 greys."""
        source = board.locator(".dl-view img").first.get_attribute("src")
        row = Image.open(io.BytesIO(base64.b64decode(source.partition(",")[2])))
        return row.convert("L").crop((2, 2, 86, 86)).reduce(3)

    board = run_lesson(lab, "11")
    clear(board)
    drag(board.locator("svg"), [(0, 0.7), (0, -0.7)])
    expect_answer(board)
    assert [given().getpixel(at) for at in [(14, 7), (14, 21), (7, 21)]] == [255, 255, 0]

    board.get_by_role("button", name="mask").click()
    drag(board.locator("svg"), [(-0.6, -0.5), (0.6, -0.5)])
    lab.wait_until_saved("pad-11.ipynb", "drawing of 2 strokes")
    greys = [given().getpixel(at) for at in [(14, 7), (14, 21), (7, 21)]]
    assert greys == pytest.approx([255, 128, 128], abs=1)
    clear(board)
    expect(board.get_by_role("button", name="ink")).to_have_attribute("aria-pressed", "true")
    lab.close_and_shut_down()
