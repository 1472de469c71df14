# %% [markdown]
r"""
# 09 · Fast solvers: more from each network call

With $\eta = 0$, each noise has one true destination: the end of lesson 08's ODE. Many small steps
find it. A few long ones cut the corners. Here are the same 1,000 noises, carried by DDIM with the
exact denoiser, so that no network is to blame.
"""

# %% slides=["Long steps cut corners"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
from functools import partial

import torch
from ipywidgets import Dropdown, SelectionSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, dpmpp2m, final, noise_source, trajectory
from diffusion_lib.schedules import CLEAN, level_at
from diffusion_lib.targets import Estimate

torch.manual_seed(0)
mixture = five_modes(std=0.3)
data, starts = mixture.sample(1200), torch.randn(1000, 2)


def even_in_log_snr(steps):
    """`level_at` makes the level with a given ᾱ, and ᾱ = SNR/(1 + SNR) = sigmoid(log-SNR)."""
    return [level_at(log_snr.sigmoid()) for log_snr in torch.linspace(-6, 6, steps + 1).double()]


def run(step, levels, x=starts, denoiser=mixture.denoiser):
    return trajectory(denoiser, step, x, levels, noise_source(x.shape, seed=0))


def ends_of(step, steps):
    return final(run(step, even_in_log_snr(steps)))


show.figure(
    *(show.cloud(ends_of(ddim(), n), f"{n} steps", behind=data) for n in (200, 4, 2)),
    alt="With 200 steps the points fill the five clusters. With four they fall short, and many lie between the clusters. With two they fill the middle.",
)

# %% [markdown] slides=["A change of variables", "The ODE at its plainest", "DDIM is Euler's method"]
r"""
With few steps the points fall short of the clusters. Yet every step costs one network call, so few
is what we want. Seen as a way to solve the ODE, a step is called a *solver*. In this lesson you swap
the **step** for one that is more accurate at the same cost, and measure how much.
**About 70 minutes.**

## DDIM is Euler's method

To improve on DDIM we must see where it errs. That is hard in $x$, where two things happen at once:
the image shrinks, and the noise grows. So take the shrinking out. Divide
$x = \sqrt{\bar\alpha}\,x_0 + \sqrt{1-\bar\alpha}\,\varepsilon$ by $\sqrt{\bar\alpha}$, and name the
two ratios:

$$y = \frac{x}{\sqrt{\bar\alpha}}, \qquad \sigma = \frac{\sqrt{1-\bar\alpha}}{\sqrt{\bar\alpha}}, \qquad\text{so that}\qquad y = x_0 + \sigma\,\varepsilon.$$

Now $y$ is the image at full strength, plus noise of size $\sigma$. (This is not lesson 03's
$\sigma$, which was fresh noise.) Nothing is lost: $y$ is $x$ in other units, and $\sigma$ is another
clock, with SNR $= 1/\sigma^2$. Sampling runs from a large $\sigma$ down to 0.

| $\bar\alpha$ | signal | noise | $\sigma$ | $x$, for $x_0 = 2$ and $\varepsilon = 1$ | $y$ |
|---|---|---|---|---|---|
| 0.36 | 0.6 | 0.8 | 1.33 | 2.0 | 3.33 |
| 0.64 | 0.8 | 0.6 | 0.75 | 2.2 | 2.75 |
| 1 | 1 | 0 | 0 | 2.0 | 2.00 |

Read down the last two columns: $x$ goes up and comes back, while $y$ falls just as $\sigma$ does.
The same is true of a small change. For a fixed $x_0$ and $\varepsilon$, $dy = \varepsilon\,d\sigma$.
A sampler does not know $\varepsilon$, so it uses its estimate:

$$\frac{dy}{d\sigma} = \hat\varepsilon.$$

This is lesson 08's ODE. (There, noise of variance $d(\sigma^2) = 2\sigma\,d\sigma$ was a slide of
$-\sigma\,d\sigma$ times the score. The score of $y$ is $-\hat\varepsilon/\sigma$, so the slide is
$\hat\varepsilon\,d\sigma$.)

Now write DDIM in the same units. It keeps both estimates and changes the level, so
$y' = \hat x_0 + \sigma'\hat\varepsilon$. Subtract $y = \hat x_0 + \sigma\hat\varepsilon$:

$$y' = y + (\sigma' - \sigma)\,\hat\varepsilon.$$

New value = old value + stride × slope. That is **Euler's method**: follow the tangent for a whole
stride, and then look again. Let us check that it is DDIM, and draw it for one point.
"""


# %%
def euler(now, to, previous, draw_noise):
    sigma, sigma_to = now.level.noise / now.level.signal, to.noise / to.signal
    return to.signal * (now.x / now.level.signal + (sigma_to - sigma) * now.estimate.eps)


by_euler, by_ddim = (ends_of(step, 10) for step in (euler, ddim()))
euler_gap = (by_euler - by_ddim).abs().max()
print(f"largest difference between Euler and DDIM: {euler_gap:.0e}")


# %% slides=["Euler's method follows the tangent"]
def path_in_y(sigmas):
    levels = [level_at(1 / (1 + sigma**2)) for sigma in sigmas]
    start = levels[0].signal * torch.tensor([[0.0, 0.5]])
    return [state.x[0, 1] / state.level.signal for state in run(euler, levels, start)]


clocks = {
    name: torch.linspace(3, 0, steps + 1)
    for name, steps in {"the true path": 300, "2 steps": 2, "4 steps": 4}.items()
}
show.figure(
    show.curves(
        clocks,
        {name: path_in_y(sigmas) for name, sigmas in clocks.items()},
        "σ (sampling runs from right to left)",
        "y, second coordinate",
    ),
    alt="The true path bends upwards as σ falls. Two straight strides miss its end by a long way, and four by less.",
)

# %% [markdown]
r"""
Read it from the right, where all three start. The true path is level at first, then climbs towards
the top mode. Two strides see that climb too late, and four catch most of it.

Each stride is a straight line, aimed at the current $\hat x_0$: at $\sigma' = 0$ the formula gives
$y' = \hat x_0$. If that estimate stood still, the true path would be straight too, and one step would
be exact. But the estimate changes as the noise clears, so the path bends, and each stride misses.

By how much? Over a stride of length $h$ the aim changes in proportion to $h$. We follow the stale aim
for a distance $h$, so one step misses by about $h \times h$. There are about $1/h$ steps, so the end
is wrong by about $h$. Such a method has **order 1**: twice the steps, half the error. In general,
order $p$ means that twice the steps divide the error by $2^p$.

## Use the estimate from the middle

The estimate at the *middle* of the stride would be too early for one half and too late for the
other, and those errors cancel. That gives **order 2**: twice the steps, a quarter of the error.

Asking the network there would cost a second call. But we have the estimate from the step before,
and two points make a line. Say that a pixel's estimate was 0.2, and one stride later it is 0.4. Half
a stride further on, we expect 0.5.

Strides may differ in length, so we need a ruler. We use log-SNR, which is $-2\log\sigma$: to halve
the noise is then the same stride anywhere, and $\hat x_0$ changes smoothly. If the last stride was
$h_\text{before}$ and the next is $h$, the estimate has been changing at the rate
$(\hat x_0 - \hat x_0^\text{before})/h_\text{before}$. The middle of the next stride lies $h/2$
further along.

### Exercise (write, core): the estimate in the middle
"""


# %% tags=["exercise"]
def my_midpoint_x0(x0, x0_before, h, h_before):
    """The estimate of x0 that we expect in the middle of the next stride."""
    ...


midpoint_x0 = check("midpoint_x0", my_midpoint_x0)

# %% [markdown] slides=["* The second-order estimate"]
r"""
<details><summary>Hint 1</summary>

Take the estimates 0.2 and 0.4 again, with $h_\text{before} = 2$ and $h = 6$. The rate is 0.1, and the
middle is 3 ahead, so you should get 0.7.

</details>
<details><summary>Hint 2</summary>

Start at `x0`, and add distance times slope. With equal strides you should get `1.5 * x0 - 0.5 * x0_before`.

</details>
<details><summary>Solution</summary>

```python
def my_midpoint_x0(x0, x0_before, h, h_before):
    return x0 + h / 2 * (x0 - x0_before) / h_before
```

In symbols, it is

$$\hat x_0 + \frac{h}{2\,h_\text{before}}\,\big(\hat x_0 - \hat x_0^\text{before}\big).$$

</details>

### Exercise (find, core): a step that never arrives

The rest is DDIM, with the new estimate in place of the old. At last we have a use for `previous`. The
first step has none, and the last one, to clean data, is infinitely long in log-SNR; those two stay
plain DDIM. `now._replace(estimate=…)` makes a copy of the state with another estimate.

The step below has one wrong line. Look at the picture beneath it: however many steps it takes,
its points end in the wrong places. (The true ends come from 1,000 steps of the library's solver.) Mend it, and run both cells again.
"""


# %% tags=["exercise"]
def my_second_order(now, to, previous, draw_noise):
    if previous is not None and to.noise > 0:
        h = (to.snr / now.level.snr).log()
        h_before = (now.level.snr / previous.level.snr).log()
        x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, h, h_before)
        now = now._replace(estimate=Estimate(x0, now.estimate.eps))
    return ddim()(now, to, previous, draw_noise)


second_order = check("second_order", my_second_order)

# %%
step_counts, truth = [4, 8, 16, 32, 64, 128], ends_of(dpmpp2m(), 1000)


def errors_of(step):
    return [(ends_of(step, n) - truth).norm(dim=1).median() for n in step_counts]


def error_plot(errors):
    return show.curves(step_counts, errors, "steps", "median miss of the true end", log="xy")


show.figure(
    show.cloud(ends_of(my_second_order, 128), "the step above, 128 times", behind=data),
    error_plot({"DDIM": errors_of(ddim()), "the step above": errors_of(my_second_order)}),
    alt="Until the fault is mended, the points land a little outside the clusters, and their error stays level while DDIM's falls.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

DDIM mixes $\hat x_0$ and $\hat\varepsilon$ again at the level `to`. Suppose that `to` were the level
that we are at. The step should then give back `now.x`. Would it, with this estimate?

</details>
<details><summary>Hint 2</summary>

The two estimates must always add up to the point: signal × $\hat x_0$ + noise × $\hat\varepsilon = x$.
Change one, and you must work out the other anew.

</details>
<details><summary>Solution</summary>

```python
def my_second_order(now, to, previous, draw_noise):
    if previous is not None and to.noise > 0:
        h = (to.snr / now.level.snr).log()
        h_before = (now.level.snr / previous.level.snr).log()
        x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, h, h_before)
        eps = (now.x - now.level.signal * x0) / now.level.noise
        now = now._replace(estimate=Estimate(x0, eps))
    return ddim()(now, to, previous, draw_noise)
```

With the old $\hat\varepsilon$, the correction moved the point itself, and not just its aim. That is an
error of about $h$ in each of $1/h$ steps, which never shrinks. The library's
`estimate_from_x0(x0, x, level)` makes the pair for you.

</details>

The mended step is **DPM-Solver++(2M)**, `"dpmpp2m"` in the library: 2 for its order, and M for
*multistep*, since it remembers.

### Exercise (build, core): measure a solver's order

Is it really of order 2? A slip in a solver seldom raises an error, and mostly just lowers the order,
so this is the test to run on any that you write. Design the experiment. You get `solve(steps)`, which
returns the points' ends after up to 1,024 steps, always from the same starts. Nobody tells you the
true ends. The check hands you solvers whose orders it knows.
"""


# %% tags=["exercise"]
def my_measure_order(solve):
    """One number, the order, to within about 0.15. solve(steps) has shape (points, 2)."""
    ...


measure_order = check("measure_order", my_measure_order)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

You need the error at two numbers of steps. Which run could stand in for the truth? And the rule
holds only once the strides are short.

</details>
<details><summary>Hint 2</summary>

Take 1,024 steps as the truth, and measure the median distance from it at 32 steps and at 64. The
ratio of the two is $2^p$.

</details>
<details><summary>Solution</summary>

```python
def my_measure_order(solve):
    truth = solve(1024)
    rough, fine = ((solve(steps) - truth).norm(dim=1).median() for steps in (32, 64))
    return (rough / fine).log2()
```

The median ignores the few points that start on a border, and end in another cluster. This measures
how fast a solver settles, and not *where*: for that, compare it with a solver that you trust.

</details>

### Measured: orders 1 and 2

An error of $h^p$ is a straight line of slope $-p$ when both axes are logarithmic.
"""

# %% tags=["thumbnail"] slides=["Orders 1 and 2"]
solvers = {"DDIM": ddim(), "second order": second_order}
orders = {name: float(measure_order(partial(ends_of, step))) for name, step in solvers.items()}
print(f"by {measure_order.whose} experiment:", {n: round(p, 2) for n, p in orders.items()})
show.figure(
    show.cloud(ends_of(second_order, 4), f"{second_order.whose} step, 4 times", behind=data),
    error_plot({name: errors_of(step) for name, step in solvers.items()}),
    alt="Four second-order steps put most points in the clusters. Beside that, two falling lines: the second-order one falls twice as steeply.",
)

# %% [markdown]
r"""
The orders are 1 and 2. Sixteen steps of the second order are about as good as 128 of DDIM, for an
eighth of the calls. To see the orders this cleanly we ran between two fixed noise levels. A real run
ends with one stride to clean data, which adds an error of its own.

## On digits

### Where to put the steps

On the points, our strides were equal in log-SNR. So far in the course they have been equal in $t$.
A solver takes any list of levels, so this **spacing** is ours to choose, with no retraining.

Here are three ways to go from $t = 999$ to clean data in 12 steps. All begin with a leap, since
$\sigma$ is about 20,000 there. The last two leap to $\sigma = 20$, space their levels down to
$\sigma = 0.1$, and then go straight to clean data, the level `CLEAN`. Even spacing in $\sigma^{1/7}$
is a favourite for photographs.
"""

# %% slides=["Where to put the steps"]
model, digit_starts = dl.load("v-cosine"), torch.randn(30, 1, 28, 28)
schedule, labels = model.schedule, torch.arange(30) % 10


def nearest_levels(sigmas):
    """Level 999, then the schedule's nearest levels, each once: the network knows no others."""
    known = (1 / schedule.alpha_bars - 1).log() / 2
    times = {999, *(int((known - sigma.log()).abs().argmin()) for sigma in sigmas)}
    return [schedule.level(t) for t in sorted(times, reverse=True)]


def spacings(steps, high=20.0, low=0.1):
    sigmas = {
        "even in log-SNR": high * (low / high) ** torch.linspace(0, 1, steps - 1),
        "even in σ^(1/7)": torch.linspace(high ** (1 / 7), low ** (1 / 7), steps - 1) ** 7,
    }
    others = {name: [*nearest_levels(s), CLEAN] for name, s in sigmas.items()}
    return {"even in t": schedule.levels(steps), **others}


def sigmas_of(levels):
    """The σ of each level, but for the two at the ends."""
    return torch.stack([level.noise / level.signal for level in levels[1:-1]])


visited = {name: sigmas_of(levels) for name, levels in spacings(12).items()}
show.figure(
    show.curves(range(1, 12), visited, "steps taken", "σ", log="y"),
    alt="After one step, the spacing that is even in t is down to σ = 8, and the other two are at 20. All three then fall to about 0.1, and the one that is even in log-SNR does so in a straight line.",
)

# %% [markdown]
r"""
On this axis, equal strides in log-SNR make a straight line. Steps that are even in $t$ differ from
that in two ways: their first leap goes further, to about $\sigma = 8$, and their strides are unequal.
Which matters? We take 200 steps as the truth, and measure how far the pixels are from it. The last
row has equal strides after the longer leap.
"""


# %% slides=["The spacing and the solver"]
def draw(step, levels, n=30):
    return show.record(run(step, levels, digit_starts[:n], model.denoiser(labels[:n])))[-1].x


def miss(step, levels):
    return (draw(step, levels) - true_digits).square().mean().sqrt()


true_digits = draw(second_order, schedule.levels(200))
tried = spacings(12)
tried["even in log-SNR, from σ = 8"] = spacings(12, high=8.0)["even in log-SNR"]
misses = {name: [miss(step, levels) for step in solvers.values()] for name, levels in tried.items()}
show.table(["RMS pixel error at 12 steps", *solvers], misses)

# %% [markdown]
r"""
The second order needs a good spacing. With steps that are even in $t$ it gains little on DDIM, and
with the next two it halves the error. The last row lies between, so both differences matter. Why
the leap? The first step has no `previous`, so it is plain DDIM, aimed at the average digit. By
$\sigma = 8$ the true path has begun to bend, and later steps faithfully solve the ODE from the wrong place.

### Predict, then drag

The top row takes 200 steps. How many will each solver need to draw the *same handwriting*? The rows
marked "miss" show what is still wrong, three times magnified, with grey for nothing.
"""


# %% slides=["Both solvers at 12 steps"]
def race(steps, spacing):
    rows = {name: draw(step, spacings(steps)[spacing], 10) for name, step in solvers.items()}
    rows |= {f"{name}: miss": 3 * (x - true_digits[:10]) for name, x in rows.items()}
    return show.digits(
        {"200 steps": true_digits[:10], **rows},
        alt=f"Both solvers at {steps} steps, {spacing}, under the true digits.",
    )


show.explore(
    race,
    steps=SelectionSlider(options=[3, 4, 6, 8, 12, 16, 24, 32], value=12),
    spacing=Dropdown(options=list(visited), value="even in log-SNR"),
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

With steps that are even in log-SNR, both have the handwriting by about 6 steps, and only the edges
are left. From there the second order's miss fades sooner. At 3 or 4 steps it gains little: a line
through two estimates says little about a place that is far from both.

</details>

### With fresh noise

So far we asked how well the ODE is solved. What we want is good digits, and lesson 03
said that fresh noise can help: it washes out some of the network's mistakes. The same correction works with $\eta = 1$.
These figures are **recorded**: 500 digits a point, three sampling seeds, and steps that are even in $t$.
"""

# %% slides=["With fresh noise (recorded)"]
sweeps = {"DDIM": recorded("solver-ddim"), "second order": recorded("solver-dpmpp2m")}
real = recorded("real")


def against_steps(figure, label, log):
    series = {name: getattr(sweep, figure) for name, sweep in sweeps.items()}
    floor = ("real digits", getattr(real, figure).mean())
    return show.curves(
        sweeps["DDIM"].settings, series, "steps, at η = 1", label, log=log, floor=floor
    )


show.figure(
    against_steps("distance", "Fréchet distance", "x"),
    against_steps("diversity", "diversity", "x"),
    alt="The second-order step has a lower distance and more diversity than DDIM at every number of steps.",
)

# %% [markdown]
r"""
The second order is ahead on average, and most of all with few steps; the bands span the three seeds. The right panel shows why: long
first-order steps trust an average for too long, and lose variety. This step, with fresh noise, is what `mnist` uses.

## What changed, and what stayed

Only the **step** changed, and the list of levels. The weights and both loops stayed.

**In large models.** Programs that run Stable Diffusion offer this step as "DPM++ 2M", and with fresh noise as "DPM++ 2M SDE".
"Karras" after a sampler's name means the $\sigma^{1/7}$ spacing. In diffusers the step is
`DPMSolverMultistepScheduler`, and that spacing is `use_karras_sigmas=True`.

**Does second order cost two calls a step?** Some methods do, such as Heun's. This one reuses the
last call. Compare samplers by network calls, never by steps.

**Why not order 3, or 10?** A higher order pays when strides are short, and we want them long. A
curve through several old estimates swings wildly when it is extended far.

**Can a good enough solver manage with one call?** No. Its only estimate would be the average digit.
[Lesson 12](12_distillation.ipynb) gets there by changing the network.

**Papers.** DDIM as Euler's method: [Song, Meng & Ermon (2021)](https://arxiv.org/abs/2010.02502), section 4.3.
DPM-Solver++: [Lu et al. (2022)](https://arxiv.org/abs/2211.01095), algorithm 2. The $\sigma^{1/7}$ spacing:
[Karras et al. (2022)](https://arxiv.org/abs/2206.00364), equation 5.

**Next:** [10 · Flow matching](10_flow_matching.ipynb). Euler's method is exact on a straight line.
Can we make the paths straight?
"""
