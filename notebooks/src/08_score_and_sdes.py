# %% [markdown] slides=["* The score"]
r"""
# 08 · Scores and SDEs: the same model, in continuous time

Lesson 02 showed that predicting the noise is knowing the **score**, the direction in which the
noisy data gets more likely:

$$s(x) = \nabla \log p_t(x) = -\frac{\hat\varepsilon}{\sqrt{1-\bar\alpha}}.$$

Here it is for our five modes, with every arrow drawn at one length. Drag towards more noise.
"""

# %% tags=["thumbnail"] slides=["Where does the score point?"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import FloatSlider
from torch.nn import functional as F

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, linear

torch.manual_seed(0)
schedule, mixture = linear(), five_modes()
data, starts = mixture.sample(4000), torch.randn(4000, 2)
shown, ticks = data[:1200], torch.linspace(-3.2, 3.2, 15)
grid = torch.cartesian_prod(ticks, ticks)


def field(t):
    level = schedule.level(t)
    uphill = F.normalize(-mixture.denoiser(grid, level).eps)
    return show.arrows(grid, 2.2 * uphill, behind=add_noise(shown, starts[:1200], level))


field_times = [0, 50, 100, 150, 200, 250, 300, 400, 600, 999]
show.scrubber(
    show.film("direction of the score", map(field, field_times), 3.2),
    captions=(f"t = {t}" for t in field_times),
    alt="At low noise the arrows point to the nearest of five clusters. At high noise they all point to the centre.",
)

# %% [markdown] slides=["* A Langevin step"]
r"""
At low noise each arrow points to the nearest mode. At high noise they all point to the centre.

Half of the literature is written about this field, in the language of differential equations. In
this lesson you write two more **steps** that use it, and find that you knew them already.
Afterwards you can read those papers. **About 60 minutes.**

## Climb, and stumble

Why not simply follow the arrows? Every point would end on a peak, and we want samples, not peaks.
So we stumble as we climb:

$$x' = x + h\,s(x) + \sqrt{2h}\;z.$$

This is **Langevin dynamics**, with a small step size $h$. To see why the 2 is right, try it on
$\mathcal N(0, V)$, whose score is $-x/V$. The climb multiplies $x$ by $1 - h/V$, which takes about
$2h$ off a variance of $V$. The noise puts exactly $2h$ back. The same balance holds for any $p$:
run long enough, with small enough steps, and $x$ is a sample.

### Exercise: a Langevin step
"""


# %% tags=["exercise"]
def my_langevin_step(x, score, h, z):
    """x′, from x, the score there, the step size h, and fresh noise z."""
    ...


langevin_step = check("langevin_step", my_langevin_step)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Three terms. The root goes around all of $2h$.

</details>
<details><summary>Solution</summary>

```python
def my_langevin_step(x, score, h, z):
    return x + h * score + (2 * h) ** 0.5 * z
```

</details>

The sampling loop does not mind if we hand it the same level again and again. A step must be small beside the
narrowest bump, so we make $h$ a fifth of a noisy mode's variance.

### Predict, then drag

We take 600 steps with the exact score of the (almost) clean data. The top mode holds 35% of the
data. What share of the points will it get? Beside that run is an **annealed** one, whose 600 steps
go from high noise down to low.
"""


# %% slides=["What share will the top mode get?"]
def score_of(state):
    return -state.estimate.eps / state.level.noise


def langevin(now, to, previous, draw_noise):
    h = 0.2 * ((now.level.signal * mixture.std) ** 2 + now.level.noise**2)
    return langevin_step(now.x, score_of(now), h, draw_noise())


def run(step, levels, x=starts, denoiser=mixture.denoiser):
    return trajectory(denoiser, step, x, levels, noise_source(x.shape, seed=0))


ladders = {
    "plain": [schedule.level(0)] * 600,
    "annealed": [schedule.level(t) for t in range(599, -1, -1)],
}
walks = {name: show.record(run(langevin, levels), every=60) for name, levels in ladders.items()}
show.scrubber(
    *(
        show.film(n, (show.cloud(s.x[:800], behind=shown) for s in walk))
        for n, walk in walks.items()
    ),
    captions=(f"step {60 * i}, with {langevin_step.whose} step" for i in range(11)),
    alt="The plain run drops into the five clusters at once. The annealed run stays a cloud, and splits late.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

About 20%. Each point falls into the nearest mode at once, and never crosses the empty space to
another. Near a mode, the score does not even know its weight: a weight multiplies $p$, so it only
adds a constant to $\log p$, and the gradient of a constant is zero.

</details>

### Measured: plain Langevin gets the weights wrong
"""

# %% slides=["Plain Langevin gets the weights wrong"]
shares = {"data": mixture.weights} | {n: mixture.shares(walk[-1].x) for n, walk in walks.items()}
show.figure(
    show.bars(range(1, 6), shares, "mode, clockwise from the top", "share of the points"),
    alt="The plain run puts about a fifth in every mode. The annealed run follows the data's unequal shares.",
)

# %% [markdown] slides=["The forward SDE", "* The probability-flow ODE", "* The reverse SDE"]
r"""
"Long enough" would be astronomically long. Noise fills the gaps, so that points can cross and the
weights can be felt. That is a second reason for many noise levels, found independently of DDPM.

## Infinitely many levels

Let the forward steps become tiny. Write one step's variance as $\beta(t)\,dt$, so that $\beta(t)$
is now a *rate*, and use $\sqrt{1-a} \approx 1 - a/2$ for small $a$. Lesson 01's step becomes

$$dx = -\tfrac12\,\beta(t)\,x\;dt + \sqrt{\beta(t)}\;dW.$$

This is a **stochastic differential equation**, or SDE. It needs no new mathematics to read: in a
short time $dt$, move by the first term, the *drift*, and add noise. The symbol $dW$ stands for
$\sqrt{|dt|}\,z$.

Now for the way back. The noise in that equation spreads the density out. We can get the same
spreading with no noise. For tiny $h$, Langevin dynamics says that a climb of $h\,s$ undoes noise of
variance $2h$. So the opposite move, a *descent* of $h\,s$, spreads the density just as that noise
does. Replace the noise by that descent, with $2h = \beta(t)\,dt$:

$$dx = -\tfrac12\,\beta(t)\,\big(x + s(x)\big)\,dt.$$

This is the **probability-flow ODE**, an *ordinary* differential equation. Nothing in it is random,
so we can run it backwards, with $dt$ negative. And at any moment we may add a Langevin step, since
that leaves the density as it is. Add one of size $h = \tfrac12\beta(t)\,|dt|$, and we have the
**reverse SDE**:

$$dx = -\beta(t)\,\big(\tfrac12 x + s(x)\big)\,dt + \sqrt{\beta(t)}\;dW.$$

### Exercise: an Euler–Maruyama step

The simplest way to solve an SDE is to take it literally, with a small step in place of $dt$. That
is the *Euler–Maruyama* method. Write one step of the reverse SDE, going back in time. You are given
$b = \beta(t)\,|dt|$, a positive number.
"""


# %% tags=["exercise"]
def my_reverse_sde_step(x, score, b, z):
    """x′, a little earlier than x, where b = β(t)·|dt| and z is fresh noise."""
    ...


reverse_sde_step = check("reverse_sde_step", my_reverse_sde_step)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Backwards, $\beta(t)\,dt = -b$, which cancels the minus sign in front. The last term is $\sqrt b\,z$.

</details>
<details><summary>Solution</summary>

```python
def my_reverse_sde_step(x, score, b, z):
    return x + b * (x / 2 + score) + b**0.5 * z
```

</details>

Each forward step multiplies $\bar\alpha$ by $1-\beta_t \approx e^{-\beta_t}$, so over many steps
the $\beta$s add up in the exponent. From $\bar\alpha$ to a cleaner $\bar\alpha'$, then,
$b = \log(\bar\alpha'/\bar\alpha)$.
"""


# %% slides=["Other paths"]
def b_between(level, to):
    return (to.alpha_bar / level.alpha_bar).log()


def sde(now, to, previous, draw_noise):
    return reverse_sde_step(now.x, score_of(now), b_between(now.level, to), draw_noise())


def ode(now, to, previous, draw_noise):
    return now.x + b_between(now.level, to) * (now.x + score_of(now)) / 2


runs = {"SDE": list(run(sde, schedule.levels(500))), "ODE": list(run(ode, schedule.levels(500)))}
xs = {name: torch.stack([state.x for state in states]) for name, states in runs.items()}
show.figure(
    show.paths(xs["SDE"][::3, :2], f"{reverse_sde_step.whose} SDE, 2 points", behind=shown),
    show.paths(xs["ODE"][:, :25], "ODE, 25 points", behind=shown),
    alt="Two SDE paths wander over the whole plane. The ODE paths glide to nearby clusters.",
)

# %% [markdown]
r"""
### Measured: the same marginals, other paths

Stop both runs at several times, and compare their points with data that was noised *forwards* to that time.
"""


# %% slides=["The same marginals"]
def marginal(t):
    at = (999 - t) // 2
    forwards = add_noise(data, torch.randn_like(data), schedule.level(t))
    return {"forwards": forwards[:, 1], "SDE": xs["SDE"][at, :, 1], "ODE": xs["ODE"][at, :, 1]}


marginals = {t: marginal(t) for t in (399, 149, 19)}
show.figure(
    *(
        show.histogram(m, "second coordinate", title=f"t = {t}", top=top)
        for (t, m), top in zip(marginals.items(), (0.56, 0.52, 1), strict=True)
    ),
    alt="At each of three times, the histograms of both runs follow that of the noised data.",
)

# %%
memory = {name: torch.stack([x[0, :, 1], x[-1, :, 1]]).corrcoef()[0, 1] for name, x in xs.items()}
show.table(
    ["run", "correlation of a point's start with its end"], {n: [r] for n, r in memory.items()}
)

# %% [markdown]
r"""
No snapshot can tell the two apart. But an ODE point ends where its start sends it, and an SDE point
forgets its start.

### You have met them before

That sounds like DDIM and DDPM, and it is. Run each pair from the same starts with the same noise,
and see how far apart a typical point lands.
"""

# %% slides=["DDPM solves the SDE, and DDIM the ODE"]
step_counts = [25, 50, 100, 200, 400]


def apart(a, b, steps):
    ends = [final(run(step, schedule.levels(steps), starts[:500])) for step in (a, b)]
    return (ends[0] - ends[1]).norm(dim=1).median()


pairs = {"SDE and DDPM": (sde, ddpm("beta")), "ODE and DDIM": (ode, ddim())}
gaps = {name: [apart(*pair, steps) for steps in step_counts] for name, pair in pairs.items()}
show.figure(
    show.curves(step_counts, gaps, "steps", "median gap between the ends", log="xy"),
    alt="Both gaps fall steadily as the steps get more numerous.",
)

# %% [markdown]
r"""
The gaps shrink as the steps do. **DDPM is a way to solve the reverse SDE, and DDIM a way to solve
the ODE.** (Here DDPM adds noise of variance $\beta$, as the SDE does, and not $\tilde\beta$. The
two agree when steps are small.)

## On digits

So lesson 02's network was a score model all along. And since *any* amount of Langevin may be added
to the ODE, there is a dial: 0 is the ODE, 1 is about the SDE, and we can go on, as long as each
Langevin step stays small beside the noise. Will more of it spoil the digits?
"""

# %%
model, digit_starts = dl.load("eps-linear"), torch.randn(10, 1, 28, 28)


def stirred(amount):
    def step(now, to, previous, draw_noise):
        if to.noise == 0:
            return now.estimate.x0
        x, score = ddim()(now, to, previous, draw_noise), -now.estimate.eps / to.noise
        h = torch.minimum(amount * b_between(now.level, to), to.noise**2) / 2  # keep it small
        return langevin_step(x, score, h, draw_noise())

    states = run(step, schedule.levels(60), digit_starts, model.denoiser(range(10)))
    return show.record(states)[-1].x


def stir(amount):
    rows = {"ODE": by_ode, f"Langevin × {amount:g}": stirred(amount)}
    return show.digits(
        rows, alt=f"Ten digits by the ODE, and with {amount} times the SDE's Langevin step."
    )


by_ode = stirred(0)
show.explore(stir, amount=FloatSlider(1, min=0, max=4, step=0.25))

# %% [markdown]
r"""
<details><summary>Answer</summary>

No. The handwriting changes, and the digits stay digits: with a perfect score and small steps, every
setting has the same marginals. Lesson 03's $\eta$ covers this dial from 0 to 1. With our imperfect
network the ODE is the one that leaves blots, because nothing pulls a stray point back towards the
right density. Langevin steps do.

</details>

## A phrasebook

Yang Song et al. (2021), not to be confused with Jiaming Song's DDIM paper of that year, write any
forward process as $dx = f(x, t)\,dt + g(t)\,dW$, with $t$ from 0 to 1.

| they write | it is |
|---|---|
| $s_\theta(x, t)$ | $-\hat\varepsilon/\sqrt{1-\bar\alpha}$ |
| denoising score matching | the $\varepsilon$ loss, with some weight on each $t$ |
| variance-preserving (VP) SDE | ours: $f = -\tfrac12\beta(t)\,x$ and $g = \sqrt{\beta(t)}$ |
| variance-exploding (VE) SDE | $x_0$ plus ever more noise, with no shrinking: our $x_t/\sqrt{\bar\alpha}$ |
| reverse SDE, $dx = (f - g^2 s)\,dt + g\,d\bar W$ | your second exercise; the bar marks that time runs backwards |
| probability flow, $dx = (f - \tfrac12 g^2 s)\,dt$ | `ode` above |
| predictor and corrector | a step to the next level, and Langevin steps at that level |

## What changed, and what stayed

Only the **step** changed, and in the limit not even that.

**Is a score model another kind of model?** No. Divide $\hat\varepsilon$ by $-\sqrt{1-\bar\alpha}$.

**Why not use Euler–Maruyama, then?** It is accurate only for small $b$. DDPM and DDIM treat the
shrinking and the noise exactly, and approximate only $\hat x_0$, so they can take long strides.

**Does the reverse SDE retrace the forward path?** No. It gives the same *distribution* of paths, run backwards.

**Papers.** Annealed Langevin: [Song & Ermon (2019)](https://arxiv.org/abs/1907.05600). The SDE and the ODE:
[Song et al. (2021)](https://arxiv.org/abs/2011.13456), equations 5, 6 and 13. The SDE as an ODE plus Langevin:
[Karras et al. (2022)](https://arxiv.org/abs/2206.00364), section 4.

**Next:** [09 · Fast solvers](09_fast_solvers.ipynb). If sampling is solving an ODE, there are
better ways than the simplest.
"""
