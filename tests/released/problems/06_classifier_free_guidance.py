# %% [markdown]
r"""
# Problems 06 · Classifier-free guidance
"""

# %%
import torch

from diffusion_lib.data import five_modes
from diffusion_lib.guidance import guided
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import cosine

# %% [markdown]
r"""
## 1. Derive: where guidance points

At some noise level, let $p(x_t)$ be $\mathcal N(m_u, V_u)$, and $p(x_t \mid c)$ be $\mathcal N(m_c, V_c)$. The score of
$\mathcal N(m, V)$ is $(m - x)/V$.

**(a)** Guide these two scores with a weight $w$. The result is again the score of a Gaussian. Which one?
"""


# %% tags=["answer"]
def guided_gaussian(m_u, V_u, m_c, V_c, w):
    """The pair (mean, variance), as plain numbers."""
    ### BEGIN SOLUTION
    precision = (1 - w) / V_u + w / V_c
    return ((1 - w) * m_u / V_u + w * m_c / V_c) / precision, 1 / precision
    ### END SOLUTION


# %% points=3
expect(guided_gaussian(0.0, 2.0, 0.0, 1.0, 3), (0.0, 0.5))  # the lesson's example
### BEGIN HIDDEN TESTS
expect(guided_gaussian(0.0, 1.0, 1.0, 1.0, 4), (4.0, 1.0))
expect(guided_gaussian(-1.0, 4.0, 2.0, 0.5, 2), (2.2, 0.26667))
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** A class can be *wider* than the data as a whole. Then, beyond some $w$, the guided score points
away from the centre, and belongs to no distribution at all. Find that $w$.
"""


# %% tags=["answer"]
def breaking_point(V_u, V_c):
    """That w, as a plain number, for V_c > V_u."""
    ### BEGIN SOLUTION
    return V_c / (V_c - V_u)
    ### END SOLUTION


# %% points=2
assert breaking_point(1.0, 2.0) > 1
### BEGIN HIDDEN TESTS
expect([breaking_point(1.0, 2.0), breaking_point(4.0, 5.0)], [2.0, 5.0])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Implement: a gentler clip

Strong guidance pushes $\hat x_0$ far outside $[-1, 1]$, and clipping then flattens it to pure black and
white. *Dynamic thresholding* scales it down instead. For **each image on its own**:

1. Let $q$ be the given quantile of its pixels' absolute values (`torch.quantile`), or 1, whichever is larger.
2. Clip its pixels to $[-q, q]$, and divide them by $q$.
"""


# %% tags=["answer"]
def thresholded(x0, quantile):
    """A tensor like x0, which has shape (n, channels, rows, columns)."""
    ### BEGIN SOLUTION
    q = x0.flatten(1).abs().quantile(quantile, dim=1).clamp(min=1).view(-1, 1, 1, 1)
    return x0.clamp(-q, q) / q
    ### END SOLUTION


# %% points=5
expect(thresholded(torch.tensor([[[[1.0, 4.0]]]]), 1.0), [[[[0.25, 1.0]]]])
### BEGIN HIDDEN TESTS
pixels = torch.tensor([[-9, -4, 0, 1, 2], [-0.5, 0, 0.1, 0.2, 3]]).view(2, 1, 5, 1)
expect(thresholded(pixels, 0.75).flatten(1), [[-1, -1, 0, 0.25, 0.5], [-0.5, 0, 0.1, 0.2, 1]])
coloured = torch.tensor([1.0, 2.0, 4.0]).view(1, 3, 1, 1)
expect(thresholded(coloured, 1.0).flatten(), [0.25, 0.5, 1.0])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: a 4, but not a 9

Guidance can push *away* from a second label too. With $\hat\varepsilon_n$ for the estimate under that label,

$$\hat\varepsilon = \hat\varepsilon_u + w\,(\hat\varepsilon_c - \hat\varepsilon_u) - a\,(\hat\varepsilon_n - \hat\varepsilon_u).$$

This function gets all three from one call. It has one fault that shows even at $a = 0$, and
another that hides whenever the batch holds a single image.
"""


# %%
def faulty_avoiding(network, x, t, wanted, unwanted, null, w, a):
    labels = torch.stack([torch.full_like(wanted, null), wanted, unwanted], 1).flatten()
    u, c, n = network(torch.cat([x, x, x]), torch.cat([t, t, t]), labels).chunk(3)
    return c + w * (c - u) - a * (n - u)


# %% tags=["answer"]
def avoiding(network, x, t, wanted, unwanted, null, w, a):
    """A tensor like x. t, wanted and unwanted hold one number for each image."""
    ### BEGIN SOLUTION
    labels = torch.cat([torch.full_like(wanted, null), wanted, unwanted])  # in the order of x
    u, c, n = network(torch.cat([x, x, x]), torch.cat([t, t, t]), labels).chunk(3)
    return u + w * (c - u) - a * (n - u)
    ### END SOLUTION


# %% points=5
blank, when, asked = torch.zeros(2, 1), torch.tensor([100, 200]), torch.tensor([4, 7])
expect(avoiding(lambda x, t, labels: x + 1, blank, when, asked, asked + 2, 10, 2, 1), blank + 1)


### BEGIN HIDDEN TESTS
def stand_in(x, t, labels):
    return x + (labels * t / 100)[:, None]


expect(avoiding(stand_in, blank + 1, when, asked, torch.tensor([9, 1]), 10, 2, 0.5), [[-0.5], [18]])
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: when does guidance act?

In the lesson, strong guidance drove points beyond their own class. Which part of the run does that?

**(a)** Sample class 1 of `overlapping`, with exact denoisers, `ddim()` and `cosine().levels(100)`,
from at least 4,000 noises. Guide with the weight $w$ at the levels where `low` ≤ $t$ < `high`, and use
the plain conditional denoiser elsewhere. Return how far the samples' mean is from the class's centre.
"""

# %%
overlapping = five_modes(std=0.7)
any_class, one_class = overlapping.denoiser, overlapping.only([1]).denoiser
centre = overlapping.means[1]


# %% tags=["answer"]
def overshoot(w, low, high):
    """One number: a distance."""

    ### BEGIN SOLUTION
    def denoiser(x, level):
        return guided(any_class, one_class, w if low <= level.t < high else 1)(x, level)

    draw_noise, levels = noise_source((4000, 2), seed=0), cosine().levels(100)
    samples = final(trajectory(denoiser, ddim(), draw_noise(), levels, draw_noise))
    return (samples.mean(0) - centre).norm()
    ### END SOLUTION


# %% points=3
expect(overshoot(5, 0, 0), 0.0, within=0.05)  # never guided
### BEGIN HIDDEN TESTS
expect(overshoot(3, 0, 1000), 0.99, within=0.06)
expect(overshoot(3, 400, 700), 0.4, within=0.06)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Cut the run into five windows, each 200 wide, and guide with $w = 3$ in one at a time. Set
`strongest` to the `low` end of the window that moves the samples most, and `its_share` to its overshoot
divided by that of guiding all the way, to within 0.05.
"""

# %% tags=["answer"]
### BEGIN SOLUTION
strongest = max(range(0, 1000, 200), key=lambda low: overshoot(3, low, low + 200))
its_share = overshoot(3, strongest, strongest + 200) / overshoot(3, 0, 1000)
### END SOLUTION

# %% points=2
assert strongest in range(0, 1000, 200) and its_share > 0
### BEGIN HIDDEN TESTS
assert strongest == 800
expect(its_share, 0.62, within=0.06)
### END HIDDEN TESTS
