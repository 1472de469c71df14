# %% [markdown]
r"""
# 13 · Memorisation: why are the digits new?

Are our model's digits its own, or has it just stored the training set? Here are ten samples, each
above the most similar of the 60,000 training digits.
"""

# %% slides=["Are the digits new?"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, experiment
from diffusion_lib.data import five_modes, mnist
from diffusion_lib.models.copies import nearest
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.targets import estimate_from_x0

torch.manual_seed(0)
model = dl.load("mnist")
images, labels = mnist()


def run(denoiser, start, steps=20):
    levels = model.schedule.levels(steps)
    return final(trajectory(denoiser, ddim(), start, levels, noise_source(start.shape, seed=0)))


starts = torch.randn(10, 1, 28, 28)
by_unet = run(model.denoiser(range(10)), starts)
show.digits(
    {"sample": by_unet, "nearest": nearest(by_unet, images).images},
    alt="Ten generated digits above their nearest training digits, which are similar but not the same.",
)

# %% [markdown] slides=["The perfect denoiser"]
r"""
Similar, but not the same. That should puzzle you. In this lesson you write the **denoiser** that
training aims for, with no network, and find that it can only copy. Then you take something away
from it, and it starts to invent. Last, you build a test for copies.
**About 70 minutes.**

## The perfect denoiser

The MSE is smallest for the conditional mean (lesson 02). But training never sees the true
distribution of handwriting, only $N$ images $d_1, \dots, d_N$. As far as the loss knows, $x_0$ is
always one of those. So the mean is a weighted average of them,

$$\hat x_0 = \sum_i p_i\,d_i, \qquad p_i \propto \exp\!\Big(-\frac{\|x_t - \sqrt{\bar\alpha}\;d_i\|^2}{2\,(1-\bar\alpha)}\Big).$$

Here $p_i$ is the probability that $x_t$ came from image $i$. By Bayes' rule it is in proportion to
how likely that image is to be noised into $x_t$, which is the Gaussian bump above; beforehand, all
images are equally likely. To take the $\exp$ of some numbers and scale them to add up to 1 is a
*softmax*. No network can have a lower training loss than this formula.

Take two "images" of one pixel, $-1$ and $+1$, and a noisy point with $x_t/\sqrt{\bar\alpha} = 0.2$.

| $\bar\alpha$ | the exponents, for $-1$ and $+1$ | the weights | $\hat x_0$ |
|---|---|---|---|
| 0.5 | −0.72 and −0.32 | 0.40 and 0.60 | 0.20 |
| 0.9 | −6.5 and −2.9 | 0.03 and 0.97 | 0.95 |
| 0.99 | −71 and −32 | 0.00 and 1.00 | 1.00 |

At high noise the estimate is a blend. At low noise the nearer image takes everything, although
0.2 is not very near to it.

Lesson 02's exact denoiser knew the true distribution, and so made new points. This one is exact
only for the training set. In this lesson, *perfect* means that: it has learned its examples
perfectly.

### Exercise (write, core): the exact denoiser of a data set

$N$ will be in the thousands, so take the distances with `torch.cdist(a, b)`, which gives one from
each row of `a` to each row of `b`.
"""


# %% tags=["exercise"]
def my_data_x0(x, signal, noise, data):
    """The estimates of x0, shaped like x. x is (batch, pixels) and data is (N, pixels)."""
    ...


data_x0 = check("data_x0", my_data_x0)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Work out the shapes first. There is an exponent for each pair of a sample and an image, so they make
a table of (batch, N). Along which axis must the weights add up to 1?

</details>
<details><summary>Hint 2</summary>

`.softmax(1)` turns the exponents into weights,
and a matrix product with `data` takes the averages.

</details>
<details><summary>Solution</summary>

```python
def my_data_x0(x, signal, noise, data):
    exponents = -torch.cdist(x, signal * data) ** 2 / (2 * noise**2)
    return exponents.softmax(1) @ data
```

</details>

First on points, with a training set of 30.
"""


# %% slides=["A thousand samples, thirty places"]
def perfect(data):
    def denoiser(x, level):
        x0 = data_x0(x.flatten(1), level.signal, level.noise, data.flatten(1))
        return estimate_from_x0(x0.view_as(x), x, level)

    return denoiser


mixture = five_modes(std=0.3)
thirty, point_starts = mixture.sample(30), torch.randn(1000, 2)
copied_points = run(perfect(thirty), point_starts, 1000)
show.figure(
    show.cloud(thirty, "the training set"),
    show.cloud(copied_points, f"{data_x0.whose} samples"),
    show.cloud(run(mixture.denoiser, point_starts, 100), "what we wanted"),
    alt="Thirty training points. A thousand samples land on those same thirty points, and do not fill the clusters.",
)

# %% [markdown]
r"""
There are 1,000 samples in the middle panel. As the noise goes to 0, the nearest training
point takes all of the weight. The same happens with digits, where each label has about 6,000
training images:
"""

# %% slides=["It can only copy"]
of_digit = [images[labels == digit] for digit in range(10)]
by_perfect = torch.cat([run(perfect(of_digit[digit]), starts[digit, None]) for digit in range(10)])
perfect_found = nearest(by_perfect, images)
print(f"largest RMS distance to a training digit: {perfect_found.distance.max():.3f}")
show.digits(
    {"sample": by_perfect, "nearest": perfect_found.images},
    alt="Ten samples of the perfect denoiser, each identical to the training digit beneath it.",
)

# %% [markdown]
r"""
So a diffusion model makes new pictures only because it **fails** to minimise its *training* loss.
What kind of failure is that useful?

## Let it see only a window

A convolution looks at a pixel's neighbours. Let us give the perfect denoiser that limit, and
nothing else. Each pixel gets its own weights, from the distance inside a small window around it.
One part of the picture may now follow one training digit, and another part another.

### Exercise (find, core): torn digits

The squared distance between two pictures is a sum over all their pixels. All that changes is that
each pixel now takes that sum over its own square window. `my_window_sums` is meant to do so, and
`local` beneath it is the perfect denoiser with that one change. It sums by a matrix product: for
example, $(1, 1, 1, 0, 0)$ times five numbers is the sum of the first three.

With a window of 11 it should draw whole strokes. But look at the picture: the digits are torn. The
way in which they are torn tells you the fault. Mend it, and run both cells again.
"""


# %% tags=["exercise"]
def my_window_sums(values, width):
    """For each pixel of (…, 28, 28), the sum over the width × width pixels around it."""
    places = torch.arange(28)
    near = ((places[:, None] - places).abs() <= width // 2).float()  # 1 if i is close to j
    return near @ values


window_sums = check("window_sums", my_window_sums)


# %%
def local(data, width, sums):
    """`data` is (samples, N, 28, 28): each sample has a training set of its own."""

    def denoiser(x, level):
        squares = sums((x - level.signal * data).square(), width)
        weights = (squares / (-2 * level.noise**2)).softmax(1)
        return estimate_from_x0((weights * data).sum(1, keepdim=True), x, level)

    return denoiser


sets = torch.stack([digits[:300, 0] for digits in of_digit])
show.digits(
    {"window 11": run(local(sets, 11, my_window_sums), starts)},
    alt="Until the fault is mended, the ten digits are torn into upright strips that do not match their neighbours.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

Does a pixel agree with those above and below it? With those to its left and right? Try the function on
a picture that is 0 but for a single 1, and see which pixels notice.

</details>
<details><summary>Hint 2</summary>

Entry $(i, j)$ of `near @ values` adds up `values[k, j]` for every $k$ near $i$. It never leaves column
$j$. A matrix on the *right* adds along a row.

</details>
<details><summary>Solution</summary>

```python
def my_window_sums(values, width):
    places = torch.arange(28)
    near = ((places[:, None] - places).abs() <= width // 2).float()
    return near @ values @ near
```

The window was 11 high and 1 wide, so each column chose its training digits with no regard for the
next. Pixels agree only as far as they can see each other.

</details>

### Predict, then drag

Each digit has 300 training images. A window 55 wide sees the whole picture from anywhere. What will
a window of 3 draw? Is there a width that gives digits which are both whole and new? The rows show the U-Net's
samples, the window's from the same noise, and the training digits that are nearest to the window's.
"""


# %% slides=["Which window draws digits that are whole and new?"]
def nearest_in(sets, samples):
    found = [nearest(x[None], data[:, None]) for x, data in zip(samples, sets, strict=True)]
    return torch.cat([f.images for f in found]), torch.cat([f.distance for f in found])


widths = [3, 5, 7, 9, 11, 15, 21, 31, 55]
by_window = {width: run(local(sets, width, window_sums), starts) for width in widths}
found = {width: nearest_in(sets, x) for width, x in by_window.items()}
show.scrubber(
    show.strip(
        "U-Net, window, nearest",
        (torch.cat([by_unet, by_window[width], found[width][0]]) for width in widths),
    ),
    captions=(f"window {width}" for width in widths),
    start=4,
    alt="Small windows draw broken strokes, middling ones new digits, and the largest exact copies of training digits.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

A window of 3 draws scraps of stroke that do not join up. From 21 on, most samples are copies. At
about 9 to 15 they are readable *and* new: each patch comes from some training digit, and the whole
from none. The odd loose stroke is what you would expect when no pixel sees everything.

</details>

### Measured: distance to the nearest training digit

Call that distance *novelty*. A copy scores 0. For scale, the dotted line is what *real* digits
score when they are not in the training set. On the right is how far each window's sample lies from
the U-Net's, when the two start from the same noise and when they do not.
"""

# %% slides=["Novelty against the window"]
unseen = torch.stack(
    [nearest_in(sets, torch.stack([d[-k] for d in of_digit]))[1] for k in range(1, 21)]
)
novelty = [found[width][1].mean() for width in widths]
other_unet = run(model.denoiser(range(10)), torch.randn_like(starts))
to_unet = {
    name: [(by_window[width] - x).square().mean().sqrt() for width in widths]
    for name, x in {"same noise": by_unet, "other noise": other_unet}.items()
}
show.figure(
    show.curves(
        widths,
        {"samples": novelty},
        "window",
        "RMS distance to the nearest",
        log="x",
        floor=("unseen real digits", unseen.mean()),
    ),
    show.curves(
        widths,
        to_unet,
        "window",
        "RMS distance to the U-Net's",
        log="x",
        ylim=(0, 0.7),
    ),
    alt="The distance to the nearest training digit falls to zero as the window grows. Small and middling windows are closest to the U-Net.",
)

# %% [markdown]
r"""
Novelty falls steadily as the window grows, and passes that of real digits between 11 and 15. On
the right, the same noise is always closer than another: a formula with no training in it predicts part of what the
U-Net draws. It does a little better with a small window. That suggests that the U-Net invents in a similar way,
by being local. Ten digits are thin evidence, though, and the gap stays large.

## A test for copies

So far we have judged copies by eye. To count them we need a rule, and "equal to a training image"
will not do, since a network's copy is always a little off.

### Exercise (build, core): is it a copy?

Design the rule. The check gives you 1,000 training digits, and samples of three kinds: exact copies,
copies with a little noise, and real digits that are not in the set. Catch nine in ten of the noisy
copies, and accuse at most one in twenty of the innocent. Then it does the same with faint pictures,
as another data set might have, and your rule must work there too.
"""


# %% tags=["exercise"]
def my_is_copy(samples, data):
    """True or False for each sample. samples is (n, pixels), and data is (N, pixels), N > 100."""
    ...


is_copy = check("is_copy", my_is_copy)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

A small distance is not enough: any two 1s are close, and in faint pictures everything is. A new 1 is
about equally close to *many* training digits. What about a copy?

</details>
<details><summary>Hint 2</summary>

Sort each sample's distances. Compare the smallest with the mean of the next few dozen. For a new
digit that ratio is near 1, and for a copy it is near 0.

</details>
<details><summary>Solution</summary>

```python
def my_is_copy(samples, data):
    distances = torch.cdist(samples, data).topk(51, largest=False).values
    return distances[:, 0] < 0.4 * distances[:, 1:].mean(1)
```

A ratio has no units, so faint pictures give the same. The library's `nearest(…).is_copy` starts from
this rule, and also allows for training images that repeat.

</details>

A test is worth trusting once you have seen where it fails. We try it on training digits in
several disguises, and on digits that it has never seen.
"""

# %% slides=["Which copies does the test catch?"]
known, originals = images[:2000], images[:200]
suspects = {
    "exact": originals,
    "noisy": originals + 0.07 * torch.randn_like(originals),
    "shifted": originals.roll(2, dims=3),
    "unseen": images[-200:],
}
caught = {
    name: is_copy(x.flatten(1), known.flatten(1)).float().mean() for name, x in suspects.items()
}
show.figure(
    show.bars(
        list(caught),
        {"called a copy": list(caught.values())},
        "kind of digit",
        "share called a copy",
        title=f"{is_copy.whose} test",
    ),
    alt="Exact and noisy copies are caught. Copies shifted by two pixels pass as new, as unseen digits do.",
)

# %% [markdown]
r"""
The test catches the exact and the noisy copies, and lets the unseen digits pass. But shift a copy by
two pixels, and it too passes as new. So a test of pixels can prove that a model copies,
and never that it does not.

### Measured: a real network, with less data

A U-Net *can* see the whole picture, so with few enough images it can learn the perfect denoiser. We
trained the matched network for 2,000 steps on ever larger parts of MNIST. These results are
**recorded**, from 500 samples each. The copies are counted by the library's test. Beside each row is the number of training images.
"""

# %% tags=["thumbnail"] slides=["A real network, with less data (recorded)"]
sized = experiment("training-set-size")
sizes = [int(name) for name in sized]
show.digits(
    {
        f"{name}: {row}": sized[name][row]
        for name in list(sized)[::2]
        for row in ("samples", "nearest")
    },
    alt="Samples above their nearest training digits. With the smallest training set they are the same; with a larger one they differ.",
)


# %% slides=["Copies against the size of the data (recorded)"]
def against_size(figures, label, **options):
    series = {
        name: [result[key].mean() for result in sized.values()] for name, key in figures.items()
    }
    return show.curves(sizes, series, "training images", label, log="x", **options)


show.figure(
    against_size(
        {"samples": "novelty", "unseen real digits": "unseen"}, "RMS distance to the nearest"
    ),
    against_size({"copies": "copies"}, "share of copies"),
    against_size({"accuracy": "accuracy"}, "accuracy"),
    alt="With few training images nearly all samples are copies. With thousands none is, and they lie as far from the training set as unseen digits.",
)

# %% [markdown]
r"""
With the fewest images, the network is the perfect denoiser: its samples are copies. With thousands
they are not, and they lie about as far from the training set as unseen digits do. This network,
trained this long, cannot store so many, and has to learn how strokes go. Notice that accuracy is
*best* when it copies.

### What quality figures miss

Let us score the perfect denoiser, which has never drawn anything, against our best model.
"""

# %% slides=["What quality figures miss"]
asked = torch.arange(10).repeat_interleave(30)
contestants = {
    "perfect denoiser": torch.cat(
        [run(perfect(d), torch.randn(30, 1, 28, 28), 10) for d in of_digit]
    ),
    "mnist": dl.sample(model, asked, seed=0),
}
report = {
    name: [*dl.quality(x, asked), nearest(x, images).is_copy.float().mean()]
    for name, x in contestants.items()
}
show.table(["300 digits", "accuracy", "Fréchet distance", "diversity", "share of copies"], report)

# %% [markdown]
r"""
By all three of our measures, the copier is about as good as a generator can be. They compare samples
with real digits, and copies *are* real digits. Only the last column tells the two apart, so look
for copies separately.

## What changed, and what stayed

The **denoiser** changed, from a network to a formula. The schedule, the step and the sampling loop stayed.

**So is a lower training loss worse?** Past a point, yes. Watch the loss on images that were held
out: it rises when memorising starts.

**Do large models copy?** Sometimes, and mostly images that occur many times in their data. Carlini et
al. gave Stable Diffusion 1 the captions of its most repeated images, and found about a hundred of them copied among 175 million samples. That matters for privacy and for copyright.

**How are copies found in large models?** Carlini et al. compared pixels, as you did.
[Somepalli et al. (2023)](https://arxiv.org/abs/2212.03860) compared a network's features, which a shift or a crop changes far less.

**Papers.** The window: [Kamb & Ganguli (2025)](https://arxiv.org/abs/2412.20292), whose full model
also shares patches between positions and shrinks the window as the noise falls. Training-set size:
[Kadkhodaie et al. (2024)](https://arxiv.org/abs/2310.02557). Copies in large models:
[Carlini et al. (2023)](https://arxiv.org/abs/2301.13188).

**Next:** [14 · Beyond MNIST](14_beyond_mnist.ipynb). Your own pictures, and someone else's network.
"""
