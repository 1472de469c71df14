import pytest
import torch
from controls import work
from ipywidgets import IntSlider
from matplotlib import pyplot

from diffusion_lib import show
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, trajectory
from diffusion_lib.schedules import linear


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
    assert "ZeroDivisionError" in explorer.status.value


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
                explorer.reported -= 1  # as if a second had passed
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
    ):
        assert "<b>" not in page and "bold" in page
