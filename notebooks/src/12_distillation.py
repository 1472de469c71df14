# %% [markdown]
r"""
# 12 · Distillation: from many steps to one

Here is our best model with fewer and fewer steps.
"""

# %% slides=["One step gives the average"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
from functools import partial

import torch
from ipywidgets import IntSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded, resumable, stoppable
from diffusion_lib.data import five_modes
from diffusion_lib.mlp import MLP
from diffusion_lib.models.muon import Muon
from diffusion_lib.schedules import add_noise, cosine
from diffusion_lib.targets import V
from diffusion_lib.training import fit, linear_decay, noisy_batches

torch.manual_seed(0)
teacher, student = dl.load("mnist"), dl.load("mnist-1step")
show.digits(
    {
        f"{steps} step{'s' * (steps > 1)}": dl.sample(teacher, 5, n=10, steps=steps, seed=0)
        for steps in (16, 4, 2, 1)
    },
    alt="Ten fives are sharp and varied at 16 steps, rougher at 4 and 2, and ten identical blurs at one step.",
)

# %% [markdown] slides=["Which way should a drawing move?"]
r"""
One step gives the average 5, and no solver can mend that: the MSE *asked* for an average. To draw
in one call, a network needs another goal. In this lesson you swap the **loss**, and train a
one-step *student* from a many-step *teacher*. That is called **distillation**.
**About 50 minutes.**

## What should the student be told?

The student turns a noise $z$ straight into a sample. We could record which sample the teacher's ODE
makes of each noise, and regress on those pairs. That map is mostly smooth, as lesson 03 showed, but
it is very steep on the borders between modes. Wherever the student is unsure, the MSE blurs again.

We do not care *which* noise gives which sample. We only want the samples to be distributed like the
data. So let the student draw, and tell each drawing which way to move.

The teacher knows a direction. Noise a drawing and denoise it, and the estimate
$\hat x_0^\text{real}$ lies towards the real data. But that is lesson 08's climb with no stumble:
every drawing would end on a peak. We need a push that spreads them out.

So train a second denoiser, the **critic**, on the student's *own* drawings. Its estimate
$\hat x_0^\text{drawn}$ lies towards where they are crowded. Move each drawing along

$$\hat x_0^\text{real} - \hat x_0^\text{drawn},$$

towards the data, and away from the crowd. Tweedie's formula, solved for the image, is
$\hat x_0 = \big(x_t + (1-\bar\alpha)\nabla\log p\big)/\sqrt{\bar\alpha}$. So this difference is a
positive multiple of $\nabla\log p_\text{real} - \nabla\log p_\text{drawn}$ at that noise level. It
vanishes everywhere only when the two distributions are the same. Here it is for a student that has
found only two of our five modes:
"""

# %% tags=["thumbnail"] slides=["Towards the data, away from the crowd"]
mixture, schedule = five_modes(), cosine()
data, ticks = mixture.sample(1200), torch.linspace(-3, 3, 11)
grid, at_550 = torch.cartesian_prod(ticks, ticks), schedule.level(550)
two_modes = mixture.only([0, 1])
real_x0, drawn_x0 = (m.denoiser(at_550.signal * grid, at_550).x0 for m in (mixture, two_modes))
show.figure(
    show.arrows(grid, real_x0 - grid, "towards the data", behind=data),
    show.arrows(grid, drawn_x0 - grid, "towards the drawings", behind=two_modes.sample(600)),
    show.arrows(grid, real_x0 - drawn_x0, "the difference", behind=data),
    alt="Arrows towards all five clusters, arrows towards two of them, and their difference, which points away from the two, to the side of the missing three.",
)

# %% [markdown]
r"""
### Exercise: the distillation loss

An optimizer wants a loss, not a direction. So give each drawing a *goal*, itself plus the
difference, and take the mean squared error to that goal. The goal must stand still: `.detach()`
gives a tensor's value with no gradient attached.
"""


# %% tags=["exercise"]
def my_student_loss(drawn, towards_real, towards_drawn):
    """One number. `drawn` carries the student's gradient; the two estimates of x0 carry none."""
    ...


student_loss = check("student_loss", my_student_loss)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Two lines: the goal, then the MSE. If `drawn` appears in the goal with its gradient, it cancels out
of the loss, and the student learns nothing.

</details>
<details><summary>Solution</summary>

```python
def my_student_loss(drawn, towards_real, towards_drawn):
    goal = drawn.detach() + towards_real - towards_drawn
    return ((drawn - goal) ** 2).mean()
```

</details>

## On points

The teacher is the exact denoiser. The critic learns by lesson 04's $v$ loss, with the drawings as
its data. We add the two losses, so one optimizer and the usual loop train both networks; each
`.detach()` keeps a loss off the other network. The critic chases a moving crowd, so it learns five
times as fast. Notice that no real point is used.
"""


# %% slides=["A student learns, on points"]
def draw_points(network, z):
    nothing = torch.zeros(len(z), dtype=torch.long)  # it needs no time and no label
    return z + network(z, nothing, nothing)


def distillation_loss(network, batch, critic):
    _, labels, eps, level = batch
    drawn = draw_points(network, torch.randn_like(eps))
    x0 = drawn.detach()
    x_t = add_noise(x0, eps, level)
    v = critic(x_t, level.t.flatten(), labels)
    critic_loss = (v - V.truth(x0, eps, level)).square().mean()
    towards_real = mixture.denoiser(x_t, level).x0
    towards_drawn = V.estimate(v.detach(), x_t, level).x0
    return student_loss(drawn, towards_real, towards_drawn) + critic_loss


@resumable
def train(steps):
    drawer, critic = MLP(), MLP()
    loss = partial(distillation_loss, critic=critic)
    optimizer = Muon({drawer: 1.0, critic: 5.0}, weight_decay=0, momentum=0.5)  # a pace for each
    batches = noisy_batches(torch.zeros(2560, 2), schedule, size=256)  # only ε and t are used
    training = fit(drawer, loss, batches, optimizer, linear_decay(8e-3, steps), stoppable(steps))
    test_z, snapshots = torch.randn(3000, 2), {}
    for done, _ in enumerate(training, 1):
        if done in (1, 25, 50, 100, 200, 400, 800, 1400, steps):
            snapshots[done] = draw_points(drawer, test_z).detach()
    return snapshots


snapshots = train(steps=2000)
show.scrubber(
    show.film("one call each", (show.cloud(x[:1000], behind=data) for x in snapshots.values())),
    captions=(f"step {done}, with {student_loss.whose} loss" for done in snapshots),
    start=-1,
    alt="A round cloud is pulled apart into five clusters, with a few points left on the lines between them.",
)

# %%
points = snapshots[max(snapshots)]
to_nearest_mode = (points[:, None] - mixture.means).norm(dim=2).amin(1)
strays = (to_nearest_mode > 4 * mixture.std).float().mean()
print(f"{strays:.1%} of the points lie between the modes")
show.table(
    ["share in mode", *"12345"], {"data": mixture.weights, "student": mixture.shares(points)}
)

# %% [markdown]
r"""
One call now covers all five modes, in about the right shares. But look at the threads between them.
A network is a continuous function, and it must tear one round cloud into five pieces. It can make
the threads thin, but it cannot cut them.

## On digits

`mnist-1step` was trained with this loss. Its student and its critic both began as copies of the
teacher, `mnist`, so the student is called like a denoiser: it gets noise, a fixed $t$ and a label,
and its $\hat x_0$ is the drawing. The teacher was used with a little guidance, so the student has
that built in.

That makes the target matter. The natural $t$ for pure noise is 999, where an $\varepsilon$-model's
error reaches $\hat x_0$ magnified by $\sqrt{1/\bar\alpha - 1}$ (lesson 04). With many steps,
clipping limits the damage and later steps overwrite it (lesson 05). With one there are no later
ones, and every small change of the weights is magnified too. Nudge each weight of three matched
models by a thousandth, and see how far $\hat x_0$ moves:
"""


# %%
def sensitivity(name, t):
    model, z = dl.load(name), torch.randn(10, 1, 28, 28)
    denoiser, level = model.denoiser(range(10), clip=False), model.schedule.level(t)
    before = denoiser(z, level).x0
    for weight in model.network.parameters():
        weight += 0.001 * torch.randn_like(weight)
    return (denoiser(z, level).x0 - before).square().mean().sqrt()


moves = {
    name: [sensitivity(name, t) for t in (750, 950, 999)]
    for name in ("eps-cosine", "x0-cosine", "v-cosine")
}
show.table(["RMS move of x0", "t = 750", "t = 950", "t = 999"], moves)

# %% [markdown]
r"""
Pixels only run from −1 to 1. At pure noise the $\varepsilon$-model is *ill-conditioned*: a tiny
change of its weights ruins the drawing. This is the problem that $v$ was invented for, and our
student predicts $v$.

For a student, $t$ only decides where training begins. We tell ours 750, although its input is pure
noise. At 999 it would begin by drawing one blur whatever the noise; at 750 its drawings already
differ, and training absorbs the mismatch.

### Predict, then drag

The slider turns the noises of twenty digits through a quarter circle to other noises. Will each
digit jump from one handwriting to the next, or glide?
"""

# %% slides=["Will the digits jump, or glide?"]
here, there = torch.randn(2, 20, 1, 28, 28)
one_call, start = student.denoiser(torch.arange(20) % 10), student.schedule.levels(1)[0]
turns = torch.arange(0, 91, 5)
turned = [one_call(a.cos() * here + a.sin() * there, start).x0 for a in turns.deg2rad()]
show.scrubber(
    show.strip("one call for each frame", turned),
    captions=(f"turned by {degrees}°" for degrees in turns),
    alt="Twenty one-step digits change gradually from one handwriting to another.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

They glide. On the way from an open 4 to a closed one, the student draws everything in between.
Those are the threads again, and the source of its occasional malformed digit.

</details>

And here are a hundred new digits for each seed. Note the time under the picture.
"""


# %%
def wall(seed):
    drawn = dl.sample(student, torch.arange(100) % 10, seed=seed)
    return show.digits(drawn, range(10), alt="A hundred digits from one network call.")


show.explore(wall, seed=IntSlider(0, min=0, max=50))

# %% [markdown]
r"""
### Measured: what does one step lose?

The student, beside its teacher at 1 to 16 steps. This is **recorded**: 500 digits a row, three
sampling seeds, and each model's own settings.
"""

# %% slides=["What does one step lose? (recorded)"]
sweep = recorded("one-step")
show.scores(sweep, recorded("real"))

# %% [markdown]
r"""
Little. With one call the student has a lower distance than its teacher with eight, and is close to
it with sixteen. It is misread about twice as often as that, a little over once in a hundred. (The
teacher's one-step blur is misread more often than not: lesson 03's rise in accuracy with fewer
steps ends at two.)

The larger cost is not in the table. The student has no steps, so there is nothing to put between
them: no guidance dial, no inpainting, no inversion. It refuses to pretend otherwise:
"""

# %%
try:
    dl.sample(student, [3], guidance=3)
except ValueError as refusal:
    print("refused:", refusal)

# %% [markdown]
r"""
## What changed, and what stayed

The **loss** changed. The network and both loops stayed; the sampling loop just has a very short list of levels.

**Is this a GAN?** It is a cousin: two networks, one chasing the other. But the critic solves an
ordinary regression, and never sees real data. All that is known about the data is in the frozen
teacher.

**Can I judge such a run by its loss?** Even less than usual. The goal moves with the student. The
student's part measures how much the two denoisers disagree, and the critic's part has lesson 02's
floor.

**Are there other ways?** *Progressive* distillation teaches one step to do the work of two, again
and again. *Consistency* models learn to give the same end from every point of an ODE path. Both
keep the teacher's map from noise to image, which this method gives up.

**Can I distil my own model?** Yes: `diffusion-course train --recipe 1step --teacher FILE --out NEW_FILE`.

**Papers.** This is *distribution matching distillation*,
[Yin et al. (2024)](https://arxiv.org/abs/2311.18828), without their regression term; see also
[Luo et al. (2023)](https://arxiv.org/abs/2305.18455). Progressive:
[Salimans & Ho (2022)](https://arxiv.org/abs/2202.00512). Consistency:
[Song et al. (2023)](https://arxiv.org/abs/2303.01469).

**Next:** [13 · Memorisation](13_memorisation.ipynb). Are these digits new at all?
"""
