# %% [markdown]
r"""
# 01 · Forward noise

In lesson 00 a network turned noise into a digit. To train such a network we need examples of the
way there, and we have only its two ends.
"""

# %% slides=["We have only the two ends"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from torch.nn import functional as F

from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import mnist, one_of_each, spiral
from diffusion_lib.schedules import add_noise, linear

torch.manual_seed(0)
digits = one_of_each()
show.digits(
    {"easy to make": torch.randn_like(digits), "what we want": digits},
    alt="A row of pure noise above a row of handwritten digits.",
)

# %% [markdown] slides=["* One forward step"]
r"""
Nobody knows how to get from the top row to the bottom one. But the other direction is easy: keep
adding noise. Every digit that we destroy this way leaves a trail of examples to learn from. This is
the **forward process**. It has no network, and nothing in it is learned.

By the end you will be able to take an image to any noise level in one line, and to read the symbols
$\beta$, $\alpha$, $\bar\alpha$ and SNR. **About 50 minutes**, and 10 more for the extra exercise.

## One step

An image is a point with 784 coordinates, and we cannot draw a cloud of those. So each idea starts
with points that have two. Think of each dot below as a two-pixel image, and of the spiral as the
images that look right.

We number the steps with $t$, the *time*, and write $x_t$ for the point after that step. One step shrinks every
coordinate a little, and adds a little noise:

$$x_t = \sqrt{1-\beta_t}\;x_{t-1} + \sqrt{\beta_t}\;z, \qquad z \sim \mathcal N(0, I).$$

$\mathcal N(0, I)$ means that each coordinate gets its own standard normal number, which is what
`torch.randn_like` draws. The small number $\beta_t$ is the *variance* that the step adds. With
$\beta_t = 0.01$, a coordinate at 2 shrinks to $\sqrt{0.99} \times 2 = 1.99$, and then moves at random by
about $\sqrt{0.01} = 0.1$.
"""


# %% slides=["One step, on points"]
def one_step(x, beta):
    return (1 - beta) ** 0.5 * x + beta**0.5 * torch.randn_like(x)


points = spiral().sample(1500)
show.figure(
    show.cloud(points, "the data"),
    show.cloud(one_step(points, 0.01), "one step, β = 0.01"),
    show.cloud(one_step(points, 0.1), "one step, β = 0.1"),
    alt="A spiral of points. A small step blurs it slightly; a larger one nearly erases it.",
)

# %% [markdown]
r"""
### Why shrink?

Two facts carry this whole lesson ([appendix A](A_probability.ipynb) demonstrates them). Multiplying
a random number by $c$ multiplies its variance by $c^2$. And when independent random numbers are
added, their variances add. So one step turns a variance $V$ into

$$(1-\beta)\,V + \beta.$$

That is a small move from $V$ towards 1, from above or from below: with $\beta = 0.1$, a variance of 4
becomes 3.7, one of 0 becomes 0.1, and one of 1 stays 1. Without the shrinking it would be
$V + \beta$, which grows for ever.
"""

# %% slides=["Why shrink?"]
shrunk, unshrunk = [points], [points]
for _ in range(200):
    shrunk.append(one_step(shrunk[-1], 0.02))
    unshrunk.append(unshrunk[-1] + 0.02**0.5 * torch.randn_like(points))

variances = {
    "with shrinking": [x.var() for x in shrunk],
    "without": [x.var() for x in unshrunk],
}
show.figure(
    show.curves(range(201), variances, "steps of β = 0.02", "variance", ylim=(0, 6.5)),
    alt="With shrinking the variance settles at 1. Without it, it climbs in a straight line.",
)

# %% [markdown]
r"""
With shrinking, *any* data ends up as $\mathcal N(0, I)$. That matters: generation will start at that
end, so we must be able to draw from it without knowing the data.

## The chain

Now take $T = 1000$ steps. The list of their $\beta$s is the **schedule**, the first of our four
pieces. The classic one rises in a straight line from 0.0001 to 0.02, so it is called *linear*.

### Exercise (build, core): the chain

Take the points through steps $0, 1, \dots, t$. Each step has its own $\beta$, and starts where the
last one ended. The result is random, so the check sends thousands of points through your chain and
looks at where they land.
"""


# %% tags=["exercise"]
def my_chain(x, betas, t):
    """x after steps 0, 1, …, t. `betas` holds every step's β, and t is a whole number."""
    ...


chain = check("chain", my_chain)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

You have `one_step` already. How many times must it run for $t = 0$? For $t = 2$?

</details>
<details><summary>Hint 2</summary>

Loop over the first `t + 1` entries of `betas`, and each time replace `x` by the step's result.

</details>
<details><summary>Solution</summary>

```python
def my_chain(x, betas, t):
    for beta in betas[: t + 1]:
        x = one_step(x, beta)
    return x
```

</details>
"""

# %% slides=["The chain"]
betas = torch.linspace(1e-4, 0.02, 1000)
print(f"made by {chain.whose} chain")
show.figure(
    *(show.cloud(chain(points, betas, t), f"t = {t}") for t in (0, 40, 150, 999)),
    alt="The spiral is sharp at t = 0, blurred at 40, gone at 150 and a round cloud at 999.",
)

# %% [markdown] slides=["Two steps are one step", "The variances add", "* The jump"]
r"""
## The jump

Training will need millions of noisy images, and hundreds of steps for each would be slow. We can
skip them.

Try it with numbers first. Take two steps, with $\beta = 0.1$ and then $0.2$, and keep track of how much of
the starting point is left, and of how much noise has gathered:

| after | the start is multiplied by | the noise has variance |
|---|---|---|
| one step | $\sqrt{0.9}$ | $0.1$ |
| two steps | $\sqrt{0.8}\,\sqrt{0.9} = \sqrt{0.72}$ | $0.8 \times 0.1 + 0.2 = 0.28$ |

The second step shrinks the first one's noise too, and then adds its own. And $0.72 + 0.28 = 1$, so the
last row is just what *one* step with $\beta = 0.28$ would do.

That is no accident. Write $\alpha_t = 1-\beta_t$, and put one step inside the next:

$$\begin{aligned}
x_t &= \sqrt{\alpha_t}\,\big(\sqrt{\alpha_{t-1}}\,x_{t-2} + \sqrt{1-\alpha_{t-1}}\,z_1\big) + \sqrt{1-\alpha_t}\,z_2 \\
    &= \sqrt{\alpha_t\alpha_{t-1}}\;x_{t-2} + \underbrace{\sqrt{\alpha_t(1-\alpha_{t-1})}\,z_1 + \sqrt{1-\alpha_t}\,z_2}_{\text{two independent Gaussians}}.
\end{aligned}$$

A sum of independent Gaussians is one Gaussian, and the variances add:

$$\alpha_t(1-\alpha_{t-1}) + (1-\alpha_t) = 1-\alpha_t\alpha_{t-1}.$$

So two steps look just like one step whose $\alpha$ is the product of theirs. Then so do three, and
so do all of them. Call the whole product $\bar\alpha_t$, "alpha bar":

$$\bar\alpha_t = \alpha_0\,\alpha_1\cdots\alpha_t, \qquad
\boxed{\,x_t = \sqrt{\bar\alpha_t}\;x_0 + \sqrt{1-\bar\alpha_t}\;\varepsilon\,}, \qquad \varepsilon \sim \mathcal N(0, I).$$

Here $x_0$ is the clean data, as it was before any step. (That is just its name in the papers. We count
steps from 0, so "$x_t$ at $t = 0$" has had one tiny step already.) Everything else in the course is
built on the boxed line: **a noisy image is a weighted mix of the clean image and one sample of noise.**

### Exercise (write, core): the jump

Write the boxed formula. Step $t$ itself is part of the product.
"""


# %% tags=["exercise"]
def my_jump(x0, eps, betas, t):
    """x_t, from clean data x0, noise eps of the same shape, all the betas, and a whole number t."""
    ...


jump = check("jump", my_jump)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

First find the one number $\bar\alpha_t$. For `betas = [0.1, 0.2, 0.3]` and $t = 1$ it is
$0.9 \times 0.8 = 0.72$.

</details>
<details><summary>Hint 2</summary>

`1 - betas` holds every $\alpha$, and `.cumprod(0)` gives the running products of a tensor. Take
entry `t` of those. Both weights need a square root.

</details>
<details><summary>Solution</summary>

```python
def my_jump(x0, eps, betas, t):
    alpha_bar = (1 - betas).cumprod(0)[t]
    return alpha_bar.sqrt() * x0 + (1 - alpha_bar).sqrt() * eps
```

</details>

### Measured: the chain and the jump agree

They use different random numbers, so they never give the same point. The claim is that they give
the same *distribution*. Take a hard case, 50,000 one-pixel images that are all −2 or 2, and send
them to $t = 300$, where $\bar\alpha = 0.394$, both ways.
"""

# %% slides=["The chain and the jump agree"]
two_values = torch.tensor([-2.0, 2.0]).repeat(25_000)
by_chain = chain(two_values, betas, 300)
by_jump = jump(two_values, torch.randn_like(two_values), betas, 300)

show.figure(
    show.histogram(
        {"301 steps": by_chain, f"{jump.whose} jump": by_jump},
        "value at t = 300",
        reach=4,
        top=0.36,
    ),
    alt="Two histograms, each with two humps, lie on top of each other.",
)

# %%
alpha_bar_300 = 0.394
started_at_2 = {
    "301 steps": (by_chain[1::2].mean(), by_chain[1::2].std()),
    "one jump": (by_jump[1::2].mean(), by_jump[1::2].std()),
    "the formula": (2 * alpha_bar_300**0.5, (1 - alpha_bar_300) ** 0.5),
}
show.table(["points that started at 2", "mean", "standard deviation"], started_at_2)

# %% [markdown]
r"""
They agree to within the error of a sample this size. We will not run the chain forwards again.

## Signal and noise

The library keeps the two weights together in a **level**, which `schedule.level(t)` gives you. `level.t` is
its time, `level.signal` is $\sqrt{\bar\alpha_t}$
and `level.noise` is $\sqrt{1-\bar\alpha_t}$. Given a tensor of times, these are tensors of the same shape. With them, the jump is one line.
"""

# %%
show.source(add_noise)

# %% [markdown] slides=["* Signal-to-noise ratio"]
r"""
One number sums up a level. The **signal-to-noise ratio** is the ratio of the squared weights:

$$\mathrm{SNR}_t = \frac{\bar\alpha_t}{1-\bar\alpha_t}.$$

At $\bar\alpha = 0.8$ it is 4: the signal has four times the noise's share. At $\bar\alpha = 0.5$ it is 1.
"""

# %% slides=["The linear schedule"]
schedule = linear()
every = schedule.level(torch.arange(1000))
show.figure(
    show.curves(every.t, {"β": schedule.betas}, "t", "β, one step's variance"),
    show.curves(every.t, {"signal": every.signal, "noise": every.noise}, "t", "weight"),
    show.curves(every.t, {"SNR": every.snr}, "t", "SNR", log="y", floor=("equal parts", 1)),
    alt="Beta rises in a line. Signal falls and noise rises, crossing near t = 260, where SNR is 1.",
)

# %% [markdown]
r"""
No step replaces more than 2% of the variance, but the steps compound. Signal and noise are equal at about
$t = 260$, and by the end the SNR has fallen from 10,000 to 0.00004.

### Exercise (find, core): a spoilt batch

Training takes a batch of images and gives **each image its own $t$**. The function below is meant
to do that. It raises no error, and its formula is right. But look at the picture beneath it: the first
digit should be clean, and the last pure noise. Find the fault, and mend it for a batch of any size.
Then run both cells again.
"""


# %% tags=["exercise"]
def my_noisy_batch(x0, eps, schedule, t):
    """x0 and eps have shape (images, 1, height, width). t holds one time for each image."""
    level = schedule.level(t)
    return level.signal * x0 + level.noise * eps


noisy_batch = check("noisy_batch", my_noisy_batch)

# %%
batch, batch_t = mnist("test")[0][:28], torch.arange(28) * 37
noised_batch = my_noisy_batch(batch, torch.randn_like(batch), schedule, batch_t)
show.digits(
    {"clean": batch[::3], "noised": noised_batch[::3]},
    [f"t = {t}" for t in batch_t[::3]],
    alt="Ten of the batch's 28 digits. Until the fault is mended, each is clean at its left edge "
    "and pure noise at its right, whatever its t.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The noise does rise, but along what? Print the shapes of `level.signal` and `x0`.

</details>
<details><summary>Hint 2</summary>

To multiply two tensors, PyTorch lines their shapes up from the *right*, and repeats any axis of
length 1. Which axis of `x0` do the 28 values of `level.signal` meet? Which should they meet?

</details>
<details><summary>Solution</summary>

```python
def my_noisy_batch(x0, eps, schedule, t):
    level = schedule.level(t.view(-1, 1, 1, 1))
    return level.signal * x0 + level.noise * eps
```

Shape `(28,)` met the last axis of `(28, 1, 28, 28)`, so each *column of pixels* had its own $t$.
Shape `(28, 1, 1, 1)` meets the first axis. With 64 images you would have had an error; this fault
is silent whenever two sizes happen to agree.

</details>

### Predict, then drag

At which $t$ will you no longer be able to read the digits: 100, 400 or 800? The spiral was gone by
$t = 150$. Is there any reason for digits to last longer?
"""

# %% slides=["When can you no longer read the digits?"]
times = [0, 10, 25, 50, 75, *range(100, 500, 50), *range(500, 1000, 100), 999]
digit_noise, point_noise = torch.randn_like(digits[1:]), torch.randn_like(points)
noisy_digits = [jump(digits[1:], digit_noise, betas, t) for t in times]

show.scrubber(
    show.strip("digits", noisy_digits, columns=3),
    show.film(
        "their pixels",
        (show.histogram({"pixels": x}, "pixel value", top=1.2, normal=True) for x in noisy_digits),
    ),
    show.film("spiral", (show.cloud(jump(points, point_noise, betas, t)) for t in times)),
    captions=(f"t = {t}, SNR = {every.snr[t]:.3g}, made by {jump.whose} jump" for t in times),
    alt="Digits, a histogram of their pixels and a spiral all turn into Gaussian noise as t grows.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

The digits fade at around $t = 400$, where there is already more noise than signal. The spiral has
lost its arms by $t = 150$. A stroke lasts because it is made of many pixels that agree, and your eye
averages their noise away. A point has only two coordinates, so there is nothing to average.

The histogram starts as a spike at −1, the black background, and ends on the bell curve. Notice how
little happens in the last third of the slider. Lesson 05 comes back to that.

</details>

### Exercise (find, extra): what averaging buys

Put a number on that. A patch of $n$ pixels all have the same clean value, and each has its own noise, at
the level $\bar\alpha$. Take their mean. Up to a constant factor, it looks like *one* pixel at some cleaner
level. Derive that level's $\bar\alpha$.
"""


# %% tags=["exercise"]
def my_averaged(alpha_bar, n):
    """The ᾱ of one pixel that is as clear as the mean of n. alpha_bar is a tensor."""
    ...


averaged = check("averaged", my_averaged)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

A constant factor does not change the SNR, so find the SNR of the mean. What does averaging do to the
signal? And to the variance of the noise?

</details>
<details><summary>Hint 2</summary>

Use the two facts under "Why shrink?": add $n$ independent noises, then multiply by $1/n$. Last, solve
$\mathrm{SNR} = \bar\alpha/(1-\bar\alpha)$ for $\bar\alpha$.

</details>
<details><summary>Solution</summary>

```python
def my_averaged(alpha_bar, n):
    snr = n * alpha_bar / (1 - alpha_bar)
    return snr / (1 + snr)
```

The signal stays. The noises add up to a variance of $n(1-\bar\alpha)$, and dividing by $n$ divides that by
$n^2$. So the SNR is $n$ times as large. A patch of 16 pixels at $t = 400$ is as clear as one pixel at about
$t = 150$. It is also why large pictures need more noise than small ones to hide what they show.

</details>

### Measured: fine detail drowns first

If averaging is what saves a stroke, then large shapes should outlive small ones. Split each image
into three layers that add up to it: the averages of 4×4 blocks, what 2×2 blocks add to that, and
the rest.
"""


# %% tags=["thumbnail"] slides=["Three layers of a digit"]
def layers(x):
    by_4, by_2 = (F.interpolate(F.avg_pool2d(x, size), scale_factor=size) for size in (4, 2))
    return {"coarse": by_4, "medium": by_2 - by_4, "fine": x - by_2}


three = digits[3:4]
three_noise = torch.randn_like(three)
fading = torch.cat([jump(three, three_noise, betas, t) for t in (0, 25, 50, 100, 200, 300, 400)])
show.digits(
    {"whole": fading, **layers(fading)},
    ["t = 0", 25, 50, 100, 200, 300, 400],
    alt="A 3 and its three layers as noise grows. The fine layer is lost first, the coarse last.",
)

# %% [markdown]
r"""
For 1,000 digits, we now ask how well each noisy layer still correlates with its clean self.
"""


# %% slides=["Fine detail drowns first"]
def correlation(a, b):
    a, b = a - a.mean(0), b - b.mean(0)  # what all digits share tells us nothing
    return (a * b).sum() / (a.norm() * b.norm())


many = mnist("test")[0][:1000]
clean_layers, grid = layers(many), range(0, 1000, 20)
surviving = {name: [] for name in clean_layers}
for t in grid:
    for name, layer in layers(jump(many, torch.randn_like(many), betas, t)).items():
        surviving[name].append(correlation(layer, clean_layers[name]))

half_lost = {
    name: next(t for t, r in zip(grid, rs, strict=True) if r < 0.5)
    for name, rs in surviving.items()
}
print("the correlation is below one half from t =", half_lost)
show.figure(
    show.curves(grid, surviving, "t", "correlation with the clean layer"),
    alt="Three falling curves: the fine layer falls first, then the medium, then the coarse.",
)

# %% [markdown]
r"""
The coarse layer lasts more than twice as long as the fine one. Run the film backwards and you have
the order in which a diffusion model works: it settles the overall shape first and the edges last,
as you saw in lesson 00.

## What you have now

One piece of four, the **schedule**, and one formula:
$x_t = \sqrt{\bar\alpha_t}\,x_0 + \sqrt{1-\bar\alpha_t}\,\varepsilon$.

**Is $\varepsilon$ one step's noise, or all of it?** All of it: every $z$ so far, merged and scaled
to variance 1. The latest step's $z$ is a small part of it.

**Why all the square roots?** $\beta$ and $\bar\alpha$ are shares of the variance. To scale a
variance by $c$, you scale the number by $\sqrt c$.

**Are noisy pixels kept within −1 and 1?** No. The pictures show anything beyond as pure black or
white, but the numbers are never clipped.

**Do large models do this too?** Yes. Stable Diffusion 1 is trained with this very jump, over 1,000 steps.
Its $\beta$s are a little different, and it noises a compressed form of the picture.

**Papers.** The forward process is from [Sohl-Dickstein et al. (2015)](https://arxiv.org/abs/1503.03585).
The linear schedule and the notation are from [Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239),
where the jump is equation 4.

**Next:** [02 · DDPM](02_ddpm.ipynb), in which a network learns the way back.
"""
