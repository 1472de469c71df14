# %% [markdown]
r"""
# 10 · Flow matching: a straight path

Lesson 04 showed that our noising is a quarter turn from the data to the noise. Why turn? The
shortest way is a line.
"""

# %% slides=["Why turn?"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import SelectionSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded, resumable, stoppable
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import network_denoiser
from diffusion_lib.mlp import MLP
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, cosine, flow
from diffusion_lib.targets import Estimate, Target
from diffusion_lib.training import Batch, denoising_loss, fit, linear_decay, noisy_batches

torch.manual_seed(0)
mixture, schedules = five_modes(), {"cosine": cosine(), "flow": flow()}
data, starts = mixture.sample(50_000), torch.randn(3000, 2)
shown = data[:1200]
five_starts = torch.tensor([[-2.2, -0.2], [-1.6, 1.1], [1.3, 1.9], [1.8, -0.9], [-0.2, -2.1]])


def pairs(schedule, title):
    xs = [add_noise(mixture.means, five_starts, level) for level in schedule.levels(50)]
    return show.paths(torch.stack(xs), title, behind=shown)


show.figure(
    pairs(schedules["cosine"], "the turn"),
    pairs(schedules["flow"], "the line"),
    alt="Five noise points, drawn hollow, are joined to five data points: on the left by arcs, and on the right by straight lines that cross.",
)

# %% [markdown] slides=["* The straight path"]
r"""
Each path joins a noise (hollow) to a data point (filled). Training on the lines is called **flow matching**, or *rectified flow*, and many recent image
generators use it. It is often presented as a rival to diffusion. In this lesson you build it from a
new **schedule** and a new **target**, measure what is really different, and make one shape that you
draw flow into another. **About 50 minutes**, and 10 more for the extra exercise.

## The path and its velocity

Let $u$ go from 0 at the data to 1 at the noise, and mix in plain proportion:

$$x = (1-u)\;x_0 + u\;\varepsilon.$$

It is still signal × data + noise × $\varepsilon$, so it is still a level. But now the two weights
add up to 1, and their squares do not. The variance is not preserved: for data of variance 1 it dips
to ½ in the middle. So on this path, think `level.signal` and `level.noise`: formulas with
$1-\bar\alpha$ in them do not hold. The network is still told a whole number $t$, with $u = (t+1)/1000$. The library
calls this schedule `flow()`.

The new target is the velocity along the line, $dx/du$, just as $v$ was the velocity of the turn.

### Exercise (write, core): the flow target
"""


# %% tags=["exercise"]
def my_flow_pair(x0, eps, u):
    """The pair (x, velocity): what the network is shown, and what it should answer."""
    ...


flow_pair = check("flow_pair", my_flow_pair)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Differentiate the line with respect to $u$.

</details>
<details><summary>Hint 2</summary>

The slope of $1-u$ is $-1$, and that of $u$ is 1. No $u$ is left in the velocity.

</details>
<details><summary>Solution</summary>

```python
def my_flow_pair(x0, eps, u):
    return (1 - u) * x0 + u * eps, eps - x0
```

</details>

### Exercise (find, core): its conversions

Our steps want $\hat x_0$ and $\hat\varepsilon$. You are at $x$, at time $u$, and you know your
velocity. Where were you at $u = 0$, and where will you be at $u = 1$? Your answer should need no
division.
"""


# %% tags=["exercise"]
def my_from_flow(velocity, x, u):
    """The pair (x0, eps)."""
    ...


from_flow = check("from_flow", my_from_flow)

# %% [markdown] slides=["* The flow target"]
r"""
<details><summary>Hint 1</summary>

Distance is velocity times time.

</details>
<details><summary>Hint 2</summary>

The data lies a time $u$ behind you, and the noise $1-u$ ahead.

</details>
<details><summary>Solution</summary>

```python
def my_from_flow(velocity, x, u):
    return x - u * velocity, x + (1 - u) * velocity
```

$$\text{velocity} = \varepsilon - x_0, \qquad x_0 = x - u\cdot\text{velocity}, \qquad \varepsilon = x + (1-u)\cdot\text{velocity}.$$

</details>

Like $v$, it never divides, so it is safe at pure noise. A `Target` is just your two functions:
`truth` gives the right answer in training, and `estimate` reads an answer. On this path,
`level.noise` is $u$. Lesson 02's loop trains on it unchanged.
"""

# %%
my_flow = Target(
    "flow",
    truth=lambda x0, eps, level: flow_pair(x0, eps, level.noise)[1],
    estimate=lambda velocity, x, level: Estimate(*from_flow(velocity, x, level.noise)),
)


@resumable
def train(steps):
    network, batches = MLP(), noisy_batches(data, flow(), size=256)
    optimizer, learning_rate = torch.optim.Adam(network.parameters()), linear_decay(1e-2, steps)
    loss = denoising_loss(my_flow)
    losses = list(fit(network, loss, batches, optimizer, learning_rate, stoppable(steps)))
    return network, torch.stack(losses)


network, losses = train(steps=2500)
print(f"trained on {flow_pair.whose} target; the loss ends near {losses[-100:].mean():.2f}")

# %% [markdown] slides=["Follow the velocity"]
r"""
To sample, start at $u = 1$ and follow the velocity backwards. To get from $u$ to a smaller $u'$, act as if the velocity
stayed the same, and add time × velocity. That is lesson 09's Euler's method, with $u$ as the clock:

$$x' = x + (u' - u)\,(\hat\varepsilon - \hat x_0).$$

### Predict, then drag

The network has seen nothing but straight lines. Will its samples travel in straight lines? If they
do, one step is enough. We follow five of them. The middle plot shows their height from noise, on the left, to data. There
a straight path at a steady speed would be a straight line.
"""


# %% tags=["thumbnail"] slides=["Will the samples travel in straight lines?"]
def euler(now, to, previous, draw_noise):
    return now.x + (to.noise - now.level.noise) * (now.estimate.eps - now.estimate.x0)


def run(denoiser, step, x, levels):
    return trajectory(denoiser, step, x, levels, noise_source(x.shape, seed=0))


def route(denoiser, step, x, levels):
    return torch.stack([state.x for state in run(denoiser, step, x, levels)])


learned, step_counts = network_denoiser(network, my_flow), [1, 2, 3, 5, 10, 50]
routes = {steps: route(learned, euler, starts, flow().levels(steps)) for steps in step_counts}
five_routes = [route(learned, euler, five_starts, flow().levels(steps)) for steps in step_counts]


def heights(xs):
    each = {f"_{i}": xs[:, i, 1] for i in range(5)}  # a name with _ stays out of the legend
    done, mean = torch.linspace(0, 1, len(xs)), ("mean of the data", data[:, 1].mean())
    return show.curves(
        done, each, "progress, $1-u$", "second coordinate", floor=mean, ylim=(-2.5, 3.3)
    )


show.scrubber(
    show.film("five paths", (show.paths(xs, behind=shown) for xs in five_routes)),
    show.film("their heights", map(heights, five_routes)),
    show.film("samples", (show.cloud(xs[-1, :800], behind=shown) for xs in routes.values())),
    captions=(f"steps: {steps}, with {from_flow.whose} conversions" for steps in step_counts),
    alt="In one step every path runs to the centre. With more steps the paths head inwards, turn, and go out to the clusters.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

No. One step sends every point to the mean of the data, as in lesson 02. The training lines *cross*,
and where they cross, the MSE learns their average velocity. So a sample first heads for the middle,
and turns to a mode only as the doubt shrinks.

</details>

### Measured: how straight are the paths?

Divide the distance between a path's ends by its length. A straight path scores 1. We use the exact
denoiser for points, and for digits two networks with the same budget: `v-cosine`, and `flow`, which
differs from it only in target and schedule.
"""

# %% slides=["How straight are the paths?"]
models = {"cosine": dl.load("v-cosine"), "flow": dl.load("flow")}
digit_starts = torch.randn(20, 1, 28, 28)
each_digit = {name: model.denoiser(torch.arange(20) % 10) for name, model in models.items()}


def straightness(xs):
    xs = xs.flatten(2)
    return ((xs[-1] - xs[0]).norm(dim=1) / xs.diff(dim=0).norm(dim=2).sum(0)).mean()


point_routes = {
    n: route(mixture.denoiser, ddim(), starts, s.levels(200)) for n, s in schedules.items()
}
digit_routes = {
    n: route(each_digit[n], ddim(), digit_starts, s.levels(50)) for n, s in schedules.items()
}
straight = {n: [straightness(point_routes[n]), straightness(digit_routes[n])] for n in schedules}
show.table(["straightness", "points", "digits"], straight)

# %% [markdown] slides=["", "Its Euler step is DDIM"]
r"""
It depends on the data. Digits hardly vary in most directions: the border, for one, is always black.
There the noise simply fades, along a line for the flow and along an arc for cosine, so the flow's
paths are the straighter. Our points vary in both of their directions. Their flow paths go in and
come out again, and are *less* straight than cosine's. And even the flow's 0.98 on digits is not straight enough
for one step: the digit is decided in the small part that bends.

## How new is it?

We just used DDIM on the flow model. What does that mean, on a path where $\sqrt{1-\bar\alpha}$ is not
the noise's weight? Look again at lesson 03's step with $\eta = 0$:

$$x' = \sqrt{\bar\alpha'}\;\hat x_0 + \sqrt{1-\bar\alpha'}\;\hat\varepsilon.$$

Those two square roots are just the signal and the noise weights of the level that we are going to.
The step says: *split $x$ into $\hat x_0$ and $\hat\varepsilon$, and mix them again with the new
level's weights*. That makes sense on any path, and it is how the library writes DDIM:
`to.signal * x0 + to.noise * eps`. On the line, the new weights are $1-u'$ and $u'$.

Try it with numbers. Say that $\hat x_0 = 2$ and $\hat\varepsilon = -1$ at $u = 0.6$, so that
$x = 0.4 \times 2 + 0.6 \times (-1) = 0.2$. We go to $u' = 0.5$.

| step | does | gives |
|---|---|---|
| DDIM | mixes again | $0.5 \times 2 + 0.5 \times (-1) = 0.5$ |
| Euler | follows the velocity, $-3$, for a time $-0.1$ | $0.2 + 0.3 = 0.5$ |

They always agree. Put $x = (1-u)\,\hat x_0 + u\,\hat\varepsilon$ into the Euler step, and the $u$ cancels:

$$x' = (1-u)\,\hat x_0 + u\,\hat\varepsilon + (u'-u)(\hat\varepsilon - \hat x_0) = (1-u')\,\hat x_0 + u'\,\hat\varepsilon.$$

### Measured: its Euler step is DDIM

As in lesson 03, we compare the two on the CPU, which rounds less than a GPU may.
"""

# %%
on_cpu = dl.load("flow", device="cpu").denoiser(torch.arange(20) % 10)
by_step = {
    name: final(run(on_cpu, step, digit_starts, flow().levels(20)))
    for name, step in {"Euler": euler, "DDIM": ddim()}.items()
}
euler_gap = (by_step["Euler"] - by_step["DDIM"]).abs().max()
end_gap = (point_routes["flow"][-1] - point_routes["cosine"][-1]).norm(dim=1).median()
print(f"digits, Euler against DDIM: largest difference {euler_gap:.0e}")
print(f"points, line against turn: the ends are typically {end_gap:.3f} apart")

# %% [markdown]
r"""
The second number says more. A point on the line is a point on the turn with the same SNR, only
scaled: halfway, the line's weights are both 0.5, and the turn's both 0.71. A known scale tells a denoiser nothing new, so at $\eta = 0$, with
enough steps, both schedules carry each noise to the *same* sample. Even our two networks, trained separately, agree on much of the handwriting:
"""


# %% slides=["The same noise, much the same handwriting"]
def side_by_side(steps):
    rows = {
        name: show.record(
            run(model.denoiser(range(10)), ddim(), digit_starts[:10], model.schedule.levels(steps))
        )[-1].x
        for name, model in models.items()
    }
    return show.digits(
        rows,
        alt=f"The cosine and flow models draw similar digits from the same noise in {steps} steps.",
    )


show.explore(side_by_side, steps=SelectionSlider(options=[1, 2, 3, 4, 6, 10, 20, 50], value=20))

# %% [markdown]
r"""
What does differ is which noise levels get the steps, and how much each counts in the loss. Here is
the outcome, **recorded** as in lesson 05: 50 steps at $\eta = 1$, 500 digits, three sampling seeds.
(Fresh noise works on the line too: the step swaps a share of $\hat\varepsilon$ for it before mixing, and the two SNRs set that share.)
"""

# %%
show.scores(recorded("flow"), recorded("real"))

# %% [markdown]
r"""
The two cannot be told apart.

## From any shape to any other

So far the flow has only been diffusion in other words. Here is what it adds. Look back at the line
and its velocity: nowhere did we use that $\varepsilon$ is Gaussian. Any two sets of points can be joined by
lines, and the MSE will learn their average velocity.

### Exercise (build, extra): a flow between two shapes

We want samples that set out from the points `start`, and arrive on the points `end`. The loss, the
network and both loops can stay as they are. Only the batches must change: work out how. Each shape is
a tensor `(n, 2)`, and their n may differ. Draw the two ends of each line independently. Each line also
needs its own level: `flow().level(t)` makes them from a column `t` of whole numbers, of shape `(size, 1)`.
"""


# %% tags=["exercise"]
def my_shape_batch(start, end, size) -> Batch:
    """A random Batch(x0, labels, eps, level) of `size` examples, as in lesson 02. Labels are 0."""
    ...


shape_batch = check("shape_batch", my_shape_batch)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Sampling starts at $u = 1$. Which part of the batch is $x$ equal to there? And at $u = 0$?

</details>
<details><summary>Hint 2</summary>

`points[torch.randint(len(points), (size,))]` draws rows. `torch.randint` also draws the times, below 1,000.
The labels are whole numbers too, of shape `(size,)`.

</details>
<details><summary>Solution</summary>

```python
def my_shape_batch(start, end, size):
    x0 = end[torch.randint(len(end), (size,))]
    eps = start[torch.randint(len(start), (size,))]  # in place of the noise
    level = schedules["flow"].level(torch.randint(1000, (size, 1)))
    return Batch(x0, torch.zeros(size, dtype=torch.long), eps, level)
```

</details>

### Predict, then draw

Draw both ends: press **Clear** beside a pad, and draw on it. A second after you lift the pen, a new
network starts to learn the flow. Halfway along, will the points look like both shapes at once, or like
neither? And can a flow spread a single dot over a whole shape?
"""


# %% slides=["From one drawing to another"]
def learn_flow(start, end, steps=1200):
    """Six times during the training: the steps so far, and the route of 1,000 points of `start`."""
    torch.manual_seed(0)
    network = MLP(width=64, octaves=4)
    optimizer = torch.optim.Adam(network.parameters(), fused=True)  # the same Adam, but faster
    learning_rate = linear_decay(2e-2, steps)
    denoiser, loss = network_denoiser(network, my_flow), denoising_loss(my_flow)
    training = fit(
        network,
        loss,
        lambda _: shape_batch(start, end, 512),
        optimizer,
        learning_rate,
        range(steps),
    )
    for done, _ in enumerate(training, 1):
        if done % (steps // 6) == 0:
            yield done, route(denoiser, euler, start[:1000], flow().levels(50))


def watch(start, end):
    sources, targets = start.points(5000), end.points(5000, seed=1)
    for done, xs in learn_flow(sources, targets):
        arrived = show.cloud(xs[-1], f"after {done} steps", behind=targets[:1500])
        yield show.figure(arrived, alt=f"Where the points arrive after {done} steps of training.")
    moments, five = range(0, 51, 5), xs[0, :, 0].argsort()[100::200]  # from left to right
    yield show.scrubber(
        show.film("1,000 points", (show.cloud(xs[i], behind=targets[:1500]) for i in moments)),
        show.film("five of them", (show.paths(xs[: i + 1, five], behind=xs[i]) for i in moments)),
        captions=(f"u = {1 - i / 50:.1f}, trained on {shape_batch.whose} batches" for i in moments),
        start=-1,
        alt="Points leave the first drawing, draw together into a smaller cloud, and spread out again onto the second drawing.",
    )


show.explore(watch, start=show.shape_pad("cross"), end=show.shape_pad("face"))

# %% [markdown]
r"""
<details><summary>Answer</summary>

Like neither. Halfway, the points are spread like the midpoints of random pairs, one from each shape.
That is a smaller and blurrier cloud, for the same reason that the variance dipped to ½.

A flow cannot spread a true dot: it adds no noise, so points that start together stay together. But
the pad's dot is a small cloud, and the flow magnifies the tiny differences within it, roughly at best. All the variety
of the samples must be there at the start, which is why generators start from noise.

</details>

## What changed, and what stayed

The **schedule** and the **target** changed. The step, the network and both loops stayed.

**In large models.** Stable Diffusion 3 and FLUX.1 are trained on this line, with the noise at time 1 as here. They
sample with this Euler step, which in diffusers is `FlowMatchEulerDiscreteScheduler`.

**Is flow matching deterministic, and diffusion random?** No. That is the step's choice: the table
above sampled the flow model with fresh noise.

**Is its velocity lesson 04's $v$?** No, though papers call both $v$. One is $\varepsilon - x_0$,
and the other $\cos\phi\;\varepsilon - \sin\phi\;x_0$. Many flow papers also run time the other way,
from noise at 0 to data at 1.

**Can the paths be made straight?** Yes, by training again on pairs of a noise and the sample that
it led to. Those lines hardly cross. This is *reflow*, a relative of
[lesson 12](12_distillation.ipynb)'s distillation.

**So what is new?** The freedom. The recipe works between any two distributions, as between your
two drawings. With Gaussian noise it is a diffusion model, with the simplest formulas of any.

**Papers.** [Lipman et al. (2023)](https://arxiv.org/abs/2210.02747) and
[Liu, Gong & Liu (2023)](https://arxiv.org/abs/2209.03003). Flow matching as one more weighting of
the diffusion loss: [Kingma & Gao (2023)](https://arxiv.org/abs/2303.00848).

**Next:** [11 · Editing](11_editing.ipynb). So far we have always started from nothing. What if we
have a picture already?
"""
