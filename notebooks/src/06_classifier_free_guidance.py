# %% [markdown]
r"""
# 06 · Classifier-free guidance

We tell the network which digit to draw, and it usually obeys. Here are the ten samples out of 300
that a classifier finds least like what we asked for.
"""

# %% slides=["The ten worst of 300"]
# No diffusion_lib, as on Colab? Upload the course's wheel, and `%pip install` that file first.
import torch
from ipywidgets import Dropdown, FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import clipped, exact_denoiser
from diffusion_lib.guidance import drop_labels, guided_network
from diffusion_lib.models.quality import probabilities
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.targets import Estimate

torch.manual_seed(0)
model = dl.load("v-cosine")

asked = torch.arange(10).repeat(30)
plain = dl.sample(model, asked, sampler="ddim", steps=20, eta=1.0, seed=0)
worst = probabilities(plain)[range(300), asked].argsort()[:10]
show.digits(
    plain[worst],
    [f"a {digit}?" for digit in asked[worst]],
    alt="Ten malformed or ambiguous digits, each under the label that was asked for.",
)

# %% [markdown] slides=["The noise is the score", "Bayes' rule, for scores", "Classifier guidance", "We already have the classifier"]
r"""
We would like a dial that says "more clearly a 4, please". That is the last piece, **guidance**, and
nearly every text-to-image model depends on it. You will derive it, write it in one line, and measure
what it costs. **About 45 minutes.**

## First idea: ask a classifier

Recall from lesson 02 that predicting the noise is knowing the score, the direction in which noisy
data gets more likely:

$$\hat\varepsilon = -\sqrt{1-\bar\alpha}\;\nabla \log p(x_t).$$

With a label $c$, the density is $p(x_t \mid c)$. Bayes' rule says that it equals
$p(x_t)\,p(c \mid x_t)/p(c)$. Take the logarithm and then the gradient with respect to $x_t$, and
$p(c)$ drops out:

$$\nabla \log p(x_t \mid c) = \underbrace{\nabla \log p(x_t)}_{\text{look like data}} + \underbrace{\nabla \log p(c \mid x_t)}_{\text{look like class } c}.$$

The last term is the gradient of a *classifier*. To push harder towards the class, multiply it by a
weight $w$. In terms of noise, with $\hat\varepsilon_u$ for the *unconditional* estimate, made with no label:

$$\hat\varepsilon = \hat\varepsilon_u - w\,\sqrt{1-\bar\alpha}\;\nabla \log p(c \mid x_t).$$

This is **classifier guidance**. It works, but it is a nuisance. An ordinary classifier is lost on
noisy images, so you must train a second network on every noise level. And you must back-propagate
through it at every sampling step.

## Second idea: we already have one

Read the Bayes line from right to left. The classifier's gradient is the *difference* of two scores,
with the label and without. With $\hat\varepsilon_c$ for the *conditional* estimate,

$$-\sqrt{1-\bar\alpha}\;\nabla \log p(c \mid x_t) = \hat\varepsilon_c - \hat\varepsilon_u.$$

So the classifier can go.

### Exercise: guide

Put the last two equations together. As a test of your formula, $w = 0$ must give the unconditional
estimate, and $w = 1$ the conditional one.
"""


# %% tags=["exercise"]
def my_guide(unconditional, conditional, w):
    """The guided prediction, from two predictions of the same shape and a number w."""
    ...


guide = check("guide", my_guide)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Start at the unconditional prediction. Add $w$ times the arrow that leads from it to the conditional one.

</details>
<details><summary>Solution</summary>

```python
def my_guide(unconditional, conditional, w):
    return unconditional + w * (conditional - unconditional)
```

</details>

That is **classifier-free guidance**. With $w > 1$ we go *past* the conditional estimate. Lesson
04's conversions are all linear, so the same line works on $\hat x_0$ or $\hat v$. Guidance makes
one denoiser out of two:
"""


# %%
def guided(unconditional, conditional, w):
    def denoiser(x, level):
        u, c = unconditional(x, level), conditional(x, level)
        return Estimate(guide(u.x0, c.x0, w), guide(u.eps, c.eps, w))

    return denoiser


def run(denoiser, shape, steps, eta):
    draw_noise, levels = noise_source(shape, seed=0), model.schedule.levels(steps)
    return trajectory(denoiser, ddim(eta), draw_noise(), levels, draw_noise)


# %% [markdown] slides=["* Classifier-free guidance"]
r"""
## On points

So the sampler now follows

$$\hat\varepsilon = \hat\varepsilon_u + w\,(\hat\varepsilon_c - \hat\varepsilon_u).$$

We widen our five modes until they overlap, and call each one a class. We ask for the one on the
right. Both denoisers are exact, and so is the classifier, so first we can test the derivation: is
guidance with a classifier really the same thing? (A *softmax* takes `exp` of some numbers and scales
them to add up to 1, which here turns joint log-densities into the classes' probabilities.)
"""

# %%
mixture, WANTED = five_modes(std=0.7), 1
any_class, one_class = mixture.denoiser, mixture.only([WANTED]).denoiser
data, at_400 = mixture.sample(2000), model.schedule.level(400)

probe = torch.randn(1000, 2, requires_grad=True)
log_p_class = mixture.log_joint(probe, at_400).log_softmax(1)[:, WANTED]  # log p(c | x_t)
(gradient,) = torch.autograd.grad(log_p_class.sum(), probe)

with_classifier = any_class(probe, at_400).eps - 3 * at_400.noise * gradient
without_classifier = guided(any_class, one_class, 3)(probe, at_400).eps
guidance_gap = (with_classifier - without_classifier).abs().max()
print(f"largest value: {with_classifier.abs().max():.1f}; largest difference: {guidance_gap:.0e}")

# %% [markdown]
r"""
The same, up to rounding.

### Predict, then drag

At $w = 1$ the samples are the class itself. As $w$ grows, will they gather at the centre of that
class, or somewhere else? What will a negative $w$ do?
"""

# %% slides=["Where do the samples go as w grows?"]
weights = [-1, -0.5, 0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 8]
clouds = {w: final(run(guided(any_class, one_class, w), (600, 2), 100, eta=0)) for w in weights}
show.scrubber(
    show.film("samples", (show.cloud(x, behind=data, reach=6) for x in clouds.values()), 3.4),
    captions=(f"w = {w}, with {guide.whose} guidance" for w in weights),
    start=weights.index(1),
    alt="As w grows, the samples leave the other classes, cover the wanted one, then move out beyond it.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

Somewhere else. They move *away from the other classes*, and end up beyond their own, where there is
hardly any data. The classifier is surest out there. Guidance asks for the unmistakable, and that is
not the same as the typical. A negative $w$ pushes the other way: anything but this class.

</details>

## On digits

We need $\hat\varepsilon_u$ as well as $\hat\varepsilon_c$, and one network can learn both. We add an
eleventh label, the **null label**, which means "not telling". During training, each label is replaced
by it one time in ten. That is **label dropout**, and every model you have used was trained with it.
Here it is at a rate of 0.3, with 10 as the null label:
"""

# %%
drop_labels(torch.arange(10).repeat(2), p=0.3, null=10)

# %% [markdown]
r"""
`model.denoiser()` with no label passes the null label. We clip *after* guiding, since guiding is what
pushes $\hat x_0$ out of range.
"""


# %% tags=["thumbnail"] slides=["Guidance on digits"]
def draw(labels, w):
    both = guided(model.denoiser(clip=False), model.denoiser(labels, clip=False), w)
    return show.record(run(clipped(both), (10, 1, 28, 28), 20, eta=1))[-1].x


fours = {w: draw(4, w) for w in (0, 1, 2, 4, 8)}
print(f"sampled with {guide.whose} guidance")
show.digits(
    {f"w = {w}": images for w, images in fours.items()},
    alt="At w = 0 any digits; at 1 varied fours; at larger w bolder fours that look more alike.",
)

# %% [markdown]
r"""
Each column starts from one noise. At $w = 0$ the label is ignored, and at 1 we get ordinary 4s, a few of
them doubtful. From there they grow bolder and more upright. By $w = 8$ they are caricatures: wide, heavy,
and some with a stroke too many.

Try other digits, and go to both extremes.
"""


# %%
def vary_w(digit, w):
    return show.digits(draw(digit, w), alt=f"Ten samples of {digit} at guidance {w}.")


show.explore(
    vary_w,
    digit=Dropdown(options=range(10), value=7),
    w=FloatSlider(2, min=-2, max=15, step=0.5),
)

# %% [markdown]
r"""
### Measured: accuracy against diversity

To lesson 03's two figures we add **diversity**: how far the images of one digit lie from their own
average, pixel by pixel, with real digits as 1. The sweep is **recorded**: 20 steps at $\eta = 1$, 500
digits a point, three sampling seeds.
"""

# %% slides=["Accuracy against diversity (recorded)"]
sweep, real = recorded("guidance"), recorded("real")


def against_w(figure, label, **options):
    floor = ("real digits", getattr(real, figure).mean())
    series = {"samples": getattr(sweep, figure)}
    return show.curves(sweep.settings, series, "w", label, floor=floor, **options)


show.figure(
    against_w("accuracy", "accuracy"),
    against_w("diversity", "diversity"),
    against_w("distance", "Fréchet distance", log="y"),
    alt="As w grows, accuracy climbs to 100 per cent and diversity falls. The distance is lowest at 1, then rises steeply.",
)

# %% [markdown]
r"""
A little guidance is cheap: at $w = 1.25$ most of the misread digits are gone, and the distance has
risen by less than a fifth. Beyond $w = 1.5$ there is no accuracy left to gain, and you only pay.
Diversity falls until about $w = 3$, and the distance keeps climbing. At $w = 8$ the samples are as
easy to read as real digits, and further from them than at any other setting. So never trust an
accuracy without a distance beside it.

(Diversity stops falling because it counts pixels, and heavy strokes differ in more pixels than thin ones.)

Guidance also doubles the network's work. The library at least does both halves in one call, and
`model.denoiser(labels, w)` and `dl.sample(model, labels, guidance=w)` use it:
"""

# %%
show.source(guided_network)

# %% [markdown]
r"""
## What changed, and what stayed

**Guidance** wraps the denoiser. The schedule, the target, the step and both loops stayed; training
only had some of its labels hidden.

**Is our $w$ the paper's $w$?** No: ours is theirs plus 1. They write
$(1+w)\,\hat\varepsilon_c - w\,\hat\varepsilon_u$, so their 0 is the plain conditional model. The
`guidance_scale` of most software is ours.

**Why do samples grow alike, and saturate?** They all move towards whatever sets their class apart, as
the points did. Pixels are pushed past the ends of their range, and clipped there. In digits that shows
as heavy strokes, and in photographs as garish colour.

**Does guidance sample from $p(x)\,p(c \mid x)^w$?** It is often said to, and in general it does not. We
follow that formula's score at each noise level, but those are not the noisy versions of any one clean
distribution. Take $p(x) = \mathcal N(0, 2)$, $p(x \mid c) = \mathcal N(0, 1)$ and $w = 3$. The formula
gives a Gaussian of precision $\tfrac12 + 3\,(1 - \tfrac12) = 2$, so of variance 0.5. With the exact denoisers
of these two Gaussians (each is a mixture with one mode, at 0), the sampler gives half that:
"""

# %%
wide, narrow = (
    exact_denoiser(torch.zeros(1, 1), std=2**0.5),
    exact_denoiser(torch.zeros(1, 1), std=1),
)
guided_variance = final(run(guided(wide, narrow, 3), (20_000, 1), 500, eta=0)).var()
print(f"variance: {guided_variance:.2f}")

# %% [markdown]
r"""
**Papers.** Classifier guidance: [Dhariwal & Nichol (2021)](https://arxiv.org/abs/2105.05233).
Classifier-free guidance: [Ho & Salimans (2022)](https://arxiv.org/abs/2207.12598). What it really
samples: [Bradley & Nakkiran (2024)](https://arxiv.org/abs/2408.09000).

## All four pieces

You have now written a schedule, a target, two steps and guidance. Go back to `generate` in
[lesson 00](00_start_here.ipynb): you can read all of it. It has two refinements. Its step,
`dpmpp2m`, is DDIM with a correction that allows longer strides
([lesson 09](09_fast_solvers.ipynb)). And `guide_between` guides only in the middle of the run,
where the digit is decided: early guidance mostly costs variety, and late guidance mostly costs time
([Kynkäänniemi et al. 2024](https://arxiv.org/abs/2404.07724)). These are that model's choices:
"""

# %%
best = dl.load("mnist")
print(best, best.defaults, sep="\n")

# %% [markdown]
r"""
That ends Part I. **Next:** [07 · Train your own](07_train_your_own.ipynb). It is time to open the box.
"""
