# %% [markdown]
r"""
# 04 · v-prediction: what should the network predict?

At very high noise, the estimate $\hat x_0$ should be a smooth blur, the average of all digits with
that label. Here is what our $\varepsilon$-model says at $t = 999$, with the clipping turned off.
"""

# %% slides=["A tiny loss, and a poor picture"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import IntSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded, resumable, stoppable
from diffusion_lib.data import five_modes, mnist, one_of_each
from diffusion_lib.denoisers import network_denoiser
from diffusion_lib.mlp import MLP
from diffusion_lib.samplers import ddim, ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, linear
from diffusion_lib.targets import EPS, Estimate, Target, estimate_from_eps, velocity
from diffusion_lib.training import denoising_loss, fit, linear_decay, noisy_batches

torch.manual_seed(0)
schedule = linear()
models = {"ε": dl.load("eps-linear"), "x0": dl.load("x0-linear"), "v": dl.load("v-linear")}

images, labels = mnist("test")
averages = torch.stack([images[labels == digit].mean(0) for digit in range(10)])
digits, digit_noise = one_of_each(), torch.randn(10, 1, 28, 28)
at_999 = schedule.level(999)
guess = models["ε"].denoiser(range(10), clip=False)(add_noise(digits, digit_noise, at_999), at_999)

eps_miss = (guess.eps - digit_noise).square().mean()
print(f"its loss here: {eps_miss:.5f}")
show.digits(
    {"should be": averages, "ε-model": guess.x0},
    alt="Smooth average digits above the model's estimates, which are covered in speckle.",
)

# %% [markdown] slides=["", "A small error, magnified"]
r"""
The loss is almost zero, and the picture is poor. In this lesson you find out why, and change what the
network predicts: the **target**. You will train with the target $v$, turn its answers back into pictures,
and compare models that have different targets. **About 55 minutes**, and 20 more for the extra exercise.

## A small error, magnified

Follow one pixel. At $t = 999$ the jump is $x_t = 0.0064\,x_0 + 1.0000\,\varepsilon$. Say that the pixel is
white, $x_0 = 1$, and its noise is $\varepsilon = 0.5$. Then $x_t = 0.5064$.

The network guesses $\hat\varepsilon = 0.51$. That is off by only 0.01, so its loss is 0.0001. Now solve the
jump for the pixel: $\hat x_0 = (0.5064 - 0.51)/0.0064 = -0.56$. White has become dark grey. The whole
picture was only 0.0064 of $x_t$, and the error was larger than that.

To see this at any level, write the jump twice. The truth and the estimates both mix to the same $x_t$:

$$\sqrt{\bar\alpha}\,\hat x_0 + \sqrt{1-\bar\alpha}\,\hat\varepsilon = \sqrt{\bar\alpha}\,x_0 + \sqrt{1-\bar\alpha}\,\varepsilon.$$

Gather the images on the left and the noises on the right, and divide by $\sqrt{\bar\alpha}$:

$$\hat x_0 - x_0 = -\frac{\sqrt{1-\bar\alpha}}{\sqrt{\bar\alpha}}\;(\hat\varepsilon - \varepsilon).$$

**An error in $\hat\varepsilon$ reaches $\hat x_0$ multiplied by noise over signal.** At $t = 999$ that is 157.

Watch it on points. We take the exact denoiser's $\hat\varepsilon$, and spoil it by about 0.01 at each of three
levels. (A denoiser's answer is an `Estimate`, the pair `(x0, eps)`. `estimate_from_eps` completes one from its
second half.)
"""

# %% slides=["The same error at three levels"]
mixture = five_modes()
points = mixture.sample(1000)


def spoiled(t):
    level = schedule.level(t)
    x_t = add_noise(points, torch.randn_like(points), level)
    eps = mixture.denoiser(x_t, level).eps + 0.01 * torch.randn_like(x_t)
    title = f"x0 at t = {t}: error × {level.noise / level.signal:.3g}"
    return show.cloud(estimate_from_eps(eps, x_t, level).x0, title, behind=points)


show.figure(
    *map(spoiled, (50, 800, 999)),
    alt="At t = 50 the estimates sit on the clusters, at 800 near the centre, and at 999 they scatter everywhere.",
)

# %% [markdown] slides=["* Noising is a turn", "* The target v"]
r"""
On the right, every estimate should be on one spot near the centre. At high noise $x_t$ is almost
$\varepsilon$ itself, so the network scores well by copying its input. All that it knows about the data
sits in a tiny correction, which we then magnify.

Why not predict $x_0$, then? That cures this end and spoils the other. At *low* noise $x_t$ is almost
$x_0$, so copying scores well again. The same formula, read backwards, multiplies an error in
$\hat x_0$ by signal over noise on its way to $\hat\varepsilon$. At $t = 0$ that is 100.

So we want to ask for $x_0$ when the input is mostly noise, and for $\varepsilon$ when it is mostly image:
**always for the part that the input does not show.**

## Noising is a turn

The squares of the two weights add up to 1, so they are the cosine and sine of some angle $\phi$ ("phi"):

$$\cos\phi = \sqrt{\bar\alpha}, \quad \sin\phi = \sqrt{1-\bar\alpha}, \qquad x_t = \cos\phi\;x_0 + \sin\phi\;\varepsilon.$$

Draw a map of all the mixes, with the weight of $x_0$ across and the weight of $\varepsilon$ up. On it, $x_0$ is an arrow
to the right, $\varepsilon$ is an arrow upwards, and $x_t$ is an arrow at the angle $\phi$. As the noise grows it *turns*, from $x_0$ at 0° to $\varepsilon$ at 90°.

The part that $x_t$ does not show is the arrow at right angles to it. That is also the direction in which its tip
moves, so it is called the *velocity*, $v$. The derivative of $\cos$ is $-\sin$, and that of $\sin$ is $\cos$, so

$$v = \frac{dx_t}{d\phi} = \cos\phi\;\varepsilon - \sin\phi\;x_0.$$

For our pixel, with $x_0 = 1$ and $\varepsilon = 0.5$, take the level where $\cos\phi = 0.8$ and $\sin\phi = 0.6$. The network
is shown $x_t = 0.8 + 0.3 = 1.1$, and should answer $v = 0.4 - 0.6 = -0.2$.

### Predict, then drag

What does $v$ look like when there is hardly any noise? And when there is nothing else?
"""

# %% tags=["thumbnail"] slides=["What does v look like at each end?"]
turn = [schedule.level(t) for t in (0, 20, *range(50, 700, 50), 750, 850, 999)]
two, two_noise = digits[2:3], digit_noise[2:3]
show.scrubber(
    show.film("angle", (show.rotation(lv.signal.item(), lv.noise.item()) for lv in turn), 3.4),
    show.strip("noisy image", (add_noise(two, two_noise, lv) for lv in turn)),
    show.strip("v", (velocity(two, two_noise, lv) for lv in turn)),
    captions=(f"t = {lv.t:.0f}, φ = {lv.noise.asin().rad2deg():.0f}°" for lv in turn),
    alt="As the noisy image turns from a 2 into noise, v turns from noise into a negative of the 2.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

With little noise, $v$ is $\varepsilon$. With nothing but noise, $v$ is $-x_0$, the digit in negative.
In between it passes smoothly from one to the other, and it is never a copy of the input.

</details>

To use a new target we need two things: a loss that teaches it, and a way to read the network's answer.

### Exercise (write, core): the v loss

This is lesson 02's loss with another right answer. `level.signal` is $\cos\phi$, and `level.noise` is $\sin\phi$.
Call the network as `network(x_t, t, labels)`.
"""


# %% tags=["exercise"]
def my_v_loss(network, batch):
    """One number: the mean squared error of the network's guess at v."""
    x0, labels, eps, level = batch
    t = level.t.flatten()
    ...


v_loss = check("v_loss", my_v_loss)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

You need two mixes of `x0` and `eps`. One goes into the network, and the other is compared with what comes out.

</details>
<details><summary>Hint 2</summary>

Make `x_t` by the jump. In `v` the two weights change places, and `x0` gets a minus sign. Subtract `v` from the
network's answer, square, and take the mean.

</details>
<details><summary>Solution</summary>

```python
def my_v_loss(network, batch):
    x0, labels, eps, level = batch
    t = level.t.flatten()
    x_t = level.signal * x0 + level.noise * eps
    v = level.signal * eps - level.noise * x0
    return ((network(x_t, t, labels) - v) ** 2).mean()
```

</details>

### Exercise (find, core): turn it back

A sampling step wants $\hat x_0$ and $\hat\varepsilon$, and this network gives neither. You know $x_t$ and $v$, and
you have two equations:

$$x_t = \cos\phi\;x_0 + \sin\phi\;\varepsilon, \qquad v = \cos\phi\;\varepsilon - \sin\phi\;x_0.$$

Solve them for $x_0$ and $\varepsilon$. Your answer should need no division. Try it on our pixel: from $x_t = 1.1$ and
$v = -0.2$, with weights 0.8 and 0.6, it must give 1 and 0.5.
"""


# %% tags=["exercise"]
def my_from_v(v, x_t, signal, noise):
    """The pair (x0, eps), where signal is cos φ and noise is sin φ."""
    ...


from_v = check("from_v", my_from_v)

# %% [markdown] slides=["* From v to both estimates"]
r"""
<details><summary>Hint 1</summary>

To get $x_0$, make $\varepsilon$ cancel. What could you multiply each equation by, so that $\varepsilon$ has the same
weight in both?

</details>
<details><summary>Hint 2</summary>

Multiply the first equation by $\cos\phi$ and the second by $\sin\phi$, and subtract. Use
$\cos^2\phi + \sin^2\phi = 1$. Then find the combination that cancels $x_0$.

</details>
<details><summary>Solution</summary>

```python
def my_from_v(v, x_t, signal, noise):
    return signal * x_t - noise * v, noise * x_t + signal * v
```

In $\cos\phi\;x_t - \sin\phi\;v$ the two $\varepsilon$ terms cancel, and $(\cos^2\phi + \sin^2\phi)\,x_0$ is left. Likewise
for $\varepsilon$. It is the same turn, made backwards:

$$\hat x_0 = \cos\phi\;x_t - \sin\phi\;\hat v, \qquad \hat\varepsilon = \sin\phi\;x_t + \cos\phi\;\hat v.$$

</details>

Nothing is divided, and no weight is above 1. So **an error in $\hat v$ is never magnified**, at any level.

### Train with it

We train lesson 02's small network on the five modes twice, from the same starting weights: once for
$\varepsilon$, and once with your loss. The library keeps the two halves of a target together in a `Target`: its name,
the right answer for the loss (`velocity` computes $v$), and the way back to an `Estimate`.
"""

# %% slides=["Two targets, on points"]
v_target = Target(
    "v", velocity, lambda v, x_t, level: Estimate(*from_v(v, x_t, level.signal, level.noise))
)
batches = noisy_batches(mixture.sample(50_000), schedule, size=256)


@resumable
def train(loss, steps):
    network = MLP()
    optimizer, learning_rate = torch.optim.Adam(network.parameters()), linear_decay(1e-2, steps)
    for _ in fit(network, loss, batches, optimizer, learning_rate, stoppable(steps)):
        pass
    return network.requires_grad_(False)


STEPS = 1200
v_network, eps_network = train(v_loss, STEPS), train(denoising_loss(EPS), STEPS)
learned = {"ε": network_denoiser(eps_network, EPS), "v": network_denoiser(v_network, v_target)}
pure_noise = torch.randn(1000, 2)


def first_guess(denoiser, name):
    x0 = denoiser(pure_noise, at_999).x0
    return show.cloud(x0, f"{name}: x0 at t = 999", behind=points)


print(f"trained with {v_loss.whose} loss, and read with {from_v.whose} conversion")
show.figure(
    *(first_guess(denoiser, f"{name}-model") for name, denoiser in learned.items()),
    alt="The noise model's estimates are strewn across the plane. The v model's lie on one spot near the centre.",
)

# %% [markdown]
r"""
From pure noise, the right estimate is the mean of the data: one spot. The $v$-model finds it. The $\varepsilon$-model
had the same training, and its small errors are strewn across the plane.

The same conversion makes a denoiser of the $v$-model of digits, whose `predict` calls its network. The loop and the steps see only an `Estimate`,
so they need no change.
"""


# %%
def v_denoiser(x, level):
    v = models["v"].predict(x, level.t.expand(10), torch.arange(10))
    return Estimate(*from_v(v, x, level.signal, level.noise))


def draw(step):
    levels, draw_noise = schedule.levels(50), noise_source(digits.shape, seed=0)
    return final(trajectory(v_denoiser, step, draw_noise(), levels, draw_noise))


print(f"sampled with {from_v.whose} conversion")
drawn = {"DDPM": draw(ddpm()), "DDIM": draw(ddim())}
show.digits(drawn, alt="The digits 0 to 9 from the v-model, by each of the two steps.")

# %% [markdown] slides=["", "* One error, three losses"]
r"""
## A target is a weighting of the noise levels

Given $x_t$, any one of $\varepsilon$, $x_0$ and $v$ fixes the other two. So a perfect network would be the same
denoiser whichever it predicted. A real network makes mistakes, and works hardest on those that its loss
charges most for. What does each loss charge for one and the same mistake?

Call the mistake $d = \hat x_0 - x_0$. By the formula at the start, the error in $\hat\varepsilon$ is then
$-d\cos\phi/\sin\phi$. Put both into the definition of $v$:

$$\hat v - v = \cos\phi\,\Big(\!-\frac{\cos\phi}{\sin\phi}\,d\Big) - \sin\phi\;d = -\frac{d}{\sin\phi}.$$

A loss squares these. Now $\cos^2\phi/\sin^2\phi$ is the SNR, and $1/\sin^2\phi = (\sin^2\phi + \cos^2\phi)/\sin^2\phi$ is
1 more than that. So

$$(\hat\varepsilon - \varepsilon)^2 = \mathrm{SNR}\cdot(\hat x_0 - x_0)^2, \qquad
(\hat v - v)^2 = (1 + \mathrm{SNR})\cdot(\hat x_0 - x_0)^2.$$
"""

# %% slides=["What each loss charges for the same mistake"]
all_t = torch.arange(1000)
snr = schedule.level(all_t).snr
charges = {"ε loss": snr, "x0 loss": torch.ones(1000), "v loss": 1 + snr}
show.figure(
    show.curves(all_t, charges, "t", "loss for an error of 1 in x0", log="y"),
    alt="The noise loss falls from 10,000 to almost nothing, and the x0 loss stays at 1. The v loss follows whichever is higher.",
)

# %% [markdown]
r"""
**Choosing a target is choosing which noise levels the network cares about.** Get a pixel wrong by 1 at
$t = 999$, and the $\varepsilon$ loss charges 0.00004: the network has no reason to mend it. At $t = 0$ it is the
$x_0$ loss that charges little, 10,000 times less than the others. The $v$ loss is the sum of those two losses, so it
follows whichever is stricter.

## Measured: error against t

Our three models of digits are *matched*: the same network, starting weights, batches and number of steps. Only
the target differs. We give each the same noisy test digits, and convert every answer to all three forms.
"""

# %% slides=["Where does each target fail?"]
x0, x0_labels, eps = images[:200], labels[:200], torch.randn(200, 1, 28, 28)
times = [0, 10, 25, *range(50, 1000, 50), 999]


def errors_at(model, level):
    estimate = model.denoiser(x0_labels, clip=False)(add_noise(x0, eps, level), level)
    misses = {
        "ε": estimate.eps - eps,
        "x0": estimate.x0 - x0,
        "v": velocity(*estimate, level) - velocity(x0, eps, level),
    }
    return {form: miss.square().mean() for form, miss in misses.items()}


errors = {name: [errors_at(m, schedule.level(t)) for t in times] for name, m in models.items()}


in_own_target = {f"{name}-model": [e[name] for e in errors[name]] for name in models}
in_x0 = {f"{name}-model": torch.stack([e["x0"] for e in errors[name]]) for name in models}
against_v = {name: error / in_x0["v-model"] for name, error in in_x0.items()}
show.figure(
    show.curves(times, in_own_target, "t", "mean squared error", title="its own loss", log="y"),
    show.curves(times, in_x0, "t", "mean squared error", title="its error in x0", log="y"),
    show.curves(times, against_v, "t", "ratio", title="that, over the v-model's"),
    alt="The raw losses differ enormously. In common units the models agree, except the noise model at high t and the x0 model at low t.",
)

# %% [markdown]
r"""
**Each of the older targets fails at the end that its loss neglects, and $v$ has no bad end.** In the middle
panel all three are in the same units, and for most of the way they are the same denoiser. The right panel divides those
curves by the $v$-model's, to show where they part: the $x_0$-model at low $t$, and the $\varepsilon$-model at high $t$.

The left panel is a warning. It shows what each model reports as its loss, and at $t = 900$ the $\varepsilon$-model
looks a thousand times better than the others. That is only its units.

See it for yourself. Bring $t$ down from 999 until you can no longer tell the three models apart.
"""


# %%
def estimates(t):
    level = schedule.level(t)
    x_t = add_noise(digits, digit_noise, level)
    rows = {
        f"{n}-model": m.denoiser(range(10), clip=False)(x_t, level).x0 for n, m in models.items()
    }
    return show.digits({"noisy": x_t, **rows}, alt=f"Three models' estimates of x0 at t = {t}.")


show.explore(estimates, t=IntSlider(999, min=0, max=999))

# %% [markdown]
r"""
### Does it show in the samples?

These scores are **recorded**: 50 steps at $\eta = 1$, 500 digits, and the range over three sampling seeds.
"""

# %% slides=["Does it show in the samples? (recorded)"]
show.scores(recorded("matched"), recorded("real"), only=["eps-linear", "x0-linear", "v-linear"])

# %% [markdown]
r"""
**With many steps, all three targets draw good digits.** The $\varepsilon$-model's bad first estimates are clipped,
and later steps overwrite them. (Each model was trained once, so a small gap between two rows may be luck.)

The target matters when no later step can repair the first. With one step, the speckle at the top of this page would be
the finished picture. That is what $v$ was invented for: models that draw in very few steps (lesson 12).

### Exercise (build, extra): a target of your own

Is $v$ the only target with no bad end? Invent another, $y$, and write both of its halves. The rules:

1. $y = a\,x_0 + b\,\varepsilon$, with $a$ and $b$ between −1 and 1. They may depend on the level.
2. From $y$ and $x_t$, `back` gives $x_0$ and $\varepsilon$ again, at every angle from 0° to 90°.
3. An error in $y$ is never more than doubled, in $\hat x_0$ or in $\hat\varepsilon$.
4. It is not $v$, or a multiple of $v$.
"""


# %% tags=["exercise"]
def my_target():
    def truth(x0, eps, signal, noise):
        """y, the right answer for the loss."""
        ...

    def back(y, x_t, signal, noise):
        """The pair (x0, eps)."""
        ...

    return truth, back


own_target = check("own_target", my_target)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Draw $y$ as an arrow in the diagram of the turn. Wherever $x_t$ points along it, or straight against it, $y$ tells you
nothing new. Which fixed arrow stays well clear of the whole quarter circle?

</details>
<details><summary>Hint 2</summary>

Try the arrow that $v$ is halfway through the turn, and keep it for every level. For `back`, use your $y$ to
replace $\varepsilon$ in the jump, and solve for $x_0$.

</details>
<details><summary>Solution</summary>

```python
def my_target():
    def truth(x0, eps, signal, noise):
        return eps - x0

    def back(y, x_t, signal, noise):
        x0 = (x_t - noise * y) / (signal + noise)
        return x0, x0 + y

    return truth, back
```

This is one of many. With $\varepsilon = x_0 + y$, the jump is $x_t = (\cos\phi + \sin\phi)\,x_0 + \sin\phi\;y$. We do
divide, but by a number that is never below 1. You have found the target of *flow matching*, which
Stable Diffusion 3 and FLUX use, and lesson 10 takes up.

</details>

Does it learn? The same loop trains it, and the same sampler draws with it.
"""

# %%
truth, back = own_target()
y_target = Target(
    "y",
    lambda x0, eps, level: truth(x0, eps, level.signal, level.noise),
    lambda y, x_t, level: Estimate(*back(y, x_t, level.signal, level.noise)),
)
y_denoiser = network_denoiser(train(denoising_loss(y_target), STEPS), y_target)
fresh_noise = noise_source(pure_noise.shape, seed=0)
y_samples = final(trajectory(y_denoiser, ddpm(), pure_noise, schedule.levels(100), fresh_noise))
show.figure(
    first_guess(y_denoiser, f"{own_target.whose} target"),
    show.cloud(y_samples, "its samples", behind=points),
    alt="With the new target, the first estimates lie near the centre, and the samples fill all five clusters.",
)

# %% [markdown]
r"""
## What changed, and what stayed

Only the **target** changed: the right answer in the loss, and the way back in the denoiser. The library calls
the three `EPS`, `X0` and `V`. The schedule, the steps and both loops stayed.

**In large models.** Stable Diffusion 1 and Stable Diffusion XL (SDXL) predict $\varepsilon$. The 768-pixel Stable Diffusion 2 and Imagen
Video predict $v$. In the `diffusers` library the choice is called `prediction_type`. Nothing in the weights says
which it was, so the wrong setting gives ruined pictures and no error.

**Why can't I compare the training losses of two models?** With different targets they are in
different units, as the left panel showed. Convert to one form first, or compare samples.

**Does $v$ need a particular sampler?** No. It came from a paper on fast, deterministic sampling, so
the two are often confused. You used it with both of our steps above.

**Isn't $\varepsilon$ hardest to predict at high noise?** It is easiest there, and hardest at low noise.
Its trouble at high noise is that a tiny error becomes a huge one in $\hat x_0$.

**Is $v$ equally hard at every $t$?** That is exactly true only if the data is itself
$\mathcal N(0, I)$. On digits its loss is the flattest of the three, but it is not flat.

**Papers.** [Salimans & Ho (2022)](https://arxiv.org/abs/2202.00512), section 4 and appendix D.
[Kingma & Gao (2023)](https://arxiv.org/abs/2303.00848) treat many losses as weightings of one.

**Next:** [05 · The cosine schedule](05_cosine_schedule.ipynb). In the middle panel, nothing seems to
happen after $t = 700$. Why do we spend so many steps there?
"""
