# %% [markdown]
r"""
# Problems 01 · Forward noise
"""

# %%
import torch

from diffusion_lib.data import mnist

betas = torch.linspace(1e-4, 0.02, 1000)
alpha_bars = (1 - betas).cumprod(0)

# %% [markdown]
r"""
## 1. Derive: a constant schedule

Suppose that all $T$ steps have the same $\beta$. Write $\bar\alpha$ after the last of them in terms
of $\beta$, and solve for the $\beta$ that leaves a given SNR there.
"""


# %% tags=["answer"]
def constant_beta(T, snr):
    """The β, as a plain number, with which T equal steps end at this signal-to-noise ratio."""
    ### BEGIN SOLUTION
    return 1 - (snr / (1 + snr)) ** (1 / T)
    ### END SOLUTION


# %% points=4
expect(constant_beta(1, 1.0), 0.5)
### BEGIN HIDDEN TESTS
expect(constant_beta(2, 1 / 3), 0.5)
expect(constant_beta(10, 3.0), 0.028358, within=1e-5)
expect(constant_beta(1000, 4e-5), 0.010076, within=1e-5)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Derive: how long the chain remembers

One chain passes through $x_r$, and later through $x_t$. The data is one number, with mean 0 and
variance `data_variance`.

**(a)** Write $x_t$ as a multiple of $x_r$ plus one independent Gaussian. Find both weights from
$\bar\alpha_r$ and $\bar\alpha_t$.
"""


# %% tags=["answer"]
def hop_weights(alpha_bar_r, alpha_bar_t):
    """The pair (a, b) of plain numbers for which x_t = a·x_r + b·z."""
    ### BEGIN SOLUTION
    kept = alpha_bar_t / alpha_bar_r
    return kept**0.5, (1 - kept) ** 0.5
    ### END SOLUTION


# %% points=2
expect(hop_weights(1.0, 0.36), (0.6, 0.8))  # from clean data, it is the jump
### BEGIN HIDDEN TESTS
expect(hop_weights(0.5, 0.32), (0.8, 0.6))
expect(hop_weights(0.3, 0.3), (1.0, 0.0))
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Find the correlation of $x_r$ and $x_t$: their covariance, divided by both of their standard
deviations. You can check your formula by simulation.
"""


# %% tags=["answer"]
def memory(alpha_bar_r, alpha_bar_t, data_variance):
    """The correlation of x_r and the later x_t, as a plain number."""
    ### BEGIN SOLUTION
    earlier, later = (bar * data_variance + 1 - bar for bar in (alpha_bar_r, alpha_bar_t))
    return (alpha_bar_t / alpha_bar_r * earlier / later) ** 0.5
    ### END SOLUTION


# %% points=4
expect(memory(0.4, 0.4, 2.0), 1.0)
### BEGIN HIDDEN TESTS
expect(memory(0.5, 0.32, 1.0), 0.8)
expect(memory(0.9, 0.2, 9.0), 0.83717)
expect(memory(0.9, 0.2, 0.0), 0.16667)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: a trail of noisy images

This function should return every $x_t$ of one chain, in order, and leave its input alone. It runs
with no error, and has two faults. Write a mended version.
"""


# %%
def faulty_trail(x0, betas):
    x, z, visited = x0.clone(), torch.randn_like(x0), []
    for beta in betas:
        x *= (1 - beta).sqrt()
        x += beta.sqrt() * z
        visited.append(x)
    return torch.stack(visited)


# %% tags=["answer"]
def trail(x0, betas):
    """A tensor of shape (len(betas), *x0.shape)."""
    ### BEGIN SOLUTION
    x, visited = x0, []
    for beta in betas:  # fresh noise and a new tensor at every step
        x = (1 - beta).sqrt() * x + beta.sqrt() * torch.randn_like(x)
        visited.append(x)
    return torch.stack(visited)
    ### END SOLUTION


# %% points=4
assert trail(torch.zeros(3, 2), betas[:5]).shape == (5, 3, 2)
### BEGIN HIDDEN TESTS
threes = torch.full((100_000,), 3.0)
walked = trail(threes, torch.tensor([0.19, 0.36, 0.75]))
assert (threes == 3).all(), "the input was changed"
expect(walked.mean(1), [2.7, 2.16, 1.08], within=0.02)
expect(walked.var(1), [0.19, 0.4816, 0.8704], within=0.03)
expect(walked[:2].cov()[0, 1], 0.152, within=0.02)  # one chain, and not three jumps
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: how long does the label survive?

In the lesson you judged by eye when digits become unreadable. Now let a simple reader judge. It
knows the average image of each digit. It expects a noisy 3 to lie near $\sqrt{\bar\alpha}$ times the
average 3, and answers with the digit whose expected image is nearest.

**(a)** Write the reader. `torch.cdist` gives the distances between the rows of two matrices.
"""

# %%
test_images, test_labels = mnist("test")
test_images = test_images.flatten(1)
averages = torch.stack([test_images[test_labels == digit].mean(0) for digit in range(10)])


# %% tags=["answer"]
def read(x_t, alpha_bar, averages):
    """For each row of x_t, the number of the row of `averages` that explains it best.

    All three arguments are tensors.
    """
    ### BEGIN SOLUTION
    return torch.cdist(x_t, alpha_bar**0.5 * averages).argmin(1)
    ### END SOLUTION


# %% points=3
expect(read(averages, torch.tensor(1.0), averages), list(range(10)))
### BEGIN HIDDEN TESTS
marks = torch.tensor([[1.0, 0.0], [2.0, 0.0], [4.0, 0.0]])
expect(read(torch.tensor([[0.6, 0.1], [1.1, 0], [1.9, 0]]), torch.tensor(0.25), marks), [0, 1, 2])
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Noise all 10,000 test images, and measure the reader's accuracy at every tenth $t$. Set `half_read` to
the $t$ at which it falls through 50%, to within 20. (To think about: is that sooner or later than your eye gave up?)
"""

# %% tags=["answer"]
### BEGIN SOLUTION
for half_read in range(0, 1000, 10):
    bar = alpha_bars[half_read]
    noisy = bar.sqrt() * test_images + (1 - bar).sqrt() * torch.randn_like(test_images)
    if (read(noisy, bar, averages) == test_labels).float().mean() < 0.5:
        break
### END SOLUTION

# %% points=3
assert 0 <= half_read <= 999
### BEGIN HIDDEN TESTS
expect(half_read, 531, within=25)
### END HIDDEN TESTS
