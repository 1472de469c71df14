# %% [markdown]
r"""
# 03 · DDIM: the same weights, a new step

DDPM calls the network 1,000 times for each picture. It has a second drawback: the starting noise
hardly decides anything. Every run below starts from the *same* noise.
"""

# %% slides=["One start, eight different digits"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import FloatSlider, SelectionSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes, one_of_each
from diffusion_lib.samplers import ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import CLEAN, add_noise

torch.manual_seed(0)
model = dl.load("eps-linear")  # lesson 02's model
schedule = model.schedule


def run(denoiser, step, start, steps, seed=0):
    draw_noise = noise_source(start.shape, seed)
    return trajectory(denoiser, step, start, schedule.levels(steps), draw_noise)


same_start = torch.randn(1, 1, 28, 28).expand(8, 1, 28, 28)
by_ddpm = final(run(model.denoiser(3), ddpm(), same_start, 1000))  # ddpm() is lesson 02's step
show.digits(
    {"start": same_start, "DDPM": by_ddpm},
    alt="Eight copies of one noise image lead to eight different threes.",
)

# %% [markdown] slides=["Training only ever sees one level", "Any mix of old and new noise will do", "* The DDIM step"]
r"""
The noise added along the way washes out the start. In this lesson you swap the **step** for one that
needs no fresh noise, and take far fewer steps, with no retraining. Each noise image then stands for
one digit, so you can blend two digits, or find the noise behind a real one. **About 60 minutes**,
and 10 more for the extra exercise.

## What did the network actually learn?

Look back at the loss. It jumps straight to one level,

$$x_t = \sqrt{\bar\alpha}\;x_0 + \sqrt{1-\bar\alpha}\;\varepsilon,$$

and never sees two levels together. The network knows what noisy data looks like *at each level*:
these distributions are called the **marginals**. It knows nothing of the chain that joined them, in
which each point depended only on the one before (a *Markov* chain).

So we are free to choose. Any way of moving between levels suits this network, as long as it arrives
with the right marginal. It need not visit every level, and it need not retrace the chain.

Here is the simplest way, on one pixel. Suppose that we knew $x_0 = 1$ and $\varepsilon = 0.5$. At
$\bar\alpha = 0.36$ the weights are 0.6 and 0.8, so $x_t = 0.6 \times 1 + 0.8 \times 0.5 = 1$. To get to
$\bar\alpha' = 0.64$, mix the *same* two ingredients with that level's weights:
$x' = 0.8 \times 1 + 0.6 \times 0.5 = 1.1$. That is just what the jump would have made, so it has the
right marginal. And we drew no random number.

### All the steps that keep the marginals

That was one choice among many. To be right at a new level
$\bar\alpha'$, the point $x'$ must be $\sqrt{\bar\alpha'}\,x_0$ plus Gaussian noise of variance
$1-\bar\alpha'$. Nothing says *which* noise. We can keep the old $\varepsilon$, draw a new $z$, or mix
the two. With $\sigma$ ("sigma") for the weight of the new noise,

$$x' = \sqrt{\bar\alpha'}\;x_0 + \sqrt{1-\bar\alpha'-\sigma^2}\;\varepsilon + \sigma z.$$

The two variances add up to $1-\bar\alpha'$ whatever $\sigma$ we pick. It is handy to measure $\sigma$
against DDPM's own noise, with a dial $\eta$ ("eta") from 0 to 1. Then put in the estimates, as before:

$$\boxed{\,x' = \sqrt{\bar\alpha'}\;\hat x_0 + \sqrt{1-\bar\alpha'-\sigma^2}\;\hat\varepsilon + \sigma z\,},
\qquad \sigma^2 = \eta^2\,\tilde\beta, \qquad
\tilde\beta = \frac{1-\bar\alpha'}{1-\bar\alpha}\Big(1-\frac{\bar\alpha}{\bar\alpha'}\Big).$$

This is the step of DDIM, the *denoising diffusion implicit model*. At $\eta = 0$ it says: split $x_t$
into image and noise, then mix them again with more image and less noise.

For our pixel, $\tilde\beta = \frac{0.36}{0.64}\big(1-\frac{0.36}{0.64}\big) = 0.246$. The new level has room for a noise
variance of 0.36, and $\eta$ decides how to fill it:

| $\eta$ | fresh noise, $\sigma^2$ | old noise, $0.36-\sigma^2$ | $x'$ |
|---|---|---|---|
| 0 | 0 | 0.360 | $1.10$ |
| 0.5 | 0.062 | 0.298 | $1.07 + 0.25\,z$ |
| 1 | 0.246 | 0.114 | $0.97 + 0.50\,z$ |

### Exercise (write, core): the DDIM step

Write the box. The table gives you three cases to try it on. Work out $\sigma^2$ first, and get $\sigma$ as its root.
The check insists on that order, so that the step can also go towards *more* noise. There $\tilde\beta$ is
negative and has no root, but $\sigma^2$ at $\eta = 0$ is still 0.
"""


# %% tags=["exercise"]
def my_ddim_step(x0, eps, alpha_bar, alpha_bar_to, eta, z):
    """x′, from the estimates x0 and eps, ᾱ now, ᾱ′ at the destination, η, and fresh noise z."""
    ...


ddim_step = check("ddim_step", my_ddim_step)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The result is three tensors, each times a weight. You do not need $x_t$: the two estimates hold all of it.

</details>
<details><summary>Hint 2</summary>

Compute $\tilde\beta$, then $\sigma^2 = \eta^2\tilde\beta$. The weights are the square roots of
$\bar\alpha'$, of $1-\bar\alpha'-\sigma^2$ and of $\sigma^2$.

</details>
<details><summary>Solution</summary>

```python
def my_ddim_step(x0, eps, alpha_bar, alpha_bar_to, eta, z):
    beta_tilde = (1 - alpha_bar_to) / (1 - alpha_bar) * (1 - alpha_bar / alpha_bar_to)
    variance = eta**2 * beta_tilde
    kept = (1 - alpha_bar_to - variance).clamp(min=0)  # rounding can take it just below 0
    return alpha_bar_to.sqrt() * x0 + kept.sqrt() * eps + variance.sqrt() * z
```

</details>

It plugs into the same loop. First on points, with the exact denoiser and 100 steps. Each path runs
from a hollow circle to a dot.
"""


# %% tags=["thumbnail"] slides=["Three settings of η"]
def ddim(eta):
    def step(now, to, previous, draw_noise):
        x0, eps = now.estimate
        return ddim_step(x0, eps, now.level.alpha_bar, to.alpha_bar, eta, draw_noise())

    return step


mixture = five_modes()
data, starts = mixture.sample(1500), torch.randn(4000, 2)


def paths(eta, count):
    xs = torch.stack([s.x for s in run(mixture.denoiser, ddim(eta), starts[:count], 100)])
    return show.paths(xs, f"η = {eta}, {ddim_step.whose} step", behind=data)


show.figure(
    paths(0, 25),
    paths(0.2, 10),
    paths(1, 3),
    alt="At eta 0 the paths are smooth and short. At 0.2 they jitter. At 1 they wander all over the plane.",
)

# %% [markdown]
r"""
The journeys are very different. Are the destinations? We also try lesson 02's failed shortcut again,
DDPM with its noise left out, because it is often mistaken for DDIM.
"""


# %% slides=["DDIM is not DDPM without its noise"]
def ddpm_without_noise(now, to, previous, draw_noise):
    return ddpm()(now, to, previous, lambda: 0)


contestants = {"η = 0": ddim(0), "η = 1": ddim(1), "DDPM, no noise": ddpm_without_noise}
ends = {name: final(run(mixture.denoiser, step, starts, 100)) for name, step in contestants.items()}
show.table(
    ["share in mode", "1", "2", "3", "4", "5"],
    {"data": mixture.weights, **{name: mixture.shares(x) for name, x in ends.items()}},
)

# %% [markdown]
r"""
Both values of $\eta$ reach the data's distribution. The shortcut does not: it throws away the fresh
noise and puts nothing in its place, so the points have too little spread for their level: for our
pixel, a variance of 0.114 where 0.36 is due. DDIM keeps more of the *old* noise to make up for it.

### Measured: η = 1 is DDPM

At $\eta = 1$ the box is lesson 02's step, written another way.

<details><summary>The algebra</summary>

The fresh noise is $\sqrt{\tilde\beta}\,z$ in both. For the rest, write $\alpha = \bar\alpha/\bar\alpha'$ and
$\beta = 1-\alpha$ as in lesson 02. Then $1-\bar\alpha-\beta = \alpha(1-\bar\alpha')$, so the old noise has variance

$1-\bar\alpha'-\tilde\beta = (1-\bar\alpha')\,\dfrac{1-\bar\alpha-\beta}{1-\bar\alpha} = \dfrac{\alpha\,(1-\bar\alpha')^2}{1-\bar\alpha}.$

Multiply its root by $\hat\varepsilon = (x_t - \sqrt{\bar\alpha}\,\hat x_0)/\sqrt{1-\bar\alpha}$. That gives $x_t$ the
weight $\sqrt\alpha\,(1-\bar\alpha')/(1-\bar\alpha)$, and leaves $\hat x_0$ with

$\sqrt{\bar\alpha'} - \dfrac{\sqrt{\alpha\bar\alpha}\,(1-\bar\alpha')}{1-\bar\alpha}
= \sqrt{\bar\alpha'}\;\dfrac{1-\bar\alpha-\alpha(1-\bar\alpha')}{1-\bar\alpha} = \dfrac{\sqrt{\bar\alpha'}\,\beta}{1-\bar\alpha}.$

These are lesson 02's two weights.

</details>

So with the same random numbers, the two must draw the same digits, up to rounding. (We compare them
on the CPU, because a GPU may round much more coarsely.)
"""

# %% slides=["η = 1 is DDPM"]
digit_starts = torch.randn(10, 1, 28, 28)
on_cpu = dl.load("eps-linear", device="cpu").denoiser(range(10))
twins = {
    "DDPM": final(run(on_cpu, ddpm(), digit_starts, 50)),
    "DDIM, η = 1": final(run(on_cpu, ddim(1), digit_starts, 50)),
}
twin_gap = (twins["DDPM"] - twins["DDIM, η = 1"]).abs().max()
print(f"largest difference in any pixel: {twin_gap:.0e}")
show.digits(twins, alt="Two identical rows of the digits 0 to 9.")

# %% [markdown]
r"""
## Fewer steps

Nothing in the box needs $\bar\alpha'$ to be the very next level. To skip steps, we hand the loop a
shorter list. It always starts at the noisiest level, and ends at clean data, marked $t = -1$.
"""

# %%
[int(level.t) for level in schedule.levels(5)]

# %% [markdown]
r"""
### Exercise (find, extra): a sampler that leaves noise

Someone wrote this loop for all 1,000 timesteps, and it worked. Then they added `stride`, to visit only
every 50th. Now it draws what you see beneath it. Find the fault, and keep the stride. (`CLEAN` is the level of
clean data, with signal 1 and noise 0.)
"""


# %% tags=["exercise"]
def my_skipping(denoiser, x, schedule, stride):
    """DDIM at η = 0, from the noise x to clean data, visiting t = 999, 999 − stride, …"""
    for t in range(999, -1, -stride):
        x0, eps = denoiser(x, schedule.level(t))
        to = schedule.level(t - 1) if t >= stride else CLEAN
        x = to.signal * x0 + to.noise * eps
    return x


skipping = check("skipping", my_skipping)

# %%
each_digit = model.denoiser(range(10))
with torch.no_grad():
    skipped = my_skipping(each_digit, digit_starts, schedule, 50)
show.digits(
    {"stride 50": skipped},
    range(10),
    alt="Ten samples. Until the fault is mended they are full of noise.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The denoiser believes what it is told about the level. Is it told the truth?

</details>
<details><summary>Hint 2</summary>

Follow the first two turns of the loop by hand. At which level does the first leave `x`? At which level
does the second say that `x` is?

</details>
<details><summary>Solution</summary>

```python
def my_skipping(denoiser, x, schedule, stride):
    for t in range(999, -1, -stride):
        x0, eps = denoiser(x, schedule.level(t))
        to = schedule.level(t - stride) if t >= stride else CLEAN
        x = to.signal * x0 + to.noise * eps
    return x
```

Each step must land on the next level *that is visited*. The faulty loop took 20 steps that were each a
thousandth of the way. This is why our loop takes a list of levels, and never works out the next one itself.

</details>

### What a long step costs

$\hat x_0$ is an average, and a long step trusts it for too long. Averages are more alike than real data,
so **too few steps lose variety**. We can measure that with no network to blame. Let the data be just one of
our modes, whose standard deviation is 0.2. How wide does it come out, with the exact denoiser?
"""


# %% slides=["Too few steps lose variety"]
def width(eta, steps):
    return final(run(mixture.only([0]).denoiser, ddim(eta), starts, steps)).std(0).mean()


counts = [5, 10, 20, 50, 100, 200]
widths = {f"η = {eta}": [width(eta, steps) for steps in counts] for eta in (1, 0)}
show.figure(
    show.curves(
        counts,
        widths,
        "steps",
        "width of the samples",
        log="x",
        floor=("the data", 0.2),
        ylim=(0, 0.22),
    ),
    alt="Both curves rise towards the data's width as steps are added. The one for eta 0 gets there sooner.",
)

# %% [markdown]
r"""
Both start too narrow and approach the truth, and **$\eta = 0$ gets there in fewer steps**. That makes it
the usual choice when steps are few.

### Predict, then drag

How few steps still give readable digits? And as you change the number of steps, will each digit keep
its handwriting at $\eta = 0$? At $\eta = 1$?
"""


# %% slides=["Twenty steps at η = 0"]
def vary_steps(steps, eta):
    states = run(each_digit, ddim(eta), digit_starts, steps)
    kept = show.record(states, every=max(1, steps // 10))
    return show.replay(kept, columns=5, alt=f"Ten digits appear in {steps} steps at eta {eta}.")


show.explore(
    vary_steps,
    steps=SelectionSlider(options=[1, 2, 3, 5, 10, 20, 50, 100, 200], value=20),
    eta=FloatSlider(0, min=0, max=1, step=0.25, description="η"),
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

Most digits are readable at 5 steps, and sharp at 10. At $\eta = 0$ the handwriting mostly stays as
you add steps: they follow one and the same smooth path, only more closely. At $\eta = 1$ each number
of steps uses the fresh noise differently, and gives other digits.

</details>

### Measured: do 50 steps match 1,000?

Ten pictures cannot settle that. We use two measures from a small digit classifier. **Accuracy** is the
share of samples that it reads as the digit we asked for. It cannot see sameness: one perfect 7,
repeated, would score 100%. So we also take the 64 numbers that the classifier computes inside for
each image, and compare their mean and covariance with those of real digits. The gap is the
**Fréchet distance**, and lower is better. It grows both when samples look wrong and when they lack
variety. Even real digits do not score 0, because a sample is finite; the dotted line is their score.

This sweep is too slow for a lesson, so it is **recorded**: 500 digits a point, three sampling seeds,
with bands from the lowest to the highest.
"""

# %% slides=["Do 50 steps match 1,000? (recorded)"]
real, eta_0, eta_1 = recorded("real"), recorded("steps-eta-0"), recorded("steps-eta-1")


def against_steps(figure, label):
    series = {"η = 1 (DDPM)": getattr(eta_1, figure), "η = 0": getattr(eta_0, figure)}
    floor = ("real digits", getattr(real, figure).mean())
    return show.curves(eta_1.settings, series, "steps", label, log="x", floor=floor)


show.figure(
    against_steps("distance", "Fréchet distance"),
    against_steps("accuracy", "accuracy"),
    alt="The distance falls steeply over the first steps, and then levels off. Accuracy is highest with the fewest steps.",
)

# %%
distances = {
    name: dict(zip(sweep.settings, sweep.distance.mean(1), strict=True))
    for name, sweep in {"η = 1": eta_1, "η = 0": eta_0}.items()
}
print(f"η = 1 scores {distances['η = 1'][1000]:.1f} with all 1,000 steps")
show.table(
    ["Fréchet distance", "5 steps", "10", "20", "50"],
    {name: [row[steps] for steps in (5, 10, 20, 50)] for name, row in distances.items()},
)

# %% [markdown]
r"""
**Yes: 50 steps match 1,000, for a twentieth of the work**, and even 20 do. Accuracy alone would have misled us.
It is *highest* with the fewest steps, because digits close to the average are easy to read.

Up to 10 steps $\eta = 0$ is ahead, as it was on points. From 20 on, $\eta = 1$ is. By then, what is left is the network's
fault and not the step's: with the exact denoiser, both values of $\eta$ reached the data. Fresh
noise washes out some of the network's earlier mistakes, and $\eta = 0$ keeps them all.

## Noise as an address

At $\eta = 0$ the sampler is a plain function from noise to image. So we can walk from one noise $a$ to
another, $b$, and watch the handwriting change.

The obvious road is the straight line. But its midpoint, $\tfrac12 a + \tfrac12 b$, has variance
$\tfrac14 + \tfrac14 = \tfrac12$, and the sampler expects 1. What does noise that is too faint do?
"""

# %% slides=["Faint noise gives average digits"]
twos = model.denoiser(2)
faint = {v: final(run(twos, ddim(0), v**0.5 * digit_starts, 20)) for v in (1, 0.5, 0.1)}
variety = {v: x.std(0).mean().item() for v, x in faint.items()}
print("how much the ten differ:", {v: round(spread, 2) for v, spread in variety.items()})
show.digits(
    {f"variance {v}": x for v, x in faint.items()},
    alt="Three rows of twos from the same ten noises. The fainter the noise, the more alike they are.",
)

# %% [markdown] slides=["The arc between two noises"]
r"""
The fainter the noise, the more alike the digits. So a straight walk sags towards the average digit in its
middle. Lesson 01 has the cure: use two weights whose *squares* add up to 1, such as

$$x = \cos\theta\;a + \sin\theta\;b, \qquad \theta \text{ from } 0° \text{ to } 90°.$$

Every point on this arc is as good a draw of $\mathcal N(0, I)$ as its ends. (Libraries do nearly
the same under the name *slerp*, spherical interpolation.)
"""

# %% slides=["A walk between two noises"]
angles = torch.linspace(0, 90, 10)
theta = angles.deg2rad().view(10, 1, 1, 1)
a, b = digit_starts[3], digit_starts[7]
arc = theta.cos() * a + theta.sin() * b
show.digits(
    {f"label {label}": final(run(model.denoiser(label), ddim(0), arc, 20)) for label in (2, 4, 7)},
    [f"{angle:.0f}°" for angle in angles],
    alt="Rows of twos, fours and sevens. Along each, one handwriting changes gradually into another.",
)

# %% [markdown]
r"""
The three rows use the same ten noises. The label chooses the digit, and the noise chooses how it is written.

## Inversion

Every noise leads to a digit. Can we go the other way, and find the noise behind a *real* digit? This is
**inversion**, and several methods of editing are built on it: invert a photograph, change the text that describes it (the *prompt*), and
sample again. Lesson 11 does that.

### Exercise (build, core): inversion

You get a falling list of `levels`, and an `x` that is at the *last* of them. Return the noise at the
*first*, from which the sampler at $\eta = 0$ would come back to about `x`. The check makes that round trip.

`x0, eps = denoiser(x, level)` gives the two estimates, and a level has `.signal` and `.noise`.
"""


# %% tags=["exercise"]
def my_invert(denoiser, x, levels):
    """x is at levels[-1], nearly clean. Return the x at levels[0] that leads to it."""
    ...


invert = check("invert", my_invert)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

At $\eta = 0$ a step splits $x$ into image and noise, and mixes them again at another level. Does
anything require that level to be the *less* noisy one?

</details>
<details><summary>Hint 2</summary>

Reverse the list, and loop over its neighbouring pairs, `now` and `to`. Ask the denoiser at `now`, and mix
its two estimates with the weights of `to`.

</details>
<details><summary>Solution</summary>

```python
def my_invert(denoiser, x, levels):
    upwards = levels[::-1]
    for now, to in zip(upwards, upwards[1:]):
        x0, eps = denoiser(x, now)
        x = to.signal * x0 + to.noise * eps
    return x
```

</details>

One thing comes first. A real digit has no noise in it, and $\eta = 0$ only ever rescales the noise that
it finds. So we give the digit a trace of noise, by a jump to the lowest level of the list. We also turn
clipping off, since it cannot be undone.
"""

# %% slides=["Inversion, and back"]
real_digits, unclipped = one_of_each(), model.denoiser(range(10), clip=False)
trace = torch.randn_like(real_digits)


@torch.no_grad()
def noise_behind(images, steps):
    levels = schedule.levels(steps)[:-1]  # all but clean data
    return invert(unclipped, add_noise(images, trace, levels[-1]), levels)


noises = {steps: noise_behind(real_digits, steps) for steps in (10, 50, 200)}
returned = {steps: final(run(unclipped, ddim(0), x, steps)) for steps, x in noises.items()}
print(f"made by {invert.whose} inversion; the noise has standard deviation {noises[200].std():.2f}")
show.digits(
    {"real": real_digits, "its noise": noises[200]}
    | {f"back, {steps} steps": x for steps, x in returned.items()},
    alt="Real digits, their inverted noise, and round trips that get closer with 10, 50 and 200 steps.",
)

# %%
round_trip = {steps: (x - real_digits).square().mean().sqrt() for steps, x in returned.items()}
show.table(
    ["steps each way", "root mean square pixel error"], {str(k): [e] for k, e in round_trip.items()}
)

# %% [markdown]
r"""
The second row looks like any other noise, and yet it holds each digit's handwriting.

**Measured: the error falls with more steps.** It is not zero, because a step up uses the estimate at
its lower end, and the step down uses the estimate at its upper end. Shorter steps bring the two together.
With few steps the lowest level is also noisier, so the first jump loses more.

## What changed, and what stayed

Only the **step** changed. The trained network, the schedule, the target and both loops are lesson 02's.

**No retraining, really?** Really. "A DDPM model" and "a DDIM model" are the same file. The names
belong to the sampler.

**Is DDIM just DDPM without its noise?** No: that collapses, as the table showed. DDIM replaces the
fresh noise by more of the old.

**Is it DDIM that allows skipping?** No. DDPM can skip too, and is the curve $\eta = 1$ above. What
only $\eta = 0$ gives is a fixed map between noise and image.

**Where is it used?** Stable Diffusion 1 is trained on 1,000 levels, and its original script takes 50 DDIM steps
at $\eta = 0$ unless you ask for another sampler. In the diffusers library this step is `DDIMScheduler`, and
inversion is `DDIMInverseScheduler`.

**Papers.** [Song, Meng & Ermon (2021)](https://arxiv.org/abs/2010.02502), equations 12 and 16;
their $\alpha_t$ is our $\bar\alpha_t$. The Fréchet distance as a score is from
[Heusel et al. (2017)](https://arxiv.org/abs/1706.08500). Their *Fréchet inception distance* (FID)
uses another classifier, so our numbers cannot be compared with published ones.

**Next:** [04 · v-prediction](04_v_prediction.ipynb). Why is that first estimate, at $t = 999$, so speckled?
"""
