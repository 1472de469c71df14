# %% [markdown] slides=["* The score"]
r"""
# 08 · Scores and SDEs: the same model, in continuous time

Lesson 02 showed that predicting the noise is knowing the **score**, the direction in which the
noisy data gets more likely:

$$s(x) = \nabla \log p_t(x) = -\frac{\hat\varepsilon}{\sqrt{1-\bar\alpha}}.$$

Here it is for our five modes, with every arrow drawn at one length. Drag towards more noise.
"""

# %% tags=["thumbnail"] slides=["Where does the score point?"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import FloatSlider
from torch.nn import functional as F

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import Level, add_noise, linear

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
this lesson you build a sampler from the score alone, then write DDPM and DDIM as such equations.
Afterwards you can read those papers. **About 75 minutes**, and 15 more for the extra exercise.

## Climb, and stumble

Why not simply follow the arrows? Every point would end on a peak, and we want samples, not peaks.
So we stumble as we climb:

$$x' = x + h\,s(x) + \sqrt{2h}\;z.$$

This is **Langevin dynamics**, with a small step size $h$ and fresh noise $z$. The climb gathers the
points, and the noise scatters them. Why do the two balance?

Try it on $\mathcal N(0, 1)$, where $\log p = -x^2/2$ plus a constant, so the score is $-x$. With
$h = 0.01$ the climb multiplies every $x$ by 0.99, and so the variance by $0.99^2 \approx 0.98$. The
noise adds a variance of $2h = 0.02$, and we are back at 1. The same balance holds for any $p$, as
we shall see: **a climb of $h\,s$ undoes noise of variance $2h$.** Run long enough, with small enough
steps, and $x$ is a sample.

### Exercise (write, core): a Langevin step
"""


# %% tags=["exercise"]
def my_langevin_step(x, score, h, z):
    """x′, from x, the score there, the step size h, and fresh noise z."""
    ...


langevin_step = check("langevin_step", my_langevin_step)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

With $x = 1$, a score of $-1$, $h = 0.02$ and $z = 0.5$, you should get $1 - 0.02 + 0.1 = 1.08$.

</details>
<details><summary>Hint 2</summary>

Three terms. The root goes around all of $2h$.

</details>
<details><summary>Solution</summary>

```python
def my_langevin_step(x, score, h, z):
    return x + h * score + (2 * h) ** 0.5 * z
```

</details>

A step must be small beside the narrowest bump, or it jumps clean over it. Our modes have a variance
of 0.04, so we take a fifth of that, $h = 0.008$.

### Predict, then drag

We take 600 steps with the exact score of the (almost) clean data. The top mode holds 35% of the
data. What share of the points will it get?
"""


# %% slides=["What share will the top mode get?"]
def score(x, level):
    return -mixture.denoiser(x, level).eps / level.noise


walk, almost_clean = [starts], schedule.level(0)
for _ in range(600):
    here = walk[-1]
    walk.append(langevin_step(here, score(here, almost_clean), 0.008, torch.randn_like(here)))

moments = [0, 2, 5, 10, 20, 100, 300, 600]
show.scrubber(
    show.film("plain Langevin", (show.cloud(walk[i][:800], behind=shown) for i in moments)),
    captions=(f"step {i}, with {langevin_step.whose} step" for i in moments),
    alt="The cloud drops into the five clusters within twenty steps, and then stays as it is.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

About 20%. Each point falls into the nearest mode at once, and never crosses the empty space to
another. Near a mode, the score does not even know its weight: a weight multiplies $p$, so it only
adds a constant to $\log p$, and the gradient of a constant is zero.

</details>

"Long enough" would be astronomically long. But at high noise the modes overlap, so points can cross
between them and the weights can be felt. So begin there, and lower the noise a little at a time.
This is **annealed** Langevin dynamics. It is a second reason for many noise levels, and was found
before DDPM.

### Exercise (build, core): annealed Langevin

Write the whole sampler. At each level in turn, take `steps` Langevin steps with that level's score.
The step size is yours to choose. The check looks at where your points end, on these modes and on
much narrower ones, and you are not told their width.
"""


# %% tags=["exercise"]
def my_annealed_langevin(score, x, levels, steps):
    """The points at the end. `levels` has the noisiest first. Call score(x, level) once a step."""
    ...


annealed_langevin = check("annealed_langevin", my_annealed_langevin)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Two loops, one inside the other. No single $h$ will do: points must travel far at high noise, and
settle into narrow bumps at low noise. How narrow can a bump be, once noise has been added to it?

</details>
<details><summary>Hint 2</summary>

Whatever the data, a bump's variance is at least `level.noise**2`. Make $h$ a fifth of that. Each
step needs the score at the current `x`, and new noise from `torch.randn_like`.

</details>
<details><summary>Solution</summary>

```python
def my_annealed_langevin(score, x, levels, steps):
    for level in levels:
        h = 0.2 * level.noise**2
        for _ in range(steps):
            x = langevin_step(x, score(x, level), h, torch.randn_like(x))
    return x
```

</details>

### Measured: annealing gets the weights right

It gets the same 600 steps: 15 at each of 40 levels, which lie closer together at low noise.
"""

# %% slides=["Annealing gets the weights right"]
ladder = [schedule.level(t) for t in torch.linspace(24, 0, 40) ** 2]
ends = {"plain": walk[-1], "annealed": annealed_langevin(score, starts, ladder, 15)}
shares = {"data": mixture.weights} | {name: mixture.shares(x) for name, x in ends.items()}
show.figure(
    show.cloud(ends["annealed"][:800], f"{annealed_langevin.whose} sampler", behind=shown),
    show.bars(range(1, 6), shares, "mode, clockwise from the top", "share of the points"),
    alt="The plain run puts about a fifth in every mode. The annealed run follows the data's unequal shares.",
)

# %% [markdown] slides=["The forward SDE", "Noise moves a crowd down the score"]
r"""
## Infinitely many levels

Now back to the forward process. Lesson 01's step was $x' = \sqrt{1-\beta}\;x + \sqrt\beta\;z$. Let
the steps become tiny. Write one step's variance as $\beta(t)\,dt$, so that $\beta(t)$ is now a
*rate*. For small $a$, $\sqrt{1-a} \approx 1 - a/2$; for instance, $\sqrt{0.98} = 0.98995$. So the
change $dx = x' - x$ is

$$dx = -\tfrac12\,\beta(t)\,x\;dt + \sqrt{\beta(t)}\;dW.$$

This is a **stochastic differential equation**, or SDE. It needs no new mathematics to read: in a
short time $dt$, move by the first term, the *drift*, and add noise. The symbol $dW$ stands for
$\sqrt{|dt|}\,z$.

We want to run it backwards. The drift is easy to undo: move the other way. The noise is not, since
subtracting fresh noise only adds more. So we look for a move with **no randomness that does to the
crowd of points what the noise does**.

### What noise does to a crowd

Stand at one place on a line, and count the points that pass you. Let the noise be a hop of length
$\delta$, to the left or right on the toss of a coin. Its variance is $\delta^2$. Only the points
within $\delta$ of you can pass.

Say that 100 are that near on your left, and 60 on your right. Half of each group hop your way: 50
pass to the right, and 30 to the left. No point prefers a direction, and yet **a net 20 flow from the
crowded side to the emptier one**.

Could we get that flow with no coin? Around you there are 80 points in each length $\delta$. Slide
them all to the right by $\delta/4$, and again 20 pass.

Now the same in symbols, with $p$ for the density where you stand and $\nabla p$ for its slope. A group's size
is its length, $\delta$, times the density at its middle. That lies $\delta/2$ from you, so the density there is
$p - \tfrac\delta2\nabla p$ on your left, and $p + \tfrac\delta2\nabla p$ on your right. Count to the right as positive.

| | in the example | in general |
|---|---|---|
| the left group, less the right | $100 - 60$ | $\delta\,(p - \tfrac\delta2\nabla p) - \delta\,(p + \tfrac\delta2\nabla p) = -\delta^2 \nabla p$ |
| half of that passes, net | 20 | $-\tfrac12\,\delta^2 \nabla p$ |
| a slide by $m$ carries past | $80\,m/\delta$ | $p\,m$ |
| so the two agree when | $m = \delta/4$ | $m = -\tfrac12\,\delta^2\,\nabla p/p$ |

And $\nabla p/p$ is the slope of $\log p$: the score. A small noise of any shape, in any number of
dimensions, does the same.

$$\text{noise of variance } \delta^2 \quad\text{moves the crowd as}\quad \text{a slide of } -\tfrac12\,\delta^2\,s(x) \text{ does.}$$

With $\delta^2 = 2h$, that is why Langevin's climb of $+h\,s$ cancels its noise, for every $p$. Let
us try it. We spread our five modes in both ways, by 100 small noises or by 100 small slides. A slide needs the score of
the crowd as it is by then, so we make a level for that: all of the signal, and the noise so far.
"""

# %% slides=["Two ways to spread a crowd"]
hops, slides, variance = [data], [data], 0.003
for done in range(100):
    so_far = Level(
        t=None, signal=torch.tensor(1.0), noise=(variance * torch.tensor(done + 0.5)) ** 0.5
    )
    hops.append(hops[-1] + variance**0.5 * torch.randn_like(data))
    slides.append(slides[-1] - variance / 2 * score(slides[-1], so_far))

spread = {"before": data[:, 1], "noise": hops[-1][:, 1], "slides": slides[-1][:, 1]}
show.figure(
    show.paths(torch.stack(hops)[:, :20], "by noise", behind=shown),
    show.paths(torch.stack(slides)[:, :20], "by slides down the score", behind=shown),
    show.histogram(spread, "second coordinate", title="all 4,000 points", top=1.1),
    alt="With noise, points wander about their clusters. With slides, they move straight out of them. The two histograms at the end are the same.",
)

# %% [markdown] slides=["* The probability-flow ODE", "* The reverse SDE"]
r"""
Each path starts at a hollow dot. Single points move quite differently, and the crowd ends up the same.

### The way back

The forward SDE's noise has the variance $\beta(t)\,dt$. Put its slide,
$-\tfrac12\beta(t)\,s(x)\,dt$, in its place, and keep the drift:

$$dx = -\tfrac12\,\beta(t)\,\big(x + s(x)\big)\,dt.$$

This is the **probability-flow ODE**, an *ordinary* differential equation. As a check, take data from
$\mathcal N(0, 1)$, which the forward process leaves as it is. Then $s = -x$, and no point moves.

Nothing in the ODE is random, so we can run it backwards, with $dt$ negative. That is a sampler.

There are others, because at any moment we may add a Langevin step, which leaves the density as it
is. Choose the one whose noise is as large as the forward SDE's, so that $2h = \beta(t)\,|dt|$. Its
climb is $\tfrac12\beta(t)\,|dt|\,s$. Going backwards $|dt| = -dt$, so that is the ODE's score term
over again. The two halves make a whole, and we have the **reverse SDE**:

$$dx = -\beta(t)\,\big(\tfrac12 x + s(x)\big)\,dt + \sqrt{\beta(t)}\;dW.$$

### Exercise (write, core): an Euler–Maruyama step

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
<details><summary>Hint 1</summary>

The equation gives the change, so return $x + dx$. What is the sign of $dt$?

</details>
<details><summary>Hint 2</summary>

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
def run(step, levels, x=starts, denoiser=mixture.denoiser):
    return trajectory(denoiser, step, x, levels, noise_source(x.shape, seed=0))


def score_of(state):
    return -state.estimate.eps / state.level.noise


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

A *marginal* is the distribution of the points at one time, whatever paths led there. Stop both runs
at several times, and compare their points with data that was noised *forwards* to that time.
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
The more steps, the smaller the gaps. **DDPM is a way to solve the reverse SDE, and DDIM a way to solve
the ODE.** (Here DDPM adds noise of variance $\beta$, as the SDE does, and not $\tilde\beta$. The
two agree when steps are small.)

### Exercise (find, extra): any amount of noise

The ODE and the SDE are two of a family. Going back by $b$, its step is
$x' = x + b\,(x/2 + w\,s) + k\sqrt b\;z$. The ODE has $k = 0$, and the SDE has $k = 1$. For any
other amount of noise $k$, derive the weight $w$ that keeps the marginals right. (It is not guidance's $w$.)
"""


# %% tags=["exercise"]
def my_score_weight(k):
    """w, the weight of the score, when the fresh noise is k·√b·z."""
    ...


score_weight = check("score_weight", my_score_weight)


# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Build the step as we built the reverse SDE: the ODE, plus one Langevin step.

</details>
<details><summary>Hint 2</summary>

What is the variance of $k\sqrt b\,z$? Call it $2h$. The climb $h\,s$ comes on top of the ODE's own
$\tfrac12 b\,s$.

</details>
<details><summary>Solution</summary>

```python
def my_score_weight(k):
    return (1 + k**2) / 2
```

The noise has the variance $k^2 b$, so $h = k^2 b/2$. With the ODE's part, the score is multiplied by
$b/2 + k^2 b/2$.

</details>

Here is the width of the modes that each $k$ gives, with that weight and with the SDE's weight of 1.
The first stays near the data's width for every $k$, and the second is right only at $k = 1$.
"""


# %%
def width_with(k, w):
    def step(now, to, previous, draw_noise):
        b = b_between(now.level, to)
        return now.x + b * (now.x / 2 + w * score_of(now)) + k * b.sqrt() * draw_noise()

    x = final(run(step, schedule.levels(500), starts[:500]))
    return (x - mixture.means[mixture.mode_of(x)]).std()


ks = torch.tensor([0.0, 0.5, 1.0, 2.0])
widths = {
    f"{score_weight.whose} w": [width_with(k, score_weight(k)) for k in ks],
    "w = 1": [width_with(k, 1) for k in ks],
}
show.figure(
    show.curves(ks, widths, "amount of noise, k", "width of a mode", floor=("data", mixture.std)),
    alt="With the derived weight the modes keep the data's width. With a weight of 1 they are too narrow for small k, and too wide for large k.",
)

# %% [markdown]
r"""
## On digits

So lesson 02's network was a score model all along. And since *any* amount of Langevin may be added
to the ODE, there is a dial: 0 is the ODE, 1 is about the SDE, and we can go on, as long as each
Langevin step stays small beside the noise. Below, each DDIM step is followed by a Langevin
step. That takes its score from the same $\hat\varepsilon$, so it costs no call. Will more of it spoil the digits?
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
setting has the same marginals. Lesson 03's $\eta$ covers this dial from 0 to 1. A real network makes
errors, and there the settings differ: Langevin steps pull a stray point back towards the right
density, and the ODE has nothing that does.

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
| reverse SDE, $dx = (f - g^2 s)\,dt + g\,d\bar W$ | your Euler–Maruyama step; the bar marks that time runs backwards |
| probability flow, $dx = (f - \tfrac12 g^2 s)\,dt$ | `ode` above |
| predictor and corrector | a step to the next level, and Langevin steps at that level |

## What changed, and what stayed

Only the **step** changed, and in the limit not even that.

**In large models.** Programs that run Stable Diffusion offer both ways back. The samplers "Euler" and "Heun" solve
the ODE. Those with "SDE" in their names add fresh noise, and so does "Euler a", whose "a" is for *ancestral*.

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
