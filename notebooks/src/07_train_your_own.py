# %% [markdown]
r"""
# 07 · Train your own

So far the network has been a box that someone else trained. Here is the same box before training,
beside the one that you have been using.
"""

# %% slides=["Before and after training"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import copy
import math

import torch
from IPython.display import clear_output, display
from ipywidgets import IntSlider
from torch import nn
from torch.nn import functional as F

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, experiment, resumable, stoppable
from diffusion_lib.data import mnist, one_of_each
from diffusion_lib.models.muon import Muon
from diffusion_lib.runtime.tensors import fingerprint
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, cosine
from diffusion_lib.show.unet_diagram import unet_diagram
from diffusion_lib.targets import X0, V
from diffusion_lib.training import denoising_loss, fit, linear_decay, noisy_batches
from diffusion_lib.unet import Conditioning, ResidualBlock, UNet

torch.manual_seed(0)
schedule, trained = cosine(), dl.load("v-cosine", device="cpu")


def as_model(network):
    """A network, with all that is needed to read its answers."""
    classes = tuple("0123456789")
    return dl.Model(network, schedule, V, (1, 28, 28), (-1, 1), classes, label_dropout=0.1)


def draw(model):
    draw_noise, denoiser = noise_source((10, 1, 28, 28), seed=0), model.denoiser(range(10))
    states = trajectory(denoiser, ddim(1), draw_noise(), schedule.levels(15), draw_noise)
    return final(states).nan_to_num()  # a ruined network answers NaN, which we show as grey


show.digits(
    {"untrained": draw(as_model(UNet())), "trained": draw(trained)},
    alt="An untrained network draws ten squares of noise. The trained one draws the digits 0 to 9.",
)

# %% [markdown]
r"""
In this lesson you open the box, build a small one, and take one from the first row to the second. You will
also learn to recognise a run that has gone wrong. **Two classes of about 60 minutes**, with a break marked.

## Part 1: inside the U-Net

The network gets three things, $x_t$, $t$ and a label, and must answer with an image. Each of its parts
solves one problem.

### How do you tell a network the time?

As one number, $t$ would be hard to use: 500 and 510 differ by 2%, and a network would need huge
weights to act on that. So we show it the hands of many clocks, $\sin(\omega t)$ and $\cos(\omega t)$.
A clock with the speed $\omega$ has turned through the angle $\omega t$, in radians. Here are three:

| | $\sin(0.1\,t)$, fast | $\sin(0.01\,t)$ | $\sin(0.001\,t)$, slow |
|---|---|---|---|
| $t = 500$ | −0.26 | −0.96 | 0.48 |
| $t = 510$ | 0.67 | −0.93 | 0.49 |
| $t = 814$ | −0.28 | 0.96 | 0.73 |

The fast hand tells 500 from 510, but by 814 it has come round to the same place. The slow hand
tells 500 from 814. We keep the cosine too, since a sine alone takes each value twice in a turn.

### Exercise (write, core): the clocks

Use `size // 2` clocks. The first has the speed 0.1 and the last 0.001, and each is slower than the one
before by the same *factor*. So `size = 6` gives the three in the table, a factor of 10 apart. With more clocks,
the two ends stay where they are, and the factor is smaller.
"""


# %% tags=["exercise"]
def my_sinusoids(t, size):
    """t has shape (batch,). Return (batch, size): all the sines, and then all the cosines."""
    ...


sinusoids = check("sinusoids", my_sinusoids)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

First the speeds. They are powers of 10, whose exponents run evenly from −1 to −3. Then you need a
table of angles, with a row for each $t$ and a column for each speed.

</details>
<details><summary>Hint 2</summary>

`torch.logspace(a, b, k)` gives `k` numbers from $10^a$ to $10^b$. A column times a row is a table, and
`t[:, None]` is a column. `torch.cat([left, right], 1)` sets two tables side by side.

</details>
<details><summary>Solution</summary>

```python
def my_sinusoids(t, size):
    angles = t[:, None] * torch.logspace(-1, -3, size // 2)
    return torch.cat([angles.sin(), angles.cos()], 1)
```

</details>
"""

# %% slides=["Telling a network the time"]
ts = torch.arange(0, 1000, 2)
print(f"drawn with {sinusoids.whose} clocks")
hands = sinusoids(ts, 64)
likeness = F.cosine_similarity(hands, hands[250:251])
show.figure(
    show.curves(
        ts,
        {"slow": hands[:, 26], "middling": hands[:, 17], "fast": hands[:, 8]},
        "t",
        "sin(ωt)",
        ylim=(-2, 1.1),
    ),
    show.curves(ts, {"likeness": likeness}, "t", "likeness to t = 500"),
    alt="Three sine waves of different speeds. Likeness to t = 500 peaks sharply there and falls off to both sides.",
)

# %% [markdown]
r"""
Those are 32 clocks, with a sine and a cosine each. The 64 numbers together are the **sinusoidal embedding** of $t$. On the right, the likeness of two embeddings (the
cosine of the angle between them) falls quickly at first, and then slowly.

A label has no order: 4 is no closer to 5 than to 9. So each label, and the null label, simply gets
a vector of its own to learn. That table of vectors is an `nn.Embedding`. Time and label are added into one
vector, the **condition**. In the library's code, `sinusoidal` is the function that you just wrote.
`F.silu` is
**SiLU**, the nonlinearity: a smooth version of $\max(0, h)$. (`vector` is for labels that are not classes. Here it is 0.)
"""

# %%
show.source(Conditioning)

# %% [markdown] slides=["FiLM"]
r"""
### How does a vector steer an image?

A *convolution* slides one small grid of weights, here 3 × 3, over the image. Inside the network the image has
many *channels*, each a map of where some feature is: an edge, a curve, a patch of noise. Which features matter
depends on $t$ and the label. So a linear layer turns the condition into two numbers for each channel, which act on
every pixel $h$ of that channel:

$$h \leftarrow h\cdot(1 + \text{scale}) + \text{shift}.$$

This is **FiLM**, *feature-wise linear modulation*: a volume knob on each feature. A scale of −1 mutes a
channel, 0 leaves it alone, and 1 doubles it.

### Exercise (write, core): FiLM
"""


# %% tags=["exercise"]
def my_film(h, scale, shift):
    """h has shape (batch, channels, rows, columns); scale and shift have (batch, channels)."""
    ...


film = check("film", my_film)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

With `h` of shape `(10, 32, 14, 14)`, `scale` has `(10, 32)`. PyTorch lines shapes up from the right.
Which axes would meet?

</details>
<details><summary>Hint 2</summary>

The shapes do not line up yet. `scale[:, :, None, None]` adds two axes of length 1, so that one number serves
every pixel of its channel.

</details>
<details><summary>Solution</summary>

```python
def my_film(h, scale, shift):
    return h * (1 + scale[:, :, None, None]) + shift[:, :, None, None]
```

</details>

FiLM sits in the middle of a **residual block**, which has two more ideas in it.

- **GroupNorm** rescales each group of 16 channels to mean 0 and variance 1, for each image on its own. BatchNorm
  would average over the batch, and so mix images at very different noise levels.
- The block returns `x +` its result, so it learns only a *correction*. Its last layer starts at zero, so a deep
  stack of blocks starts as harmless as none.

Here is the block, with the exercise's FiLM in it. We put it into the trained network, which should not notice.
"""


# %%
class MyBlock(ResidualBlock):  # it inherits the layers, and replaces what is done with them
    def forward(self, x, condition):
        h = self.conv1(F.silu(self.norm1(x)))
        scale, shift = self.film(condition).chunk(2, dim=1)  # the linear layer
        h = film(self.norm2(h), scale, shift)  # the exercise's function
        return x + self.conv2(F.silu(h))


def with_my_blocks(network):
    for block in network.modules():
        if isinstance(block, ResidualBlock):
            block.__class__ = MyBlock
    return network


rebuilt = as_model(with_my_blocks(copy.deepcopy(trained.network)))
film_gap = (draw(rebuilt) - draw(trained)).abs().max()
print(f"with {film.whose} FiLM, the largest difference in any pixel is {film_gap:.0e}")

# %% [markdown]
r"""
### How does one end of a stroke know about the other?

A 3 × 3 convolution sees only its neighbours, but whether a loop closes is a question about the
whole digit. The **U-Net** shrinks the image, thinks there, and grows it back. At 7 × 7, each place
stands for 4 × 4 pixels, so the same 3 × 3 grid spans 12 pixels.

To shrink, a convolution with *stride* 2 moves two pixels at a time, and so stops at half as many rows and
columns. To grow, a *transposed* convolution does the opposite: each place paints a small patch, and the
patches lie two pixels apart. Both can change the number of channels as they go.
"""

# %%
halve = nn.Conv2d(1, 16, kernel_size=4, stride=2, padding=1)  # from 1 channel to 16
double = nn.ConvTranspose2d(16, 1, kernel_size=4, stride=2, padding=1)  # from 16 to 1
ten = one_of_each()
print(f"{tuple(ten.shape)} → {tuple(halve(ten).shape)} → {tuple(double(halve(ten)).shape)}")

# %% [markdown]
r"""
Do each twice, with residual blocks between, and you have the U. Follow the arrows from the top left.
"""

# %% tags=["thumbnail"] slides=["One image's way through a U-Net"]
unet_diagram(narrow=16, wide=32)

# %% [markdown]
r"""
Shrinking loses fine detail, and the noise *is* fine detail. So a copy is kept on the way down, and added
back on the way up. That is the **skip**. The bottom of the U decides what to draw, and the skip remembers
exactly where things were.

### Exercise (build, core): a small U-Net

Build the network in the diagram, from these parts. It is trained at the end of the lesson.

| part | make it with | call it as |
|---|---|---|
| the condition: 64 numbers, for 10 classes | `Conditioning(10, 64)` | `conditioning(t, labels)` |
| a block | `ResidualBlock(channels, 64)` | `block(h, condition)` |
| halve, and double | the two layers above, with other numbers of channels | `layer(h)` |
"""


# %% tags=["exercise"]
class MyUNet(nn.Module):
    def __init__(self):
        super().__init__()
        ...

    def forward(self, x, t, labels):
        """x has shape (batch, 1, 28, 28), and so has the answer. t and labels have (batch,)."""
        ...


small_unet = check("small_unet", MyUNet)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

`__init__` makes eight parts: the conditioning, three blocks, and one layer for each slanting arrow. The
shapes at an arrow's two ends give its numbers of channels.

</details>
<details><summary>Hint 2</summary>

In `forward`, compute the condition once. Give the down block's result a name, since it is used twice:
it goes into `shrink`, and it is added to what comes out of `grow`.

</details>
<details><summary>Solution</summary>

```python
class MyUNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.conditioning = Conditioning(10, 64)
        self.stem, self.shrink = nn.Conv2d(1, 16, 4, 2, 1), nn.Conv2d(16, 32, 4, 2, 1)
        self.down, self.middle, self.up = (ResidualBlock(width, 64) for width in (16, 32, 16))
        self.grow = nn.ConvTranspose2d(32, 16, 4, 2, 1)
        self.head = nn.ConvTranspose2d(16, 1, 4, 2, 1)

    def forward(self, x, t, labels):
        condition = self.conditioning(t, labels)
        skip = self.down(self.stem(x), condition)
        bottom = self.middle(self.shrink(skip), condition)
        return self.head(self.up(skip + self.grow(bottom), condition))
```

</details>

The library's U-Net is the same U, written as two loops so that it can have any number of levels.
"""

# %%
show.source(UNet.forward, UNet.given)

# %% [markdown]
r"""
The first loop goes down, and keeps a list of skips. The second goes up, and uses them in reverse.
Read past `contiguous` and `autocast`, which are about speed and rounding. Four things are new.

- `position` is a learned vector for each place, since a convolution does not know where it is.
- It doubles in another way. `grow` makes four times the channels that it needs, and `pixel_shuffle` deals
  them out to a 2 × 2 patch.
- The lines after the comment are one more skip, at full size: each output pixel is an offset plus a slope
  times its own input pixel. `gate` adds two dials that the condition sets: one scales that answer, and the
  other lets some of the input straight through.
- `middle` holds an attention layer, which comes next.

### How can a place look at all the others?

At 7 × 7 there are only 49 places, few enough for each to consult all the others. That is
**attention**. Linear layers give each place three vectors: a *query* ("what am I looking for?"), a *key*
("what do I have?") and a *value* ("what will I tell you?"). Then each place does three things.

1. It takes the dot product of its query with every key. Say that there are three places, and these *matches* are 2, 0 and 0.
2. `softmax` turns the matches into shares: $e^2, e^0, e^0$, divided by their sum, are 0.787, 0.107 and 0.107.
3. It averages the values with those shares. If they are 10, 20 and 30, it gets 13.2: mostly what the best match told it.

### Exercise (find, core): an average that is not one

The function below does this for all places at once. Beneath it is a test: if every value is 5, then any
average of them is 5. It fails. Find the fault and mend it, then run both cells again.
"""


# %% tags=["exercise"]
def my_attention(queries, keys, values):
    """Each has shape (places, size), and so has the result."""
    matches = queries @ keys.T / queries.shape[1] ** 0.5  # the root keeps long vectors in check
    shares = matches.softmax(dim=0)
    return shares @ values


attention = check("mended_attention", my_attention)

# %%
some_queries, some_keys = 2 * torch.randn(2, 6, 4, generator=torch.Generator().manual_seed(0))
fives = my_attention(some_queries, some_keys, torch.full((6, 4), 5.0))[:, 0]
print("six averages of fives:", ", ".join(f"{five:.2f}" for five in fives))

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

`matches` is a square table. Is a row one query with all the keys, or one key with all the queries?

</details>
<details><summary>Hint 2</summary>

Print `shares.sum(0)` and `shares.sum(1)`. Which of them must be all ones, for `shares @ values` to be an average?

</details>
<details><summary>Solution</summary>

```python
def my_attention(queries, keys, values):
    matches = queries @ keys.T / queries.shape[1] ** 0.5
    shares = matches.softmax(dim=1)
    return shares @ values
```

Row $i$ holds place $i$'s matches, so each *row* must add up to 1, and the softmax runs along axis 1. The
table is square, so the wrong axis raises no error.

</details>

The library's layer does this a few times side by side, each on its own share of the channels. Those are its
*attention heads*, which have nothing to do with the `head` that ends a U-Net.
"""

# %% [markdown]
r"""
---
**Break.** If you come back later, choose Run All first.

---

## Part 2: what the parts are for

### Predict, then drag

A trained network relies on $t$. Below, the digits are always noised to $t = 500$, and we lie about
it. What will the estimate look like if we claim that there is hardly any noise? And if we claim
that there is nothing else?
"""

# %%
noisy = add_noise(ten, torch.randn(10, 1, 28, 28), schedule.level(500))


def lie(told):
    estimate = trained.denoiser(range(10))(noisy, schedule.level(told))
    return show.digits(
        {"noisy": noisy, "estimate": estimate.x0}, alt=f"Estimates when told t = {told}."
    )


show.explore(lie, told=IntSlider(500, min=0, max=999, description="told t"))

# %% [markdown]
r"""
<details><summary>Answer</summary>

Told a small $t$, it trusts its input and hands the noise back. Told a large one, it distrusts its
input and falls back on the average digit. Time is the dial between the two.

</details>

### Measured: what is each part for?

Take the trained network, set one layer's weights to zero, and sample from the same noise.
"""


# %% slides=["Silence one part of a trained network"]
def without(layer):
    network = copy.deepcopy(trained.network)
    for weight in network.get_submodule(layer).parameters():
        nn.init.zeros_(weight)
    return draw(as_model(network))


silenced = {
    "whole": draw(trained),
    "no time": without("conditioning.time"),
    "no label": without("conditioning.label"),
    "no bottom of the U": without("grow.0"),
}
show.digits(
    silenced,
    range(10),
    alt="The whole network draws 0 to 9. With no time they are speckled, with no label they are other digits, and with no bottom they are scraps.",
)

# %% [markdown]
r"""
Each cut does its own damage. Without the time, the network misjudges how much noise to remove, and leaves speckles. Without the label it
still draws strokes, but not the digit that was asked for. With only the skip, and nothing from the bottom of the U, the strokes do not add up to a digit.

That shows what this network *relies* on. To see what a network *needs*, we must knock the part out and
train again, so that the rest can make up for it. We did that for the time and for the skips, with the budget, seed and batches of
`v-cosine`. The results are **recorded**: 50 steps at $\eta = 1$, 500 digits, three sampling seeds.
"""

# %% slides=["Knock a part out, and train again (recorded)"]
knocked = experiment("knock-outs")
times = knocked["whole"]["t"]
worse = {
    name: knocked[name]["error"] / knocked["whole"]["error"] for name in ("no time", "no skips")
}
show.figure(
    show.curves(times, worse, "t", "loss ÷ the whole network's", floor=("whole", 1)),
    alt="Both knock-outs are a few per cent worse at most times. Near t = 0 the one without time is much worse, and the one without skips better.",
)

# %%
show.table(
    ["recorded", "Fréchet distance", "lowest", "highest", "accuracy"],
    {
        name: [f["distance"].mean(), f["distance"].min(), f["distance"].max(), f["accuracy"].mean()]
        for name, f in knocked.items()
    },
)

# %% [markdown] slides=["An average of the weights"]
r"""
Trained again, they lose less than you might expect: both knock-outs draw good digits, with a loss a few per cent
higher over most of the range.

**Without the time**, the network can read the noise level off the image, since 784 pixels are a
large sample of the noise. That is hardest when there is almost none, and there its loss is clearly
worse.

**Without the skips**, everything must pass through the bottom of the U. But this network is twice as wide as
yours, and its bottom holds 64 × 7 × 7 numbers, four for each pixel, so nothing *has* to be lost. At the lowest noise this network even
does better than the whole one. Skips matter more in a deep U-Net, whose bottom is far smaller than
the image.

Both have a somewhat larger distance, by about as much as the seeds differ, and each was trained
once. So on digits these parts are helpful, and not essential.

## Part 3: training

### An average of the weights

Every batch has other images, times and noise, so the weights jitter around where they should be.
The usual cure is to keep a second copy of the network that follows the first one slowly, and to
sample from that copy. After each step,

$$\text{average} \leftarrow d\cdot\text{average} + (1-d)\cdot\text{weight}.$$

This is an **exponential moving average**, or EMA. With a *decay* of $d = 0.95$, an average of 1.00 and a
weight of 1.20 give 1.01. It remembers about the last
$1/(1-d) = 20$ steps. Long runs use 0.999 or more.

### Exercise (write, core): the EMA update
"""


# %% tags=["exercise"]
def my_ema_update(average, weight, decay):
    """The new average of one tensor of weights."""
    ...


ema_update = check("ema_update", my_ema_update)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

It is a weighted mix of two tensors, whose weights add up to 1.

</details>
<details><summary>Hint 2</summary>

One line. With `decay = 1` the average must not move, and with 0 it must become the weight.

</details>
<details><summary>Solution</summary>

```python
def my_ema_update(average, weight, decay):
    return decay * average + (1 - decay) * weight
```

</details>

### The run

Everything else you have met: lesson 02's loop and loss, with the $v$ target, the cosine schedule
and label dropout. The one newcomer is the optimizer. **Muon** evens out the update of each weight
matrix, so that no direction is neglected; in runs this short it gets much further than Adam.

First the batches, and a function that shows how a run is going.
"""

# %%
images, labels = mnist()
batches = noisy_batches(images, schedule, 48, labels=labels, label_dropout=0.1)


def watch(losses, samples):
    curve = show.curves(range(1, len(losses) + 1), {"loss": losses}, "step", "loss", log="y")
    clear_output(wait=True)  # the new pictures replace the old
    display(
        show.figure(curve, alt="The loss falls steeply, and then hardly at all."),
        show.digits(samples, alt=f"Ten samples after {len(losses)} steps of training."),
    )


# %% [markdown]
r"""
The next cell trains, for about a minute. Stop it whenever you like with the ■ button. Run it again,
and it goes on from where it was. If you change `STEPS`, or solve an exercise above, it starts a new run.
"""

# %%
STEPS = 1000


@resumable
def train(steps):
    network = with_my_blocks(UNet(widths=(32, 64), depths=(1, 2)))
    average = copy.deepcopy(network).requires_grad_(False)
    optimizer = Muon({network: 1.0}, weight_decay=0.1)  # 1.0: at the full learning rate
    learning_rate = linear_decay(5e-3, steps)
    losses, previews = [], {}
    for loss in fit(
        network, denoising_loss(V), batches, optimizer, learning_rate, stoppable(steps)
    ):
        losses.append(float(loss))
        for slow, fast in zip(average.parameters(), network.parameters(), strict=True):
            slow.copy_(ema_update(slow, fast.detach(), 0.95))
        if len(losses) % math.ceil(steps / 10) == 0 or len(losses) == steps:
            previews[len(losses)] = draw(as_model(average))
            watch(losses, previews[len(losses)])
    return average, losses, previews


average, losses, previews = train(STEPS)
watch(losses, previews[STEPS])
print(f"trained to step {STEPS}, with {film.whose} FiLM and {ema_update.whose} EMA")

# %% slides=["Watch the samples, not the loss"]
show.scrubber(
    show.strip("samples, always from the same noise", previews.values()),
    captions=(
        f"step {step}, loss {torch.tensor(losses[:step][-20:]).mean():.3f}" for step in previews
    ),
    alt="Blots become strokes, and strokes become digits, as training goes on.",
)

# %% [markdown]
r"""
Most of the loss is gone before the samples look like anything. The rest of the run moves the loss a
little, and the samples a lot. So watch samples.

### Save it, and load it

A *checkpoint* must hold more than weights. Read as $\varepsilon$, or on another schedule, the same weights draw
rubbish; so the file records the target and the schedule too. The file's name ends in a
checksum of the weights, so one model never replaces another.
"""

# %%
mine = as_model(average)
path = f"my-digits-{fingerprint(*average.parameters())[:8]}.safetensors"
dl.save(mine, path)
reloaded = dl.load(path, device="cpu")
reload_gap = (draw(reloaded) - draw(mine)).abs().max()
print(f"{path}: {reloaded}\nlargest difference from before saving: {reload_gap:.0e}")

# %% [markdown]
r"""
You can now pick that file in the [playground](playground.ipynb).

### One healthy run, and three broken ones

Diffusion code rarely crashes when it is wrong. Here are four very short runs of your small U-Net.
Three of them have one of these faults:

- the learning rate is a hundred times too high;
- the pixels run from 0 to 1, not from −1 to 1;
- the network is trained to predict $x_0$, and its answer is read as $v$.

Which is which? The runs are shuffled, and named A to D.
"""


# %%
def short_run(steps, data=images, target=V, rate=5e-3):
    torch.manual_seed(0)  # all four start from the same weights
    small = small_unet()
    batches, muon = noisy_batches(data, schedule, 32, labels=labels), Muon({small: 1.0}, 0.1)
    learning_rate = linear_decay(rate, steps)
    run = fit(small, denoising_loss(target), batches, muon, learning_rate, stoppable(steps))
    return torch.stack(list(run)).nan_to_num(torch.inf), draw(as_model(small))


@resumable
def four_runs(steps):
    faults = [{}, {"rate": 0.5}, {"data": (images + 1) / 2}, {"target": X0}]
    shuffled = torch.randperm(4, generator=torch.Generator().manual_seed(23))
    return {name: short_run(steps, **faults[i]) for name, i in zip("ABCD", shuffled, strict=True)}


runs = four_runs(steps=250)
print(f"trained {small_unet.whose} small U-Net four times")

# %% slides=["Which run is healthy?"]
show.digits(
    {name: samples for name, (_, samples) in runs.items()},
    alt="Samples of four runs, of which only B gives white strokes on black.",
)


# %% slides=["The loss does not tell you"]
def in_tens(values):
    return torch.stack([ten.mean() for ten in values.split(10)])


curves = {name: in_tens(curve).clamp(max=10) for name, (curve, _) in runs.items()}
middles = in_tens(1.0 + torch.arange(len(runs["A"][0])))
show.figure(
    show.curves(middles, curves, "step", "loss, cut off at 10", log="y"),
    alt="Four loss curves. Only D's looks unhealthy, and B's is not the lowest.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

B is healthy, only unfinished. A was trained on the wrong target, C on pixels from 0 to 1 (its background
is grey), and D too fast.

Only D's fault shows in the loss. A and C learn what they were asked to perfectly well, and their
losses are even *lower* than B's. The loss checks training against itself; only samples check
training against sampling.

</details>

## What changed, and what stayed

No piece changed. You opened the **network**, built one, and added an average of its weights around the same loop.

**In large models.** Stable Diffusion 1 is a U-Net of 860 million weights, with sinusoids, residual blocks, skips and
attention, and it is sampled from its EMA. Its blocks take only a shift from the time; GLIDE's take a scale too,
as ours do. FLUX.1 has 12 billion weights and no U, but it keeps the sinusoids, the scale and the shift.

**Must it be a U-Net?** No. Any network with these three inputs and an output shaped like $x_t$ will
do. Lesson 02 used four linear layers, and many large models use only attention blocks.

**Is the EMA trained?** No gradient ever reaches it, and it never feeds back into training.

**How do I get a really good model?** Train for longer. Lesson 02's `quick` recipe takes minutes.
`diffusion-course train --recipe cpu --out my-course/better.safetensors` takes about an hour, and is how
`mnist` was made. Both add one trick: they draw $t$ mostly from the middle of the schedule, where
lesson 05 found that the digit is decided.

**Papers.** The U-Net: [Ronneberger, Fischer & Brox (2015)](https://arxiv.org/abs/1505.04597). FiLM:
[Perez et al. (2018)](https://arxiv.org/abs/1709.07871). GroupNorm:
[Wu & He (2018)](https://arxiv.org/abs/1803.08494). Attention and the sinusoids:
[Vaswani et al. (2017)](https://arxiv.org/abs/1706.03762). Denoising without being told $t$:
[Sun et al. (2025)](https://arxiv.org/abs/2502.13129).

**Next:** [08 · Scores and SDEs](08_score_and_sdes.ipynb). Many papers never mention $\varepsilon$
at all. What are they talking about?
"""
