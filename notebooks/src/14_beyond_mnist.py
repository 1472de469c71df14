# %% [markdown]
r"""
# 14 · Beyond MNIST: your pictures, and a published network

Nothing in the two loops knows about digits. In this lesson you swap the **data** for a folder of
your own, and then the **network** for a published one that draws photographs. You will be able to prepare
pictures, to tell new samples from copies, and to find out how a stranger's network must be read. **About 70 minutes.**

## Your own folder

Put pictures in a folder, with a subfolder for each class, or none if you want no labels. If it is
split, as in `pets/train/cat` and `pets/test/cat`, give `pets/train`. Name it below. Until
you do, we use a made-up folder of coloured shapes.
"""

# %% slides=["Look at the data first"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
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
from diffusion_lib.data import one_of_each, read_folder, write_shapes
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
SIZE, STEPS = 20, 2500  # for real pictures try 32 and 4000, which takes several minutes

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

Colour changes one thing: $x_0$ has three channels, for red, green and blue, so the noise and the network's
answer have three too.

### Exercise (find, core): scrambled pictures

`read_folder` prepared the pictures for you. One day you will do it yourself. Image libraries give bytes from 0
to 255, in the shape (pictures, rows, columns, 3). A network wants numbers from −1 to 1, in the shape
(pictures, 3, rows, columns). The function below gives that shape and that range, and a network would train on
its result without complaint. But look at the picture beneath it. Mend the fault, then run both cells again.
"""


# %% tags=["exercise"]
def my_prepare(photos):
    """From bytes (n, rows, columns, 3) to numbers in [−1, 1], of shape (n, 3, rows, columns)."""
    n, rows, columns, channels = photos.shape
    x = photos.float() / 127.5 - 1
    return x.reshape(n, channels, rows, columns)


prepare = check("mended_pictures", my_prepare)

# %%
few = pictures.pixels[:: len(pictures.pixels) // 8 or 1][:8].expand(-1, 3, -1, -1)
photos = torch.stack(few.unbind(1), dim=-1)  # as an image library would give them
show.digits(
    {"should be": few, "prepared": my_prepare(photos)},
    alt="Training pictures. Until the fault is mended, the prepared ones beneath are scrambled stripes.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Try it on one picture of two pixels: `torch.tensor([[[[1, 2, 3], [4, 5, 6]]]])`. The red channel should hold
1 and 4. What does it hold after the reshape?

</details>
<details><summary>Hint 2</summary>

`reshape` keeps the numbers in their order, and only cuts them into other rows. `permute` moves whole axes:
give it the old axes' numbers, in their new order.

</details>
<details><summary>Solution</summary>

```python
def my_prepare(photos):
    x = photos.float() / 127.5 - 1
    return x.permute(0, 3, 1, 2)
```

The numbers arrive as red, green, blue, red, green, blue. `reshape` calls the first third of them "red",
which is really all three colours of the picture's top third. No loss curve would have told you, so look at the data last
thing before it enters the network.

</details>

## Train on it

The next cell trains for a minute or two. `dl.train` is lesson 07's run, packed up, and a *recipe* holds its settings. It saves as it goes, so if you stop it, the same cell goes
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
    controls["label"] = Dropdown(options=mine.classes, value=mine.classes[-1])
    controls["guidance"] = FloatSlider(2, min=0, max=5, step=0.5)
else:  # there is no class to choose, and none to guide towards
    browse = partial(browse, label=mine.classes[0] if mine.classes else None)
show.explore(browse, button="New samples", **controls)

# %% [markdown]
r"""
Beneath each sample is the training picture that is nearest to it. With our shapes, look at triangles first: they have corners, and differ
from their nearest pictures in angle, place or colour. Squares are the hardest, and some come out rounded.

A sample is marked "copy" if it is far closer to one training picture than to the next ones, as in lesson 13. With a thousand
discs in the folder, a new disc sometimes lands that close by chance. So one or two marks mean little, and a whole row of them means memorising.

### Predict, then run

Most people's first folder is small. Suppose that it holds just twelve of those shapes. Will the
samples look cleaner, or rougher?
"""

# %% slides=["Twelve pictures: better, or worse?"]
dozen = read_folder(write_shapes(Path(scratch.name, "dozen"), 12), 16)
small = train_once(replace(recipe, steps=500), dozen, "dozen")
beside_nearest(small, dozen, list(small.classes * 4)[:10])

# %% [markdown]
r"""
<details><summary>Answer</summary>

Clean, after a far shorter run, and that is the trap: they are the training pictures. As in lesson 13, a small set is
memorised. `dl.train` therefore ends by comparing samples with the folder, and says when they are
copies.

</details>

From a terminal, the same is `diffusion-course train --data FOLDER --out my-course/pets.safetensors`.

## A published network

`google/ddpm-cifar10-32` is a model from the DDPM paper: 36 million weights, trained on 50,000 small
photographs. It comes in the format of **diffusers**, a widely used diffusion library. To drive a
stranger's network, find out four things. diffusers keeps the schedule and the step together in a *scheduler*,
and that has a configuration file, which gives the first. Newer files give the second too, as `prediction_type`. This one has no such entry, and diffusers then
assumes $\varepsilon$, which is what the paper used.

| question | this model |
|---|---|
| Which schedule? | linear, $\beta$ from 0.0001 to 0.02 in 1,000 steps: ours |
| Which target? | $\varepsilon$ |
| Which range of pixels? | −1 to 1 |
| How is it called? | `unet(x, t).sample`, with $t$ from 0 to 999 and no label |

### Exercise (write, core): the wrapper

Turn that call into the two estimates. It returns an object, whose attribute `sample` is the network's answer.
The check uses a stand-in, so it needs no download.
"""


# %% tags=["exercise"]
def my_foreign_estimate(unet, x, level):
    """The pair (x0, eps), according to a diffusers network that predicts the noise."""
    ...


foreign_estimate = check("foreign_estimate", my_foreign_estimate)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The network gives you $\varepsilon$. You know $x_t$, `level.signal` and `level.noise`, so the jump has one unknown left.

</details>
<details><summary>Hint 2</summary>

Pass `level.t` as the time, and take `.sample` as $\hat\varepsilon$. Then solve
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
That is lesson 09's solver, driving a network that was trained two years before the solver was invented. The first
estimates are wild because it predicts $\varepsilon$, as in lesson 04.

### Exercise (build, core): what does it predict?

We took the target on trust. A wrong guess raises no error, and draws only noise or grey. So design an experiment that asks
the network itself. You have some clean pictures like those that it was trained on, and its schedule. The check
tries your experiment on networks of all three kinds.
"""


# %% tags=["exercise"]
def my_target_of(network, x0, schedule):
    """Return "eps", "x0" or "v". Call network(x, level.t), where level = schedule.level(t)."""
    ...


target_of = check("target_of", my_target_of)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

If you add the noise yourself, you know the right answer for each of the three targets.

</details>
<details><summary>Hint 2</summary>

Take the mean squared error against each, and return the name of the smallest. Choose $t$ with care: lesson 04's
$v$ is `level.signal * eps - level.noise * x0`. What is it like at $t = 0$?

</details>
<details><summary>Solution</summary>

```python
def my_target_of(network, x0, schedule):
    level, eps = schedule.level(300), torch.randn_like(x0)
    answer = network(level.signal * x0 + level.noise * eps, level.t)
    truths = {"eps": eps, "x0": x0, "v": level.signal * eps - level.noise * x0}
    return min(truths, key=lambda name: (answer - truths[name]).square().mean())
```

A middling $t$ is best. Near $t = 0$, $v$ is almost $\varepsilon$, and no network can tell much about either.

</details>

Try it on three of the course's models, whose names give the truth, and on the published one.
"""


# %%
@torch.no_grad()
def examined(name):
    model = dl.load(name, device="cpu")

    def network(x, t):
        return model.predict(x, torch.as_tensor(t).expand(len(x)), torch.full((len(x),), 10))

    return target_of(network, one_of_each(), model.schedule)


verdicts = {name: examined(name) for name in ("eps-linear", "x0-cosine", "v-linear")}
if unet:
    in_colour = one_of_each().expand(-1, 3, -1, -1)  # digits are tiny pictures too
    padded = torch.nn.functional.pad(in_colour, (2, 2, 2, 2), value=-1)
    with torch.no_grad():
        verdicts["published"] = target_of(lambda x, t: unet(x, t).sample, padded, linear())
show.table(
    ["network", f"predicts, by {target_of.whose} experiment"],
    {name: [verdict] for name, verdict in verdicts.items()},
)

# %% [markdown]
r"""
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
The same, up to rounding. diffusers has the same pieces, cut along other lines. This table is a start on its
schedulers. Its pipelines and networks hold much that we have not met, such as the parts in the next section.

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

**A smaller space.** In Stable Diffusion 1, a separately trained *autoencoder* squeezes a 512 × 512 colour image into
64 × 64 × 4 numbers, and can expand it again. Diffusion runs on those *latents*, which are 48 times
fewer, and the result is decoded once at the end. Latents have no fixed range, so they are not
clipped.

**Text for a label.** A language model turns the prompt into a row of vectors. The network reads
them by lesson 07's attention, with queries from the image, and keys and values from the text. The
null label is often the empty prompt. A *negative prompt* takes its place in the guidance formula, so that
you push away from it.

**Size.** Stable Diffusion 1's U-Net has 860 million weights. FLUX.1 has 12 billion, with a stack of attention blocks in
place of the U-Net, and lesson 10's straight path.

## What changed, and what stayed

The **data** changed, and then the **network**. The pieces and both loops stayed.

**How many pictures do I need?** For new pictures rather than copies, thousands. With a few dozen,
people adapt a large trained model instead.

**Why are my photographs mush?** Our network has a small fraction of the published one's weights, and
minutes of training. It does well on simple, centred things: icons, letters, clothes on a plain
ground.

**A foreign model draws only noise or grey. Why?** One of the four answers is wrong, and it is
usually the target. Your experiment above will tell.

**Papers.** Latent diffusion: [Rombach et al. (2022)](https://arxiv.org/abs/2112.10752). Attention
blocks alone: [Peebles & Xie (2023)](https://arxiv.org/abs/2212.09748). Both, with a flow:
[Esser et al. (2024)](https://arxiv.org/abs/2403.03206).

**Next:** [15 · From scratch](15_from_scratch.ipynb). An empty page.
"""
