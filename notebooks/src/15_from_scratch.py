# %% [markdown]
r"""
# 15 · From scratch

You have written each piece inside a frame that we built. Now the frame goes. In eight stages and
about 100 lines of plain PyTorch, you write a whole diffusion model, and it has to learn both of
these:
"""

# %% slides=["First these"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import Dropdown, FloatSlider
from torch import nn  # noqa: F401
from torch.nn import functional as F  # noqa: F401

from diffusion_lib import show  # only for pictures, data and checks: your code uses none of it
from diffusion_lib.course import check, may_stop, resumable
from diffusion_lib.data import five_modes, mnist
from diffusion_lib.models.quality import read_digits
from diffusion_lib.show.unet_diagram import unet_diagram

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
*behaves*, and accept any sound choice. You have met every stage before, and its first hint says where.
**Two classes of about 75 minutes**: one for the points, and one for the digits.

## Part 1: points

So that the first five stages fit together, they agree on three things. Data is a batch of vectors, of shape
`(n, d)`. The network is called as `network(x, t)`. And it predicts $\varepsilon$.

### Exercise (build, core): stage 1, a schedule

Return $\bar\alpha$ for each of $T$ times; the lesson uses $T = 1000$. It must fall gradually, from between 0.99 and 1 to almost 0.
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
<details><summary>Hint 1</summary>

Lessons 01 and 05. $\bar\alpha_t$ is the share of the signal's variance that is left after steps 0 to $t$.

</details>
<details><summary>Hint 2</summary>

Lesson 01's $\beta$s ran evenly from 0.0001 to 0.02. `cumprod` keeps a running product.

</details>
<details><summary>Solution</summary>

```python
def my_schedule(T):
    betas = torch.linspace(1e-4, 0.02, T)
    return (1 - betas).cumprod(0)
```

</details>

### Exercise (build, core): stage 2, a network

Return a new `nn.Module`; define its class in the same cell. It gets `x` of shape `(n, d)` and whole
numbers `t`, from 0 to 999, of shape `(n,)`, and answers in the shape of `x`. Make it work for any $d$,
a few layers deep and a few hundred wide.
"""


# %% tags=["exercise"]
def my_network(d):
    """An untrained network for vectors of d numbers."""
    ...


make_network = check("network", my_network)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 07 showed why a network cannot use $t$ as one number, and what to give it.

</details>
<details><summary>Hint 2</summary>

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

### Exercise (build, core): stage 3, the loss

This time nobody hands you the times or the noise. Draw them yourself, afresh for each point.
"""


# %% tags=["exercise"]
def my_loss(network, x0, alpha_bars):
    """One number: the mean squared error in ε, on a batch x0 of clean data."""
    ...


loss = check("loss", my_loss)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 01's jump, and then lesson 02's loss.

</details>
<details><summary>Hint 2</summary>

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

### Exercise (build, core): stage 4, the training loop

`batch_loss(x0)` gives the loss on a batch. The optimizer, the size of a batch and the learning rate
are up to you. Runs are short: the check takes 200 steps, and the two models below 1,500 and 3,000. The same loop will train the digits.
"""


# %% tags=["exercise"]
def my_training_loop(network, batch_loss, data, steps):
    """Take this many steps, each on a random batch of the data's rows. Return the network."""
    ...


train = check("training_loop", my_training_loop)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 02's loop: a batch, its loss, the gradient, a step.

</details>
<details><summary>Hint 2</summary>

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

### Exercise (build, core): stage 5, a sampler

Use any kind of step, and take from 30 to 100 of them. Fewer lose variety, and more would be slow, since the digits will use
this sampler too. The check gives it a perfect network, so any error is
the sampler's. This data is not confined to $[-1, 1]$, so do not clip.
"""


# %% tags=["exercise"]
def my_sampler(network, alpha_bars, n, d):
    """n new samples, as a tensor of shape (n, d)."""
    ...


sample = check("sampler", my_sampler)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 02's sampling loop, with lesson 03's step in it.

</details>
<details><summary>Hint 2</summary>

DDIM at $\eta = 0$ is the shortest: estimate $\varepsilon$, solve for $x_0$, and mix the two at the
next level. Start at the last $t$, and end at $\bar\alpha' = 1$. Use `torch.no_grad()`, or every
step is kept in memory.

</details>
<details><summary>Solution</summary>

```python
@torch.no_grad()
def my_sampler(network, alpha_bars, n, d):
    times = torch.linspace(len(alpha_bars) - 1, 0, 30).long()
    bars = torch.cat([alpha_bars[times], torch.ones(1)])
    x = torch.randn(n, d)
    for i, t in enumerate(times):
        eps = network(x, t.expand(n))
        x0 = (x - (1 - bars[i]).sqrt() * eps) / bars[i].sqrt()
        x = bars[i + 1].sqrt() * x0 + (1 - bars[i + 1]).sqrt() * eps
    return x
```

</details>

### Measured: every mode

Now the five stages together. The first line says whose they are. `may_stop()` marks where the ■ button
may pause the training loop; as before, running the cell again goes on from there.

Five right stages can still earn a ✗ here. The last few batches push the weights about, and the shares with them.
If yours are off, let the learning rate fall to zero in stage 4.
"""


# %% slides=["Every mode, from five stages"]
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
---
**Break.** If you come back later, run the cells above first.

---

## Part 2: digits

The schedule, the training loop and the sampler stay exactly as you wrote them. Three things are new: a network that
understands images, a loss that teaches it the labels, and guidance.

One choice changes too: this network predicts $x_0$. To predict $\varepsilon$, it would have to carry the noise of all 784 pixels
through its layers, and a small network in a short run does that badly. To predict $x_0$, it can simply answer "black"
wherever there is no ink.

### Exercise (build, core): stage 6, a U-Net

It gets `x` of shape `(n, 1, 28, 28)`, and `t` and `labels` of shape `(n,)`. Labels run from 0 to 9, and 10 is the null
label. This time the blocks and the condition are yours as well. This size trains in two or three minutes:
"""

# %%
unet_diagram(narrow=32, wide=48)

# %% [markdown]
r"""
Make the diagram's middle block two blocks. Between them, let every place hear from all the others, or strokes will not join up.
Attention does that. So does something simpler: flatten the image, pass it through two linear layers with about 128 numbers
in the middle, and add the result back. Put a norm, such as `nn.LayerNorm`, before each of those two linear layers, or they
will make training unsteady.
"""


# %% tags=["exercise"]
def my_digit_network():
    """An untrained network, which is called as network(x, t, labels)."""
    ...


make_digit_network = check("digit_network", my_digit_network)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 07 has every part: the sinusoids and an `nn.Embedding` for the condition, FiLM inside a residual block, and the U.
Write the block first, as a class of its own.

</details>
<details><summary>Hint 2</summary>

A block is: `nn.GroupNorm`, SiLU, a 3 × 3 convolution, FiLM, SiLU, another convolution, and its input added back.
`nn.Conv2d(a, b, 4, 2, 1)` halves an image, and `nn.ConvTranspose2d(a, b, 4, 2, 1)` doubles it.

</details>
<details><summary>Solution</summary>

```python
class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.film = nn.GroupNorm(1, width), nn.Linear(64, 2 * width)
        self.first, self.second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))

    def forward(self, h, condition):
        scale, shift = self.film(condition)[:, :, None, None].chunk(2, 1)
        inner = self.first(F.silu(self.norm(h))) * (1 + scale) + shift
        return h + self.second(F.silu(inner))


class DigitNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.time, self.label = nn.Linear(32, 64), nn.Embedding(11, 64)
        self.mix = nn.Sequential(nn.SiLU(), nn.Linear(64, 64), nn.SiLU())
        self.stem, self.shrink = nn.Conv2d(1, 32, 4, 2, 1), nn.Conv2d(32, 48, 3, 2, 1)
        self.grow, self.head = nn.ConvTranspose2d(48, 32, 2, 2), nn.ConvTranspose2d(32, 1, 4, 2, 1)
        self.down, self.low, self.lower, self.up = Block(32), Block(48), Block(48), Block(32)
        self.gather = nn.Sequential(nn.GroupNorm(1, 48), nn.Flatten(), nn.Linear(48 * 49, 128))
        self.spread = nn.Sequential(nn.LayerNorm(128), nn.SiLU(), nn.Linear(128, 48 * 49))

    def forward(self, x, t, labels):
        angles = t[:, None] * torch.logspace(-1, -3, 16)
        clocks = torch.cat([angles.sin(), angles.cos()], 1)
        condition = self.mix(self.time(clocks) + self.label(labels))
        skip = self.down(self.stem(x), condition)
        h = self.low(self.shrink(skip), condition)
        h = self.lower(h + self.spread(self.gather(h)).view(h.shape), condition)
        return self.head(self.up(skip + self.grow(h), condition))


def my_digit_network():
    return DigitNetwork()
```

</details>

### Exercise (build, core): stage 7, a loss with labels

As in stage 3, but for images, and with $x_0$ as the target. Guidance will need answers without a label too, so hide
about one label in ten.
"""


# %% tags=["exercise"]
def my_digit_loss(network, x0, labels, alpha_bars):
    """One number: the mean squared error in x0, on images of shape (n, 1, rows, columns)."""
    ...


digit_loss = check("digit_loss", my_digit_loss)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 06's label dropout. Each image's $\bar\alpha$ must now multiply a tensor with four axes, as in lesson 01's spoilt batch.

</details>
<details><summary>Hint 2</summary>

`torch.rand(n) < 0.1` picks the labels to hide, and `torch.where` puts 10 in their place. `.view(-1, 1, 1, 1)` gives
$\bar\alpha$ its shape.

</details>
<details><summary>Solution</summary>

```python
def my_digit_loss(network, x0, labels, alpha_bars):
    t, eps = torch.randint(len(alpha_bars), (len(x0),)), torch.randn_like(x0)
    alpha_bar = alpha_bars[t].view(-1, 1, 1, 1)
    x_t = alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps
    told = torch.where(torch.rand(len(x0)) < 0.1, 10, labels)
    return ((network(x_t, t, told) - x0) ** 2).mean()
```

</details>

### Exercise (build, core): stage 8, guidance

Your sampler asks for $\varepsilon$, and knows nothing of labels. Write the go-between. Guide the network's estimate of $x_0$ with
the strength $w$, where $w = 1$ is the plain answer with the label. Clip the result to $[-1, 1]$, since pixels do have a range. Then
return the $\varepsilon$ that goes with it.
"""


# %% tags=["exercise"]
def my_guided_eps(network, x, t, labels, w, alpha_bars):
    """ε, in the shape of the images x. t and labels have shape (n,)."""
    ...


guided_eps = check("digit_guidance", my_guided_eps)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Lesson 06's formula works on $x_0$ just as on $\varepsilon$. Lesson 04 turned one target into another.

</details>
<details><summary>Hint 2</summary>

Call the network twice, once with `torch.full_like(labels, 10)`. Start from that answer, and go $w$ times the way to
the other. After clipping, solve $x_t = \sqrt{\bar\alpha}\,x_0 + \sqrt{1-\bar\alpha}\,\varepsilon$ for $\varepsilon$.

</details>
<details><summary>Solution</summary>

```python
def my_guided_eps(network, x, t, labels, w, alpha_bars):
    plain = network(x, t, torch.full_like(labels, 10))
    x0 = (plain + w * (network(x, t, labels) - plain)).clamp(-1, 1)
    alpha_bar = alpha_bars[t].view(-1, 1, 1, 1)
    return (x - alpha_bar.sqrt() * x0) / (1 - alpha_bar).sqrt()
```

</details>

### The run

Your loop draws rows of whatever it is given, so we give it a column of indices, 0 to 59,999, and look the images up. An image costs far more
than a point, so we use only the first 32 of each batch. Your sampler works on vectors, so we hand it each image as a row of 784
pixels. The cell trains for two or three minutes.
"""


# %%
def whose_digit_stages():
    stages = {"U-Net": make_digit_network, "digit loss": digit_loss, "guidance": guided_eps}
    return ", ".join(f"{stage.whose} {name}" for name, stage in stages.items())


@resumable
def learn_digits(steps):
    network, alpha_bars, losses = make_digit_network(), make_alpha_bars(1000), []

    def batch_loss(numbers):
        may_stop()
        chosen = numbers[:32, 0]
        value = digit_loss(network, images[chosen], labels[chosen], alpha_bars)
        losses.append(value.item())
        if len(losses) % 500 == 0:
            print(f"step {len(losses):,} of {steps:,}: loss {sum(losses[-500:]) / 500:.4f}")
        return value

    return train(network, batch_loss, torch.arange(len(images))[:, None], steps).eval(), alpha_bars


print(whose_stages(), whose_digit_stages(), sep="\n")
digit_network, digit_bars = learn_digits(steps=3000)


# %% tags=["thumbnail"] slides=["Digits, from eight stages"]
def write(asked, w):
    def eps_of_rows(rows, t):
        x = rows.view(-1, 1, 28, 28)
        return guided_eps(digit_network, x, t, asked, w, digit_bars).flatten(1)

    return draw(eps_of_rows, digit_bars, len(asked), 784).view(-1, 1, 28, 28)


asked = torch.arange(10).repeat(30)
written = write(asked, w=2.5)
show.digits(written[:40], alt="Four rows of generated digits, 0 to 9, in sharp white on black.")

# %% [markdown]
r"""
### Measured: can they be read?

Those are the first 40 of 300, with none picked out. The classifier reads all 300. For sharpness we count grey pixels, which are
neither ink nor paper: real digits have a few, along their edges, and a blurred digit has many.
"""

# %%
contestants = {
    "samples": (written, asked),
    "real digits": tuple(part[:1000] for part in mnist("test")),
}
read = {name: (read_digits(x) == meant).float().mean() for name, (x, meant) in contestants.items()}
grey = {name: (x.abs() < 0.6).float().mean() for name, (x, _) in contestants.items()}
print("✓" if read["samples"] >= 0.95 else "✗ Aim for 95%:", end=" ")
print(f"{read['samples']:.1%} of the samples are read as the digit that was asked for")
show.table(
    ["", "read correctly", "grey pixels"],
    {name: [f"{read[name]:.1%}", f"{grey[name]:.1%}"] for name in contestants},
)

# %% [markdown]
r"""
### Predict, then drag

Your model has never been asked for $w = 0$ or $w = 6$. What will it draw at each?
"""


# %%
def try_out(digit, w):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)  # the same noise each time
        ten = write(torch.full((10,), digit), w)
    return show.digits(ten, alt=f"Ten samples of the digit {digit}, with guidance {w}.")


show.explore(
    try_out, digit=Dropdown(options=range(10), value=3), w=FloatSlider(2.5, max=6, step=0.5)
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

At 0 the label is ignored, and you get any digit, or a scrawl. At 6 the ten are bold and much alike. It is lesson 06's trade of
variety for accuracy, in a model that is yours from the first line to the last.

</details>

## What changed, and what stayed

Everything was rewritten, and it is the same model: a schedule, a target, a step, and two loops. From points to digits,
the schedule and both loops did not change by a line.

**My stages all pass, but the samples are poor. Why?** The checks test that each stage is *right*,
not that it is strong. Widen the network, let the learning rate fall, or take more sampling steps.

**Where next?** Swap a piece in your own code, as the course did. Try a cosine schedule that stops just short of 90°, or add fresh noise in the
step. Train for ten times as long, and see how little guidance you then need. Or compare settings in the [playground](playground.ipynb).

**Papers.** What you wrote is algorithm 1 of
[Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239), with the guidance of
[Ho & Salimans (2022)](https://arxiv.org/abs/2207.12598). Read
[Karras et al. (2022)](https://arxiv.org/abs/2206.00364) next: it takes diffusion apart into
independent pieces, and measures each.
"""
