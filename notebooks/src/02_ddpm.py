# %% [markdown] slides=["* The jump, solved for the image"]
r"""
# 02 · DDPM: learning the way back

We can turn data into noise. Can we simply solve the jump for $x_0$?

$$x_0 = \frac{x_t - \sqrt{1-\bar\alpha_t}\;\varepsilon}{\sqrt{\bar\alpha_t}}$$
"""

# %% slides=["Only the true noise gives the image back"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import Dropdown, FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, resumable, stoppable
from diffusion_lib.data import five_modes, one_of_each
from diffusion_lib.denoisers import network_denoiser
from diffusion_lib.mlp import MLP
from diffusion_lib.samplers import final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, linear
from diffusion_lib.targets import EPS
from diffusion_lib.training import denoising_loss, fit, linear_decay, noisy_batches

torch.manual_seed(0)
schedule = linear()

digits, at_300 = one_of_each(), schedule.level(300)
true_eps, other_eps = torch.randn(2, *digits.shape)
noisy = add_noise(digits, true_eps, at_300)
show.digits(
    {
        "t = 300": noisy,
        "with the true ε": (noisy - at_300.noise * true_eps) / at_300.signal,
        "with another ε": (noisy - at_300.noise * other_eps) / at_300.signal,
    },
    alt="Noisy digits. Removing the true noise restores them; removing other noise ruins them.",
)

# %% [markdown] slides=["* The loss"]
r"""
Only if we know the noise. So we will train a network to guess it. The result is the *denoising
diffusion probabilistic model*, DDPM. By the end you will have written its loss and its sampling
step, drawn digits with it, and taught one a shape that you draw yourself. **Two classes of about 50
minutes**, with a break marked, and 40 more for the extra exercises.

## Part 1: the loss

An older way to train a generator, the GAN, sets it against a second network that tries to spot
fakes. Each keeps changing the other's goal, so training can swing about, and the generator can win
by making only a few kinds of picture.

Diffusion needs no contest. We added the noise ourselves, so every example comes with its right
answer, and training is ordinary regression:

1. Take a data point $x_0$, a random time $t$, and noise $\varepsilon$.
2. Jump to $x_t$.
3. Show the network $x_t$ and $t$. It answers $\hat\varepsilon$; a hat marks an estimate.
4. The loss is the mean squared error (MSE). With $\mathbb E$ for the mean over all three draws, and over the coordinates,

$$\text{loss} = \mathbb E\big[(\hat\varepsilon - \varepsilon)^2\big].$$

What the network predicts is our second piece, the **target**. Here it is $\varepsilon$.

Our data is a mixture of five small Gaussians, called its *modes*, of unequal weight. A good
generator must find all five, each as often as it should.
"""

# %% slides=["Five modes, of unequal weight"]
mixture = five_modes()
data = mixture.sample(50_000)
shown = data[:1500]
show.figure(
    show.cloud(shown, "the data"),
    show.bars(range(1, 6), {"share": mixture.weights}, "mode, clockwise from the top", "share"),
    alt="Five clusters on a ring, holding 35, 25, 15, 15 and 10 per cent of the points.",
)

# %% [markdown]
r"""
The library does step 1. A *batch* holds 256 points, and for each its own noise and its own level.
It also holds labels. We have no use for those until the digits, so here they are all 0.
"""

# %%
batches = noisy_batches(data, schedule, size=256)
x0, labels, eps, level = batches(0)  # batch number 0
{"x0": x0.shape, "labels": labels.shape, "eps": eps.shape, "t, signal, noise": level.t.shape}

# %% [markdown]
r"""
### Exercise (write, core): the loss

Write steps 2 to 4. Call the network as `network(x_t, t, labels)`. The weights `level.signal` and
`level.noise` are columns, so they multiply `x0` and `eps` row by row.
"""


# %% tags=["exercise"]
def my_loss(network, batch):
    """One number: the mean squared error of the network's guess at the noise."""
    x0, labels, eps, level = batch
    t = level.t.flatten()
    ...


noise_loss = check("noise_loss", my_loss)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Two lines. The first is lesson 01's jump, with the square roots already taken.

</details>
<details><summary>Hint 2</summary>

Make `x_t` from `level.signal`, `x0`, `level.noise` and `eps`. The second line subtracts
`eps` from the network's answer, squares, and takes `.mean()`.

</details>
<details><summary>Solution</summary>

```python
def my_loss(network, batch):
    x0, labels, eps, level = batch
    t = level.t.flatten()
    x_t = level.signal * x0 + level.noise * eps
    return ((network(x_t, t, labels) - eps) ** 2).mean()
```

</details>

Here is **the training loop**, printed from the library. It takes the loss as an argument, so
yours plugs straight in. This same loop trained every model in the course.
"""

# %%
show.source(fit)

# %% [markdown]
r"""
### Train it

`fit` hands back control after every step, so we can watch.

We also have something rare to compare with. For a Gaussian mixture, the best possible guess has a
formula; `mixture.denoiser` computes it. A **denoiser** is any function that takes $x_t$ and a
level, and returns the two estimates $\hat x_0$ and $\hat\varepsilon$. `network_denoiser` makes one
from our network. Told that the target is `EPS`, it gets $\hat x_0$ from $\hat\varepsilon$ by the
formula at the top of this page.
"""

# %%
exact = mixture.denoiser
test = noisy_batches(mixture.sample(10_000, seed=1), schedule, size=10_000, seed=1)(0)
test_x = add_noise(test.x0, test.eps, test.level)
best_eps = exact(test_x, test.level).eps
best_loss = (best_eps - test.eps).square().mean()

# %% [markdown]
r"""
Now we train, and try the network on those test points every 100 steps. It is an `MLP`, the plainest kind: a
stack of linear layers, with a nonlinear function between them.

Two words in the next cell are there only for the notebook's sake: `@resumable`, and `stoppable(steps)`,
which counts like `range(steps)`. With them, you can stop a training with the ■ button, and running the cell
again goes on from where it was, or shows the result if it had finished. If you have changed anything
that it uses, such as your loss, it starts afresh instead. Every training cell in the course behaves this way.
"""


# %% slides=["The loss stalls; the network goes on learning"]
@resumable
def train(steps):
    network = MLP()  # four linear layers
    learned = network_denoiser(network, EPS)
    optimizer = torch.optim.Adam(network.parameters())
    learning_rate = linear_decay(1e-2, steps)  # falls to zero by the end
    training = fit(network, noise_loss, batches, optimizer, learning_rate, stoppable(steps))

    watched, test_losses, gaps = [], [], []
    for done, _ in enumerate(training, 1):
        if done % 100 == 0 or done in (10, steps):
            guess = learned(test_x, test.level).eps.detach()  # the value, without its gradient
            watched.append(done)
            test_losses.append((guess - test.eps).square().mean())
            gaps.append((guess - best_eps).square().mean())
    return learned, watched, test_losses, gaps


learned, watched, test_losses, gaps = train(steps=3000)
print(
    f"trained with {noise_loss.whose} loss: {test_losses[-1]:.3f}; best possible: {best_loss:.3f}"
)
show.figure(
    show.curves(
        watched, {"network": test_losses}, "step", "loss", floor=("exact", best_loss), ylim=(0, 1)
    ),
    show.curves(watched, {"gap": gaps}, "step", "squared gap to the exact denoiser", log="y"),
    alt="The loss levels off just above the exact denoiser's, while the gap between them keeps falling.",
)

# %% [markdown] slides=["The MSE learns a mean"]
r"""
**Measured: the network approaches the exact denoiser.** The loss soon stalls, far above zero, and
yet on the right you can see the network still improving. Even the exact denoiser has a loss. Why?

### What the MSE learns

Many pairs $(x_0, \varepsilon)$ lead to the same $x_t$, and the network must give one answer for them
all. The one number with the least squared error to a set of numbers is their mean. So the best
answer is a *conditional mean* ([appendix A](A_probability.ipynb)):

$$\hat\varepsilon = \mathbb E[\varepsilon \mid x_t], \qquad \hat x_0 = \mathbb E[x_0 \mid x_t].$$

The second follows from the first: at a given $x_t$, the formula at the top of this page only scales and
shifts, so it turns the mean of $\varepsilon$ into the mean of $x_0$.

In words: $\hat x_0$ is the average of all the data that could have led here, each weighted by how
likely that is. The spread around that average is loss that no training can remove.

So $\hat\varepsilon$ is not random at all. It is a smooth field of arrows, and they point *away* from
the data, since that is the way the noise must have pushed. (The grey points are the data, noised to this level.)
"""

# %% tags=["thumbnail"] slides=["The predicted noise points away from the data"]
ticks = torch.linspace(-3.2, 3.2, 13)
grid, at_150 = torch.cartesian_prod(ticks, ticks), schedule.level(150)
blurred = add_noise(shown, torch.randn_like(shown), at_150)
show.figure(
    show.arrows(grid, learned(grid, at_150).eps, "ε from the network, t = 150", behind=blurred),
    show.arrows(grid, exact(grid, at_150).eps, "ε from the exact denoiser", behind=blurred),
    alt="Two nearly equal fields of arrows, which point away from the five blurred clusters.",
)

# %% [markdown]
r"""
### The arrows are a slope

Reversed, the arrows lead uphill, towards where noisy data is dense. That is exact, and one small
case shows why. Let the data be a single number, −1 or +1 with equal chance. Take a level with
signal 0.8 and noise 0.6. Then the density $p(x_t)$ of the noisy data is the average of two Gaussian
bumps, at −0.8 and +0.8. We see $x_t = 0.4$. What was the noise?

| if $x_0$ was | then $\varepsilon = (0.4 - 0.8\,x_0)/0.6$ | its bump's height here, $e^{-\varepsilon^2/2}$ | its share of the two heights |
|---|---|---|---|
| +1 | −0.67 | 0.801 | 0.855 |
| −1 | +2.00 | 0.135 | 0.145 |

(The heights leave out a constant factor, which is the same for both bumps.)
The shares say how likely each $x_0$ now is; that is Bayes' rule. So the best guess is
$\hat\varepsilon = 0.855 \times (-0.67) + 0.145 \times 2.00 = -0.28$. Reverse it, and divide by the noise
weight: $0.28/0.6 = 0.47$. Now look at the slope of $\log p$ at the same place.
"""

# %% slides=["The predicted noise is a slope"]
line = torch.linspace(-2.5, 2.5, 501)
bumps = {
    f"from ${x0:+}$": torch.distributions.Normal(0.8 * x0, 0.6).log_prob(line).exp() / 2
    for x0 in (-1, 1)
}
density = sum(bumps.values())
slope = (density[291].log() - density[289].log()) / 0.02  # from 0.39 to 0.41
tangent = density[290].log() + slope * (line - 0.4)
show.figure(
    show.curves(line, {"p": density, **bumps}, "$x_t$", "density", cursor=0.4, ylim=(0, 0.55)),
    show.curves(
        line,
        {"log p": density.log(), f"slope {slope:.2f}": tangent},
        "$x_t$",
        "log density",
        cursor=0.4,
        ylim=(-2.5, -0.5),
    ),
    alt="Two bumps add up to a density with two humps. At 0.4 its logarithm climbs towards the right hump, with slope 0.47.",
)

# %% [markdown] slides=["One bump", "", "Noisy data is an average of bumps", "", "* Tweedie's formula"]
r"""
The same 0.47. Here is why, for any data, in three steps. The gradient $\nabla$ is the slope with
respect to $x_t$, with one entry for each coordinate.

**1. The slope of one bump.** Given $x_0$, the noisy point is a Gaussian around $\sqrt{\bar\alpha_t}\,x_0$.
With $\|\cdot\|$ for a vector's length, and a constant $C$,

$$p(x_t \mid x_0) = C\,\exp\!\Big(-\frac{\|x_t - \sqrt{\bar\alpha_t}\,x_0\|^2}{2(1-\bar\alpha_t)}\Big).$$

The slope of $e^f$ is $e^f$ times the slope of $f$. And by the jump,
$x_t - \sqrt{\bar\alpha_t}\,x_0 = \sqrt{1-\bar\alpha_t}\;\varepsilon$, where $\varepsilon$ is the noise
that this $x_0$ would have needed: the table's second column. So

$$\nabla p(x_t \mid x_0) = p(x_t \mid x_0)\cdot\Big(-\frac{x_t - \sqrt{\bar\alpha_t}\,x_0}{1-\bar\alpha_t}\Big)
= p(x_t \mid x_0)\cdot\Big(-\frac{\varepsilon}{\sqrt{1-\bar\alpha_t}}\Big).$$

**2. Add up the bumps.** There is one for each $x_0$, weighted by its chance $p(x_0)$. (For
continuous data the sum is an integral, and nothing else changes.) The slope of a sum is the sum of the slopes:

$$p(x_t) = \sum_{x_0} p(x_0)\,p(x_t \mid x_0), \qquad
\nabla p(x_t) = \sum_{x_0} p(x_0)\,p(x_t \mid x_0)\cdot\Big(-\frac{\varepsilon}{\sqrt{1-\bar\alpha_t}}\Big).$$

**3. Divide by $p(x_t)$.** On the left, $\nabla p / p$ is the slope of $\log p$. On the right, each
bump's height becomes its share of the total: the table's last column.

$$\nabla \log p(x_t) = \sum_{x_0}
\underbrace{\frac{p(x_0)\,p(x_t \mid x_0)}{p(x_t)}}_{\text{the share, } p(x_0 \mid x_t)}
\cdot\Big(-\frac{\varepsilon}{\sqrt{1-\bar\alpha_t}}\Big).$$

Each $\varepsilon$ times its share, added up, is the conditional mean that the network learns:

$$\nabla \log p(x_t) = -\frac{\mathbb E[\varepsilon \mid x_t]}{\sqrt{1-\bar\alpha_t}}.$$

This is **Tweedie's formula**, and the left side is called the **score**. To predict the noise is to
learn which way the data gets more likely. Autograd can check it on our five modes. `log_joint` gives the logarithm
of each mode's part of $p(x_t)$, and `logsumexp` adds the parts up and returns the logarithm of the sum:
"""

# %%
probe = grid.clone().requires_grad_()
log_p = mixture.log_joint(probe, at_150).logsumexp(1)  # add up the five modes' densities
(score,) = torch.autograd.grad(log_p.sum(), probe)
tweedie_gap = (score + exact(grid, at_150).eps / at_150.noise).abs().max()
print(f"largest score: {score.abs().max():.1f}; largest disagreement: {tweedie_gap:.0e}")

# %% [markdown]
r"""
### Exercise (find, extra): the denoiser for two points

Go back to the data that is −1 or +1. The table worked out one $x_t$ at one level. Find $\hat x_0$ for
any $x_t$ and any level, and simplify it until it fits in one short line.
"""


# %% tags=["exercise"]
def my_two_point_x0(x_t, signal, noise):
    """The mean of x0, given each number in the tensor x_t."""
    ...


two_point_x0 = check("two_point_x0", my_two_point_x0)

# %% slides=["The best guess, for two points"]
guesses = {
    f"noise {noise:.2g}": two_point_x0(line, (1 - noise**2).sqrt(), noise)
    for noise in torch.tensor([0.2, 0.6, 0.95])
}
show.figure(
    show.curves(line, guesses, "$x_t$", "estimate of x0", title=f"{two_point_x0.whose} denoiser"),
    alt="At low noise the estimate jumps from −1 to +1 at zero. With more noise it is a gentler S, which stays nearer to 0.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The mean is (+1) times one share, plus (−1) times the other. For the table's numbers, that is 0.71.

</details>
<details><summary>Hint 2</summary>

Multiply out the square in each bump's height. All but one factor is the same in both, and cancels.
Then recall that $\tanh a = (e^a - e^{-a})/(e^a + e^{-a})$.

</details>
<details><summary>Solution</summary>

```python
def my_two_point_x0(x_t, signal, noise):
    return (signal * x_t / noise**2).tanh()
```

With $s$ for the signal and $n$ for the noise, the heights are $e^{-(x_t \mp s)^2/2n^2}$. Both hold the
factor $e^{-(x_t^2 + s^2)/2n^2}$. That leaves $e^{\pm a}$, with $a = s\,x_t/n^2$, and the mean is their
difference divided by their sum.

</details>

With little noise, the denoiser picks the nearer point. With a lot, it hedges, and stays near the data's mean.

---
**Break.** So far: a network trained by MSE to predict the noise learns the average of all the clean
points that could lie behind a noisy one. If you come back later, choose Run All first.

---

## Part 2: the step

### Why not go back in one go?

We have $\hat x_0$. Why not draw noise, ask for $\hat x_0$, and stop? Try it from three levels, with
the exact denoiser so that the network cannot be blamed. From here on, grey points are the clean data, for comparison.
"""


# %% slides=["Why not go back in one go?"]
def in_one_go(t):
    level = schedule.level(t)
    return exact(add_noise(shown, torch.randn_like(shown), level), level).x0


show.figure(
    *(show.cloud(in_one_go(t), f"x0 estimated at t = {t}", behind=shown) for t in (999, 400, 50)),
    alt="From t = 999 all estimates fall on one central spot, from 400 between the clusters, from 50 on them.",
)

# %% [markdown]
r"""
From pure noise, every estimate is the mean of the whole data set, a place where there is no data.
An average is a good sample only when little doubt is left. So we take a *small* step towards it, and
ask again. How to take it is our third piece, the **step**.

### One step back

We stand at $x_t$, with $\bar\alpha$, and want the point $x'$ one step earlier, with the slightly
larger $\bar\alpha'$. (A prime marks where the step lands. It is not a derivative.) The forward step between the two had $\alpha = \bar\alpha/\bar\alpha'$ and
$\beta = 1-\alpha$.

Suppose for a moment that we knew $x_0$. Then we would have two clues about $x'$:

| clue | from lesson 01 | so $x'$ is near | with variance |
|---|---|---|---|
| it came from $x_0$ | $x' = \sqrt{\bar\alpha'}\,x_0 + \sqrt{1-\bar\alpha'}\,\varepsilon'$ | $\sqrt{\bar\alpha'}\,x_0$ | $1-\bar\alpha'$ |
| it led to $x_t$ | $x_t = \sqrt{\alpha}\,x' + \sqrt{\beta}\,z$ | $x_t/\sqrt\alpha$ | $\beta/\alpha$ |

For the second clue we solved for $x'$. Dividing by $\sqrt\alpha$ divides the noise's variance by $\alpha$.

A good $x'$ must fit both clues. The chance of going from $x_0$ through $x'$ to $x_t$ is the chance of the first
leg times that of the second, $p(x' \mid x_0)\,p(x_t \mid x')$. So we multiply the clues' two curves, and scale
the result to an area of 1: Bayes' rule again. The product is also a
Gaussian, called the *posterior*. Call 1/variance the *precision*; then there are two rules
([appendix A](A_probability.ipynb) proves them). **The precisions add. The mean is the average of the
clues, each weighted by its share of the precision.**

Try a very long step, with $\bar\alpha' = 0.8$ and $\bar\alpha = 0.4$, so that $\alpha = \beta = 0.5$.
Let $x_0 = 1$ and $x_t = -0.5$. The first clue says 0.894, with precision $1/0.2 = 5$. The second says
−0.707, with precision 1. Together they have precision 6, and the mean
$\frac56 \times 0.894 + \frac16 \times (-0.707) = 0.63$. Multiplying the curves agrees:
"""

# %% slides=["Two clues, and their product"]
earlier = torch.linspace(-3, 3, 601)
clues = {
    "x0 says": torch.distributions.Normal(0.8**0.5, 0.2**0.5).log_prob(earlier).exp(),
    "$x_t$ says": torch.distributions.Normal(-0.5 / 0.5**0.5, 1.0).log_prob(earlier).exp(),
}
product = clues["x0 says"] * clues["$x_t$ says"]
posterior = product / torch.trapezoid(product, earlier)  # scaled to an area of 1
show.figure(
    show.curves(
        earlier,
        {f"both: peak at {earlier[posterior.argmax()]:.2f}": posterior, **clues},
        "the earlier point, x′",
        "density",
    ),
    alt="A narrow curve at 0.89 and a wide one at −0.71. Their product is narrower than either, and peaks at 0.63.",
)

# %% [markdown] slides=["Precisions add", "The posterior's variance", "The mean leans to the sharper clue", "* The DDPM step"]
r"""
Now the same in letters. The posterior's variance is called $\tilde\beta$, "beta tilde". Add the
precisions, over a common denominator:

$$\frac1{\tilde\beta} = \frac{1}{1-\bar\alpha'} + \frac{\alpha}{\beta}
= \frac{\beta + \alpha - \alpha\bar\alpha'}{(1-\bar\alpha')\,\beta}.$$

On top, $\beta + \alpha = 1$ and $\alpha\bar\alpha' = \bar\alpha$, which leaves $1-\bar\alpha$. Turn it over:

$$\tilde\beta = \frac{1-\bar\alpha'}{1-\bar\alpha}\,\beta.$$

A clue's share is its precision divided by the total, $1/\tilde\beta$. For the first clue that is
$\tilde\beta/(1-\bar\alpha') = \beta/(1-\bar\alpha)$. For the second it is
$\tilde\beta\,\alpha/\beta = \alpha\,(1-\bar\alpha')/(1-\bar\alpha)$. With the numbers above, these are
$\frac56$ and $\frac16$ again. So the mean is

$$\mu = \underbrace{\frac{\beta}{1-\bar\alpha}}_{\text{share}}\cdot\underbrace{\sqrt{\bar\alpha'}\,x_0}_{\text{clue}}
\;+\; \underbrace{\frac{\alpha\,(1-\bar\alpha')}{1-\bar\alpha}}_{\text{share}}\cdot\underbrace{\frac{x_t}{\sqrt\alpha}}_{\text{clue}}.$$

We do not know $x_0$, so we use $\hat x_0$. Since $\mu$ is linear in $x_0$, the right mean for $x_0$
gives the right mean for $x'$. We ignore only the doubt about $x_0$, which hardly matters when the
step is small. To draw from the posterior, add $\sqrt{\tilde\beta}$ times fresh noise $z$ to its mean.
This is the DDPM step:

$$\boxed{\,x' = \frac{\sqrt{\bar\alpha'}\,\beta}{1-\bar\alpha}\,\hat x_0 + \frac{\sqrt\alpha\,(1-\bar\alpha')}{1-\bar\alpha}\,x_t + \sqrt{\tilde\beta}\;z\,}$$

### Exercise (write, core): the reverse step

Write the box. For the very long step above, it should give $0.63 + 0.41\,z$.
"""


# %% tags=["exercise"]
def my_reverse_step(x_t, x0, alpha_bar, alpha_bar_to, z):
    """x′, from x_t, the estimate x0, ᾱ now, ᾱ′ at the destination, and fresh noise z."""
    ...


reverse_step = check("reverse_step", my_reverse_step)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Work out `alpha`, `beta` and `beta_tilde` first, a line each, then copy the box.

</details>
<details><summary>Hint 2</summary>

`alpha` is `alpha_bar / alpha_bar_to`, and `z` is multiplied by the *root* of `beta_tilde`. The last step, where
$\bar\alpha' = 1$, needs no special case.

</details>
<details><summary>Solution</summary>

```python
def my_reverse_step(x_t, x0, alpha_bar, alpha_bar_to, z):
    alpha = alpha_bar / alpha_bar_to
    beta = 1 - alpha
    beta_tilde = (1 - alpha_bar_to) / (1 - alpha_bar) * beta
    x0_weight = alpha_bar_to.sqrt() * beta / (1 - alpha_bar)
    x_weight = alpha.sqrt() * (1 - alpha_bar_to) / (1 - alpha_bar)
    return x0_weight * x0 + x_weight * x_t + beta_tilde.sqrt() * z
```

</details>

Here is **the sampling loop**, the other loop that never changes. At each level, `state_at` calls the
denoiser and returns a *state*: the point `x`, its `level` and the `estimate`. Then the step moves on.
"""

# %%
show.source(trajectory)

# %% [markdown]
r"""
Two small functions plug yours into it. Our steps have no use for `previous`, the state before this
one. `schedule.levels(1000)` lists the levels from $t = 999$ down to 0, and then the clean one, where $\bar\alpha = 1$.
The loop with a step in it is called a **sampler**. `show.record` runs one and keeps its states, with
a progress bar if a control started it.
"""


# %% slides=["Sampling, on points"]
def ddpm_step(now, to, previous, draw_noise):
    return reverse_step(now.x, now.estimate.x0, now.level.alpha_bar, to.alpha_bar, draw_noise())


def run(denoiser, step, shape, steps=1000, seed=0):
    draw_noise = noise_source(shape, seed)  # each call gives fresh N(0, I) noise
    return trajectory(denoiser, step, draw_noise(), schedule.levels(steps), draw_noise)


states = show.record(run(learned, ddpm_step, (3000, 2)), every=90)
show.scrubber(
    show.film("noisy points", (show.cloud(s.x[:800], behind=shown) for s in states)),
    show.film("estimates", (show.cloud(s.estimate.x0[:800], "x0", behind=shown) for s in states)),
    captions=(
        f"t = {max(s.level.t, 0):.0f}, sampled with {reverse_step.whose} step" for s in states
    ),
    alt="A round cloud splits into five clusters, while the estimates spread from the centre to them.",
)

# %% [markdown]
r"""
Drag it. In the first few frames the network's estimates are wild; lesson 04 finds out why. Then they
gather near the centre, and spread out as the doubt shrinks. The points follow them.

### Measured: every mode, in proportion

We count the samples in each mode. We also try what looks like an improvement: the same step
*without* its fresh noise. We are trying to get rid of noise, after all.
"""


# %% slides=["What if we leave the noise out?"]
def with_noise_times(amount):
    def step(now, to, previous, draw_noise):
        return ddpm_step(now, to, previous, lambda: amount * draw_noise())

    return step


samples = states[-1].x
noiseless = final(run(exact, with_noise_times(0), (3000, 2)))  # `final` keeps only the last x
shares = {
    "data": mixture.weights,
    "DDPM": mixture.shares(samples),
    "no noise": mixture.shares(noiseless),
}
show.figure(
    show.cloud(samples[:1500], "DDPM", behind=shown),
    show.cloud(noiseless, "without its noise", behind=shown),
    show.bars(range(1, 6), shares, "mode", "share of the points"),
    alt="DDPM fills all five clusters in the data's proportions. Without noise, all points land on one spot.",
)

# %% [markdown]
r"""
DDPM gets every share right to within three percentage points. Without the noise, all 3,000 points
end on one spot, the black dot in the top mode, even with the exact denoiser. The step is a *draw* from a
distribution. Always taking its mean squeezes out a little variety each time, and a thousand steps
leave none.

## Digits

For images, only the network changes. It is a *U-Net*, a convolutional network that works at more
than one resolution. Treat it as a box: a noisy image, $t$ and a label go in, and $\hat\varepsilon$
comes out, one number for each pixel. The label says which digit the training image showed, so the
box learns the mean over *that digit's* images.

`dl.load` gives a *model*: a network with its schedule and target. `eps-linear` was trained with the
loss and the loop above, and `model.denoiser(labels)` makes its denoiser for those labels. That does
one more thing. Real pixels lie between −1 and 1, so it clips $\hat x_0$ to that range, and recomputes
$\hat\varepsilon$ so that the two still mix to $x_t$.

### Predict, then drag

We sample with all 1,000 steps. By which $t$ will the estimates have settled on their final
handwriting: 800, 300 or 20?
"""

# %% slides=["When is the handwriting settled?"]
model = dl.load("eps-linear")
digit_states = show.record(
    run(model.denoiser([2, 0, 2, 7]), ddpm_step, (4, 1, 28, 28), seed=4), every=35
)
print(f"sampled with {reverse_step.whose} step")
show.replay(
    digit_states,
    columns=4,
    start=0,
    alt="Noise turns into 2, 0, 2, 7. The estimates are readable long before the noisy images are.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

By about 300. After a speckled start they are blurs, because they average over every way of
writing that digit. They waver while the noise picks one, and after that they only sharpen.
The last quarter of the run mostly cleans up an image that is already decided.

Try other seeds. This small model botches about one digit in fifteen, which lesson 06 mends.

</details>

Now change how much fresh noise each step adds; 1 is what we derived. To keep it quick this uses 50
longer steps, which the next lesson justifies. What do you expect at 0? And at 1.5?
"""


# %%
def vary_noise(digit, noise):
    states = show.record(run(model.denoiser(digit), with_noise_times(noise), (10, 1, 28, 28), 50))
    return show.digits(states[-1].x, alt=f"Ten samples of {digit}, with the noise times {noise}.")


show.explore(
    vary_noise,
    digit=Dropdown(options=range(10), value=4),
    noise=FloatSlider(1.0, min=0, max=1.5, step=0.1),
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

At 0 the ten digits are almost the same, like the points on their one spot. Well above 1 they grow
stray strokes: there is more noise in the image than the network was told to expect.

</details>

## Draw your own data

Nothing above knew that the data was five modes, or digits. So draw some data of your own, and build
the whole of DDPM for it: both loops, from plain tensors, with no `fit` and no `trajectory`. (To play
first, skip to the pad below. It uses the library's loops until yours pass.)

### Exercise (build, extra): the training loop

Each step takes 512 random rows of `data`, and gives each row its own time and its own noise.
`alpha_bars[t]` is $\bar\alpha_t$. The network wants `t` and `labels` as whole numbers of shape
`(512,)`, and the labels are all 0.
"""


# %% tags=["exercise"]
def my_training_loop(network, optimizer, data, alpha_bars, steps):
    """Train the network for this many steps. Return a list of their losses, as plain numbers."""
    ...


training_loop = check("ddpm_training_loop", my_training_loop)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Follow the four numbered steps at the start of Part 1, and then let the optimizer take a step.

</details>
<details><summary>Hint 2</summary>

`torch.randint(n, (512,))` draws row numbers, and times too. `alpha_bars[t, None]` is a column, which
multiplies the points row by row. The optimizer needs `zero_grad`, `backward` and `step`, in that order.

</details>
<details><summary>Solution</summary>

```python
def my_training_loop(network, optimizer, data, alpha_bars, steps):
    losses = []
    for _ in range(steps):
        x0 = data[torch.randint(len(data), (512,))]
        t = torch.randint(len(alpha_bars), (512,))
        eps, alpha_bar = torch.randn_like(x0), alpha_bars[t, None]
        x_t = alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps
        loss = ((network(x_t, t, torch.zeros_like(t)) - eps) ** 2).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses
```

</details>

### Exercise (build, extra): the sampling loop

`x` is noise, and `times` is a falling list such as `[999, 950, …, 1]`. Step from each time to the
next, and from the last one to clean data. Call the network as you did in training. You may call `reverse_step`.
"""


# %% tags=["exercise"]
def my_sampling_loop(network, x, alpha_bars, times):
    """A list of tensors: the first x, and then x after each step."""
    ...


sampling_loop = check("sampling_loop", my_sampling_loop)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The network gives $\hat\varepsilon$, but the step wants $\hat x_0$. And what is $\bar\alpha'$ for clean data?

</details>
<details><summary>Hint 2</summary>

The formula at the top of this page gives $\hat x_0$. List the $\bar\alpha$ of every time first, with
`torch.tensor(1.0)` at the end. `torch.full((len(x),), time)` gives each point the same time.

</details>
<details><summary>Solution</summary>

```python
def my_sampling_loop(network, x, alpha_bars, times):
    xs, bars = [x], [*alpha_bars[times], torch.tensor(1.0)]
    for time, alpha_bar, alpha_bar_to in zip(times, bars, bars[1:]):
        t = torch.full((len(x),), time)
        eps = network(x, t, torch.zeros_like(t))
        x0 = (x - (1 - alpha_bar).sqrt() * eps) / alpha_bar.sqrt()
        x = reverse_step(x, x0, alpha_bar, alpha_bar_to, torch.randn_like(x))
        xs.append(x)
    return xs
```

</details>

### Predict, then draw

Press **Clear**, and draw on the pad: your initial, a cat, anything. A second after you lift the pen,
a new network starts to learn points scattered along your ink. It trains in ten short rounds, and after
each we sample from it. Which will it get right first, the outline or the details? And what will it make
of a single dot?

(With no mouse or touch screen, Tab to the pad. The arrow keys move the pen, and Space puts it down and lifts it.)
"""


# %% slides=["A network learns a drawing"]
def learn_points(points):
    """After each round of training: the steps so far, the loss, and a run of the sampler."""
    torch.manual_seed(0)
    network = MLP(width=64, octaves=4)  # it also sees sines of x, which help it with thin lines
    optimizer = torch.optim.Adam(network.parameters(), fused=True)  # the same Adam, but faster
    alpha_bars = schedule.alpha_bars.float()
    times = [round(999 * (i / 40) ** 2) for i in range(40, 0, -1)]  # shorter steps near the end
    for done in range(150, 1501, 150):
        optimizer.param_groups[0]["lr"] = 0.02 * (1.05 - done / 1500)
        losses = training_loop(network, optimizer, points, alpha_bars, 150)
        with torch.no_grad():
            xs = sampling_loop(network, torch.randn(1000, 2), alpha_bars, times)
        yield done, sum(losses) / 150, dict(zip([*times, 0], xs, strict=True))


def watch(shape):
    points, learning = shape.points(20_000), []
    ink = points[:1500]
    for done, loss, xs in learn_points(points):
        learning.append(show.cloud(xs[0], f"{done} steps: loss {loss:.2f}", behind=ink))
        yield show.figure(learning[-1], alt=f"Samples after {done} steps, over the drawing.")
    flowing = [show.cloud(xs[t], f"t = {t}", behind=ink) for t in list(xs)[-28::3]]
    whose = f"{training_loop.whose} training and {sampling_loop.whose} sampling"
    yield show.scrubber(
        show.film("as the network trains", learning),
        show.film("as the trained network samples", flowing),
        captions=(f"frame {number}, with {whose}" for number in range(1, 11)),
        start=-1,
        alt="As training goes on, the samples gather on the drawing. In the trained sampler, a round cloud of noise flows into it.",
    )


show.explore(watch, shape=show.shape_pad("face"))

# %% [markdown]
r"""
<details><summary>Answer</summary>

The outline. The samples soon cover the right region, and most of the training goes into making the
lines thin and the gaps empty. Drag the slider: sampling goes in the same order, from coarse to fine.

A dot is the easiest data there is. Almost only one $x_0$ can lie behind any $x_t$, so the noise can be
worked out, and the loss falls close to zero.

</details>

## What changed, and what stayed

The schedule stayed. You added a **target** and a **step**, and met both loops. That is a complete
diffusion model. Each of the next four lessons changes one piece. To be ready for that, the library's form of
your loss asks the target for the right answer; `EPS.truth` just returns `eps`.
"""

# %%
show.source(denoising_loss)

# %% [markdown]
r"""
**How can random noise be predicted?** Alone, it cannot. But the network sees the noise mixed with
data, and knows what data looks like. What does not look like data must be noise.

**Why does the loss stall above zero?** Many noises fit the same $x_t$, and their mean is none of
them. Judge a diffusion model by its samples: a flat loss does not mean that learning has stopped.

**Why add noise back, except at the last step?** To keep the variety. At the last step
$\bar\alpha' = 1$, so $\tilde\beta = 0$, and the box gives just $\hat x_0$.

**The paper's step has no $\hat x_0$. Why does ours?** Put the formula for $\hat x_0$ into the box and
you get the paper's mean, $\big(x_t - \beta\,\hat\varepsilon/\sqrt{1-\bar\alpha}\big)/\sqrt\alpha$. It
is the same step. Going through $\hat x_0$ lets us clip it, and lets lesson 04 change the target
without touching the step.

**In large models.** Stable Diffusion 1 is trained with this very loss. The published code of GLIDE, an early
text-to-image model, draws its first small picture with this step, though it learns how much fresh noise to add. In
diffusers, a library that runs many such models, the step is `DDPMScheduler`.

**Papers.** [Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239), algorithms 1 and 2. They
reach the loss by another road, which [appendix B](B_elbo.ipynb) follows. The link between denoising
and the score is in Vincent (2011), *A connection between score matching and denoising autoencoders*.

### Train your own

In a terminal, this trains a digit model in two to four minutes, and saves a grid of its samples
beside it. (`my-course` is the folder that holds this notebook.)

```
diffusion-course train --recipe quick --out my-course/mine.safetensors
```

So does `dl.train("quick", "mine.safetensors")` in a new cell. Then try
`dl.sample(dl.load("mine.safetensors"), [1, 2, 3])`. To learn that fast, the recipe uses the pieces of
later lessons.

**Next:** [03 · DDIM](03_ddim.ipynb). A thousand network calls for one picture is a lot.
"""
