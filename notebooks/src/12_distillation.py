# %% [markdown]
r"""
# 12 · Distillation: from many steps to one

Here is our best model with fewer and fewer steps.
"""

# %% slides=["One step gives the average"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
from functools import partial

import torch
from ipywidgets import IntSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded, resumable, stoppable
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.mlp import MLP
from diffusion_lib.models.muon import Muon
from diffusion_lib.schedules import add_noise, cosine, level_at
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
**About 75 minutes.**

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

towards the data, and away from the crowd.

Take numbers. The data is $\mathcal N(0, 4)$, and the student is too timid: it draws from
$\mathcal N(0, 1)$. One drawing lies at 2. We noise it to $\bar\alpha = 0.5$, and say that the noise
happens to be 0. The two weights are equal there, so with the shrinking undone, a denoiser sees
the number 2, and expects noise of variance 1 in it. It weighs two clues by their precisions, as in lesson 02.
What it sees says 2, with precision 1. The data that it knows says 0, with precision ¼ for the teacher and 1 for the critic.

| | its estimate | why |
|---|---|---|
| the teacher | $2 \times 1/(1 + \tfrac14) = 1.6$ | 2 is an ordinary place for real data, so it pulls a little |
| the critic | $2 \times 1/(1 + 1) = 1.0$ | 2 is far out for a drawing, so it pulls a lot |
| the difference | $+0.6$ | **outwards**: the student must spread |

Both denoisers pull inwards, and the drawing moves out. Here is the same for a ring of drawings.
"""

# %% tags=["thumbnail"] slides=["Towards the data, away from the crowd"]
angles, half = torch.arange(0, 360, 30).deg2rad(), level_at(0.5)
ring, bell = 2 * torch.stack([angles.cos(), angles.sin()], 1), torch.randn(1200, 2)
real_x0, drawn_x0 = (
    exact_denoiser(torch.zeros(1, 2), std)(half.signal * ring, half).x0 for std in (2, 1)
)
show.figure(  # `arrows` draws a seventh of each vector, so these have their true length
    show.arrows(ring, 7 * (real_x0 - ring), "teacher, on the data", behind=2 * bell),
    show.arrows(ring, 7 * (drawn_x0 - ring), "critic, on the drawings", behind=bell),
    show.arrows(ring, 7 * (real_x0 - drawn_x0), "teacher minus critic", behind=bell),
    alt="The teacher's short arrows point inwards, and so do the critic's long ones. Their difference points outwards.",
)

# %% [markdown]
r"""
Had the student's variance been 4, the two would agree, and nothing would move. That holds for any
data. Tweedie's formula says that $\hat\varepsilon = -\sqrt{1-\bar\alpha}\,\nabla\log p$. Put that into the jump,
and solve for the image:
$\hat x_0 = \big(x_t + (1-\bar\alpha)\nabla\log p\big)/\sqrt{\bar\alpha}$. Both denoisers get the same
$x_t$, which cancels in the difference. What is left is a positive multiple of
$\nabla\log p_\text{real} - \nabla\log p_\text{drawn}$, and that is zero everywhere only when the two
distributions are the same.

### Exercise (build, core): move a crowd

Try the idea before any network is involved. The "student" is just a few hundred points, all
huddled in one mode. Their critic needs no training: `exact_denoiser(points)` is the best possible
denoiser for data that consists of those points. Like the teacher, it is called as
`denoiser(x_t, level).x0`.

Write the loop. In each round, which has a level of its own, every point moves as described above.
The check looks at whether your crowd ends up distributed like the teacher's data.
"""


# %% tags=["exercise"]
def my_move_crowd(teacher, points, levels):
    """The points, of shape (n, 2), after one round at each of the levels."""
    ...


move_crowd = check("move_crowd", my_move_crowd)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

A round has two versions of each point, the clean one and a noised one. Which do the denoisers look
at? Which is the critic made from, and which moves?

</details>
<details><summary>Hint 2</summary>

In each round: make the critic from the points as they now are, noise them with `add_noise`, give
that same `x_t` to both denoisers, and add the difference of their estimates to the clean points.

</details>
<details><summary>Solution</summary>

```python
def my_move_crowd(teacher, points, levels):
    for level in levels:
        critic = exact_denoiser(points)
        x_t = add_noise(points, torch.randn_like(points), level)
        points = points + teacher(x_t, level).x0 - critic(x_t, level).x0
    return points
```

</details>
"""

# %% slides=["The crowd finds every mode"]
mixture, schedule = five_modes(), cosine()
data, rounds = mixture.sample(1200), [schedule.level(t) for t in range(900, 0, -5)]
crowds = [mixture.only([0]).sample(300)]
for first in range(0, 180, 20):
    crowds.append(move_crowd(mixture.denoiser, crowds[-1], rounds[first : first + 20]))

show.scrubber(
    show.film("300 points", (show.cloud(crowd, behind=data) for crowd in crowds)),
    captions=(f"round {20 * i}, with {move_crowd.whose} loop" for i in range(len(crowds))),
    alt="A crowd that starts in the top cluster spreads out, and then settles into all five.",
)

# %% [markdown]
r"""
The rounds go from high noise to low. High noise lets the crowd feel the modes that it has missed,
and low noise gives each its shape. But we have only moved 300 points, and we want a network that
draws new ones.

## From a direction to a loss

We cannot move a network's drawing by hand. We can only change its weights, and an optimizer wants
a loss. So turn the move into a regression:

1. Give the drawing a **goal**: where it would be after the move. Our drawing at 2 gets the goal 2.6.
2. Treat the goal as a fixed number, like a label. `.detach()` gives a tensor's value with no
   gradient attached.
3. Take the squared error, $(\text{drawing} - 2.6)^2$. Its slope at 2 is $2 \times (2 - 2.6) = -1.2$,
   so gradient descent raises the drawing, as we wanted.

The next batch gets new goals. The loss is only a way to hand our direction to the optimizer.

### Exercise (write, core): the student's loss

Write those three steps for a batch, and take the mean. `towards_real` is the teacher's estimate,
$\hat x_0^\text{real}$, and `towards_drawn` is the critic's.
"""


# %% tags=["exercise"]
def my_student_loss(drawn, towards_real, towards_drawn):
    """One number. `drawn` carries the student's gradient; the two estimates of x0 carry none."""
    ...


student_loss = check("student_loss", my_student_loss)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

For one drawing at 2, with estimates of 1.6 and 1.0, the loss is $0.6^2 = 0.36$. Its gradient must be
−1.2, and not 0.

</details>
<details><summary>Hint 2</summary>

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

Now the student is a network. So is the critic, which must keep learning what the student draws. The
teacher is still the exact denoiser. One training step goes like this:

| | who | gets | gives | learns from |
|---|---|---|---|---|
| 1 | the student | a noise $z$ | a drawing | the student's loss |
| 2 | `add_noise` | the drawing, a new $\varepsilon$ and a random level | $x_t$ | |
| 3 | the teacher | $x_t$ | $\hat x_0^\text{real}$ | nothing: it is frozen |
| 4 | the critic | the same $x_t$ | $\hat x_0^\text{drawn}$ | lesson 04's $v$ loss, with the drawings as its data |

We add the two losses, so that one optimizer and the usual loop train both networks. The critic
chases a moving crowd, so it learns five times as fast. Notice that no real point is used.
"""


# %%
def draw_points(network, z):
    nothing = torch.zeros(len(z), dtype=torch.long)  # it needs no time and no label
    return z + network(z, nothing, nothing)


def both_losses(network, batch, critic, loss_of_critic):
    _, labels, eps, level = batch
    drawn = draw_points(network, torch.randn_like(eps))  # 1
    with torch.no_grad():
        x_t = add_noise(drawn, eps, level)  # 2
        towards_real = mixture.denoiser(x_t, level).x0  # 3
        towards_drawn = V.estimate(critic(x_t, level.t.flatten(), labels), x_t, level).x0  # 4
    for_student = student_loss(drawn, towards_real, towards_drawn)
    return for_student + loss_of_critic(critic, drawn, eps, level)


@resumable
def train(loss_of_critic, steps=300):
    drawer, critic = MLP(), MLP()
    loss = partial(both_losses, critic=critic, loss_of_critic=loss_of_critic)
    optimizer = Muon({drawer: 1.0, critic: 5.0}, weight_decay=0, momentum=0.5)  # a pace for each
    batches = noisy_batches(torch.zeros(2560, 2), schedule, size=256)  # only ε and t are used
    training = fit(drawer, loss, batches, optimizer, linear_decay(8e-3, steps), stoppable(steps))
    test_z, snapshots = torch.randn(3000, 2), {}
    for done, _ in enumerate(training, 1):
        if done in (1, 25, 50, 100, 200, 400, 800, 1400, steps):
            snapshots[done] = draw_points(drawer, test_z).detach()
    return snapshots


# %% [markdown]
r"""
### Exercise (find, core): a student that collapses

Only the critic's loss is missing. The one below computes the right number. Yet in the short trial
beneath it, the student learns to draw the same point from every noise, in a place with no data. It
should spread out towards the five modes. Find the fault and mend it, then run both cells again.
"""


# %% tags=["exercise"]
def my_critic_loss(critic, drawn, eps, level):
    """The v loss, with the student's drawings as the data."""
    x_t = add_noise(drawn, eps, level)
    v = critic(x_t, level.t.flatten(), torch.zeros(len(drawn), dtype=torch.long))
    return (v - V.truth(drawn, eps, level)).square().mean()


critic_loss = check("critic_loss", my_critic_loss)

# %%
trial = train(my_critic_loss)
show.figure(
    *(show.cloud(trial[i][:1000], f"step {i}", behind=data) for i in (1, 50, max(trial))),
    alt="Until the fault is mended, the student's round cloud shrinks to a single dot between the clusters.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

What kind of data is the easiest of all to denoise? Who could arrange for the critic to get it?

</details>
<details><summary>Hint 2</summary>

The optimizer lowers the sum of the losses by changing *every* weight that a gradient reaches. Follow
this loss's gradient back. It should stop at the critic.

</details>
<details><summary>Solution</summary>

```python
def my_critic_loss(critic, drawn, eps, level):
    x0 = drawn.detach()
    x_t = add_noise(x0, eps, level)
    v = critic(x_t, level.t.flatten(), torch.zeros(len(x0), dtype=torch.long))
    return (v - V.truth(x0, eps, level)).square().mean()
```

`drawn` carried the student's gradient, so the student too was trained to lower the critic's loss.
It did: data that is always the same point can be denoised with no error at all.

</details>

Now the full run.
"""

# %% slides=["A student learns, on points"]
snapshots = train(critic_loss, steps=2000)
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

A student is always told the same $t$, so that only decides what it draws *before* it is trained. We tell ours 750, although its input is pure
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
Little. The teacher's one step is a blur, and the student's is about as good as the teacher's 8 or 16.
Its weak point is the accuracy: now and then it draws something between two digits.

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

**In large models.** [DMD2](https://arxiv.org/abs/2405.14867) distils Stable Diffusion XL (SDXL) to one step or four. It uses this loss
together with a GAN's, in which a network learns to tell the student's pictures from real ones. SDXL Turbo and
FLUX.1 [schnell] also draw in one to four steps, and were distilled with a GAN's loss too.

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
