# %% [markdown]
r"""
# Problems 03 · DDIM
"""

# %%
import torch

from diffusion_lib.data import five_modes
from diffusion_lib.schedules import linear

schedule = linear()

# %% [markdown]
r"""
## 1. Derive: what a long step loses

Let the data be one number from $\mathcal N(0, V)$. With $D = \bar\alpha V + 1 - \bar\alpha$, the
variance of $x_t$, the exact denoiser is

$$\hat x_0 = \frac{\sqrt{\bar\alpha}\;V}{D}\,x_t, \qquad \hat\varepsilon = \frac{\sqrt{1-\bar\alpha}}{D}\,x_t.$$

So a DDIM step at $\eta = 0$ only multiplies $x_t$ by a number. Find the variance of $x'$, and
divide it by the variance that the new level *should* have.
"""


# %% tags=["answer"]
def variance_kept(alpha_bar, alpha_bar_to, V):
    """That ratio, as a plain number, if x_t has the right variance. A perfect step would give 1."""
    ### BEGIN SOLUTION
    now, to = (bar * V + 1 - bar for bar in (alpha_bar, alpha_bar_to))
    overlap = (alpha_bar * alpha_bar_to) ** 0.5 * V + ((1 - alpha_bar) * (1 - alpha_bar_to)) ** 0.5
    return overlap**2 / (now * to)
    ### END SOLUTION


# %% points=5
expect(variance_kept(0.3, 0.3, 4.0), 1.0)
expect(variance_kept(0.0, 1.0, 4.0), 0.0)  # one jump from pure noise gives only the mean
### BEGIN HIDDEN TESTS
expect(variance_kept(0.36, 0.64, 1.0), 0.9216)
expect(variance_kept(0.1, 0.9, 9.0), 0.60976)
expect(variance_kept(0.5, 1.0, 0.25), 0.2)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Experiment: how many steps keep the variety?

The losses of successive steps multiply. Use your formula along `schedule.levels(steps)`, the last step to clean data included, for data
with $V = 1$. Set `fewest` to the smallest number of steps that keeps 90% of the variance in all.

Then do the same for data with $V = 0.01$, and set `fewest_narrow`. Each count may be off by 10%, so
you need not try every one.
"""


# %% tags=["answer"]
### BEGIN SOLUTION
def kept_in(steps, V):
    bars = torch.stack([level.alpha_bar for level in schedule.levels(steps)]).double()
    return variance_kept(bars[:-1], bars[1:], V).prod()


fewest, fewest_narrow = (next(n for n in range(1, 1001) if kept_in(n, V) >= 0.9) for V in (1, 0.01))
### END SOLUTION

# %% points=5
assert 1 <= fewest <= 1000 and 1 <= fewest_narrow <= 1000
### BEGIN HIDDEN TESTS
expect(fewest, 36, within=4)
expect(fewest_narrow, 301, within=31)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Implement: an inversion that comes back exactly

The lesson's round trip missed, because the step up used the estimate at its lower end, and the step
down used the one at its upper end. An exact step up finds the $x_\text{up}$ from which the step down
lands on $x$. Solve the DDIM step for it, with $\hat\varepsilon$ taken *at the upper end*:

$$x_\text{up} = \sqrt{\bar\alpha_\text{up}}\;\frac{x - \sqrt{1-\bar\alpha}\;\hat\varepsilon}{\sqrt{\bar\alpha}} + \sqrt{1-\bar\alpha_\text{up}}\;\hat\varepsilon.$$

But $\hat\varepsilon$ depends on $x_\text{up}$, which we do not have yet. So guess $x_\text{up} = x$, ask the
denoiser about the guess at the upper level, get a better guess from the formula, and repeat.
"""


# %% tags=["answer"]
def step_up(denoiser, x, level, up, rounds):
    """The guess at x_up after this many rounds, each of which calls the denoiser once."""
    ### BEGIN SOLUTION
    guess = x
    for _ in range(rounds):
        eps = denoiser(guess, up).eps
        guess = up.signal * (x - level.noise * eps) / level.signal + up.noise * eps
    return guess
    ### END SOLUTION


# %% points=5
modes, lower, upper = five_modes(std=0.5), schedule.level(100), schedule.level(160)
begun = modes.sample(50)
x0_seen, eps_seen = modes.denoiser(step_up(modes.denoiser, begun, lower, upper, 30), upper)
expect(lower.signal * x0_seen + lower.noise * eps_seen, begun)  # the step down comes back
### BEGIN HIDDEN TESTS
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import level_at

for rounds, wanted in {1: 1.03, 2: 1.0384, 20: 1.041667}.items():
    bell = exact_denoiser(torch.zeros(1, 1), std=1.0)
    expect(step_up(bell, torch.ones(1, 1), level_at(0.64), level_at(0.36), rounds), [[wanted]])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Debug: many arcs at once

This should move each noise image in `a` a fraction `u` of the way round the arc to its partner in
`b`. It seems fine on random noise. But it is wrong whenever the pairs have different angles, and it
can answer NaN. Mend both faults. Where the two images of a pair are the same, so is the answer. You may
assume that the two are equally long, not zero, and not opposite.
"""


# %%
def faulty_arcs(a, b, u):
    angle = torch.acos((a * b).sum() / (a.norm() * b.norm()))
    return (torch.sin((1 - u) * angle) * a + torch.sin(u * angle) * b) / torch.sin(angle)


# %% tags=["answer"]
def arcs(a, b, u):
    """a, b and the result have shape (n, channels, rows, columns); u is a plain number."""
    ### BEGIN SOLUTION
    cosine = torch.cosine_similarity(a.flatten(1), b.flatten(1)).view(-1, 1, 1, 1)
    angle = cosine.clamp(max=1 - 1e-6).acos()  # a tiny arc is a straight line
    return (torch.sin((1 - u) * angle) * a + torch.sin(u * angle) * b) / torch.sin(angle)
    ### END SOLUTION


# %% points=5
here, there = torch.randn(2, 3, 1, 28, 28)
expect(arcs(here, there, 1.0), there)


### BEGIN HIDDEN TESTS
def at_degrees(*degrees):
    turned = torch.tensor(degrees).deg2rad()
    return 3 * torch.stack([turned.cos(), turned.sin()], 1).view(-1, 1, 1, 2)


expect(arcs(at_degrees(0.0, 10, 0), at_degrees(120.0, 50, 0), 0.25), at_degrees(30.0, 20, 0), 5e-3)
expect(arcs(here, here, 0.3), here, within=0.01)
### END HIDDEN TESTS
