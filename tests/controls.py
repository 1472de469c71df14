"""Runs inside a lesson's kernel, after Run All: works every control of every explorer."""

import gc
import re

from diffusion_lib.show.drawings import Drawing, line
from diffusion_lib.show.explorer import Explorer
from diffusion_lib.show.pad import Pad


def extremes(control):
    if isinstance(control, Pad):  # nothing, and a dot
        return Drawing(), Drawing((line((0, 0), pen=next(iter(control.pens))),))
    if hasattr(control, "options"):
        return control.options[0], control.options[-1]
    return control.min, control.max


def work(explorer):
    """A callback's error comes straight out of the assignment that fired it."""
    before = explorer.view.value
    explorer.refresh()
    assert explorer.view.value == before, "a later cell changed what this explorer shows"
    for name, control in explorer.controls.items():
        default, seen = control.value, set()
        for value in extremes(control):
            control.value = value
            seen.add(tuple(re.findall(r"base64,([^\"]+)", explorer.view.value)))
        assert len(seen) == 2, f"{name} changes nothing"
        control.value = default
    if explorer.seed is not None:
        explorer.next_seed()
        assert explorer.view.value != before


def work_all():
    explorers = [thing for thing in gc.get_objects() if type(thing) is Explorer]
    for explorer in explorers:
        work(explorer)
    return len(explorers)
