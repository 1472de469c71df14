# %% [markdown]
r"""
# 15 · From scratch

You have written each piece inside a frame that we built. Now the frame goes. In five stages and
well under 80 lines of plain PyTorch, you write a whole diffusion model, and it has to learn both of
these:
"""

# %% slides=["First these"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import IntSlider
from torch import nn

from diffusion_lib import show  # only for pictures, data and checks: your code uses none of it
from diffusion_lib.course import check, may_stop, resumable
from diffusion_lib.data import five_modes, mnist
from diffusion_lib.models.quality import read_digits

torch.manual_seed(0)
mixture, (images, labels) = five_modes(), mnist()
points = mixture.sample(50_000)
show.figure(
    show.cloud(points[:1500], "first these"), alt="The five clusters of points, of unequal weight."
)

# %% slides=["Then these"]
show.digits({"then these": images[:10]}, alt="Ten real handwritten digits from the training set.")

# %% [markdown]
r"""
Try it with the earlier lessons closed. The design is yours: the checks test how your code
*behaves*, and accept any sound choice. So that the stages fit together, they agree on three things.
Data is a batch of vectors, of shape `(n, d)`. The network is called as `network(x, t)`. And it
predicts $\varepsilon$. **About 90 minutes.**

## Stage 1: a schedule

Return $\bar\alpha$ for each of $T$ times. It must fall gradually, from between 0.99 and 1 to almost 0.
But lesson 05 showed what an $\varepsilon$-model does *too* close to 0, and this data cannot be
clipped, so end between $10^{-6}$ and $10^{-3}$.
"""


# %% tags=["exercise"]
def my_schedule(T):
    """A tensor of T values of ᾱ."""
    ...


make_alpha_bars = check("schedule", my_schedule)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Lesson 01's $\beta$s ran evenly from 0.0001 to 0.02. `cumprod` keeps a running product.

</details>
<details><summary>Solution</summary>

```python
def my_schedule(T):
    betas = torch.linspace(1e-4, 0.02, T)
    return (1 - betas).cumprod(0)
```

</details>

## Stage 2: a network

Return a new `nn.Module`; define its class in the same cell. It gets `x` of shape `(n, d)` and whole
numbers `t`, from 0 to 999, of shape `(n,)`, and answers in the shape of `x`. For the digits $d$
will be 42, so make it a few layers deep and a few hundred wide.
"""


# %% tags=["exercise"]
def my_network(d):
    """An untrained network for vectors of d numbers."""
    ...


make_network = check("network", my_network)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Turn `t` into sines and cosines at a few speeds, as in lesson 07, and join them to `x` with
`torch.cat`. Then use linear layers with `nn.SiLU` between them, and nothing after the last: noise
can be any number. Residual blocks train faster than a plain stack.

</details>
<details><summary>Solution</summary>

```python
class Network(nn.Module):
    def __init__(self, d, width=256):
        super().__init__()
        self.enter, self.leave = nn.Linear(d + 32, width), nn.Linear(width, d)
        self.blocks = nn.ModuleList(nn.Sequential(nn.SiLU(), nn.Linear(width, width)) for _ in range(3))

    def forward(self, x, t):
        angles = t[:, None] * torch.logspace(-1, -3, 16)
        h = self.enter(torch.cat([x, angles.sin(), angles.cos()], 1))
        for block in self.blocks:
            h = h + block(h)
        return self.leave(h)


def my_network(d):
    return Network(d)
```

</details>

## Stage 3: the loss

This time nobody hands you the times or the noise. Draw them yourself, afresh for each point.
"""


# %% tags=["exercise"]
def my_loss(network, x0, alpha_bars):
    """One number: the mean squared error in ε, on a batch x0 of clean data."""
    ...


loss = check("loss", my_loss)

# %% [markdown]
r"""
<details><summary>Hint</summary>

`torch.randint` gives each point its own `t`. `alpha_bars[t]` is then a row, and must become a
column to multiply `x0`.

</details>
<details><summary>Solution</summary>

```python
def my_loss(network, x0, alpha_bars):
    t, eps = torch.randint(len(alpha_bars), (len(x0),)), torch.randn_like(x0)
    alpha_bar = alpha_bars[t, None]
    x_t = alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps
    return ((network(x_t, t) - eps) ** 2).mean()
```

</details>

## Stage 4: the training loop

`batch_loss(x0)` gives the loss on a batch. The optimizer, the size of a batch and the learning rate
are up to you. Runs are short: the check takes 200 steps, and the two models below 1,500 and 4,000.
"""


# %% tags=["exercise"]
def my_training_loop(network, batch_loss, data, steps):
    """Take this many steps, each on a random batch of the data's rows. Return the network."""
    ...


train = check("training_loop", my_training_loop)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Adam at about 0.003, with batches of 256, works. Each step clears the gradients, calls `backward`,
and steps. A rate that falls to zero does the job of an EMA. If you do keep an EMA, a decay of 0.99
suits runs this short.

</details>
<details><summary>Solution</summary>

```python
def my_training_loop(network, batch_loss, data, steps):
    optimizer = torch.optim.Adam(network.parameters())
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 3e-3 * (1 - step / steps)
        optimizer.zero_grad()
        batch_loss(data[torch.randint(len(data), (256,))]).backward()
        optimizer.step()
    return network
```

</details>

## Stage 5: a sampler

Use any step, and at least 20 of them. The check gives it a perfect network, so any error is
the sampler's. This data is not confined to $[-1, 1]$, so do not clip.
"""


# %% tags=["exercise"]
def my_sampler(network, alpha_bars, n, d):
    """n new samples, as a tensor of shape (n, d)."""
    ...


sample = check("sampler", my_sampler)

# %% [markdown]
r"""
<details><summary>Hint</summary>

DDIM at $\eta = 0$ is the shortest: estimate $\varepsilon$, solve for $x_0$, and mix the two at the
next level. Start at the last $t$, and end at $\bar\alpha' = 1$. Use `torch.no_grad()`, or every
step is kept in memory.

</details>
<details><summary>Solution</summary>

```python
@torch.no_grad()
def my_sampler(network, alpha_bars, n, d):
    times = torch.linspace(len(alpha_bars) - 1, 0, 100).long()
    bars = torch.cat([alpha_bars[times], torch.ones(1)])
    x = torch.randn(n, d)
    for i, t in enumerate(times):
        eps = network(x, t.expand(n))
        x0 = (x - (1 - bars[i]).sqrt() * eps) / bars[i].sqrt()
        x = bars[i + 1].sqrt() * x0 + (1 - bars[i + 1]).sqrt() * eps
    return x
```

</details>

## Measured: every mode

Now the five stages together. The first line says whose they are. `may_stop()` marks where the ■ button
may pause the training loop; as before, running the cell again goes on from there.
"""


# %% slides=["Every mode, from 80 lines"]
def whose_stages():
    names = "schedule", "network", "loss", "loop", "sampler"
    stages = make_alpha_bars, make_network, loss, train, sample
    return ", ".join(f"{stage.whose} {name}" for stage, name in zip(stages, names, strict=True))


@resumable
def learn(data, steps):
    network, alpha_bars = make_network(data.shape[1]), make_alpha_bars(1000)

    def batch_loss(x0):
        may_stop()
        return loss(network, x0, alpha_bars)

    return train(network, batch_loss, data, steps).eval(), alpha_bars


@torch.no_grad()
def draw(network, alpha_bars, n, d):
    return sample(network, alpha_bars, n, d)


print(whose_stages())
drawn_points = draw(*learn(points, steps=1500), n=3000, d=2)
shares = {"data": mixture.weights, "samples": mixture.shares(drawn_points)}
worst = (shares["samples"] - shares["data"]).abs().max()
on_a_mode = (torch.cdist(drawn_points, mixture.means).amin(1) < 4 * mixture.std).float().mean()
print("✓" if worst < 0.05 and on_a_mode > 0.9 else "✗ Aim for 90% and 0.05:", end=" ")
print(f"{on_a_mode:.0%} of the points are on a mode, and the worst share is off by {worst:.3f}")
show.figure(
    show.cloud(drawn_points[:1500], "samples", behind=points[:1500]),
    show.bars(range(1, 6), shares, "mode", "share of the points"),
    alt="The samples cover all five clusters, in nearly the data's proportions.",
)

# %% [markdown]
r"""
## Measured: digits

A network this plain cannot carry 784 noisy pixels through its layers. So we do what the large
models do, and diffuse in a smaller space. Our autoencoder is the simplest there is: *principal
components*, the 32 directions in which digits vary most. A digit's latent is its 32 coordinates
along them.

Your network takes no label. So we append the label to the data, as ten more numbers of which one is
large. The model then draws a digit *and* says which it meant, and the classifier can check that.
"""

# %%
pixels = images.flatten(1)
centre = pixels.mean(0)
variances, directions = torch.linalg.eigh(pixels.T.cov())  # from the smallest to the largest
directions, scale = directions[:, -32:], variances[-32:].mean().sqrt()
latents = torch.cat([(pixels - centre) @ directions / scale, 4 * nn.functional.one_hot(labels)], 1)


def decode(vectors):
    """The images, and the label that each claims."""
    flat = centre + scale * vectors[:, :32] @ directions.T
    crisp = (1.5 * flat + 0.3).clamp(-1, 1)  # more contrast, since ink is either there or not
    return crisp.view(-1, 1, 28, 28), vectors[:, 32:].argmax(1)


# %%
print(whose_stages())
drawn_latents = draw(*learn(latents, steps=4000), n=1000, d=42)

# %% [markdown]
r"""
### Predict, then drag

Can the samples be sharper than real digits that have been through the same 32 numbers?
"""

# %% tags=["thumbnail"] slides=["No sample is sharper than its decoder"]
contestants = {"real, decoded": decode(latents[:1000]), "samples": decode(drawn_latents)}


def page(number):
    rows = {
        name: torch.stack([x[claimed == digit].roll(-number, 0)[0] for digit in claimed.unique()])
        for name, (x, claimed) in contestants.items()
    }
    return show.digits(
        rows,
        alt="Real digits rebuilt from 32 numbers, above generated ones that are as soft, and mostly readable.",
    )


show.explore(page, number=IntSlider(0, min=0, max=30, description="page"))

# %%
agreed = {
    name: (read_digits(x) == claimed).float().mean() for name, (x, claimed) in contestants.items()
}
print("✓" if agreed["samples"] > 0.65 else "✗ Aim for 65%; try a wider network:", end=" ")
print(f"{agreed['samples']:.0%} of the samples are read as the digit that they claim to be")
print(f"(real digits, decoded: {agreed['real, decoded']:.0%}; guessing: 10%)")

# %% [markdown]
r"""
<details><summary>Answer</summary>

No. Both rows are rounder than real handwriting, with faint smudges, and that is the decoder's
doing: whatever it cannot express, no sample can have. That is why latent models take such care over
their autoencoders.

</details>

## What changed, and what stayed

Everything was rewritten, and it is the same model: a schedule, a target, a step, and two loops.

**My stages all pass, but the samples are poor. Why?** The checks test that each stage is *right*,
not that it is strong. Widen the network, let the learning rate fall, or take more sampling steps.

**Where next?** Swap a piece in your own code, as the course did. Predict $v$. Give the network the
label, and add guidance. Replace the principal components by a small trained autoencoder, or drop
them for a U-Net. Or compare settings in the [playground](playground.ipynb).

**Papers.** What you wrote is algorithm 1 of
[Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239), in the latent space of
[Rombach et al. (2022)](https://arxiv.org/abs/2112.10752). Read
[Karras et al. (2022)](https://arxiv.org/abs/2206.00364) next: it takes diffusion apart into
independent pieces, and measures each.
"""
