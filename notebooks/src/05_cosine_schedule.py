# %% [markdown]
r"""
# 05 · The cosine schedule: where to spend the steps

Here is a digit at evenly spaced times of the linear schedule.
"""

# %% slides=["Where does the linear schedule spend its time?"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import one_of_each, spiral
from diffusion_lib.models.quality import read_digits
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import Schedule, add_noise, from_alpha_bars, linear, zero_terminal_snr
from diffusion_lib.targets import estimate_from_eps

torch.manual_seed(0)
digits, digit_noise = one_of_each(), torch.randn(10, 1, 28, 28)
tenths = torch.arange(99, 1000, 100)
show.digits(
    add_noise(digits[4], digit_noise[4], linear().level(tenths.view(10, 1, 1, 1))),
    tenths.tolist(),
    alt="A 4 at ten evenly spaced times. The last six pictures all look like pure noise.",
)

# %% [markdown] slides=["Choose ᾱ, and let β follow", "* The cosine schedule"]
r"""
More than half of the pictures look like pure noise. Training draws $t$ evenly, and sampling strides
evenly, so much of both is spent where little is left to see.

In this lesson you swap the **schedule**. You will write the cosine schedule, design one of your own,
and find the moment at which a digit is decided. **About 50 minutes.**

## Choose ᾱ, and let β follow

In lesson 01 we chose the $\beta$s, and $\bar\alpha$ came out as it might. But the jump and both steps use
only $\bar\alpha$. So choose that curve, and work backwards. Since $\bar\alpha_t = \bar\alpha_{t-1}(1-\beta_t)$,

$$\beta_t = 1 - \frac{\bar\alpha_t}{\bar\alpha_{t-1}}, \qquad \text{with } \bar\alpha_{-1} = 1.$$

Which curve? Lesson 04 showed that adding noise is a quarter turn, with $\sqrt{\bar\alpha} = \cos\phi$.
The **cosine schedule** turns at a constant speed. With $u$ for the fraction of the way, from 0 to 1,

$$f(u) = \cos^2\!\Big(\frac{u+s}{1+s}\cdot\frac\pi2\Big), \qquad \bar\alpha_t = \frac{f\big((t+1)/T\big)}{f(0)}.$$

There are two repairs, one at each end. The offset $s = 0.008$ keeps the first steps from being
uselessly small. And $f(1) = 0$ would make the last $\beta$ exactly 1, so every $\beta$ is capped at 0.999.

### Exercise: the cosine schedule
"""


# %% tags=["exercise"]
def my_cosine_betas(T, s):
    """A tensor of the T betas."""
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    ...


cosine_betas = check("cosine_betas", my_cosine_betas)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Compute `f` at all $T + 1$ values of `u`, with `torch.cos` and `torch.pi`. Then `f[1:] / f[:-1]` holds
the $T$ ratios, in which $f(0)$ cancels. Finish with `.clamp(max=...)`.

</details>
<details><summary>Solution</summary>

```python
def my_cosine_betas(T, s):
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    f = torch.cos((u + s) / (1 + s) * torch.pi / 2) ** 2
    return (1 - f[1:] / f[:-1]).clamp(max=0.999)
```

</details>

The SNR covers many powers of ten, so schedules are best compared by its natural logarithm, the
**log-SNR**. It is 0 where signal and noise are equal.
"""

# %% tags=["thumbnail"] slides=["Linear and cosine"]
schedules = {"linear": linear(), "cosine": Schedule("cosine", cosine_betas(1000, 0.008))}
ts = torch.arange(1000)


def both(quantity, label, **options):
    return show.curves(ts, {n: quantity(s) for n, s in schedules.items()}, "t", label, **options)


print(f"drawn with {cosine_betas.whose} schedule")
show.figure(
    both(lambda s: s.alpha_bars, "ᾱ"),
    both(lambda s: s.betas, "β", log="y"),
    both(lambda s: s.level(ts).snr.log(), "log-SNR"),
    alt="Cosine's alpha bar falls later than linear's. Its beta shoots up, and its log-SNR plunges, at the very end.",
)

# %% [markdown]
r"""
Cosine's $\bar\alpha$ is flat at *both* ends. It is $\beta$ that shoots up at the end, because taking
a tiny signal to a far tinier one is a large relative change.

### Predict, then drag

At $t = 500$ the linear schedule has all but erased the digits. Until what $t$ will cosine keep them
just as visible?
"""

# %% slides=["How long does cosine keep the digits?"]
times = [*range(0, 1000, 50), 999]


def fading(schedule):
    return (add_noise(digits[1:], digit_noise[1:], schedule.level(t)) for t in times)


show.scrubber(
    *(show.strip(name, fading(schedule), columns=3) for name, schedule in schedules.items()),
    show.film("signal", (both(lambda s: s.alpha_bars.sqrt(), "√ᾱ", cursor=t) for t in times)),
    captions=(f"t = {t}" for t in times),
    alt="Nine digits fade under each schedule. They last much longer under cosine.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

Until about $t = 820$. Both schedules pass through the same pictures, at different times. They take
the same road from image to noise, and differ only in how long they linger on each stretch.

</details>

## Design your own

Which stretch deserves the steps? That depends on the data. Below, we slide cosine's whole log-SNR
curve up or down, and sample the spiral in just 8 steps. The exact denoiser works at any level, so
nothing needs retraining. (A network is tied to the meaning of $t$ that it learned, though we may still
choose which of its levels to visit.)

The spiral is all fine detail. Will it want more steps at low noise (a positive shift), or at high noise?
"""

# %%
coil = spiral()
coil_points = coil.sample(1500)


def shifted(shift):
    log_snr = schedules["cosine"].level(ts).snr.double().log() + shift
    return from_alpha_bars("mine", log_snr.sigmoid())  # ᾱ = SNR / (1 + SNR)


def sample_coil(schedule):
    draw_noise = noise_source((1500, 2), seed=0)
    return final(trajectory(coil.denoiser, ddim(), draw_noise(), schedule.levels(8), draw_noise))


def design(shift):
    mine = shifted(shift)
    curves = {"cosine": schedules["cosine"].alpha_bars, "yours": mine.alpha_bars}
    return show.figure(
        show.curves(ts, curves, "t", "ᾱ"),
        show.cloud(sample_coil(mine), "8 steps", behind=coil_points),
        alt=f"The cosine schedule shifted by {shift}, and the spiral that it samples in eight steps.",
    )


show.explore(design, shift=FloatSlider(0, min=-4, max=8, step=1))

# %% [markdown]
r"""
<details><summary>Answer</summary>

At low noise. A shift of 1 or 2 clears the strays from between the arms, because the arms only appear
when the noise is smaller than the gaps between them. Go much further and too few steps are left for
the overall shape, so the points crowd at the centre. Large photographs want the opposite
shift: with so many pixels to average, their shapes survive far more noise.

</details>

## Measured: when does a 7 become a 7?

For digits we can find the stretch that matters by experiment. Start a run with *no* label, so that
any digit may come. Pause it. From that one state, finish the run 32 times with different fresh noise.
If the 32 futures are all sorts of digits, nothing was decided yet. If they agree, it was.

We use two matched models that differ only in their schedule, and twelve runs of each.
"""

# %%
models = {"linear": dl.load("v-linear"), "cosine": dl.load("v-cosine")}
RUNS, FUTURES, PAUSES = 12, 32, range(1, 20, 2)


def futures_of(model):
    """Finished digits: (pause, run, future, 1, 28, 28)."""
    denoiser, levels = model.denoiser(), model.schedule.levels(20)
    draw_noise = noise_source((RUNS, 1, 28, 28), seed=0)
    states = list(trajectory(denoiser, ddim(1), draw_noise(), levels, draw_noise))
    futures = []
    for pause in PAUSES:
        copies = states[pause].x.repeat_interleave(FUTURES, 0)
        fresh = noise_source(copies.shape, seed=1 + pause)
        futures.append(final(trajectory(denoiser, ddim(1), copies, levels[pause:], fresh)))
    return torch.stack(futures).unflatten(1, (RUNS, FUTURES))


futures = {name: futures_of(model) for name, model in models.items()}
paused = {name: [m.schedule.levels(20)[pause] for pause in PAUSES] for name, m in models.items()}
pause_times = [int(level.t) for level in paused["linear"]]

# %% slides=["Thirty-two futures of one run"]
SHOWN = RUNS // 2  # which run to show, from 0 to RUNS - 1
show.scrubber(
    *(show.strip(name, images[:, SHOWN], columns=8) for name, images in futures.items()),
    captions=(f"paused at t = {t}" for t in pause_times),
    alt="Thirty-two futures of one run. Forked early they are all sorts of digits; forked late they are all 7s.",
)

# %% [markdown]
r"""
Now count. The *agreement* is the share of futures that the classifier reads as their most common digit.
"""


# %% slides=["A digit is decided at a noise level"]
def agreement(images):
    seen = read_digits(images.flatten(0, 2)).view(len(PAUSES), RUNS, FUTURES)
    return (seen == seen.mode(2, keepdim=True).values).float().mean((1, 2))


agreements = {name: agreement(images) for name, images in futures.items()}
log_snrs = {name: [level.snr.log() for level in levels] for name, levels in paused.items()}
decided = {
    n: paused[n][int((a > 0.8).nonzero()[0])] for n, a in agreements.items() if a.max() > 0.8
}
for name, level in decided.items():
    print(
        f"{name}: over 80% agree from t = {level.t:.0f}, where the log-SNR is {level.snr.log():.1f}"
    )

show.figure(
    show.curves(pause_times, agreements, "t at the pause", "agreement"),
    show.curves(log_snrs, agreements, "log-SNR at the pause", "agreement"),
    alt="Against t, the cosine curve rises at a much later time than the linear one. Against log-SNR they nearly coincide.",
)

# %% [markdown]
r"""
Sampling runs from right to left in the first plot. The digit is decided at about $t = 550$ with cosine,
and $t = 250$ with linear. Against log-SNR the two curves are nearly one: most of the deciding happens
between −4 and 0, whatever the schedule. **A 7 becomes a 7 at a noise level, not at a time.** The linear
run spends its first third below that stretch, where the futures are as varied as ever. Cosine gets there
almost at once.

### Is cosine better, then?

All six matched models, **recorded** at 50 steps with $\eta = 1$: 500 digits, and the range over three
sampling seeds.
"""

# %% slides=["Is cosine better? (recorded)"]
show.scores(recorded("matched"), recorded("real"))

# %% [markdown]
r"""
A little, here. Cosine has the lower distance for every target. But only the $x_0$-models are far
apart, and each row rests on one training run. With 50 steps, even the linear schedule puts more
than ten in the stretch that matters. Where a schedule spends its steps counts for more when you
have few, as with the spiral.

## Trouble at the far end

Cosine ends at $\bar\alpha = 2.4\times10^{-9}$. By lesson 04, an error in $\hat\varepsilon$ is then
magnified about 20,000 times in $\hat x_0$. Our denoisers clip $\hat x_0$ to the range of real pixels.
Here is what that has been hiding.
"""


# %% slides=["Trouble at the far end"]
def draw(name, clip):
    model, draw_noise = dl.load(name), noise_source((10, 1, 28, 28), seed=0)
    denoiser, levels = model.denoiser(range(10), clip=clip), model.schedule.levels(20)
    return final(trajectory(denoiser, ddim(1), draw_noise(), levels, draw_noise))


far_end = {
    "ε, clipped": draw("eps-cosine", clip=True),
    "ε, not clipped": draw("eps-cosine", clip=False),
    "v, not clipped": draw("v-cosine", clip=False),
}
show.digits(
    far_end,
    alt="The noise model draws digits when clipped, and mostly white blots when not. The v model needs no clipping.",
)

# %% [markdown]
r"""
Unclipped, the very first step throws the image far outside anything that the network has seen. What
comes back is mostly blots. The $v$-model divides by nothing, and needs no rescue. The pieces can be swapped
freely, but not every pair is a good one.

### Zero terminal SNR

The linear schedule has the opposite flaw: it stops short. Its last level still holds 0.006 of the
image, yet sampling starts from noise that holds none. That sounds harmless, but averaging $d$ pixels
multiplies the SNR of their overall brightness by $d$:
"""

# %%
last_snr = linear().level(999).snr
sizes = {"28 × 28, grey": 28 * 28, "512 × 512, colour": 512 * 512 * 3}
show.table(
    ["image", "SNR of its brightness at t = 999"], {k: [d * last_snr] for k, d in sizes.items()}
)

# %% [markdown]
r"""
For digits it is indeed harmless. A model of large images, though, learns to read the brightness off
its input. Given pure noise, whose mean is 0, it then makes only pictures of medium brightness.

The cure is to shift and stretch $\sqrt{\bar\alpha}$ so that it ends at exactly 0. At that level $x_t$
*is* $\varepsilon$, and predicting it says nothing about the image. So this schedule needs $v$ or $x_0$:
"""

# %%
last = zero_terminal_snr(linear()).level(999)
print("signal at t = 999:", last.signal.item())
try:
    estimate_from_eps(digit_noise, digit_noise, last)
except ValueError as refusal:
    print("refused:", refusal)

# %% [markdown]
r"""
## What changed, and what stayed

Only the **schedule** changed. Unlike a new step, it meant new training, since the same $t$ now stands
for another amount of noise.

**Why cap $\beta$?** $\beta = 1$ gives $\bar\alpha = 0$, and an $\varepsilon$-model divides by
$\sqrt{\bar\alpha}$. The cap turns an infinite factor into one of 20,000, and clipping deals with that.

**Does $t = 500$ mean anything by itself?** No. When you compare models or papers, compare log-SNRs.

**Papers.** The cosine schedule: [Nichol & Dhariwal (2021)](https://arxiv.org/abs/2102.09672), section 3.2.
Log-SNR as the true clock: [Kingma et al. (2021)](https://arxiv.org/abs/2107.00630). Shifting it for
large images: [Hoogeboom, Heek & Salimans (2023)](https://arxiv.org/abs/2301.11093). Zero terminal
SNR: [Lin et al. (2024)](https://arxiv.org/abs/2305.08891).

**Next:** [06 · Classifier-free guidance](06_classifier_free_guidance.ipynb). How did one model draw
both with a label and without?
"""
