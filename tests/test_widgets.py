import dataclasses
import warnings

import numpy as np
import pytest
import torch
from controls import work
from ipywidgets import Dropdown, IntSlider
from matplotlib import pyplot
from mid_training import press_ctrl_c

from diffusion_lib import show
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, trajectory
from diffusion_lib.schedules import linear
from diffusion_lib.show import lettering
from diffusion_lib.show.trials import sweep
from diffusion_lib.show.workbench import FIRST


def plot(n):
    return show.figure(show.curves([0, 1], {"line": [0, n]}, "x", "y"), alt="a line")


def test_changes_leave_one_picture_and_no_open_figure():
    calls, slider = [], IntSlider()
    explorer = show.explore(lambda n: calls.append(n) or plot(n), n=slider)
    for slider.value in range(1, 11):
        assert explorer.view.value.count("<img") == 1
    assert calls == list(range(11)) and not slider.continuous_update and not pyplot.get_fignums()


def test_an_error_planted_at_a_sliders_maximum_fails_the_tests():
    explorer = show.explore(lambda n: plot(1 / (n - 9)), n=IntSlider(3, max=9))
    with pytest.raises(ZeroDivisionError):
        work(explorer)
    assert "ZeroDivisionError" in explorer.status.value and not explorer.view.value


@pytest.mark.parametrize("cell", ["record", "explore", "playground", "sweep"])
def test_the_stop_button_ends_a_drawing_with_one_sentence(cell, model):
    cells = {
        "record": lambda: show.record(map(press_ctrl_c, [0])),
        "explore": lambda: show.explore(press_ctrl_c, n=IntSlider()),
        "playground": lambda: show.playground(model),
        "sweep": lambda: sweep(dataclasses.replace(FIRST, model=model), "steps", "eta"),
    }
    with model.network.register_forward_hook(press_ctrl_c), pytest.raises(KeyboardInterrupt) as e:
        cells[cell]()
    assert e.value._render_traceback_() == ["Stopped: run this cell again to start afresh."]


def test_a_global_that_changes_later_fails_the_tests():
    later = [1]
    explorer = show.explore(lambda n: plot(n * later[0]), n=IntSlider(3))
    later[0] = -1
    with pytest.raises(AssertionError, match="a later cell"):
        work(explorer)


def test_a_slow_explorer_shows_progress():
    def draw():
        states = trajectory(
            five_modes().denoiser, ddim(), torch.ones(1, 2), linear().levels(2), None
        )
        show.record(slowly(states))
        return plot(1)

    def slowly(states):
        for state in states:
            if explorer:
                explorer.pane.reported -= 1  # as if a second had passed
            yield state

    explorer, statuses = None, []
    explorer = show.explore(draw)
    explorer.status.observe(lambda change: statuses.append(change.new), "value")
    explorer.refresh()
    assert any('<progress value="0.50">' in status for status in statuses)
    assert "progress" not in statuses[-1]


def test_text_stays_text():
    text = '"><b>bold</b>'
    frames = torch.zeros(2, 1, 1, 28, 28)
    scrubber = show.scrubber(show.strip(text, frames), captions=[text, text], alt=text)
    for page in (
        scrubber.html(),
        scrubber._repr_mimebundle_()["text/html"],
        show.table([text], {text: [text]}).data,
        show.digits({text: frames[0]}, [text], alt=text).html(),
        show.explore(lambda x: scrubber, x=Dropdown(options=[text])).still_bundle()["text/html"],
    ):
        assert "<b>" not in page and "bold" in page


def test_a_grid_needs_no_alt_text_to_show():
    assert 'alt="A grid' in show.digits(torch.zeros(2, 1, 28, 28)).html()


def test_headings_of_small_pictures_do_not_overprint():
    def ink(headings):
        image = show.digits(torch.ones(20, 1, 16, 16), headings, per_row=20).image
        return (255 - np.asarray(image, int)).sum()

    assert ink(["guidance 1.5"] * 20) == pytest.approx(20 * ink(["guidance 1.5"]), rel=0.01)


@pytest.mark.parametrize("fonts", ["installed", "none"])
def test_any_class_names_are_told_apart(fonts, monkeypatch):
    if fonts == "none":
        monkeypatch.setattr(lettering.fontManager, "ttflist", [])
    lettering.spelled.cache_clear()
    cat, dog = (show.digits({name: torch.zeros(1, 1, 16, 16)}) for name in "猫犬")
    assert ">猫<" in cat.html() and cat.image != dog.image
    assert fonts == "installed" or lettering.spelled("a 猫")[0] == "a U+732B"
    lettering.spelled.cache_clear()


def test_any_title_is_drawn():
    def drawn(name):
        panel = show.bars([name], {name: [1], "b": [2]}, name, name, name)
        return show.figure(panel, alt="bars").image, show.film("", [panel]).frames[0]

    with warnings.catch_warnings(action="error"):  # matplotlib warns of a missing letter
        pictures = [drawn(name) for name in ("$x^$", "猫", "犬")]
    assert len({image.tobytes() for pair in pictures for image in pair}) == 6
