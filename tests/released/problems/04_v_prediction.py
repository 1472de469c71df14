# %% [markdown]
r"""
# Problems 04 · v-prediction
"""

# %%
import torch

from diffusion_lib.data import mnist
from diffusion_lib.schedules import level_at, linear
from diffusion_lib.targets import Estimate

schedule = linear()

# %% [markdown]
r"""
## 1. Derive: a fourth target

Someone proposes to predict $y = x_0 + 2\,\varepsilon$. Like $v$, it is never just a copy of the input at
either end of the schedule.

**(a)** Solve for $x_0$ and $\varepsilon$, from $y$ and $x_t = \cos\phi\;x_0 + \sin\phi\;\varepsilon$.
"""


# %% tags=["answer"]
def from_y(y, x_t, signal, noise):
    """The pair (x0, eps), as plain numbers, where signal is cos φ and noise is sin φ."""
    ### BEGIN SOLUTION
    determinant = 2 * signal - noise
    return (2 * x_t - noise * y) / determinant, (signal * y - x_t) / determinant
    ### END SOLUTION


# %% points=3
expect(from_y(7.0, 1.0, 1.0, 0.0), (1.0, 3.0))
### BEGIN HIDDEN TESTS
expect(from_y(-1.5, -0.5, 0.6, 0.8), (0.5, -1.0))
expect(from_y(4.0, 2.2, 0.8, 0.6), (2.0, 1.0))
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** It is a bad target all the same. At one level an error in $y$ is magnified without limit. Set
`fatal_alpha_bar` to the $\bar\alpha$ of that level.
"""

# %% tags=["answer"]
### BEGIN SOLUTION
fatal_alpha_bar = 1 / 5  # where sin φ = 2 cos φ, y is a multiple of x_t
### END SOLUTION

# %% points=2
assert 0 <= fatal_alpha_bar <= 1
### BEGIN HIDDEN TESTS
expect(fatal_alpha_bar, 0.2, within=2e-3)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Implement: the same cares, whatever the target

Each target weighs an error in $x_0$ in its own way. We can undo that, and choose the weight
ourselves. A popular choice, *Min-SNR*, counts the squared error in $x_0$ with the weight
$\min(\mathrm{SNR}, \gamma)$, so that the easy, nearly clean levels do not dominate.

Find the factor by which each target's own squared error must be multiplied to get that.
"""


# %% tags=["answer"]
def min_snr_factor(target, snr, gamma):
    """A tensor like snr. The target is "eps", "x0" or "v"; gamma is a plain number."""
    ### BEGIN SOLUTION
    return snr.clamp(max=gamma) / {"x0": 1, "eps": snr, "v": 1 + snr}[target]
    ### END SOLUTION


# %% points=5
expect(min_snr_factor("x0", torch.tensor([1.0, 100.0]), 5), [1.0, 5.0])
### BEGIN HIDDEN TESTS
expect(min_snr_factor("eps", torch.tensor([0.25, 3.0, 16.0]), 4), [1.0, 1.0, 0.25])
expect(min_snr_factor("v", torch.tensor([0.25, 3.0, 19.0]), 4), [0.2, 0.75, 0.2])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: the best of two models

The $\varepsilon$-model and the $x_0$-model each have one bad end. This function should blend their
estimates of $x_0$, with the weights $\bar\alpha$ and $1-\bar\alpha$, so that each is trusted where it is good.
It should return a proper estimate, whose two parts add up to $x_t$.

Its samples are worse than either model's. Find the two faults.
"""


# %%
def faulty_blend(by_eps_model, by_x0_model, x_t, level):
    x0 = level.alpha_bar * by_x0_model.x0 + (1 - level.alpha_bar) * by_eps_model.x0
    return Estimate(x0, by_eps_model.eps)


# %% tags=["answer"]
def blend(by_eps_model, by_x0_model, x_t, level):
    """One Estimate from two."""
    ### BEGIN SOLUTION
    x0 = level.alpha_bar * by_eps_model.x0 + (1 - level.alpha_bar) * by_x0_model.x0
    return Estimate(x0, (x_t - level.signal * x0) / level.noise)
    ### END SOLUTION


# %% points=5
agreed = Estimate(torch.tensor(0.5), torch.tensor(1.0))
expect(blend(agreed, agreed, torch.tensor(1.1), level_at(0.36)), (0.5, 1.0))
### BEGIN HIDDEN TESTS
other = Estimate(torch.tensor(-0.5), torch.tensor(1.75))
expect(blend(agreed, other, torch.tensor(1.1), level_at(0.36)), (-0.14, 1.48))
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: a network that knows nothing

A new network answers about 0 to everything. What that means depends on its target.

**(a)** Find a formula for the mean squared error in $x_0$ of a network that always answers 0. All that
you need to know of the data is $M$, the mean square of its pixels.
"""


# %% tags=["answer"]
def idle_error(target, alpha_bar, M):
    """A plain number. The target is "eps", "x0" or "v"."""
    ### BEGIN SOLUTION
    rest = 1 - alpha_bar
    return {"x0": M, "eps": rest / alpha_bar, "v": rest**2 * M + alpha_bar * rest}[target]
    ### END SOLUTION


# %% points=3
expect(idle_error("x0", 0.36, 4.0), 4.0)
### BEGIN HIDDEN TESTS
expect(idle_error("eps", 0.36, 4.0), 1.77778)
expect(idle_error("v", 0.36, 4.0), 1.8688)
### END HIDDEN TESTS

# %%
test_images = mnist("test")[0][:2000]

# %% [markdown]
r"""
**(b)** Check your formulas on `test_images` at a few levels, and plot all three against $t$. Set `crossing` to the $t$ at which the $\varepsilon$
curve crosses the $x_0$ curve, to within 10. Set `best_at_500` to the name of the target with the
least error at $t = 500$.
"""


# %% tags=["answer"]
### BEGIN SOLUTION
def error_at(target, t):
    return idle_error(target, schedule.alpha_bars[t], test_images.square().mean())


crossing = next(t for t in range(0, 1000, 5) if error_at("eps", t) > error_at("x0", t))
best_at_500 = min(["eps", "x0", "v"], key=lambda target: error_at(target, 500))
### END SOLUTION

# %% points=2
assert 0 <= crossing <= 999 and best_at_500 in ("eps", "x0", "v")
### BEGIN HIDDEN TESTS
expect(crossing, 252, within=12)
assert best_at_500 == "v"
### END HIDDEN TESTS
