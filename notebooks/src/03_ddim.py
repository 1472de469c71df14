# %% [markdown]
r"""
# 03 · DDIM: the same weights, a new step

DDPM calls the network 1,000 times for each picture. It has a second drawback: the starting noise
hardly decides anything. Every run below starts from the *same* noise.
"""

# %% slides=["One start, eight different digits"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import FloatSlider, SelectionSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes, one_of_each
from diffusion_lib.samplers import ddpm, final, noise_source, trajectory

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
one digit, so you can blend two digits, or find the noise behind a real one. **About 50 minutes.**

## What did the network actually learn?

Look back at the loss. It jumps straight to one level,

$$x_t = \sqrt{\bar\alpha}\;x_0 + \sqrt{1-\bar\alpha}\;\varepsilon,$$

and never sees two levels together. The network knows what noisy data looks like *at each level*:
these distributions are called the **marginals**. It knows nothing of the chain that joined them, in
which each point depended only on the one before (a *Markov* chain).

So we are free to choose. Any way of moving between levels suits this network, as long as it arrives
with the right marginal. It need not visit every level. Nor need it be the reverse of a Markov chain:
we may imagine a forward process that remembers $x_0$ all the way, and reuses its noise.

### All the steps that keep the marginals

As before, suppose that we knew $x_0$, and so $\varepsilon$ too. To be right at a new level
$\bar\alpha'$, the point $x'$ must be $\sqrt{\bar\alpha'}\,x_0$ plus Gaussian noise of variance
$1-\bar\alpha'$. Nothing says *which* noise. We can keep the old $\varepsilon$, draw a new $z$, or mix
the two:

$$x' = \sqrt{\bar\alpha'}\;x_0 + \sqrt{1-\bar\alpha'-\sigma^2}\;\varepsilon + \sigma z.$$

The two variances add up to $1-\bar\alpha'$ whatever $\sigma$ we pick. It is handy to measure $\sigma$
against DDPM's own noise, with a dial $\eta$ ("eta") from 0 to 1. Then put in the estimates, as before:

$$\boxed{\,x' = \sqrt{\bar\alpha'}\;\hat x_0 + \sqrt{1-\bar\alpha'-\sigma^2}\;\hat\varepsilon + \sigma z\,},
\qquad \sigma^2 = \eta^2\,\tilde\beta, \qquad
\tilde\beta = \frac{1-\bar\alpha'}{1-\bar\alpha}\Big(1-\frac{\bar\alpha}{\bar\alpha'}\Big).$$

This is the step of DDIM, the *denoising diffusion implicit model*. At $\eta = 0$ it says: split $x_t$
into image and noise, then mix them again with more image and less noise.

### Exercise: the DDIM step
"""


# %% tags=["exercise"]
def my_ddim_step(x0, eps, alpha_bar, alpha_bar_to, eta, z):
    """x′, from the estimates x0 and eps, ᾱ now, ᾱ′ at the destination, η, and fresh noise z."""
    ...


ddim_step = check("ddim_step", my_ddim_step)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Compute $\tilde\beta$, then $\sigma^2 = \eta^2\tilde\beta$, then the three terms. You do not need
$x_t$: the two estimates hold all of it.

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
noise and puts nothing in its place, so the points have too little spread for their level. DDIM keeps
more of the *old* noise to make up for it.

### Measured: η = 1 is DDPM

Write $\hat\varepsilon$ in terms of $x_t$ and $\hat x_0$, set $\eta = 1$, and the box becomes lesson 02's.
So with the same random numbers, the two must draw the same digits, up to rounding. We compare them
on the CPU. Many GPUs keep only three or four decimal digits inside a network, to go faster, and that would
make a far larger difference than the two steps do.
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
The price is that $\hat x_0$ is an average, and a long step trusts it for too long.

### Predict, then drag

How few steps still give readable digits? And as you change the number of steps, will each digit keep
its handwriting at $\eta = 0$? At $\eta = 1$?
"""


# %% slides=["Twenty steps at η = 0"]
each_digit = model.denoiser(range(10))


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

Ten pictures cannot settle that. We use two figures from a small digit classifier. **Accuracy** is the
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
    alt="The distance falls steeply up to 20 steps and is flat after that. Accuracy is highest with the fewest steps.",
)

# %% [markdown]
r"""
**Yes.** At $\eta = 1$, 50 steps score the same as 1,000, to within the spread of the seeds, for a twentieth
of the work. So do 20.

Two things here may surprise you. First, $\eta = 0$ is ahead only at 10 steps or fewer. After that it levels
off higher: our small network makes mistakes, and fresh noise washes some of them out. Second, accuracy is
*highest* with the fewest steps. Long steps give digits that are close to the average, easy to read and
all alike. That is why we need both figures.

## Noise as an address

At $\eta = 0$ the sampler is a plain function from noise to image. So we can walk from one noise to
another and watch the digit change.

The straight line between two noises is a risky road. In 784 dimensions, nearly every draw of
$\mathcal N(0, I)$ has length close to $\sqrt{784} = 28$, and two draws are almost at right angles. Their
midpoint is only about 20 long, and the network has never seen such a thing. *Spherical*
interpolation goes round the arc, and keeps the length.
"""


# %% slides=["A walk between two noises"]
def slerp(a, b, u):
    angle = torch.acos((a * b).sum() / (a.norm() * b.norm()))
    return (torch.sin((1 - u) * angle) * a + torch.sin(u * angle) * b) / torch.sin(angle)


a, b = digit_starts[1:2], digit_starts[2:3]
u = torch.linspace(0, 1, 9).view(9, 1, 1, 1)
roads = {"arc": slerp(a, b, u), "straight": torch.lerp(a, b, u)}
print("length at the midpoint:", {name: round(x[4].norm().item(), 1) for name, x in roads.items()})
show.digits(
    {name: final(run(model.denoiser(3), ddim(0), x, 30)) for name, x in roads.items()},
    [f"{value:.2f}" for value in u.flatten()],
    alt="Two rows in which one handwritten 3 changes gradually into another.",
)

# %% [markdown]
r"""
Along the arc, the handwriting changes gradually. This model copes with the straight line too, and the
rows differ little. But only the arc stays among inputs like those it was trained on.

### Inversion

Nothing at $\eta = 0$ needs $\bar\alpha'$ to be larger than $\bar\alpha$, either. Run the list of
levels backwards, and the same step carries a *real* digit to the noise that would generate it. This
is **inversion**, and many image editors are built on it.

Two details. We start at $t = 0$ and treat the image as already that slightly noisy, because at
$\bar\alpha = 1$ there is no $\varepsilon$ to estimate. And we turn clipping off, since it cannot be undone.
"""

# %% slides=["Inversion, and back"]
real_digits, unclipped = one_of_each(), model.denoiser(range(10), clip=False)


def invert(x, steps):
    upwards = schedule.inversion_levels(steps)
    return final(trajectory(unclipped, ddim(0), x, upwards, lambda: torch.zeros_like(x)))


noises = {steps: invert(real_digits, steps) for steps in (10, 50, 250)}
returned = {steps: final(run(unclipped, ddim(0), x, steps)) for steps, x in noises.items()}
show.digits(
    {"real": real_digits, "its noise": noises[250]}
    | {f"back, {steps} steps": x for steps, x in returned.items()},
    alt="Real digits, their inverted noise, and round trips that get closer with 10, 50 and 250 steps.",
)

# %%
round_trip = {steps: (x - real_digits).square().mean().sqrt() for steps, x in returned.items()}
show.table(
    ["steps each way", "root mean square pixel error"], {str(k): [e] for k, e in round_trip.items()}
)

# %% [markdown]
r"""
**Measured: the error falls with more steps.** It is not zero, because a step up uses the estimate at
its lower end, and the step down uses the estimate at its upper end. Shorter steps bring the two together.

The second row is not typical noise: the digit shows through. A real image has a perfectly flat
background, so at $t = 0$ the network finds no noise there, and $\eta = 0$ never adds any. Inversion
finds *a* noise that gives the image, not a likely one.

## What changed, and what stayed

Only the **step** changed. The weights, the schedule, the target and both loops are lesson 02's.

**No retraining, really?** Really. "A DDPM model" and "a DDIM model" are the same file. The names
belong to the sampler.

**Is DDIM just DDPM without its noise?** No: that collapses, as the table showed. DDIM replaces the
fresh noise by more of the old.

**Is it DDIM that allows skipping?** No. DDPM can skip too, and is the curve $\eta = 1$ above. What
only $\eta = 0$ gives is a fixed map between noise and image.

**Papers.** [Song, Meng & Ermon (2021)](https://arxiv.org/abs/2010.02502), equations 12 and 16;
their $\alpha_t$ is our $\bar\alpha_t$. The Fréchet distance as a score is from
[Heusel et al. (2017)](https://arxiv.org/abs/1706.08500). Their *Fréchet inception distance* (FID)
uses another classifier, so our numbers cannot be compared with published ones.

**Next:** [04 · v-prediction](04_v_prediction.ipynb). Why is that first estimate, at $t = 999$, so speckled?
"""
