# %% [markdown]
r"""
# 11 · Editing: starting from a picture

Here are three jobs that our model was never trained for: fill in what is missing, turn a crude
sketch into handwriting, and write another digit in the same hand.
"""

# %% slides=["Jobs that the model was never trained for"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import Dropdown, FloatSlider, IntSlider
from torch.nn import functional as F

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import five_modes, mnist
from diffusion_lib.editing import edit_levels
from diffusion_lib.models.quality import read_digits
from diffusion_lib.samplers import ddim, final, noise_source, state_at, trajectory
from diffusion_lib.schedules import add_noise
from diffusion_lib.targets import Estimate

torch.manual_seed(0)
model = dl.load("v-cosine")
schedule = model.schedule

test_images, test_labels = mnist("test")
labels = torch.arange(10).repeat(20)
real = torch.stack([test_images[test_labels == digit][:20] for digit in range(10)], 1).flatten(0, 1)
sketches = F.interpolate((F.avg_pool2d(real, 4) > -0.4) * 2.0 - 1, scale_factor=4)
rows_of_pixels = torch.arange(28).view(28, 1).expand(28, 28)
top_half = (rows_of_pixels < 14).float()
show.digits(
    {"real": real[:10], "half missing": real[:10] * top_half, "sketch": sketches[:10]},
    alt="Ten real digits, the same with their lower halves greyed out, and the same as coarse blocks.",
)

# %% [markdown] slides=["Inpainting overrules the estimate"]
r"""
None of them needs new training. In this lesson you do the first by wrapping the **denoiser**, and
the other two by changing where the sampling loop **starts**. You will try them on a digit that you draw
yourself. **About 55 minutes**, and 20 more for the extra exercises.

## Inpainting

Filling in missing pixels is called **inpainting**. At every step the denoiser guesses the whole
clean image. But some of its pixels we *know*. So overrule it there. With a mask $m$ that is 1 on
the known pixels and 0 elsewhere,

$$\hat x_0 \leftarrow m\cdot\text{image} + (1-m)\cdot\hat x_0.$$

The step then carries the known pixels into $x_t$, where the network sees them on its next call and
draws the rest to match. As with clipping, once $\hat x_0$ has changed, $\hat\varepsilon$ must
change too, so that the two still add up to $x_t$.

### Exercise (write, core): the inpainting denoiser
"""


# %% tags=["exercise"]
def my_with_known(x0, x_t, level, image, known):
    """The corrected pair (x0, eps), from the denoiser's x0.

    `known` is the mask m, in floats. It and `image` may be smaller than x0, and broadcast to it.
    """
    ...


with_known = check("with_known", my_with_known)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

First the new `x0`, by the formula above. Which `eps` goes with it?

</details>
<details><summary>Hint 2</summary>

Solve `x_t = level.signal * x0 + level.noise * eps` for `eps`.

</details>
<details><summary>Solution</summary>

```python
def my_with_known(x0, x_t, level, image, known):
    x0 = known * image + (1 - known) * x0
    return x0, (x_t - level.signal * x0) / level.noise
```

</details>

First on points, which are images of two pixels. We know that the first coordinate is 1.5. Two modes
lie near that line, and the samples should land where it passes them.
"""


# %% slides=["The right places, in the wrong shares"]
def inpainting(denoiser, image, known):
    return lambda x, level: Estimate(*with_known(denoiser(x, level).x0, x, level, image, known))


def from_noise(denoiser, shape, steps, step=None):
    draw_noise = noise_source(shape, seed=0)
    states = trajectory(denoiser, step or ddim(1), draw_noise(), schedule.levels(steps), draw_noise)
    return show.record(states)[-1].x


mixture = five_modes(std=0.3)
data = mixture.sample(400_000)
on_the_line = inpainting(mixture.denoiser, torch.tensor([1.5, 0.0]), torch.tensor([1.0, 0.0]))
filled = from_noise(on_the_line, (3000, 2), 200)
truly = data[(data[:, 0] - 1.5).abs() < 0.02]
show.figure(
    show.cloud(filled[:300], f"{with_known.whose} inpainting", behind=data[:1500]),
    show.histogram(
        {"data on the line": truly[:, 1], "inpainted": filled[:, 1]}, "second coordinate", top=1.1
    ),
    alt="The samples lie on a vertical line, in two groups beside two clusters. Their histogram has the right peaks, with other heights.",
)

# %% [markdown]
r"""
The two places are right, but the proportions are not, even with the exact denoiser, and a few
points stray towards the top mode. The denoiser only ever sees the known part *with noise on it*.
Early in the run, when the choice between the modes is made, that is a weak hint. So this method
gives plausible answers, not exact conditional samples.

### Predict, then drag

Now digits, with no label, so the known pixels are the only clue. How much of a digit must we keep
for it to come back as the same digit? Which digits have the same top?
"""


# %% tags=["thumbnail"] slides=["Which digits have the same top?"]
def complete(images, rows_kept):
    known = (rows_of_pixels < rows_kept).float()
    return from_noise(inpainting(model.denoiser(), images, known), images.shape, 60)


def fill_in(rows_kept):
    tries = complete(real[:10].repeat(3, 1, 1, 1), rows_kept).split(10)
    rows = {"known": real[:10] * (rows_of_pixels < rows_kept)}
    rows |= {f"try {number}": images for number, images in enumerate(tries, 1)}
    return show.digits(
        rows, alt=f"Ten digits with {rows_kept} rows known, each completed three times."
    )


show.explore(fill_in, rows_kept=IntSlider(14, min=0, max=28, description="rows kept"))

# %% [markdown]
r"""
<details><summary>Answer</summary>

With three quarters kept, nearly every digit comes back as itself, and with a quarter it is a
lottery. In between, the tries disagree, as they should: the top of an 8 is also the top of a 9.
Several are no digit at all, because the lower half took shape before it could see the upper one
clearly.

</details>

## Resampling: time to agree

The trouble is one of timing. The broad shape is chosen in a few steps at high noise. In each of them
the network draws the missing part, and only *afterwards* do we correct the known part. By the time
that it sees the mismatch, too little noise is left to change the shape.

So give it another go. After a step down, add noise to climb back *up* to the level that we came from, and take
the same step again. The new $x_t$ remembers the last attempt, with the correction in it, and the fresh noise
loosens what did not fit. This is called **resampling**.

### Exercise (find, extra): the step up

`x` is at `level`, so it is `level.signal * x0 + level.noise * eps`, but you know neither `x0` nor `eps`.
Scale it, and add some fresh noise `z`, so that the result is a proper sample at the noisier level `to`.
"""


# %% tags=["exercise"]
def my_step_up(x, level, to, z):
    """x, carried from `level` to the noisier level `to`."""
    ...


step_up = check("step_up", my_step_up)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Only the scale can put the signal right, so find it first. How much noise does the scaled `x` still hold?

</details>
<details><summary>Hint 2</summary>

From signal 0.8 and noise 0.6, to signal 0.6 and noise 0.8: scale by 0.75, which leaves noise 0.45.
Variances add, so `z` must supply a variance of $0.8^2 - 0.45^2$.

</details>
<details><summary>Solution</summary>

```python
def my_step_up(x, level, to, z):
    fade = to.signal / level.signal
    return fade * x + (to.noise**2 - (fade * level.noise) ** 2).sqrt() * z
```

This is lesson 01's forward step, with $\sqrt\alpha$ as `fade`.

</details>

### Exercise (build, extra): the resampled step

Go down `repeats` times, and up in between. From lesson 02, `step(now, to, None, draw_noise)` takes a
state `now` down from `now.level` to the level `to`, and returns the new `x`. `state_at`, below, makes a state of an `x`.
You may call `step_up`, but mind that here `to` is the *less* noisy level. Take all noise from `draw_noise()`.
"""

# %%
show.source(state_at)


# %% tags=["exercise"]
def my_resampled_step(denoiser, step, repeats, now, to, draw_noise):
    """x at the level `to`. With repeats = 1, this is just the step."""
    ...


resampled_step = check("resampled_step", my_resampled_step)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

With three repeats: down, up, down, up, down. The estimate in `now` is of no use once `x` has changed.

</details>
<details><summary>Hint 2</summary>

Take one step down. Then loop `repeats - 1` times: `step_up` from `to` to `now.level`, make a new state there, and step down from it.

</details>
<details><summary>Solution</summary>

```python
def my_resampled_step(denoiser, step, repeats, now, to, draw_noise):
    x = step(now, to, None, draw_noise)
    for _ in range(repeats - 1):
        x = step_up(x, to, now.level, draw_noise())
        x = step(state_at(denoiser, x, now.level), to, None, draw_noise)
    return x
```

</details>

### Measured: more repeats, or more steps?

Each repeat costs a network call, so a fair test gives both the same number of calls. We hide the lower
half of 200 digits, and spend 60 calls on each: on 60 steps, or on 10 steps that are each taken six times.
"""


# %% slides=["The same 60 calls, spent in two ways"]
def inpaint(denoiser, images, known, steps, repeats):
    corrected = inpainting(denoiser, images, known)

    def step(now, to, previous, draw_noise):
        return resampled_step(corrected, ddim(1), repeats, now, to, draw_noise)

    return from_noise(corrected, images.shape, steps, step)


completed = {
    "60 steps": inpaint(model.denoiser(), real, top_half, steps=60, repeats=1),
    "10 steps × 6": inpaint(model.denoiser(), real, top_half, steps=10, repeats=6),
}
print(f"with {resampled_step.whose} resampling")
show.digits(
    {"known": real[:16] * top_half} | {name: x[:16] for name, x in completed.items()},
    alt="Sixteen upper halves, completed twice. With plain steps several are scribbles; with resampling more are whole digits.",
)

# %%
scored = {name: dl.quality(x, labels)[:2] for name, x in (completed | {"real": real}).items()}
show.table(["200 digits", "share read as the original", "Fréchet distance"], scored)

# %% [markdown]
r"""
Repeats are the better buy: more digits come back as themselves, and they are closer to real ones. (With
only 200 images, even real digits have a larger distance than in earlier lessons.) No method could bring them
all back, since some tops fit two digits.

## Noise it, and denoise it

Lesson 01 showed that noise drowns fine detail first. A sketch differs from handwriting mostly in
its fine detail. So add just enough noise to drown the difference, and start the sampler *there*. It
cannot tell that this $x_t$ did not come from a real digit, and finishes it as one.

The **strength** is the share of the run that we redo. `edit_levels` gives the end of the usual
list, in which −1 stands for clean data. This time we give the label, so the sketch need only supply
the shape.
"""

# %%
[int(level.t) for level in edit_levels(schedule, steps=20, strength=0.3)]


# %% slides=["Noise it, and denoise it"]
def edit(images, strength):
    levels, draw_noise = edit_levels(schedule, 20, strength), noise_source(images.shape, seed=0)
    start = add_noise(images, draw_noise(), levels[0])
    return final(trajectory(model.denoiser(labels), ddim(1), start, levels, draw_noise))


strengths = [0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]
edited = {strength: edit(sketches, strength) for strength in strengths}
show.scrubber(
    show.strip(
        "sketch, and its edit", (torch.cat([sketches[:10], x[:10]]) for x in edited.values())
    ),
    captions=(f"strength {strength}" for strength in strengths),
    start=5,
    alt="Blocky sketches become smooth digits of the same shape, and at the highest strengths the same digits in other handwriting.",
)

# %% [markdown]
r"""
### Measured: faithfulness against realism

For 200 sketches we measure how far each edit has moved from its sketch, as the root mean square (RMS) of the
pixels' changes, and the Fréchet distance of
the edits from real digits.
"""

# %% slides=["Faithfulness against realism"]
moved = [(x - sketches).square().mean().sqrt() for x in edited.values()]
unreal = [dl.quality(x, labels).distance for x in edited.values()]
floor = ("real digits", dl.quality(real, labels).distance)
show.figure(
    show.curves(strengths, {"moved": moved}, "strength", "RMS distance from the sketch"),
    show.curves(strengths, {"edits": unreal}, "strength", "Fréchet distance", floor=floor),
    alt="As the strength grows, the edits move steadily away from the sketches, while their Fréchet distance falls to that of real digits.",
)

# %% [markdown]
r"""
No strength wins on both. Each step towards real handwriting is a step away from the sketch, and the
edits match real digits only when little of the sketch is left. At about 0.8 the blocks are gone,
while the size and the slant remain. The strength of an image editor is this dial.

## Your own hand

Now draw a digit yourself. Press **Clear**, and write inside the dashed box, as MNIST's writers did. Then
choose **mask**, and paint over the part to hide. The upper row inpaints what you hid. The lower row ignores the mask, and
noises and denoises your whole drawing.

### Predict, then draw

The lower half of this 3 is hidden. What else could it become? Then ask for a 2, and for a 4: what
happens when the label and the known pixels disagree?
"""


# %% slides=["Your own digit, inpainted and edited"]
def redraw(drawing, label, repeats, strength):
    image = (2 * drawing.coverage("ink") - 1).repeat(4, 1, 1, 1)
    known = (drawing.coverage("mask") < 0.5).float()
    denoiser = model.denoiser(None if label == "none" else label)
    levels, draw_noise = edit_levels(schedule, 20, strength), noise_source(image.shape, seed=0)
    start = add_noise(image, draw_noise(), levels[0])
    rows = {
        "inpainted": [image[:1] * known, inpaint(denoiser, image, known, 10, repeats)],
        "edited": [image[:1], final(trajectory(denoiser, ddim(1), start, levels, draw_noise))],
    }
    return show.digits(
        {name: torch.cat(row) for name, row in rows.items()},
        ["given", *(f"try {number}" for number in range(1, 5))],
        alt="A drawn digit with its masked part filled in four ways, and the whole drawing rewritten four ways.",
    )


show.explore(
    redraw,
    drawing=show.digit_pad("three"),
    label=Dropdown(options=["none", *range(10)]),
    repeats=IntSlider(5, min=1, max=10),
    strength=FloatSlider(0.6, min=0, max=1, step=0.05),
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

The top of a 3 is also the top of a 2, and nearly that of an 8. The label settles such a choice. But the known pixels always win, since we
overrule the network there: ask for a digit that cannot have this top, and you get a scribble or another digit. The lower
row has no such rule, so with enough strength it turns your drawing into whatever the label says.

</details>

## The same hand, another digit

Random noise forgets the picture. Lesson 03's *inversion* finds a noise that remembers it. The label
accounts for which digit it is, so the noise has to account for the rest: the slant, the thickness,
the size. Invert with the true label, and come back down with another.

`carry` does both, since the loop at $\eta = 0$ follows any list of levels, and `inversion_levels` is one that climbs. This time
we add no trace of noise, and just hand the clean digit in at $t = 0$. The noise then comes out much fainter than
a true draw. That is no loss here, since it only has to remember the hand.
"""


# %% slides=["The same hand, another digit"]
def carry(x, told, levels):
    no_noise = noise_source(x.shape, seed=0)  # η = 0 never draws from it
    states = trajectory(model.denoiser(told, clip=False), ddim(0), x, levels, no_noise)
    return show.record(states)[-1].x


def ink(images):
    return (images.clamp(-1, 1) + 1).mean((1, 2, 3)) / 2


hands = test_images[test_labels == 3][:100]
hand_noises = carry(hands, 3, schedule.inversion_levels(25))
varied = ink(hands).argsort()[4::10]  # ten of them, from the lightest to the heaviest


def rewrite(digit):
    rewritten = carry(hand_noises[varied], digit, schedule.levels(25))
    return show.digits(
        {"real": hands[varied], f"as {digit}": rewritten},
        alt=f"Ten real threes from thin to thick, and each rewritten as the digit {digit}.",
    )


show.explore(rewrite, digit=Dropdown(options=range(10), value=8))

# %%
eights = {
    "from the inverted noise": carry(hand_noises, 8, schedule.levels(25)),
    "from fresh noise": carry(torch.randn_like(hands), 8, schedule.levels(25)),
}
kept = {
    name: [(read_digits(x) == 8).float().mean(), torch.stack([ink(hands), ink(x)]).corrcoef()[0, 1]]
    for name, x in eights.items()
}
show.table(["100 threes as eights", "share read as 8", "correlation of ink with the 3's"], kept)

# %% [markdown]
r"""
The table measures the hand by its *ink*, an image's mean brightness. A correlation near 1 says that the 8s are
heavy where their 3s were, and one near 0 that there is no link.

The hand carries over: a heavy 3 becomes a heavy 8, which fresh noise cannot do. A few more are
misread than from fresh noise, since the noise also remembers some of the 3.

## What changed, and what stayed

Inpainting wrapped the **denoiser**, as clipping and guidance do, and resampling wrapped the **step**.
The other two jobs changed the loop's **start**. The weights and both loops stayed.

**In large models.** Stable Diffusion's "img2img" noises and denoises, and calls its dial `strength` too. With an
ordinary Stable Diffusion model, diffusers inpaints much as we did, but it overrules $x_t$: after each step it pastes in the known
part, noised to that level.

**Why not paste the known pixels in at the end?** Then the rest would have been drawn without seeing
them, and the halves would not meet.

**Is a strength of 0.5 the same in every model?** No. It is a share of the steps, so its noise level
depends on the schedule (lesson 05).

**How do real editors inpaint so well?** Stable Diffusion's inpainting models and FLUX.1 Fill are trained for it, with the mask and the clean known part
as extra inputs. The network then sees the known part sharply from the first step, and needs no repeats.

**Papers.** Noise and denoise is SDEdit: [Meng et al. (2022)](https://arxiv.org/abs/2108.01073).
Overruling $\hat x_0$: [Wang, Yu & Zhang (2023)](https://arxiv.org/abs/2212.00490). Resampling is from RePaint:
[Lugmayr et al. (2022)](https://arxiv.org/abs/2201.09865).

**Next:** [12 · Distillation](12_distillation.ipynb). From twenty network calls to one.
"""
