# %% [markdown]
r"""
# 14 · Beyond MNIST: your pictures, and a published network

Nothing in the two loops knows about digits. In this lesson you swap the **data** for a folder of
your own, and then the **network** for a published one that draws photographs. **About 50 minutes.**

## Your own folder

Put pictures in a folder, with a subfolder for each class, or none if you want no labels. If it is
split, as in `pets/train/cat` and `pets/test/cat`, give `pets/train`. Name it below. Until
you do, we use a made-up folder of coloured shapes.
"""

# %% slides=["Look at the data first"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import sys
import tempfile
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from ipywidgets import Dropdown, FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.course.kept_models import train_once
from diffusion_lib.data import read_folder, write_shapes
from diffusion_lib.data.folder import describe
from diffusion_lib.denoisers import clipped
from diffusion_lib.models.copies import nearest
from diffusion_lib.models.foreign import published_unet
from diffusion_lib.models.images import from_pixels
from diffusion_lib.models.recipes import RECIPES
from diffusion_lib.samplers import ddim, dpmpp2m, final, noise_source, trajectory
from diffusion_lib.schedules import linear
from diffusion_lib.targets import Estimate

torch.manual_seed(0)
scratch = tempfile.TemporaryDirectory()

FOLDER = None  # for example "~/Pictures/pets"
SIZE, STEPS = 16, 800  # for real pictures try 32 and 4000, which takes several minutes

folder = FOLDER or write_shapes(Path(scratch.name, "shapes"), 3000)
pictures = read_folder(folder, SIZE)
print(describe(pictures))
show.digits(
    from_pixels(pictures.pixels[torch.randperm(len(pictures.pixels))[:20]]),
    alt="Twenty of the training pictures, as the network will see them.",
)

# %% [markdown]
r"""
Always look at this first. Each picture has been turned upright, cropped to its central square and
shrunk. If *you* cannot tell the classes apart at this size, the network will not either.

Colour changes one thing: $x_0$ has three channels, so the noise and the network's answer have three
too. `dl.train` is lesson 07's run, packed up. It saves as it goes, so if you stop it, the same cell goes
on from the last saved step, even tomorrow.

We call it through `train_once`, which gives each set of pictures and settings a file of its own. Run the
cell again with nothing changed, and it only loads that file. Change the pictures, `SIZE` or `STEPS` and run both
cells, and it trains a new model. Every model stays beside this notebook, where the [playground](playground.ipynb) finds it.
"""

# %%
recipe = replace(RECIPES["quick"], steps=STEPS, batch_size=32)
mine, its_pictures = train_once(recipe, pictures, folder), pictures


# %% tags=["thumbnail"] slides=["Samples, and their nearest pictures"]
def beside_nearest(model, data, label, guidance=None, seed=0):
    samples = dl.sample(model, label, n=10, guidance=guidance, seed=seed)
    found = nearest(samples, data.pixels)
    return show.digits(
        {"sample": samples, "nearest": found.images},
        ["copy" if is_copy else "" for is_copy in found.is_copy],
        alt="Ten samples, each above the training picture that is most like it.",
    )


browse, controls = partial(beside_nearest, mine, its_pictures), {}
if len(mine.classes) > 1:
    controls["label"] = Dropdown(options=mine.classes)
    controls["guidance"] = FloatSlider(1.5, min=0, max=5, step=0.5)
else:  # there is no class to choose, and none to guide towards
    browse = partial(browse, label=mine.classes[0] if mine.classes else None)
show.explore(browse, button="New samples", **controls)

# %% [markdown]
r"""
### Predict, then run

Most people's first folder is small. Suppose that it holds just twelve of those shapes. Will the
samples look better, or worse?
"""

# %% slides=["Twelve pictures: better, or worse?"]
dozen = read_folder(write_shapes(Path(scratch.name, "dozen"), 12), 16)
small = train_once(replace(recipe, steps=500), dozen, "dozen")
beside_nearest(small, dozen, list(small.classes * 4)[:10])

# %% [markdown]
r"""
<details><summary>Answer</summary>

Better, and that is the trap: they are the training pictures. As in lesson 13, a small set is
memorised. `dl.train` therefore ends by comparing samples with the folder, and says when they are
copies.

</details>

From a terminal, the same is `diffusion-course train --data FOLDER --out my-course/pets.safetensors`.

## A published network

`google/ddpm-cifar10-32` is a model from the DDPM paper: 36 million weights, trained on 50,000 small
photographs. It comes in the format of **diffusers**, the most used diffusion library. To drive a
stranger's network, find out four things. Its scheduler's configuration file gives the first.
Newer ones give the second too, as `prediction_type`. This one has no such entry, and diffusers then
assumes $\varepsilon$, which is what the paper used.

| question | this model |
|---|---|
| Which schedule? | linear, $\beta$ from 0.0001 to 0.02 in 1,000 steps: ours |
| Which target? | $\varepsilon$ |
| Which range of pixels? | −1 to 1 |
| How is it called? | `unet(x, t).sample`, with $t$ from 0 to 999 and no label |

### Exercise: the wrapper

Turn that call into the two estimates. The check uses a stand-in, so it needs no download.
"""


# %% tags=["exercise"]
def my_foreign_estimate(unet, x, level):
    """The pair (x0, eps), according to a diffusers network that predicts the noise."""
    ...


foreign_estimate = check("foreign_estimate", my_foreign_estimate)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Pass `level.t` as the time. The call returns an object, and the tensor is its `.sample`. Then solve
the jump for $x_0$, as at the top of lesson 02.

</details>
<details><summary>Solution</summary>

```python
def my_foreign_estimate(unet, x, level):
    eps = unet(x, level.t).sample
    return (x - level.noise * eps) / level.signal, eps
```

</details>

The library can do this for you: `dl.from_diffusers("google/ddpm-cifar10-32")` reads the configuration
files, and returns a model for `dl.sample`. Here we do it by hand, with the wrapper.

The next cell is the only one in the course that goes online, once, to fetch 143 MB. It also needs
the `diffusers` package. If either is missing, it says so, and the rest of the lesson runs without
it.
"""

# %%
try:
    with redirect_stderr(sys.stdout):
        unet = published_unet("google/ddpm-cifar10-32")
except ValueError as missing:
    unet = None
    print(missing)


def published(x, level):
    return Estimate(*foreign_estimate(unet, x, level))


def run(step, start, steps):
    draw_noise = noise_source(start.shape, seed=0)
    return trajectory(clipped(published), step, start, linear().levels(steps), draw_noise)


starts, WITHOUT = torch.randn(6, 3, 32, 32), "This cell needs the published model: see above."

# %% slides=["A published network, with our sampler"]
print(f"sampled with {foreign_estimate.whose} wrapper" if unet else WITHOUT)
unet and show.replay(
    list(run(dpmpp2m(eta=1), starts, 20)),
    columns=3,
    alt="Coloured noise turns into six tiny photographs of things like frogs and birds.",
)

# %% [markdown]
r"""
That is lesson 09's solver, driving a network that was trained two years before the solver was invented.

### Measured: our DDIM gives diffusers' image

Here is the sampling loop as a diffusers user writes it. Two of the settings are not its defaults:
`"trailing"` starts at $t = 999$ as we do, and `use_clipped_model_output` recomputes
$\hat\varepsilon$ after clipping.
"""


# %% slides=["Our DDIM gives diffusers' image"]
@torch.no_grad()
def with_diffusers(x, steps):
    from diffusers import DDIMScheduler

    scheduler = DDIMScheduler(beta_schedule="linear", timestep_spacing="trailing")
    scheduler.set_timesteps(steps)
    for t in scheduler.timesteps:
        x = scheduler.step(unet(x, t).sample, t, x, use_clipped_model_output=True).prev_sample
    return x


if unet:
    twins = {
        "ours": final(run(ddim(), starts[:3], 10)),
        "diffusers": with_diffusers(starts[:3], 10),
    }
    twin_gap = (twins["ours"] - twins["diffusers"]).abs().max()
print(f"largest difference in any pixel: {twin_gap:.0e}" if unet else WITHOUT)
unet and show.digits(twins, alt="Two identical rows of three small photographs.")

# %% [markdown]
r"""
The same, up to rounding. diffusers has the same pieces, cut along other lines. This table will help you
to find them in its code.

| here | in diffusers |
|---|---|
| schedule | a scheduler's `beta_schedule` (cosine is `"squaredcos_cap_v2"`); $\bar\alpha$ is `alphas_cumprod` |
| target | a scheduler's `prediction_type`: `"epsilon"`, `"sample"` or `"v_prediction"` |
| step | the scheduler's class: `DDPMScheduler`, `DDIMScheduler`, `DPMSolverMultistepScheduler` |
| levels | `scheduler.set_timesteps(n)` |
| $x_t$, $\hat x_0$, $x'$ | `sample`, `pred_original_sample`, `prev_sample` |
| guidance $w$ | a pipeline's `guidance_scale` |
| the sampling loop | a *pipeline* |

Mind the word *sample*. There, the target `"sample"` is $x_0$, the argument `sample` is $x_t$, and a
network's `.sample` is whatever it predicts.

## From here to text-to-image

Large models add three things, and none of them changes the loops.

**A smaller space.** A separately trained *autoencoder* squeezes a 512 × 512 colour image into, say,
64 × 64 × 4 numbers, and can expand it again. Diffusion runs on those *latents*, which are 48 times
fewer, and the result is decoded once at the end. Latents have no fixed range, so they are not
clipped.

**Text for a label.** A language model turns the prompt into a row of vectors. The network reads
them by lesson 07's attention, with queries from the image, and keys and values from the text. The
null label is the empty prompt. A *negative prompt* takes its place in the guidance formula, so that
you push away from it.

**Size.** Billions of weights and of captioned pictures, often with a stack of attention blocks in
place of the U-Net, and lesson 10's straight path.

## What changed, and what stayed

The **data** changed, and then the **network**. The pieces and both loops stayed.

**How many pictures do I need?** For new pictures rather than copies, thousands. With a few dozen,
people adapt a large trained model instead.

**Why are my photographs mush?** Our network has a small fraction of the published one's weights, and
minutes of training. It does well on simple, centred things: icons, letters, clothes on a plain
ground.

**A foreign model draws only noise or grey. Why?** One of the four answers is wrong, and it is
usually the target.

**Papers.** Latent diffusion: [Rombach et al. (2022)](https://arxiv.org/abs/2112.10752). Attention
blocks alone: [Peebles & Xie (2023)](https://arxiv.org/abs/2212.09748). Both, with a flow:
[Esser et al. (2024)](https://arxiv.org/abs/2403.03206).

**Next:** [15 · From scratch](15_from_scratch.ipynb). An empty page.
"""
