# %% [markdown]
r"""
# Problems 05 · The cosine schedule
"""

# %%
import math

import torch

from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import CLEAN, cosine, level_at, linear

# %% [markdown]
r"""
## 1. Derive: where cosine spends its training

Leave out the two repairs, so that $\bar\alpha = \cos^2(\pi u/2)$, and draw $u$ evenly from 0 to 1. What
share of the training examples have a log-SNR between `low` and `high`?

Write the log-SNR in terms of $u$, and invert that.
"""


# %% tags=["answer"]
def share_between(low, high):
    """That share, as a plain number, for low ≤ high."""
    ### BEGIN SOLUTION
    u_low, u_high = (2 / math.pi * math.atan(math.exp(-log_snr / 2)) for log_snr in (low, high))
    return u_low - u_high
    ### END SOLUTION


# %% points=5
expect(share_between(0, 40), 0.5)
### BEGIN HIDDEN TESTS
expect(share_between(-4, 0), 0.41436)
expect(share_between(-math.log(3), math.log(3)), 1 / 3)
expect(share_between(2, 5), 0.17229)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Implement: one schedule's steps, another's network

A network is tied to the $t$ of the schedule that it learned. But a sampler may visit any of that
schedule's levels. So we can give a linear model cosine's spacing, with no retraining.

For each level of `wanted.levels(steps)` but the clean one, take the level of `known` that is nearest
in **log-SNR**. Where several choose the same level, keep it once. End with `CLEAN`, the level of
clean data.
"""


# %% tags=["answer"]
def borrowed_levels(known, wanted, steps):
    """A list of the schedule `known`'s own levels, from noisy to clean."""
    ### BEGIN SOLUTION
    log_snrs = known.level(torch.arange(known.T)).snr.log()
    times = {
        int((log_snrs - level.snr.log()).abs().argmin()) for level in wanted.levels(steps)[:-1]
    }
    return [known.level(t) for t in sorted(times, reverse=True)] + [CLEAN]
    ### END SOLUTION


# %% points=5
expect([level.t for level in borrowed_levels(linear(), linear(), 4)], [999, 749, 499, 249, -1])
### BEGIN HIDDEN TESTS
borrowed = borrowed_levels(linear(), cosine(), 5)
expect([level.t for level in borrowed], [999, 481, 323, 203, 98, -1])
expect(borrowed[2].signal, linear().level(323).signal)
coarse = borrowed_levels(cosine(5), linear(), 40)
expect([level.t for level in coarse], [4, 3, 2, 1, 0, -1])
expect([level.t for level in borrowed_levels(cosine(5), linear(), 3)], [4, 3, 2, -1])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: a schedule for larger images

We enlarge our images $k$ times on each side, by repeating pixels. Averaging each $k \times k$ block
undoes that, and averages noise away too. So the large images need more noise: at each $t$, the
*block averages* should have the SNR that the small images had.

This attempt has two faults. One shows at the first steps, where $\bar\alpha$ should still be close to 1.
"""


# %%
def faulty_enlarged(alpha_bars, k):
    return alpha_bars / k


# %% tags=["answer"]
def enlarged(alpha_bars, k):
    """The tensor of ᾱ for images that are k times as wide, and k times as high."""
    ### BEGIN SOLUTION
    snr = (
        alpha_bars / (1 - alpha_bars) / k**2
    )  # a block holds k² pixels, and it is the SNR that scales
    return snr / (1 + snr)
    ### END SOLUTION


# %% points=5
expect(enlarged(torch.tensor([0.9, 0.5]), 1), [0.9, 0.5])
### BEGIN HIDDEN TESTS
expect(enlarged(torch.tensor([0.9, 0.5]), 3), [0.5, 0.1])
expect(enlarged(torch.tensor([0.9999, 0.8]), 2), [0.9996, 0.5])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: the best shift for the data's scale

Long steps lose variety. How much depends on where they are taken.

**(a)** Add `shift` to the log-SNR of each level of `cosine().levels(8)` but the last, `CLEAN`, which stays as it is;
`level_at(alpha_bar)` makes a level. Sample one-number data from $\mathcal N(0, \text{std}^2)$ along those levels,
with `ddim()` and `exact_denoiser(torch.zeros(1, 1), std)`, from at least 20,000 noises.
"""


# %% tags=["answer"]
def spread_kept(std, shift):
    """The samples' standard deviation, divided by std."""
    ### BEGIN SOLUTION
    log_snrs = [level.snr.double().log() + shift for level in cosine().levels(8)[:-1]]
    levels = [level_at(log_snr.sigmoid()) for log_snr in log_snrs] + [CLEAN]
    denoiser, draw_noise = exact_denoiser(torch.zeros(1, 1), std), noise_source((20_000, 1), seed=0)
    return final(trajectory(denoiser, ddim(), draw_noise(), levels, draw_noise)).std() / std
    ### END SOLUTION


# %% points=3
expect(spread_kept(1.0, 0), 0.856, within=0.02)
### BEGIN HIDDEN TESTS
expect(spread_kept(0.1, 0), 0.418, within=0.02)
expect(spread_kept(1.0, 4), 0.537, within=0.02)
expect(spread_kept(0.1, 2), 0.72, within=0.02)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** For several values of `std` from 0.01 to 3, find the shift that keeps the most spread. Then find
the simple rule behind your results. (To think about: why must it be that rule?)
"""


# %% tags=["answer"]
def best_shift(std):
    """The rule, as a formula that gives a plain number."""
    ### BEGIN SOLUTION
    return -2 * math.log(std)
    ### END SOLUTION


# %% points=2
expect(best_shift(1.0), 0.0, within=0.3)
### BEGIN HIDDEN TESTS
expect([best_shift(std) for std in (0.01, 0.2, 3.0)], [9.21, 3.22, -2.2], within=0.6)
### END HIDDEN TESTS
