"""The front page's Generate button, which plays runs that are recorded as the site is built."""

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.samplers import State

RUNS = 5  # for each digit


def recorded_run(model: dl.Model, digit: int, seed: int) -> str:
    states: list[State] = []
    dl.sample(model, digit, seed=seed, watch=states.append)
    scrubber = show.replay(states, alt=f"Noise turns step by step into a handwritten {digit}.")
    return f'<template data-digit="{digit}">{scrubber.html()}</template>'


def recorded_generator() -> str:
    model = dl.load("mnist", device="cpu")
    runs = (recorded_run(model, d, RUNS * d + run) for d in range(10) for run in range(RUNS))
    options = "".join(f"<option>{digit}</option>" for digit in range(10))
    return f"""<div id="generator">
<p><label>Pick a digit <select>{options}</select></label> <button>Generate</button></p>
<div class="run"></div>
<p class="source">Recorded runs of the course's model, {RUNS} for each digit<span></span>.
In lesson 00 it draws new ones on your own computer.</p>
{"".join(runs)}
</div>
<script src="_static/generate.js"></script>"""
