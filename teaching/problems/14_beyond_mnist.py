# %% [markdown]
r"""
# Problems 14 · Training, copying and other people's networks

This set goes with lessons 07, 13 and 14.
"""

# %%
import math

import torch

from diffusion_lib.data import Mixture, five_modes
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import Level, add_noise, level_at
from diffusion_lib.targets import Estimate

# %% [markdown]
r"""
## 1. Derive: how long should the average remember?

An EMA smooths the weights, but it also trails behind them. Model one weight at step $k$ as $\text{drift}\cdot k + \text{jitter}\cdot z_k$, where each $z_k$ is a new draw
from $\mathcal N(0, 1)$. The first term is where the weight should be. Lesson 07's update, with the decay $d$, has been running for a long time.

**(a)** Just after an update, how far is the average from where the weight should be? Find the mean of the squared distance. It has a part from the lag,
and a part from the jitter; each has settled where an update no longer changes it.
"""


# %% tags=["answer"]
def ema_error(d, drift, jitter):
    """That mean squared distance, as a plain number, for 0 ≤ d < 1."""
    ### BEGIN SOLUTION
    lag = drift * d / (1 - d)
    return lag**2 + jitter**2 * (1 - d) / (1 + d)
    ### END SOLUTION


# %% points=3
expect(ema_error(0.0, 0.0, 2.0), 4.0)  # with no decay, the average is the weight
### BEGIN HIDDEN TESTS
expect(ema_error(0.6, 0.0, 2.0), 1.0)
expect(ema_error(0.8, 0.5, 0.0), 4.0)
expect(ema_error(0.95, 0.1, 3.0), 3.84077)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Late in a run, the drift is tiny beside the jitter, and the best $d$ is close to 1. Write the error in terms of the average's memory, $n = 1/(1-d)$ steps, keep
the leading term of each part, and find the best $n$. (To think about: why do long runs use a larger decay?)
"""


# %% tags=["answer"]
def best_memory(drift, jitter):
    """That n, as a plain number, to within 5%. The jitter is at least 1,000 times the drift."""
    ### BEGIN SOLUTION
    return (jitter / (2 * drift)) ** (2 / 3)  # it minimises (drift·n)² + jitter²/(2n)
    ### END SOLUTION


# %% points=2
assert best_memory(1e-5, 1.0) > best_memory(1e-3, 1.0) > 1
### BEGIN HIDDEN TESTS
expect([best_memory(1e-3, 2.0) / 100, best_memory(1e-6, 0.25) / 2500], [1.0, 1.0], within=0.06)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Debug: a stranger's conventions

A published network comes with this note.

> We train on $(1-s)\,\varepsilon + s\,x_0$, for $s$ from 0 to 1. Call `network(x, s)`, with one number $s$, to get its estimate of $x_0 - \varepsilon$.

This wrapper should let our samplers drive it, along the levels of *any* of our schedules. Its author tried it at one level, and it was right there. Along the cosine schedule
it is wrong. Find the two faults.
"""


# %%
def faulty_stranger(network, x, level):
    s = level.noise / (level.signal + level.noise)
    answer = network(x, s)
    return Estimate(x + (1 - s) * answer, x - s * answer)


# %% tags=["answer"]
def stranger(network, x, level):
    """The Estimate for x = level.signal·x0 + level.noise·ε."""
    ### BEGIN SOLUTION
    total = level.signal + level.noise
    s, x = level.signal / total, x / total  # its time runs towards the data; its weights add to 1
    answer = network(x, s)
    return Estimate(x + (1 - s) * answer, x - s * answer)
    ### END SOLUTION


# %% points=5
def always_three(x, s):
    """A perfect network of that kind, for data that is always 3."""
    return (3 - x) / (1 - s)


halfway = Level(t=torch.tensor(499.0), signal=torch.tensor(0.5), noise=torch.tensor(0.5))
expect(torch.cat(stranger(always_three, torch.tensor([2.0]), halfway)), [3.0, 1.0])
### BEGIN HIDDEN TESTS
ring, probes = five_modes(std=0.5).denoiser, torch.tensor([[0.5, 1.0], [-1.0, 0.2], [0.3, -0.8]])


def published(points, time):
    time = torch.as_tensor(time).float()
    return torch.sub(*ring(points, Level(halfway.t, time, 1 - time)))


on_the_line = Level(torch.tensor(199.0), torch.tensor(0.8), torch.tensor(0.2))
for at in (level_at(0.1), level_at(0.64), on_the_line, level_at(0.0)):
    expect(torch.cat(stranger(published, probes.clone(), at)), torch.cat(ring(probes, at)))
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Build: a denoiser that does not copy

Lesson 13's perfect denoiser has the least possible *training* loss. On new data it is terrible.

**(a)** Measure that. Noise each row of `fresh` to the level, and take a denoiser's mean squared error in $x_0$. Divide it by the error of the `best` denoiser, on the
same noisy points. Do so at each level, and return the worst ratio.
"""

# %%
modes = five_modes(std=0.3)
six_levels = [level_at(1 / (1 + sigma**2)) for sigma in (0.01, 0.03, 0.1, 0.3, 1, 3)]


# %% tags=["answer"]
def worst_ratio(denoiser, best, fresh, levels):
    """One number. `fresh` has shape (n, dimensions)."""

    ### BEGIN SOLUTION
    def ratio_at(level):
        x_t = add_noise(fresh, torch.randn_like(fresh), level)
        ours, least = ((d(x_t, level).x0 - fresh).square().mean() for d in (denoiser, best))
        return ours / least

    return max(ratio_at(level) for level in levels)
    ### END SOLUTION


# %% points=2
expect(worst_ratio(modes.denoiser, modes.denoiser, modes.sample(20), [level_at(0.5)]), 1.0)
### BEGIN HIDDEN TESTS
bell, zero = Mixture(torch.zeros(1, 2), 1.0, torch.ones(1)), exact_denoiser(torch.zeros(1, 2))
three_levels = [level_at(0.5), level_at(0.8), level_at(0.2)]
expect(worst_ratio(zero, bell.denoiser, bell.sample(50_000, seed=7), three_levels), 5.0, within=0.2)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Now build a denoiser from a small training set, and nothing else, whose worst ratio along `six_levels` is below 1.4. Any method counts, if it
takes only seconds. We try it on sets of 100 to 200 points, from mixtures like `modes`. But they have 2 to 6 dimensions, and their modes are from 0.03 to 1.2
wide, so no one setting suits them all.

One way: `exact_denoiser(data, std)` treats each training point as a small Gaussian, and `std = 0` is the copier. The training loss will always
choose 0. What else could choose?
"""


# %% tags=["answer"]
def generalising(data):
    """A denoiser: a function of (x, level) that returns an Estimate. `data` is (N, dimensions)."""
    ### BEGIN SOLUTION
    squares = torch.cdist(data, data).square().fill_diagonal_(math.inf)

    def left_out_likelihood(std):  # how well the other points predict each point
        return (-squares / (2 * std**2)).logsumexp(1).mean() - data.shape[1] * math.log(std)

    return exact_denoiser(data, max(torch.logspace(-3, 1, 60).tolist(), key=left_out_likelihood))
    ### END SOLUTION


# %% points=3
centre = generalising(modes.sample(100))(torch.zeros(1, 2), level_at(0.01)).x0
expect(centre, (modes.weights @ modes.means)[None], within=0.5)  # in heavy noise, about the mean
### BEGIN HIDDEN TESTS
for source, size in [
    (Mixture(modes.means / 4, 0.03, modes.weights), 100),
    (Mixture(modes.means * 3, 1.2, modes.weights), 100),
    (Mixture(3 * torch.eye(6)[:4], 0.4, torch.ones(4) / 4), 200),
]:
    built, unseen = generalising(source.sample(size, seed=1)), source.sample(4000, seed=2)
    noises = torch.randn(unseen.shape, generator=torch.Generator().manual_seed(3))
    for at in six_levels:
        noisy = add_noise(unseen, noises, at)
        theirs, floor = (
            (d(noisy, at).x0 - unseen).square().mean() for d in (built, source.denoiser)
        )
        assert theirs < 1.45 * floor, f"a ratio of {theirs / floor:.2f}, at ᾱ = {at.alpha_bar:.4f}"
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: when is the copy chosen?

In heavy noise the perfect denoiser spreads its weights $p_i$ over many training images. At some level one image takes over, and from there on the
sample is a copy. Does more data put that off?

**(a)** Noise a training image to the level, and see what weight the perfect denoiser gives to that very image. Average this over at least 2,000 tries, in which
every image is used about equally often.
"""


# %% tags=["answer"]
def own_weight(data, level):
    """One number, from 0 to 1. `data` has shape (N, pixels)."""
    ### BEGIN SOLUTION
    chosen = torch.arange(max(2000, len(data))) % len(data)
    x_t = add_noise(data[chosen], torch.randn_like(data[chosen]), level)
    weights = (-(torch.cdist(x_t, level.signal * data) ** 2) / (2 * level.noise**2)).softmax(1)
    return weights.gather(1, chosen[:, None]).mean()
    ### END SOLUTION


# %% points=3
expect(own_weight(torch.eye(4), level_at(0.0)), 0.25, within=0.04)  # pure noise gives no clue
### BEGIN HIDDEN TESTS
expect(own_weight(torch.tensor([[-1.0], [1.0]]), level_at(0.5)), 0.775, within=0.03)
expect(own_weight(3 * torch.eye(20), level_at(0.36)), 0.516, within=0.04)
thrice = torch.tensor([[9.0], [0.0], [0.0], [0.0]])  # equal images share their weight
expect(own_weight(thrice, level_at(0.9)), 0.5, within=0.04)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Take `torch.randn(N, pixels)` as the training set, and find the SNR at which that weight passes ½. Vary $N$ from 100 to 4,000, and the pixels from 100 to
1,000, one at a time. Find the simple rule behind your results. (To think about: by your rule, how many images would give twice the SNR that 60,000 do?
Could any data set stop the perfect denoiser from copying?)
"""


# %% tags=["answer"]
def deciding_snr(N, pixels):
    """The rule, as a formula that gives a plain number, to within 20% over those ranges."""
    ### BEGIN SOLUTION
    return 1.85 * math.log(N) / pixels
    ### END SOLUTION


# %% points=2
assert deciding_snr(1000, 400) > deciding_snr(100, 400) > 0
### BEGIN HIDDEN TESTS
for images, width, measured in [(100, 1000, 0.0080), (1000, 100, 0.134), (4000, 800, 0.0199)]:
    expect(deciding_snr(images, width) / measured, 1.0, within=0.25)
### END HIDDEN TESTS
