# %% [markdown]
r"""
# Playground

Two settings side by side, from the same noise. Choose **Run ▸ Run All Cells** to get the controls.

Under each side are its time, its network calls, and the code that draws exactly those
images. A control that does not apply is greyed out. Checkpoints of your own in this folder appear
among the models when you run the cell; for one that is elsewhere, write
`show.playground("path/to/it.safetensors")`, and for one that you have loaded or built,
`show.playground(model)`. A model of points or rows gets a scatter plot.
"""

# %% tags=["thumbnail"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
from diffusion_lib import show

playground = show.playground()
playground

# %% [markdown]
r"""
**Sweep A** draws a grid over any two of side A's settings. The **Save** buttons write to this
folder, under a new name each time.

## Things to try

First set B's guidance to 1, so that only one thing differs.

| set A to | and B to | look for | lesson |
|---|---|---|---|
| `ddim`, η = 0, 8 steps | the same, 50 steps | the same handwriting | [03](03_ddim.ipynb) |
| `eps-linear` | `v-linear` | the first estimate, at the far left of the slider | [04](04_v_prediction.ipynb) |
| `v-linear`, 4 steps | `v-cosine`, 4 steps | where the steps are spent | [05](05_cosine_schedule.ipynb) |
| guidance 1 | guidance 8, then −2 | caricatures, then anything but the label | [06](06_classifier_free_guidance.ipynb) |
| `ddim`, η = 1, 6 steps | `dpmpp2m`, η = 1, 6 steps | more variety for the same calls | [09](09_fast_solvers.ipynb) |
| `mnist`, 1 step | `mnist-1step` | an average against a sample | [12](12_distillation.ipynb) |

## Take it with you

Paste the code under a side or a sweep into any cell, and it shows the same samples. This is side A's as it starts:
"""

# %%
import diffusion_lib as dl
from diffusion_lib import show

loaded = dl.load("mnist")
images = dl.sample(loaded, "4", n=4, sampler="dpmpp2m", steps=16, eta=1.0, guidance=1.0, seed=0)
show.samples(loaded, images)
