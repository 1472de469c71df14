# %% [markdown]
r"""
# Problems 02 · DDPM
"""

# %%
import torch

from diffusion_lib.data import Mixture, five_modes
from diffusion_lib.samplers import ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import level_at, linear

schedule = linear()

# %% [markdown]
r"""
## 1. Derive: the floor under the loss

The lesson's loss stalled above zero. Find that floor exactly, at one level, for data that is one
number from $\mathcal N(0, V)$.

The best guess is $\mathbb E[\varepsilon \mid x_t]$, so its mean squared error is the variance of
$\varepsilon$ given $x_t$. You have two Gaussian clues about $\varepsilon$: it was drawn from
$\mathcal N(0, 1)$, and $x_t$ is a noisy measurement of it. Appendix A, section 3, combines such clues.
"""


# %% tags=["answer"]
def loss_floor(alpha_bar, V):
    """The least possible mean squared error in ε, as a plain number."""
    ### BEGIN SOLUTION
    return alpha_bar * V / (alpha_bar * V + 1 - alpha_bar)
    ### END SOLUTION


# %% points=5
expect(loss_floor(0.5, 1e-9), 0.0)  # if the data is known, so is the noise
### BEGIN HIDDEN TESTS
expect(loss_floor(0.3, 1.0), 0.3)
expect(loss_floor(0.36, 9.0), 0.83505)
expect(loss_floor(0.9, 0.04), 0.26471)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Implement: how sure is the denoiser?

A denoiser gives only a mean, yet it also knows its own doubt. Differentiate Tweedie's formula once
more, and you find, for data that is one number,

$$\mathrm{Var}[x_0 \mid x_t] = \frac{1-\bar\alpha}{\sqrt{\bar\alpha}}\;\frac{d\hat x_0}{dx_t}.$$

Where a small change of $x_t$ swings the estimate, the denoiser is unsure. Compute this with autograd,
for a whole batch, and without changing `x_t`. Each row's estimate depends only on that row.

(In the test, `Mixture(means, std, weights)` makes data like the five modes, and `level_at(alpha_bar)` makes a level.)
"""


# %% tags=["answer"]
def doubt(denoiser, x_t, level):
    """The variance of x0 given each row of x_t. Both have shape (n, 1)."""
    ### BEGIN SOLUTION
    x = x_t.detach().requires_grad_()
    (slope,) = torch.autograd.grad(denoiser(x, level).x0.sum(), x)
    return level.noise**2 / level.signal * slope
    ### END SOLUTION


# %% points=5
coin = Mixture(torch.tensor([[-1.0], [1.0]]), 0.0, torch.tensor([0.5, 0.5]))
expect(doubt(coin.denoiser, torch.zeros(1, 1), level_at(0.5)), [[1.0]])  # a toss-up
### BEGIN HIDDEN TESTS
probes = torch.tensor([[-1.0], [0.2], [3.0]])
by_formula = 1 - torch.tanh(0.6 * probes / 0.64) ** 2
expect(doubt(coin.denoiser, probes, level_at(0.36)), by_formula)
assert not probes.requires_grad, "x_t was changed"
bell = Mixture(torch.zeros(1, 1), 3.0, torch.ones(1))
expect(doubt(bell.denoiser, probes, level_at(0.36)), [[1.48454]] * 3)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: a mirrored loss

Since $-\varepsilon$ is as likely as $\varepsilon$, we can use each draw of noise twice, once with each
sign, in one call of the network. The result should be the average of the two ordinary losses.
This version trains with no error, but to a useless network. Find its two faults.
"""


# %%
def faulty_mirrored_loss(network, batch):
    x0, labels, eps, level = batch
    x_t = torch.cat([level.signal * x0 + level.noise * e for e in (eps, -eps)])
    t = level.t.flatten().repeat_interleave(2)
    guess = network(x_t, t, labels.repeat(2))
    return (guess - torch.cat([eps, eps])).square().mean()


# %% tags=["answer"]
def mirrored_loss(network, batch):
    """One number."""
    ### BEGIN SOLUTION
    x0, labels, eps, level = batch
    x_t = torch.cat([level.signal * x0 + level.noise * e for e in (eps, -eps)])
    t = level.t.flatten().repeat(2)  # in the order of x_t
    guess = network(x_t, t, labels.repeat(2))
    return (guess - torch.cat([eps, -eps])).square().mean()
    ### END SOLUTION


# %% points=5
from diffusion_lib.training import denoising_loss, noisy_batches

example = noisy_batches(five_modes().sample(8), schedule, 8, labels=torch.arange(8))(0)
expect(mirrored_loss(lambda x, t, labels: 0 * x, example), example.eps.square().mean())
### BEGIN HIDDEN TESTS
from diffusion_lib.targets import EPS


def stand_in(x, t, labels):
    return x * t[:, None] / 500 + labels[:, None] / 4


halves = [denoising_loss(EPS)(stand_in, example._replace(eps=s * example.eps)) for s in (1, -1)]
expect(mirrored_loss(stand_in, example), sum(halves) / 2)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: starting late

Sampling starts from $\mathcal N(0, I)$ at $t = 999$. Could we save time by starting from the same
noise at a smaller $t$? Try it on data that lies off centre.

**(a)** Sample with the exact denoiser and `ddpm()`, through every level from `t` down to clean
data. Start from $\mathcal N(0, I)$, whatever `t` is. `schedule.levels(steps)` always begins at 999, so take
the end of `schedule.levels(1000)`.
"""

# %%
lopsided = Mixture(torch.tensor([[0.0, 0.0], [4.0, 0.0]]), 0.3, torch.tensor([0.5, 0.5]))


# %% tags=["answer"]
def start_at(t, mixture, n):
    """n samples, of shape (n, 2)."""
    ### BEGIN SOLUTION
    draw_noise, levels = noise_source((n, 2), seed=0), schedule.levels(1000)[999 - t :]
    return final(trajectory(mixture.denoiser, ddpm(), draw_noise(), levels, draw_noise))
    ### END SOLUTION


# %% points=3
expect(lopsided.shares(start_at(999, lopsided, 4000)), [0.5, 0.5], within=0.04)
### BEGIN HIDDEN TESTS
uneven = Mixture(torch.tensor([[0.0, -1.0], [0.0, 3.0]]), 0.5, torch.tensor([0.3, 0.7]))
late = start_at(300, uneven, 5000)
expect(uneven.shares(late)[1], 0.365, within=0.03)
expect(late[:, 0].std(), 0.5, within=0.03)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Try $t = 100, 200, \dots, 900$ on `lopsided`, with 4,000 samples. Set `soonest` to the smallest
of them at which the far mode gets at least 42% of the samples. (To think about: why is it always the
far mode that loses out?)
"""

# %% tags=["answer"]
### BEGIN SOLUTION
far = {t: lopsided.shares(start_at(t, lopsided, 4000))[1] for t in range(100, 1000, 100)}
soonest = min(t for t, share in far.items() if share >= 0.42)
### END SOLUTION

# %% points=2
assert soonest in range(100, 1000, 100)
### BEGIN HIDDEN TESTS
assert soonest == 600
### END HIDDEN TESTS
