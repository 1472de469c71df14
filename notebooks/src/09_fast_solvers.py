# %% [markdown]
r"""
# 09 · Fast solvers: more from each network call

With $\eta = 0$, each noise has one true destination: the end of lesson 08's ODE. Many small steps
find it. A few long ones cut the corners.
"""

# %% slides=["Long steps cut corners"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import SelectionSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import CLEAN, level_at
from diffusion_lib.targets import estimate_from_x0

torch.manual_seed(0)
mixture = five_modes(std=0.3)
data, starts = mixture.sample(1200), torch.randn(1000, 2)


def even_in_log_snr(steps):
    """`level_at` makes the level with a given ᾱ, and ᾱ = SNR/(1 + SNR) = sigmoid(log-SNR)."""
    return [level_at(log_snr.sigmoid()) for log_snr in torch.linspace(-6, 6, steps + 1).double()]


def run(step, levels, x=starts, denoiser=mixture.denoiser):
    return trajectory(denoiser, step, x, levels, noise_source(x.shape, seed=0))


def paths(step, steps, title):
    xs = torch.stack([state.x for state in run(step, even_in_log_snr(steps), starts[:14])])
    return show.paths(xs, f"{title}, {steps} steps", behind=data)


show.figure(
    paths(ddim(), 200, "DDIM"),
    paths(ddim(), 4, "DDIM"),
    alt="With 200 steps the paths curve into the clusters. With four they end near the right clusters but off the mark, and one is stranded in the middle.",
)

# %% [markdown] slides=["A change of variables", "DDIM is Euler's method"]
r"""
Every step costs one network call. Seen as a way to solve the ODE, a step is called a *solver*. In
this lesson you swap the **step** for one that is more accurate at the same cost, and measure how
much. **About 45 minutes.**

## DDIM is Euler's method

Divide $x = \sqrt{\bar\alpha}\,x_0 + \sqrt{1-\bar\alpha}\,\varepsilon$ by $\sqrt{\bar\alpha}$, and
name the two ratios:

$$y = \frac{x}{\sqrt{\bar\alpha}}, \qquad \sigma = \sqrt{\frac1{\bar\alpha} - 1}, \qquad\text{so that}\qquad y = x_0 + \sigma\,\varepsilon.$$

(This $\sigma$ is the amount of noise in $y$, not lesson 03's fresh noise.) DDIM keeps both
estimates and changes the level, so $y' = \hat x_0 + \sigma'\hat\varepsilon$. Subtract
$y = \hat x_0 + \sigma\hat\varepsilon$:

$$y' = y + (\sigma' - \sigma)\,\hat\varepsilon.$$

New value = old value + stride × slope. That is **Euler's method** for the equation
$dy/d\sigma = \hat\varepsilon$, which is the ODE in its plainest form. Lesson 08's `ode` was Euler's
method too, but in $x$ and $t$. In $y$ and $\sigma$ the paths are straighter, so the strides can be
longer.
"""


# %%
def euler(now, to, previous, draw_noise):
    sigma, sigma_to = now.level.noise / now.level.signal, to.noise / to.signal
    return to.signal * (now.x / now.level.signal + (sigma_to - sigma) * now.estimate.eps)


by_euler, by_ddim = (final(run(step, even_in_log_snr(10))) for step in (euler, ddim()))
euler_gap = (by_euler - by_ddim).abs().max()
print(f"largest difference between Euler and DDIM: {euler_gap:.0e}")

# %% [markdown]
r"""
The slope is $\hat\varepsilon = (y - \hat x_0)/\sigma$. If $\hat x_0$ stood still, $y$ would run
straight at it, the slope would not change, and Euler's method would be exact. But $\hat x_0$
drifts, by an amount in proportion to the stride $h$, so each step is wrong by about $h^2$. There
are $1/h$ steps, so the end is wrong by about $h$. Such a method has **order 1**: twice the steps,
half the error.

## Use the estimate from the middle

The estimate at the *middle* of the stride would be too early for one half and too late for the
other, and those errors cancel. That gives **order 2**: twice the steps, a quarter of the error.

Asking the network there would cost a second call. But we have the estimate from the step before,
and two points make a line. Measure strides in log-SNR, in which $\hat x_0$ changes smoothly. If the
last stride was $h_\text{before}$ and the next is $h$, then

$$\text{slope} = \frac{\hat x_0 - \hat x_0^\text{before}}{h_\text{before}},$$

and the middle of the next stride lies $h/2$ further along.

### Exercise: the second-order step
"""


# %% tags=["exercise"]
def my_midpoint_x0(x0, x0_before, h, h_before):
    """The estimate of x0 that we expect in the middle of the next stride."""
    ...


midpoint_x0 = check("midpoint_x0", my_midpoint_x0)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Start at `x0`, and add distance times slope. With equal strides you should get `1.5 * x0 - 0.5 * x0_before`.

</details>
<details><summary>Solution</summary>

```python
def my_midpoint_x0(x0, x0_before, h, h_before):
    return x0 + h / 2 * (x0 - x0_before) / h_before
```

</details>

The rest is DDIM. At last we have a use for `previous`. The first step has none, and the last one,
to clean data, is infinitely long in log-SNR; those two stay as they were.
"""


# %%
def second_order(now, to, previous, draw_noise):
    if previous is not None and to.noise > 0:
        h, h_before = (to.snr / now.level.snr).log(), (now.level.snr / previous.level.snr).log()
        x0 = midpoint_x0(now.estimate.x0, previous.estimate.x0, h, h_before)
        now = now._replace(estimate=estimate_from_x0(x0, now.x, now.level))
    return ddim()(now, to, previous, draw_noise)


solvers = {"DDIM": ddim(), "second order": second_order}

# %% [markdown]
r"""
This is **DPM-Solver++(2M)**, `"dpmpp2m"` in the library: 2 for its order, and M for *multistep*,
since it remembers.

### Measured: orders 1 and 2

We use the exact denoiser, so that all of the error is the solver's, and take 1,000 steps as the
truth. An error of $h^p$ is a straight line of slope $-p$ when both axes are logarithmic.
"""

# %% tags=["thumbnail"] slides=["Orders 1 and 2"]
truth, step_counts = final(run(second_order, even_in_log_snr(1000))), [4, 8, 16, 32, 64, 128]
errors = {
    name: torch.stack(
        [(final(run(step, even_in_log_snr(n))) - truth).norm(dim=1).median() for n in step_counts]
    )
    for name, step in solvers.items()
}
orders = {name: float((error[-2] / error[-1]).log2()) for name, error in errors.items()}
print(
    f"with {midpoint_x0.whose} step, from 64 to 128 steps:",
    {n: round(p, 2) for n, p in orders.items()},
)
show.figure(
    show.curves(step_counts, errors, "steps", "median distance from the true end", log="xy"),
    alt="Two straight falling lines. The second-order one falls twice as steeply.",
)

# %% [markdown]
r"""
The slopes are −1 and −2, so the orders are 1 and 2. To see them this cleanly we ran between two
fixed noise levels. A real run ends with one stride to clean data, and rounds its timesteps; each
adds an error of its own, which hides the order.

## On digits

### Predict, then drag

The top row takes 200 steps. How many will each solver need to draw the *same handwriting*? The rows
marked "miss" show what is still wrong, three times magnified, with grey for nothing.
"""

# %% slides=["Both solvers at 24 steps"]
model, digit_starts = dl.load("v-cosine"), torch.randn(30, 1, 28, 28)
schedule, labels = model.schedule, torch.arange(30) % 10


def draw(step, levels, n=30):
    return show.record(run(step, levels, digit_starts[:n], model.denoiser(labels[:n])))[-1].x


true_digits = draw(second_order, schedule.levels(200))


def race(steps):
    rows = {name: draw(step, schedule.levels(steps), 10) for name, step in solvers.items()}
    rows |= {f"{name}: miss": 3 * (x - true_digits[:10]) for name, x in rows.items()}
    return show.digits(
        {"200 steps": true_digits[:10], **rows},
        alt=f"Both solvers at {steps} steps, under the true digits.",
    )


show.explore(race, steps=SelectionSlider(options=[2, 3, 4, 6, 8, 12, 16, 24, 32, 50], value=24))

# %% [markdown]
r"""
<details><summary>Answer</summary>

Both have the handwriting by about 6 steps, and only the edges are left. With so few, the second
order gains next to nothing. It pulls ahead as the steps get shorter: at 50 its miss is under half
of DDIM's. That is far less than on the points, and the spacing of the steps is much to blame.

</details>

### Where to put the steps

A solver takes any list of levels, so the **spacing** is ours to choose, with no retraining. Here
are three ways to go from $t = 999$ to clean data. The last two leap to $\sigma = 20$, where little
is decided yet, space their levels down to $\sigma = 0.1$, and then go straight to clean data, the
level `CLEAN`. Even spacing in $\sigma^{1/7}$ is a favourite for photographs.
"""


# %% slides=["Where to put the steps"]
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


def miss(step, levels):
    return (draw(step, levels) - true_digits).square().mean().sqrt()


misses = {
    name: [miss(step, levels) for step in solvers.values()] for name, levels in spacings(12).items()
}
show.table(["RMS pixel error at 12 steps", *solvers], misses)

# %% [markdown]
r"""
The spacing matters as much as the solver. With either of the other two, the second order has less
than half of DDIM's error, and with steps that are even in $t$ it gains little. They differ in two
ways: even steps in $t$ are very uneven in log-SNR, and their last, first-order stride starts from
more noise. Change `low` to tell the two effects apart.

### With fresh noise

So far we asked how well the ODE is solved. What we want is good digits, and for those lesson 03
found that fresh noise helps, from about 20 steps on. The same correction works with $\eta = 1$.
These figures are **recorded**: 500 digits a point, three sampling seeds.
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

# %% [markdown] slides=["* The second-order estimate"]
r"""
The second order is ahead at every number of steps, and with 10 it does about what DDIM does
with 16. The right panel shows why: long first-order steps trust an average for too long, and lose
variety. This step, with fresh noise, is what `mnist` uses.

## What changed, and what stayed

Only the **step** changed, and the list of levels. The new step is DDIM's, with this in place of $\hat x_0$:

$$\hat x_0 + \frac{h}{2\,h_\text{before}}\,\big(\hat x_0 - \hat x_0^\text{before}\big).$$

The weights and both loops stayed.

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
