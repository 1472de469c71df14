# %% [markdown]
r"""
# 06 · Classifier-free guidance

We tell the network which digit to draw, and it usually obeys. Here are the ten samples out of 300
that a classifier finds least like what we asked for.
"""

# %% slides=["The ten worst of 300"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import Dropdown, FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded, resumable, stoppable
from diffusion_lib.data import five_modes
from diffusion_lib.denoisers import clipped, exact_denoiser, network_denoiser
from diffusion_lib.mlp import MLP
from diffusion_lib.models.quality import probabilities
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.targets import Estimate, V
from diffusion_lib.training import denoising_loss, fit, linear_decay, noisy_batches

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

# %% [markdown]
r"""
We would like a dial that says "more clearly a 4, please". That is the last piece, **guidance**, and
nearly every text-to-image model depends on it. You will derive it, train a network for it, and measure
what it costs. **About 60 minutes**, and 20 more for the extra exercise.

## The idea: exaggerate what the label changes

Ask the denoiser about one noisy image twice. Told nothing, it gives the *unconditional* estimate. Told "this is a 4", it
gives the *conditional* one. Their difference is what the label adds. What if we add it more than once?
"""

# %% slides=["What the label changes"]
early = model.schedule.level(950)
start = torch.randn(1, 1, 28, 28).expand(10, -1, -1, -1)
no_label, with_label = (model.denoiser(c)(start, early).x0 for c in (None, range(10)))
show.digits(
    {
        "no label": no_label,
        "with the label": with_label,
        "the difference": with_label - no_label,
        "added 3 times": no_label + 3 * (with_label - no_label),
    },
    range(10),
    alt="With no label the estimate is one vague blur. Each label changes it into a soft digit, and three times that change gives a bold one.",
)

# %% [markdown] slides=["The noise is the score", "Bayes' rule, for scores", "Classifier guidance", "We already have the classifier", "* Classifier-free guidance"]
r"""
In the third row, white means "more ink here" and black "less". Take one pixel that is −0.2 with no label, and 0.1 with
it. The label adds 0.3. Three times that gives $-0.2 + 0.9 = 0.7$: a faint stroke has become a firm one.

That is the whole method. To see why it is a sound thing to do, and what it costs, we derive it.

## Why it works

### First, with a classifier

Recall from lesson 02 that predicting the noise is knowing the score, the direction in which noisy
data gets more likely. Write $\hat\varepsilon_u$ for the unconditional estimate, and $\hat\varepsilon_c$ for the one that is told the label $c$:

$$\hat\varepsilon_u = -\sqrt{1-\bar\alpha}\;\nabla \log p(x_t), \qquad \hat\varepsilon_c = -\sqrt{1-\bar\alpha}\;\nabla \log p(x_t \mid c).$$

Bayes' rule links the two densities: $p(x_t \mid c) = p(x_t)\,p(c \mid x_t)/p(c)$. The logarithm turns that into
$\log p(x_t) + \log p(c \mid x_t) - \log p(c)$. Now take the gradient with respect to $x_t$. The last term has no $x_t$ in
it, and drops out:

$$\nabla \log p(x_t \mid c) = \underbrace{\nabla \log p(x_t)}_{\text{look like data}} + \underbrace{\nabla \log p(c \mid x_t)}_{\text{look like class } c}.$$

$p(c \mid x_t)$ is what a *classifier* computes: the chance that this noisy image is a 4. Its gradient says how to change
each pixel to raise that chance. To push harder towards the class, multiply that term by a weight $w$. Then multiply
the line by $-\sqrt{1-\bar\alpha}$, to turn scores back into noise:

$$\hat\varepsilon = \hat\varepsilon_u - w\,\sqrt{1-\bar\alpha}\;\nabla \log p(c \mid x_t).$$

This is **classifier guidance**. It works, but it is a nuisance. An ordinary classifier is lost on
noisy images, so you must train a second network on every noise level. And you must back-propagate
through it at every sampling step.

### Then without

At $w = 1$ we have changed nothing, so the last line must give $\hat\varepsilon_c$. That tells us what the classifier's term is:

$$-\sqrt{1-\bar\alpha}\;\nabla \log p(c \mid x_t) = \hat\varepsilon_c - \hat\varepsilon_u.$$

**The difference of the two estimates points along a classifier's gradient**, and we got it without a classifier. Put it in, and you have
**classifier-free guidance**:

$$\boxed{\,\hat\varepsilon = \hat\varepsilon_u + w\,(\hat\varepsilon_c - \hat\varepsilon_u)\,}$$

$w = 0$ ignores the label, $w = 1$ is the conditional model that we have used so far, and $w > 1$ goes *past* it.

### Exercise (write, core): guide

Write the box.
"""


# %% tags=["exercise"]
def my_guide(unconditional, conditional, w):
    """The guided prediction, from two predictions of the same shape and a number w."""
    ...


guide = check("guide", my_guide)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Try it on the pixel above: −0.2, 0.1 and $w = 3$ must give 0.7.

</details>
<details><summary>Hint 2</summary>

Start at the unconditional prediction. Add $w$ times the arrow that leads from it to the conditional one.

</details>
<details><summary>Solution</summary>

```python
def my_guide(unconditional, conditional, w):
    return unconditional + w * (conditional - unconditional)
```

</details>

We derived it for $\hat\varepsilon$, and the picture used $\hat x_0$. It makes no difference. At a given $x_t$, each of lesson
04's conversions only scales an estimate and shifts it, and "$w$ times the way from here to there" survives both.
So the same line guides $\hat\varepsilon$, $\hat x_0$ or $\hat v$, and makes one denoiser out of two:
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


# %% [markdown]
r"""
## On points

We widen our five modes until they overlap, and call each one a class. Labels count from 0, clockwise from the top.
We ask for class 1, on the right. Both denoisers are exact, and so is the classifier, so first we can test the derivation: is
guidance with a classifier really the same thing? (A *softmax* takes `exp` of some numbers and scales
them to add up to 1. `log_joint` gives $\log p(x_t, c)$ for each class, so its softmax is $p(c \mid x_t)$.)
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

## One network for both

So far we had two exact denoisers. Must we now train two networks? No. We add one more label, the **null label**, which
means "not telling". In training, each example's label is replaced by it now and then, at random. That is **label
dropout**. The null label is thus seen with data of every class, and the best answer to it is the unconditional one.

### Exercise (build, core): label dropout

Hide each label with probability `p`, whatever happens to the others. With `null = 5` and `p = 0.3`, the labels
`[0, 1, 2, 3, 4, 0]` might become `[0, 5, 2, 3, 5, 0]`, and something else the next time.
"""


# %% tags=["exercise"]
def my_hide_labels(labels, p, null):
    """A row of whole numbers like `labels`, in which some have become `null`."""
    ...


hide_labels = check("hide_labels", my_hide_labels)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Toss a biased coin for each label. How often is a uniform number between 0 and 1 below `p`?

</details>
<details><summary>Hint 2</summary>

`torch.rand(len(labels)) < p` is a row of such coins. `torch.where(coins, a, b)` takes `a` where a coin is true, and
`b` elsewhere.

</details>
<details><summary>Solution</summary>

```python
def my_hide_labels(labels, p, null):
    return torch.where(torch.rand(len(labels)) < p, null, labels)
```

</details>

We train a small $v$-network on the five classes twice: with one label in ten hidden, and with none. Then we ask each
for the null label, 5, which should give all the data.
"""

# %%
NULL = 5
classes = torch.multinomial(mixture.weights, 50_000, replacement=True)
labelled = mixture.means[classes] + mixture.std * torch.randn(50_000, 2)
batches = noisy_batches(labelled, model.schedule, size=256, labels=classes)


# %% slides=["The null label must be taught"]
@resumable
def train(p, steps):
    def loss(network, batch):
        return denoising_loss(V)(network, batch._replace(labels=hide_labels(batch.labels, p, NULL)))

    network = MLP(classes=5)  # it has room for the null label too
    optimizer, learning_rate = torch.optim.Adam(network.parameters()), linear_decay(1e-2, steps)
    for _ in fit(network, loss, batches, optimizer, learning_rate, stoppable(steps)):
        pass
    return network


networks = {p: train(p, steps=1000) for p in (0.1, 0.0)}


def drawn_by(network, label):
    return final(run(network_denoiser(network, V, label), (1000, 2), 50, eta=0))


by_network = {
    "p = 0.1, label 1": drawn_by(networks[0.1], WANTED),
    "p = 0.1, null label": drawn_by(networks[0.1], NULL),
    "p = 0, null label": drawn_by(networks[0.0], NULL),
}
print(f"trained with {hide_labels.whose} dropout")
show.figure(
    *(show.cloud(x, title, behind=data, reach=5) for title, x in by_network.items()),
    alt="With dropout, one network draws a single class or all the data, as asked. Without it, the null label covers only a part of the data.",
)

# %% [markdown]
r"""
With dropout, one network is both denoisers. Without it the null label was never seen, and means nothing in particular: it draws a blob
that misses much of the data.

## On digits

Every model of digits that you have used was trained this way, with 10 as its null label. `model.denoiser()` with no
label passes that. We clip *after* guiding, since guiding is what pushes $\hat x_0$ out of range.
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
Each column starts from one noise. At $w = 0$ the label is ignored, and at 1 we get ordinary 4s. From there they grow
bolder and more alike. By $w = 8$ they are caricatures: like the points, they have gone beyond their own class.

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

To lesson 03's two measures we add **diversity**: how far the images of one digit lie from their own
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
**Guidance buys obedience, and pays with variety.** The first small step past $w = 1$ removes most of the misread
digits, and costs little. After that there is no accuracy left to gain, and you only pay. At $w = 8$ the classifier is
perfectly happy, and the samples are further from real digits than ever. So never trust an accuracy without a
distance beside it.

(Past $w = 3$ diversity creeps back up, because it counts pixels, and heavy strokes differ in more pixels than thin ones.)

### Exercise (find, core): anything but a 4

Guidance also doubles the network's work. Most code does both halves in one call, on a batch that holds every
image twice. This version runs with no error. But we asked for 4s, and look what it draws. Work out from the three
rows what is wrong, and then mend it.
"""


# %% tags=["exercise"]
def my_in_one_call(network, x, t, labels, null, w):
    """The guided prediction for the images x. t and labels hold one number for each image."""
    both_labels = torch.cat([labels, torch.full_like(labels, null)])
    predictions = network(torch.cat([x, x]), torch.cat([t, t]), both_labels)
    unconditional, conditional = predictions.chunk(2)  # the first half, and the second
    return guide(unconditional, conditional, w)


in_one_call = check("in_one_call", my_in_one_call)


# %%
def draw_fours(w):
    def network(x, t, labels):
        return my_in_one_call(model.predict, x, t, labels, 10, w)

    return final(run(clipped(network_denoiser(network, V, 4)), (10, 1, 28, 28), 20, eta=1))


show.digits(
    {f"w = {w}": draw_fours(w) for w in (0, 1, 3)},
    alt="Until the fault is mended, w = 0 draws fours, w = 1 draws any digits, and w = 3 draws anything but fours.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

What should $w = 0$ draw, and what should $w = 1$? Compare these rows with those of the earlier picture of 4s.

</details>
<details><summary>Hint 2</summary>

Follow the first half of the batch. Which labels go in with it, and what is it called when it comes out?

</details>
<details><summary>Solution</summary>

```python
def my_in_one_call(network, x, t, labels, null, w):
    both_labels = torch.cat([torch.full_like(labels, null), labels])
    predictions = network(torch.cat([x, x]), torch.cat([t, t]), both_labels)
    unconditional, conditional = predictions.chunk(2)
    return guide(unconditional, conditional, w)
```

The halves went in one way round, and were named the other. So $w$ acted as $1 - w$, and 3 as −2: a push *away* from the 4.

</details>

`model.denoiser(labels, w)` and `dl.sample(model, labels, guidance=w)` guide in one call like this.

### Exercise (build, extra): guide only where it helps

Nothing says that $w$ must be the same at every level. Write a whole sampler, with no help from `trajectory`. It takes DDIM steps at
$\eta = 0$ along `levels`, from the noise `x` to the clean end. Where `low <= level.t < high` it guides with the weight `w`. Elsewhere it uses the conditional
estimate, and does not call the unconditional denoiser at all.

Call a denoiser as `conditional(x, level)`. It returns the pair `(x0, eps)`.
"""


# %% tags=["exercise"]
def my_guided_loop(unconditional, conditional, x, levels, w, low, high):
    """The finished samples. x is at levels[0], and the last of the levels is the clean one."""
    ...


guided_loop = check("guided_loop", my_guided_loop)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Each pass of the loop needs two levels: where `x` stands, and where it goes. Estimate at the first, perhaps guide, and
step to the second.

</details>
<details><summary>Hint 2</summary>

Loop over `zip(levels, levels[1:])`. Guide both `x0` and `eps`. Lesson 03's step at $\eta = 0$ mixes the two again, with
the next level's `signal` and `noise`.

</details>
<details><summary>Solution</summary>

```python
def my_guided_loop(unconditional, conditional, x, levels, w, low, high):
    for level, to in zip(levels, levels[1:]):
        x0, eps = conditional(x, level)
        if low <= level.t < high:
            plain = unconditional(x, level)
            x0, eps = guide(plain.x0, x0, w), guide(plain.eps, eps, w)
        x = to.signal * x0 + to.noise * eps
    return x
```

</details>

Here is that sampler on the points. A sample counts as obedient if the exact classifier gives it to the class that we asked for.
"""

# %% slides=["Guiding only part of the way"]
cloud_noise, fifty = torch.randn(1000, 2), model.schedule.levels(50)
plans = {"no guidance": (1, 0, 0), "w = 4": (4, 0, 1000), "w = 4, t < 500": (4, 0, 500)}
by_plan = {
    name: guided_loop(any_class, one_class, cloud_noise, fifty, *plan)
    for name, plan in plans.items()
}
obedient = {name: mixture.shares(x)[WANTED] for name, x in by_plan.items()}
print(f"sampled with {guided_loop.whose} loop")
show.figure(
    *(
        show.cloud(x, f"{name}: {obedient[name]:.0%} obey", behind=data, reach=5)
        for name, x in by_plan.items()
    ),
    alt="Unguided, some samples stray into other classes. Guided throughout, all move beyond the class. Guided late, the strays come in and the cloud stays near its class.",
)

# %% [markdown]
r"""
At high noise the classes overlap completely, so guidance pushes every sample, and the whole cloud moves. Later it pushes
only those whose class is still in doubt. So late guidance brings in the strays just as well, and the cloud stays much nearer to its class.

## What changed, and what stayed

**Guidance** wraps the denoiser. The schedule, the target, the step and both loops stayed; training
only had some of its labels hidden.

**In large models.** The label is a text prompt. In Stable Diffusion 1 the null label is the empty prompt: the last stage of
its training hid one prompt in ten. Its default is $w = 7.5$, far above our best, perhaps because a sentence is harder to obey than one of ten
labels. A *negative prompt* takes the null label's place, so that the push leads away from it.

**Is our $w$ the paper's $w$?** No: ours is theirs plus 1. They write
$(1+w)\,\hat\varepsilon_c - w\,\hat\varepsilon_u$, so their 0 is the plain conditional model. The
`guidance_scale` of Stable Diffusion in diffusers is ours. FLUX.1 [dev] has an option of that name too, but there the
number is an input to the network, which was trained to imitate guidance in one call.

**Why do samples grow alike, and saturate?** They all move towards whatever sets their class apart, as
the points did. Pixels are pushed past the ends of their range, and clipped there. In digits that shows
as heavy strokes, and in photographs as garish colour.

**Does guidance sample from $p(x)\,p(c \mid x)^w$?** Take its logarithm and then its gradient, and you get
the score that we guide with. So it is often said to, and yet in general it does not. We
follow that formula's score at each noise level, but those are not the noisy versions of any one clean
distribution. Take $p(x) = \mathcal N(0, 2)$, $p(x \mid c) = \mathcal N(0, 1)$ and $w = 3$. By Bayes' rule,
$p(c \mid x)$ is $p(x \mid c)/p(x)$ times a constant. Precisions add when Gaussians are multiplied, and subtract when they are
divided. So the formula gives a Gaussian of precision $\tfrac12 + 3\,(1 - \tfrac12) = 2$, so of variance 0.5. With the exact denoisers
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
([lesson 09](09_fast_solvers.ipynb)). And `guide_between` guides for only a part of the run, since
guidance at the highest noise mostly costs variety, and at the lowest mostly costs time
([Kynkäänniemi et al. 2024](https://arxiv.org/abs/2404.07724)). These are that model's choices. (Read past the last two:
`bfloat16` is about speed, and `autoguidance=1.0` means that it is off.)
"""

# %%
best = dl.load("mnist")
print(best, best.defaults, sep="\n")

# %% [markdown]
r"""
That ends Part I. **Next:** [07 · Train your own](07_train_your_own.ipynb). It is time to open the box.
"""
