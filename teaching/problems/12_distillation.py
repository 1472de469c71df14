# %% [markdown]
r"""
# Problems 12 · Flows, edits and students

This set goes with lessons 10, 11 and 12.
"""

# %%
import torch

from diffusion_lib.data import Mixture, five_modes
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import CLEAN, add_noise, flow, level_at
from diffusion_lib.targets import estimate_from_x0

# %% [markdown]
r"""
## 1. Derive: in, and out again

In lesson 10 the samples headed for the middle, and then turned. Find out when. The data is one number from
$\mathcal N(m, V)$, and $x = (1-u)\,x_0 + u\,\varepsilon$.

**(a)** A perfect network answers with the average velocity of all the lines through $x$, which is $\mathbb E[\varepsilon - x_0 \mid x]$. Find it.
For two jointly Gaussian numbers, $\mathbb E[a \mid x] = \mathbb E[a] + \dfrac{\mathrm{Cov}(a, x)}{\mathrm{Var}(x)}\,\big(x - \mathbb E[x]\big)$.
"""


# %% tags=["answer"]
def mean_velocity(x, u, m, V):
    """A plain number, for any u from 0 to 1."""
    ### BEGIN SOLUTION
    slope = (u - (1 - u) * V) / ((1 - u) ** 2 * V + u**2)
    return -m + slope * (x - (1 - u) * m)
    ### END SOLUTION


# %% points=3
expect(mean_velocity(0.7, 1.0, 2.0, 1.0), -1.3)  # from pure noise, one step back lands on the mean
### BEGIN HIDDEN TESTS
expect(mean_velocity(1.0, 0.25, 0.0, 1.0), -0.8)
expect(mean_velocity(2.0, 0.5, -1.0, 4.0), -2.0)
expect(mean_velocity(3.0, 0.0, 2.0, 0.25), -3.0)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** Let $m = 0$, and follow that velocity from $x = 1$ at $u = 1$, in tiny steps. At which $u$ does the sample turn round, and where is it
then? You need not solve the ODE: every sample is scaled alike, and you know the variance that they must have.
(To think about: which $V$ gives a path that never turns? Compare the border of a digit.)
"""


# %% tags=["answer"]
def turning_point(V):
    """The pair (u, x), as plain numbers."""
    ### BEGIN SOLUTION
    u = V / (1 + V)
    return u, ((1 - u) ** 2 * V + u**2) ** 0.5
    ### END SOLUTION


# %% points=2
expect(turning_point(1e-10), (0.0, 0.0))
### BEGIN HIDDEN TESTS
expect(turning_point(1.0), (0.5, 0.70711))
expect(turning_point(9 / 16), (0.36, 0.6))
### END HIDDEN TESTS

# %% [markdown]
r"""
## 2. Build: two better editors

**(a)** A mask is only one kind of knowledge. We might know a small copy of the picture, or its grey version. Each of these is
a few weighted sums of the pixels: $A\,x_0 = y$, for a matrix $A$ with fewer rows than columns. Its rows are independent, but they may overlap.

Wrap a denoiser so that its $\hat x_0$ obeys $A\,\hat x_0 = y$, and moves as short a distance as it can to do so. A move at right angles
to all the rows of $A$ would be wasted, so the move is a weighted sum of those rows. Solve for the weights.
"""


# %% tags=["answer"]
def agreeing(denoiser, A, y):
    """A denoiser: a function of (x, level) that returns an Estimate, whose parts add up to x.

    x has shape (n, pixels), A has (sums, pixels), and y has (sums,).
    """

    ### BEGIN SOLUTION
    def overruled(x, level):
        x0 = denoiser(x, level).x0
        weights = (y - x0 @ A.T) @ torch.linalg.inv(A @ A.T)
        return estimate_from_x0(x0 + weights @ A, x, level)

    return overruled
    ### END SOLUTION


# %% points=3
all_ones = exact_denoiser(torch.ones(1, 3))  # its estimate is always (1, 1, 1)
first_is_five = agreeing(all_ones, torch.tensor([[1.0, 0.0, 0.0]]), torch.tensor([5.0]))
expect(first_is_five(torch.zeros(1, 3), level_at(0.36)).x0, [[5.0, 1.0, 1.0]])  # as with a mask
### BEGIN HIDDEN TESTS
bell, sums = exact_denoiser(torch.zeros(1, 3), 1.0), torch.tensor([[0.5, 0.5, 0], [0, 1.0, 1.0]])
probes = torch.tensor([[0.0, 0.0, 0.0], [5.0, 0.0, 0.0]])
agreed = agreeing(bell, sums, torch.tensor([1.5, 6.0]))(probes, level_at(0.36))
expect(agreed.x0, [[0.0, 3.0, 3.0], [1.0, 2.0, 4.0]])
expect(0.6 * agreed.x0 + 0.8 * agreed.eps, probes)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** In lesson 11, overruling gave the right places in the wrong shares. An editor that is *trained* to inpaint sees the known pixels clean, and
learns $\mathbb E[x_0 \mid x_t, \text{known pixels}]$. Build that denoiser exactly, for a mixture, when the first coordinate is known to be `first`.

Begin with the distribution of the second coordinate, given the first. A `Mixture` has `means` of shape (modes, 2), one `std` and `weights`; you may use
`exact_denoiser(means, std, weights)`. To check yours, sample with it, and compare with the data near that line, as the lesson did.
"""


# %% tags=["answer"]
def knowing(mixture, first):
    """A denoiser for x of shape (n, 2). `first` is a plain number."""
    ### BEGIN SOLUTION
    surprise = (first - mixture.means[:, 0]) ** 2 / (2 * mixture.std**2)
    weights = (mixture.weights.log() - surprise).softmax(0)
    of_second = exact_denoiser(mixture.means[:, 1:], mixture.std, weights)

    def denoiser(x, level):  # the noisy first coordinate adds nothing to the clean one
        second = of_second(x[:, 1:], level).x0
        return estimate_from_x0(torch.cat([torch.full_like(second, first), second], 1), x, level)

    return denoiser
    ### END SOLUTION


# %% points=3
one_mode = Mixture(torch.zeros(1, 2), 1.0, torch.ones(1))
expect(knowing(one_mode, 1.5)(torch.ones(1, 2), level_at(0.36)).x0, [[1.5, 0.6]])
### BEGIN HIDDEN TESTS
probes = torch.tensor([[0.0, 0.0], [-3.0, 0.0], [1.0, -1.0]])
informed = knowing(five_modes(std=0.5), 1.4)(probes, level_at(0.36))
expect(informed.x0, [[1.4, -0.10366], [1.4, -0.10366], [1.4, -1.15909]])
expect(0.6 * informed.x0 + 0.8 * informed.eps, probes)
### END HIDDEN TESTS

# %% [markdown]
r"""
## 3. Debug: one step for two

*Progressive distillation* halves the number of steps, again and again. The teacher takes two DDIM steps at $\eta = 0$, from `level` through
`middle` to `to`. The student will take one, from `level` to `to`, and must land on the same point. This function should give the student's goal: the $\hat x_0$
with which it does.

It is right if the data is a single point, and wrong otherwise. One of its two faults is a slip. To mend the other, you must derive something.
"""


# %%
def faulty_shortcut(teacher, x, level, middle, to):
    first = teacher(x, level)
    second = teacher(add_noise(first.x0, torch.randn_like(x), middle), middle)
    return (first.x0 + second.x0) / 2


# %% tags=["answer"]
def shortcut(teacher, x, level, middle, to):
    """A tensor like x. The levels may be the flow schedule's, and `to` may be CLEAN."""
    ### BEGIN SOLUTION
    first = teacher(x, level)
    second = teacher(add_noise(first.x0, first.eps, middle), middle)  # η = 0 draws no noise
    end, kept = add_noise(second.x0, second.eps, to), to.noise / level.noise
    return (end - kept * x) / (to.signal - kept * level.signal)  # the DDIM step, solved for x0
    ### END SOLUTION


# %% points=4
one_point, three_levels = exact_denoiser(torch.ones(1, 2)), [level_at(a) for a in (0.1, 0.5, 0.9)]
expect(shortcut(one_point, torch.zeros(1, 2), *three_levels), [[1.0, 1.0]])
### BEGIN HIDDEN TESTS
from diffusion_lib.samplers import ddim, final, trajectory

ring, begun = five_modes(std=0.5).denoiser, torch.tensor([[0.5, 1.0], [-1.0, 0.2], [0.3, -0.8]])
for way in (three_levels, flow().levels(4)[:3], [level_at(0.2), level_at(0.7), CLEAN]):
    goal = estimate_from_x0(shortcut(ring, begun.clone(), *way), begun, way[0])
    expect(add_noise(*goal, way[2]), final(trajectory(ring, ddim(), begun, way, None)))
### END HIDDEN TESTS

# %% [markdown]
r"""
## 4. Experiment: a student that is too small

A student that cannot match its teacher must give something up. Ours has two weights: it draws the number $m + s\,z$, from a noise $z$. So its drawings
are Gaussian, and its critic needs no training, since `exact_denoiser(means, std)` is the perfect one. (`means` has shape (1, 1) here.)

**(a)** Train $m$ and $s$ with lesson 12's loss for the student, but noise the drawings to just one level. Start at $m = 2$ and $s = 0.3$. Take 400 steps of plain gradient
descent, at a learning rate of 0.1, with 4,000 new drawings in each.
"""


# %% tags=["answer"]
def distilled(teacher, level):
    """The pair (m, s) at the end, as plain numbers, with s ≥ 0. The teacher is a denoiser."""
    ### BEGIN SOLUTION
    m, s = torch.tensor([[2.0]], requires_grad=True), torch.tensor(0.3, requires_grad=True)
    optimizer = torch.optim.SGD([m, s], lr=0.1)
    for _ in range(400):
        drawn = m + s * torch.randn(4000, 1)
        with torch.no_grad():
            x_t, critic = add_noise(drawn, torch.randn_like(drawn), level), exact_denoiser(m, s)
            goal = drawn + teacher(x_t, level).x0 - critic(x_t, level).x0
        optimizer.zero_grad()
        (drawn - goal).square().mean().backward()
        optimizer.step()
    return m.item(), s.item()
    ### END SOLUTION


# %% points=3
within_reach = exact_denoiser(torch.ones(1, 1), std=0.3)  # the student can match this teacher
expect(distilled(within_reach, level_at(0.5))[0], 1.0, within=0.1)
### BEGIN HIDDEN TESTS
expect(distilled(exact_denoiser(-torch.ones(1, 1), 1.5), level_at(0.5)), (-1.0, 1.5), within=0.1)
uneven = Mixture(torch.tensor([[-1.0], [3.0]]), 0.5, torch.tensor([0.6, 0.4]))
expect(distilled(uneven.denoiser, level_at(0.2)), (0.62, 1.97), within=0.1)
expect(distilled(uneven.denoiser, level_at(0.9)), (3.0, 0.5), within=0.1)
### END HIDDEN TESTS

# %% [markdown]
r"""
**(b)** The student starts as a perfect copy of one mode of `twins`, and knows nothing of the other. Distil it at $\bar\alpha = 0.1, 0.2, \dots, 0.9$.
Set `notices_at` to the largest of these at which it leaves its mode. Set `strays` to the share of that student's drawings that then lie between −1 and 1, where there is
next to no data, to within 0.03. (To think about: why does the lesson use every level, and not just one?)
"""

# %%
twins = Mixture(torch.tensor([[-2.0], [2.0]]), 0.3, torch.tensor([0.5, 0.5]))

# %% tags=["answer"]
### BEGIN SOLUTION
for notices_at in (tenths / 10 for tenths in range(9, 0, -1)):
    mean, spread = distilled(twins.denoiser, level_at(notices_at))
    if mean < 1:
        break
strays = ((mean + spread * torch.randn(100_000)).abs() < 1).float().mean()
### END SOLUTION

# %% points=2
assert 0 < notices_at < 1 and 0 <= strays <= 1
### BEGIN HIDDEN TESTS
expect(notices_at, 0.6)
expect(strays, 0.424, within=0.035)
### END HIDDEN TESTS
