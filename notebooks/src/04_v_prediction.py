# %% [markdown]
r"""
# 04 · v-prediction: what should the network predict?

At very high noise, the estimate $\hat x_0$ should be a smooth blur, the average of all digits with
that label. Here is what our $\varepsilon$-model says at $t = 999$, with the clipping turned off.
"""

# %% slides=["A tiny loss, and a poor picture"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import IntSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes, mnist, one_of_each
from diffusion_lib.samplers import ddim, ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise, linear
from diffusion_lib.targets import Estimate, estimate_from_eps, velocity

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

# %% [markdown] slides=["A small error, magnified"]
r"""
The loss is almost zero, and the picture is poor. In this lesson you find out why, and swap the
**target**. You will be able to convert between the three usual targets, and to compare them fairly.
**About 45 minutes.**

## A small error, magnified

We get $\hat x_0$ by solving the jump,
$\hat x_0 = (x_t - \sqrt{1-\bar\alpha}\,\hat\varepsilon)/\sqrt{\bar\alpha}$. The true $x_0$ and
$\varepsilon$ obey the same equation. Subtract one from the other, and $x_t$ drops out:

$$\hat x_0 - x_0 = -\sqrt{\frac{1}{\bar\alpha} - 1}\;\,(\hat\varepsilon - \varepsilon).$$

At $t = 999$ that factor is 157. Watch it at work on points. We take the exact $\hat\varepsilon$ and
spoil it by the same tiny amount, 0.01, at every level. A denoiser's answer is an `Estimate`, the pair
`(x0, eps)`; `estimate_from_eps` and `estimate_from_x0` complete one from either half.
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

We could predict $x_0$ directly. That has the mirror problem: at *low* noise $x_t$ is almost $x_0$,
and the error in $\hat\varepsilon$ is magnified instead. We would like a target that is never just a
copy of the input.

## One rotation

The squares of the two weights add up to 1, so they are the cosine and sine of some angle $\phi$:

$$\cos\phi = \sqrt{\bar\alpha}, \quad \sin\phi = \sqrt{1-\bar\alpha}, \qquad x_t = \cos\phi\;x_0 + \sin\phi\;\varepsilon.$$

Adding noise is *turning*, through a quarter circle from $x_0$ to $\varepsilon$. The velocity of that
turn is the new target:

$$v = \frac{dx_t}{d\phi} = \cos\phi\;\varepsilon - \sin\phi\;x_0.$$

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
In the diagram it stays at right angles to $x_t$: it always asks for the part that the input does *not* show.

</details>

### Exercise: turn it back

A network that predicts $v$ must still give the step its $\hat x_0$ and $\hat\varepsilon$. You have two
equations,

$$x_t = \cos\phi\;x_0 + \sin\phi\;\varepsilon, \qquad v = \cos\phi\;\varepsilon - \sin\phi\;x_0.$$

Solve them for $x_0$ and $\varepsilon$. Your answer should need no division.
"""


# %% tags=["exercise"]
def my_from_v(v, x_t, signal, noise):
    """The pair (x0, eps), where signal is cos φ and noise is sin φ."""
    ...


from_v = check("from_v", my_from_v)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Multiply the first equation by $\cos\phi$ and the second by $\sin\phi$, and subtract. Use
$\cos^2\phi + \sin^2\phi = 1$. Then find the combination that cancels $x_0$.

</details>
<details><summary>Solution</summary>

```python
def my_from_v(v, x_t, signal, noise):
    return signal * x_t - noise * v, noise * x_t + signal * v
```

</details>

With it, the $v$-model becomes a denoiser. The loop and the steps cannot tell the difference.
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

# %% [markdown] slides=["* One error, three losses"]
r"""
## Three targets, six conversions

Given $x_t$, any one of the three fixes the other two.

<details><summary>All six, once you have done the exercise</summary>

| predicted | $x_0$ | $\varepsilon$ | $v$ |
|---|---|---|---|
| $\varepsilon$ | $(x_t - \sin\phi\;\varepsilon)/\cos\phi$ | | $(\varepsilon - \sin\phi\;x_t)/\cos\phi$ |
| $x_0$ | | $(x_t - \cos\phi\;x_0)/\sin\phi$ | $(\cos\phi\;x_t - x_0)/\sin\phi$ |
| $v$ | $\cos\phi\;x_t - \sin\phi\;v$ | $\sin\phi\;x_t + \cos\phi\;v$ | |

Only the last row never divides, so only errors in $v$ are never magnified.

</details>

So a perfect network would be the same denoiser whichever target it had. The choice matters because
networks are not perfect. One and the same mistake is scored differently by each loss. With
$\mathrm{SNR} = \bar\alpha/(1-\bar\alpha)$, square the first formula of this lesson, and do the same for $v$:

$$(\hat\varepsilon - \varepsilon)^2 = \mathrm{SNR}\cdot(\hat x_0 - x_0)^2, \qquad
(\hat v - v)^2 = (1 + \mathrm{SNR})\cdot(\hat x_0 - x_0)^2.$$

**Choosing a target is choosing which noise levels the network cares about.** The $\varepsilon$ loss
all but ignores mistakes at high noise, where the SNR is tiny. The $x_0$ loss has no such weight, and
neglects low noise, where its errors are tiny anyway. The $v$ loss is the sum of the two.

## Measured: error against t

Our three models are *matched*: the same network, starting weights, batches and number of steps. Only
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


def compared(title, form=None):
    series = {f"{name}-model": [e[form or name] for e in errors[name]] for name in models}
    return show.curves(times, series, "t", "mean squared error", title=title, log="y")


show.figure(
    compared("each in its own target"),
    compared("all as errors in x0", "x0"),
    compared("all as errors in ε", "ε"),
    alt="The raw losses differ enormously. In common units the models agree, except the noise model at high t and the x0 model at low t.",
)

# %% [markdown]
r"""
On the left is what each model reports as its loss. At $t = 900$ the $\varepsilon$-model looks a thousand
times better than the others. That is only its units: in the other two panels, the three curves lie on
top of each other for most of the way.

They part at the ends, each where its own loss cares least. At $t = 999$ the $\varepsilon$-model's error in
$x_0$ is several times the others'. At $t = 0$ the $x_0$-model's error in $\varepsilon$ is over ten times the
others'. The $v$-model has no bad end.

The factor from the start of the lesson can be read off the same measurements (RMS is the root of the
mean square):
"""

# %%
magnified = {}
for t in (50, 500, 999):
    e = errors["ε"][times.index(t)]
    predicted = (1 / schedule.level(t).alpha_bar - 1).sqrt()
    magnified[f"t = {t}"] = [e["ε"].sqrt(), e["x0"].sqrt(), (e["x0"] / e["ε"]).sqrt(), predicted]
show.table(["ε-model", "RMS error in ε", "RMS error in x0", "ratio", "√(1/ᾱ − 1)"], magnified)

# %% [markdown]
r"""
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

These figures are **recorded**: 50 steps at $\eta = 1$, 500 digits, and the range over three sampling seeds.
"""

# %% slides=["Does it show in the samples? (recorded)"]
show.scores(recorded("matched"), recorded("real"), only=["eps-linear", "x0-linear", "v-linear"])

# %% [markdown] slides=["* From v to both estimates"]
r"""
Only a little. The $\varepsilon$-model's bad first estimates are clipped, and later steps overwrite
them. It is misread somewhat more often than the others, and the $x_0$-model has the largest
distance. The $v$-model has neither weakness. Be careful with that, though. Each model was trained
once, and the ranges leave out the luck of training. To rank the *targets*, you would need to train
again with another seed and see the same order.

## What changed, and what stayed

Only the **target** changed: the right answer in the loss, and the conversion in the denoiser,

$$\hat x_0 = \cos\phi\;x_t - \sin\phi\;\hat v, \qquad \hat\varepsilon = \sin\phi\;x_t + \cos\phi\;\hat v.$$

The library calls the three targets `EPS`, `X0` and `V`. The schedule, the steps and both loops stayed.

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
