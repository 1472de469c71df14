# %% [markdown]
r"""
# Problems 09 · Scores and solvers

This set goes with lessons 08 and 09.
"""

# %%
import math

import torch

from diffusion_lib.data import Mixture
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.samplers import ddim, dpmpp2m, final, noise_source, trajectory
from diffusion_lib.schedules import CLEAN, level_at, linear
from diffusion_lib.targets import estimate_from_eps

schedule, unit_bell = linear(), exact_denoiser(torch.zeros(1, 1), std=1.0)

# %% [markdown]
r"""
## 1. Derive: the price of a long Langevin step

Lesson 08 said that the climb takes *about* $2h$ off the variance. Now be exact. The data is one number
from $\mathcal N(0, V)$, and we repeat $x' = x + h\,s(x) + \sqrt{2h}\;z$ with its exact score.

**(a)** The variance of $x$ settles where a step no longer changes it. Find that variance. If $h$ is too
long, it never settles: find out when, and answer `math.inf` there.
"""


# %% tags=["answer"]
def settled_variance(V, h):
    """A plain number, for any h > 0."""
    ### BEGIN SOLUTION
    return V / (1 - h / (2 * V)) if h < 2 * V else math.inf
    ### END SOLUTION


# %% points=3
expect(settled_variance(3.0, 1e-4), 3.0)  # tiny steps get it right
### BEGIN HIDDEN TESTS
expect(settled_variance(1.0, 0.2), 1.11111)  # the lesson's step
expect(settled_variance(4.0, 6.0), 16.0)
assert settled_variance(0.5, 1.0) == settled_variance(0.5, 3.0) == math.inf
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Pictures vary a lot in some directions, and hardly at all in others, but one $h$ must serve them all. Take two
independent coordinates, with the variances `narrow` and `wide`. Choose the longest step with which the narrow one
settles at no more than `1 + excess` times its true variance.

All points start at one place, far out along the wide coordinate. How many steps halve their mean?
(To think about: noise adds the same amount to both variances. Why does that make annealing fast?)
"""


# %% tags=["answer"]
def steps_to_halve(narrow, wide, excess):
    """A plain number, which need not be whole. You may assume that excess < 1."""
    ### BEGIN SOLUTION
    h = 2 * narrow * excess / (1 + excess)
    return math.log(0.5) / math.log(1 - h / wide)
    ### END SOLUTION


# %% points=2
assert steps_to_halve(1.0, 100.0, 0.1) > steps_to_halve(1.0, 10.0, 0.1) > 1
### BEGIN HIDDEN TESTS
expect(steps_to_halve(0.01, 4.0, 0.1), 1524.6, within=1)
expect(steps_to_halve(2.0, 50.0, 0.6), 22.76, within=1)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Debug: Heun's method

Lesson 09 wrote the ODE as $dy/d\sigma = \hat\varepsilon$. *Heun's method* pays a second call for order 2. It takes a
trial Euler step, and asks for the slope where that lands. Then it takes the step again, with the average of
the two slopes. At clean data there is no slope to ask for, so the last step stays Euler's.

This version runs with no error, but however many steps it takes, it misses the true ends. Find its two faults.
"""


# %%
def faulty_heun(denoiser, x, level, to):
    y, stride = x / level.signal, to.noise / to.signal - level.noise / level.signal
    slope = denoiser(x, level).eps
    if to.noise > 0:
        slope = (slope + denoiser(y + stride * slope, level).eps) / 2
    return to.signal * (y + stride * slope)


# %% tags=["answer"]
def heun(denoiser, x, level, to):
    """x at the level `to`."""
    ### BEGIN SOLUTION
    y, stride = x / level.signal, to.noise / to.signal - level.noise / level.signal
    slope = denoiser(x, level).eps
    if to.noise > 0:
        trial = to.signal * (y + stride * slope)  # a denoiser takes x, and the level that x is at
        slope = (slope + denoiser(trial, to).eps) / 2
    return to.signal * (y + stride * slope)
    ### END SOLUTION


# %% points=4
def steady(x, level):
    return estimate_from_eps(torch.ones_like(x), x, level)


expect(heun(steady, torch.tensor([[1.1]]), level_at(0.36), level_at(0.64)), [[1.0]])
### BEGIN HIDDEN TESTS
bell, probes = exact_denoiser(torch.ones(1, 1), std=0.5), torch.tensor([[-1.0], [2.0]])
expect(heun(bell, probes, level_at(0.36), level_at(0.64)), [[-0.57014], [1.99888]])
expect(heun(bell, probes, level_at(0.64), CLEAN), [[0.30769], [1.46154]])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Build: the true answer, and a solver that gets close

The lesson took 1,000 steps as the truth. For data that is one number, the truth needs no steps at all.

**(a)** Two paths of an ODE never cross, so the points stay in order. And lesson 08 showed that at every level they
are distributed as the noised data is. These two facts fix where each point goes. Find that place, to within 0.0001, with no denoiser.

A `Mixture` has `means` of shape (modes, 1), one `std` and `weights`. `torch.special.ndtr(z)` is the probability that a draw from $\mathcal N(0, 1)$
is below `z`. To invert a rising function, halve an interval again and again; every answer here lies between −20 and 20.
"""


# %% tags=["answer"]
def destination(mixture, x, level, to):
    """Where the ODE carries each row of x, from `level` to `to`. Both have shape (n, 1)."""

    ### BEGIN SOLUTION
    def share_below(x, level):
        spread = ((level.signal * mixture.std) ** 2 + level.noise**2).sqrt()
        below = torch.special.ndtr((x.double() - level.signal * mixture.means.T) / spread)
        return (mixture.weights * below).sum(1, keepdim=True)

    share, found = share_below(x, level), torch.zeros_like(x).double()
    for halvings in range(40):
        found += 10 / 2**halvings * (share - share_below(found, to)).sign()
    return found.float()
    ### END SOLUTION


# %% points=3
one_mode = Mixture(torch.tensor([[0.0]]), 2.0, torch.ones(1))
expect(destination(one_mode, torch.tensor([[-1.0], [0.5]]), level_at(0.0), CLEAN), [[-2.0], [1.0]])
### BEGIN HIDDEN TESTS
uneven = Mixture(torch.tensor([[-2.0], [1.0]]), 0.5, torch.tensor([0.3, 0.7]))
probes = torch.tensor([[-1.5], [-0.3], [1.0]])
expect(destination(uneven, probes, level_at(0.0), CLEAN), [[-2.38157], [0.40563], [1.37496]])
expect(
    destination(uneven, probes, level_at(0.36), level_at(0.8)), [[-1.98364], [0.02399], [1.18673]]
)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Build a solver of order 3 or more, by any method. It may call the denoiser at most `calls` times, at any levels that
you make with `level_at`. (`trajectory` calls it once for each noisy level of its list, the last one included.)

We try it between $\bar\alpha = 0.01$ and $0.99$, on mixtures like `two_modes`, from starts between −2 and 2, and take the median distance from the true ends. With 240 calls
that must be below 0.00003. It must also be 30 times smaller than with 60 calls, where order 2 would give 16; an error below 0.000003 is
mostly rounding, and passes anyway. Measure yours against (a).

One way: a solver of order 2 misses by about $C/n^2$ in $n$ steps. You do not know $C$, but two runs give two equations.
"""

# %%
two_modes = Mixture(torch.tensor([[-1.5], [1.0]]), 0.5, torch.tensor([0.4, 0.6]))


# %% tags=["answer"]
def solve(denoiser, x, level, to, calls):
    """x at the level `to`, which has some noise left. `calls` is at least 60."""

    ### BEGIN SOLUTION
    def in_steps(steps):
        log_snrs = torch.linspace(level.snr.log(), to.snr.log(), steps + 1).double()
        levels = [level_at(log_snr.sigmoid()) for log_snr in log_snrs]
        return final(trajectory(denoiser, dpmpp2m(), x, levels, noise_source(x.shape, seed=0)))

    n = (calls - 2) // 3
    return (4 * in_steps(2 * n) - in_steps(n)) / 3  # the two errors cancel
    ### END SOLUTION


# %% points=3
# For data from N(0, 1), the ODE leaves every point where it is.
expect(solve(unit_bell, torch.ones(1, 1), level_at(0.01), level_at(0.99), 240), [[1.0]], 0.02)


### BEGIN HIDDEN TESTS
def median_miss(mixture, calls):
    from numpy import interp

    def shares(points, at):
        width = (at.signal * mixture.std).hypot(at.noise)
        return torch.special.ndtr((points - at.signal * mixture.means.T) / width) @ masses

    def counted(points, at):
        asked.append(at)
        return mixture.denoiser(points, at)

    first, last, asked, masses = level_at(0.01), level_at(0.99), [], mixture.weights.double()
    begun, ruler = (torch.linspace(-r, r, n).double()[:, None] for r, n in ((2, 101), (5, 50_001)))
    true_ends = torch.tensor(interp(shares(begun, first), shares(ruler, last), ruler[:, 0]))
    ends = solve(counted, begun.float(), first, last, calls)
    assert ends.shape == begun.shape, f"shape {list(ends.shape)}, and not {list(begun.shape)}"
    assert len(asked) <= calls, f"{len(asked)} calls, where {calls} were allowed"
    return (ends[:, 0] - true_ends).abs().median()


for tried in (
    Mixture(torch.tensor([[-2.0], [1.0]]), 0.5, torch.tensor([0.3, 0.7])),
    Mixture(torch.tensor([[-2.0], [0.0], [1.5]]), 0.4, torch.tensor([0.5, 0.2, 0.3])),
):
    rough, fine = median_miss(tried, 60), median_miss(tried, 240)
    assert fine < min(3e-5, max(rough / 30, 3e-6)), f"it misses by {rough:.1e}, and then {fine:.1e}"
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: does fresh noise forgive a mistake?

Langevin steps pull stray points back towards the right density. But they lean on the same imperfect network. So plant one mistake, and see
what is left of it at the end.

**(a)** The data is one number from $\mathcal N(0, 1)$. Sample it along `levels` with `ddim(eta)` and its exact denoiser, `unit_bell`.
Then sample again, from the same start and with the same fresh noise, but with an $\hat\varepsilon$ that is too large by 1 at the level whose time is `t`.
As with a real network, $\hat x_0$ is worked out from that $\hat\varepsilon$.
"""


# %% tags=["answer"]
def harm(eta, levels, t):
    """One number: the mean of the second run's samples, minus that of the first's."""

    ### BEGIN SOLUTION
    def mistaken(x, level):
        return estimate_from_eps(unit_bell(x, level).eps + float(level.t == t), x, level)

    def mean_with(denoiser):
        draw_noise = noise_source((10, 1), seed=0)
        return final(trajectory(denoiser, ddim(eta), draw_noise(), levels, draw_noise)).mean()

    return mean_with(mistaken) - mean_with(unit_bell)
    ### END SOLUTION


# %% points=3
expect(harm(0, [level_at(0.36, t=0), CLEAN], 0), -4 / 3)  # one step, straight to the estimate
### BEGIN HIDDEN TESTS
expect(harm(0, schedule.levels(10), 599), -0.63785)
expect(harm(1, schedule.levels(10), 599), -0.33196)
expect(harm(1, schedule.levels(20), 149), -0.26609)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Along `schedule.levels(1000)`, divide the harm at $\eta = 1$ by the harm at $\eta = 0$, for several $t$ from 100 to 900. Plot that ratio against
the $\bar\alpha$ at which the mistake was made, and find the simple rule behind it. (To think about: when is the SDE the *less*
forgiving of the two? Compare the weight of the score in lesson 08's two equations.)
"""


# %% tags=["answer"]
def harm_ratio(alpha_bar):
    """The rule, as a formula that gives a plain number, to within 0.05."""
    ### BEGIN SOLUTION
    return 2 * alpha_bar**0.5
    ### END SOLUTION


# %% points=2
expect(harm_ratio(1e-6), 0.0, within=0.05)  # the SDE forgets its start
### BEGIN HIDDEN TESTS
expect([harm_ratio(bar) for bar in (0.04, 0.25, 0.81)], [0.4, 1.0, 1.8], within=0.06)
### END HIDDEN TESTS
