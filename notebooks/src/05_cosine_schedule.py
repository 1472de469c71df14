# %% [markdown]
r"""
# 05 · The cosine schedule: where to spend the steps

Here is a digit at evenly spaced times of the linear schedule.
"""

# %% slides=["Where does the linear schedule spend its time?"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import FloatSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check, recorded
from diffusion_lib.data import one_of_each, spiral
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.models.quality import read_digits
from diffusion_lib.samplers import ddim, final, noise_source, trajectory
from diffusion_lib.schedules import Schedule, add_noise, from_alpha_bars, linear, zero_terminal_snr
from diffusion_lib.targets import estimate_from_eps

torch.manual_seed(0)
digits, digit_noise = one_of_each(), torch.randn(10, 1, 28, 28)
tenths = torch.arange(99, 1000, 100)
show.digits(
    add_noise(digits[4], digit_noise[4], linear().level(tenths.view(10, 1, 1, 1))),
    tenths.tolist(),
    alt="A 4 at ten evenly spaced times. The last six pictures all look like pure noise.",
)

# %% [markdown] slides=["Choose ᾱ, and let β follow", "* The cosine schedule"]
r"""
More than half of the pictures look like pure noise. Training draws $t$ evenly, and sampling strides
evenly, so much of both is spent where little is left to see.

In this lesson you swap the **schedule**. You will write the cosine schedule, find the noise level at which
a digit is decided, and mend a schedule that draws only grey. **About 60 minutes**, and 20 more for the extra
exercise, in which you design your own.

## Choose ᾱ, and let β follow

In lesson 01 we chose the $\beta$s, and $\bar\alpha$ came out as it might. But the jump and both steps use
only $\bar\alpha$. So choose that curve, and work backwards. Since $\bar\alpha_t = \bar\alpha_{t-1}(1-\beta_t)$,

$$\beta_t = 1 - \frac{\bar\alpha_t}{\bar\alpha_{t-1}}, \qquad \text{with } \bar\alpha_{-1} = 1.$$

Which curve? Lesson 04 showed that adding noise is a quarter turn, with $\bar\alpha = \cos^2\phi$. The linear
schedule rushes through 74° of it in the first half of its steps, and creeps through the last 16° in the second.
The **cosine schedule** turns at a constant speed. With only three steps, it would be:

| $t$ | $\phi$ | $\bar\alpha_t = \cos^2\phi$ | $\beta_t$ |
|---|---|---|---|
| 0 | 30° | 0.75 | 1 − 0.75/1 = 0.25 |
| 1 | 60° | 0.25 | 1 − 0.25/0.75 = 0.67 |
| 2 | 90° | 0 | 1 − 0/0.25 = 1 |

That is the whole idea. The published version adds a repair at each end:

- **The start.** A cosine is flat at 0°, so with 1,000 steps the first would add almost no noise. The turn
  begins a little way in, by an offset $s = 0.008$. Dividing by the first value makes $\bar\alpha$ start from 1 again.
- **The end.** $\beta = 1$ leaves no signal at all, and an $\varepsilon$-model divides by the signal. So every $\beta$ is
  capped at 0.999.

Write $u$ for the fraction of the way, from 0 to 1. After step $t$ it is $(t+1)/T$, since we count from 0. With
the quarter turn in radians, $\pi/2$, the curve is

$$f(u) = \cos^2\!\Big(\frac{u+s}{1+s}\cdot\frac\pi2\Big), \qquad \bar\alpha_t = \frac{f\big((t+1)/T\big)}{f(0)}.$$

### Exercise (write, core): the cosine schedule

Turn that curve into its $T$ capped $\beta$s.
"""


# %% tags=["exercise"]
def my_cosine_betas(T, s):
    """A tensor of the T betas."""
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    ...


cosine_betas = check("cosine_betas", my_cosine_betas)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

`u` has $T + 1$ entries: the clean data, and then one after each step. Each $\beta$ comes from two neighbours.

</details>
<details><summary>Hint 2</summary>

Compute `f` at every `u`, with `torch.cos` and `torch.pi`. Then `f[1:] / f[:-1]` holds
the $T$ ratios, in which $f(0)$ cancels. Finish with `.clamp(max=...)`.

</details>
<details><summary>Solution</summary>

```python
def my_cosine_betas(T, s):
    u = torch.linspace(0, 1, T + 1, dtype=torch.float64)
    f = torch.cos((u + s) / (1 + s) * torch.pi / 2) ** 2
    return (1 - f[1:] / f[:-1]).clamp(max=0.999)
```

</details>

To compare schedules we need a measure of noise that belongs to neither. The SNR is one, but it covers many
powers of ten, so we take its natural logarithm, the **log-SNR**:

| log-SNR | $\bar\alpha$ | $x_t$ is |
|---|---|---|
| 8 | 0.9997 | the image, with noise too faint to see |
| 4 | 0.98 | a grainy image |
| 0 | 0.5 | signal and noise in equal parts |
| −4 | 0.02 | noise, with a trace of the image |
| −8 | 0.0003 | noise |

To go back, $\bar\alpha = \mathrm{SNR}/(1 + \mathrm{SNR})$. In code that is `log_snr.sigmoid()`.
"""

# %% tags=["thumbnail"] slides=["Linear and cosine"]
schedules = {"linear": linear(), "cosine": Schedule("cosine", cosine_betas(1000, 0.008))}
ts = torch.arange(1000)


def both(quantity, label, **options):
    return show.curves(ts, {n: quantity(s) for n, s in schedules.items()}, "t", label, **options)


print(f"drawn with {cosine_betas.whose} schedule")
show.figure(
    both(lambda s: s.alpha_bars, "ᾱ"),
    both(lambda s: s.betas, "β", log="y"),
    both(lambda s: s.level(ts).snr.log(), "log-SNR"),
    alt="Cosine's alpha bar falls later than linear's. Its beta shoots up, and its log-SNR plunges, at the very end.",
)

# %% [markdown]
r"""
Cosine's $\bar\alpha$ is flat at *both* ends. It is $\beta$ that shoots up at the end, because taking
a tiny signal to a far tinier one is a large relative change.

### Predict, then drag

At $t = 500$ the linear schedule has all but erased the digits. Until what $t$ will cosine keep them
just as visible?
"""

# %% slides=["How long does cosine keep the digits?"]
times = [*range(0, 1000, 50), 999]


def fading(schedule):
    return (add_noise(digits[1:], digit_noise[1:], schedule.level(t)) for t in times)


show.scrubber(
    *(show.strip(name, fading(schedule), columns=3) for name, schedule in schedules.items()),
    show.film("signal", (both(lambda s: s.alpha_bars.sqrt(), "√ᾱ", cursor=t) for t in times)),
    captions=(f"t = {t}" for t in times),
    alt="Nine digits fade under each schedule. They last much longer under cosine.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

Until about $t = 820$. Both schedules pass through the same pictures, at different times. They take
the same road from image to noise, and differ only in how long they linger on each stretch.

</details>

## Measured: when does a 7 become a 7?

So which stretch of the road deserves the steps? Surely the one on which the picture is decided, and we can
find that by experiment.

1. Start a run with *no* label, so that any digit may come. (Lesson 06 shows how a model learns to do that.)
2. Pause it, and make 16 copies of its noisy image.
3. Finish each copy with different fresh noise, at $\eta = 1$.

If the 16 futures are all sorts of digits, nothing was decided at the pause. If they agree, it was. We use two
matched models that differ only in their schedule, and twelve runs of each.
"""

# %%
models = {"linear": dl.load("v-linear"), "cosine": dl.load("v-cosine")}
RUNS, FUTURES, PAUSES = 12, 16, range(1, 20, 2)


def futures_of(model):
    """Finished digits: (pause, run, future, 1, 28, 28)."""
    denoiser, levels = model.denoiser(), model.schedule.levels(20)
    draw_noise = noise_source((RUNS, 1, 28, 28), seed=0)
    states = list(trajectory(denoiser, ddim(1), draw_noise(), levels, draw_noise))
    futures = []
    for pause in PAUSES:
        copies = states[pause].x.repeat_interleave(FUTURES, 0)
        fresh = noise_source(copies.shape, seed=1 + pause)
        futures.append(final(trajectory(denoiser, ddim(1), copies, levels[pause:], fresh)))
    return torch.stack(futures).unflatten(1, (RUNS, FUTURES))


futures = {name: futures_of(model) for name, model in models.items()}
paused = {name: [m.schedule.levels(20)[pause] for pause in PAUSES] for name, m in models.items()}
pause_times = [int(level.t) for level in paused["linear"]]

# %% slides=["Sixteen futures of one run"]
SHOWN = RUNS // 2  # which run to show, from 0 to RUNS - 1
show.scrubber(
    *(show.strip(name, images[:, SHOWN], columns=8) for name, images in futures.items()),
    captions=(f"paused at t = {t}" for t in pause_times),
    alt="Sixteen futures of one run. Forked early they are all sorts of digits; forked late they are all the same digit.",
)

# %% [markdown]
r"""
Drag to the right, to pause later: the futures narrow to a few digits, and then to one.

Now count. The *agreement* is the share of futures that the classifier reads as their most common digit.
"""


# %% slides=["A digit is decided at a noise level"]
def agreement(images):
    seen = read_digits(images.flatten(0, 2)).view(len(PAUSES), RUNS, FUTURES)
    return (seen == seen.mode(2, keepdim=True).values).float().mean((1, 2))


agreements = {name: agreement(images) for name, images in futures.items()}
log_snrs = {name: [level.snr.log() for level in levels] for name, levels in paused.items()}
decided = {
    n: paused[n][int((a > 0.8).nonzero()[0])] for n, a in agreements.items() if a.max() > 0.8
}
for name, level in decided.items():
    print(
        f"{name}: over 80% agree from t = {level.t:.0f}, where the log-SNR is {level.snr.log():.1f}"
    )

show.figure(
    show.curves(pause_times, agreements, "t at the pause", "agreement"),
    show.curves(log_snrs, agreements, "log-SNR at the pause", "agreement"),
    alt="Against t, the cosine curve rises at a much later time than the linear one. Against log-SNR they nearly coincide.",
)

# %% [markdown]
r"""
**A 7 becomes a 7 at a noise level, not at a time.** Against $t$ the two models disagree by hundreds of steps.
(Sampling runs from right to left in the left plot, and from left to right in the other.) Against log-SNR their curves are nearly one: most of the
deciding happens between −4 and 0, whatever the schedule. Before that stretch any digit may still come. After
it, only the handwriting is left to settle.

Now we can say what is wrong with the linear schedule. Count the timesteps on each stretch:
"""


# %% slides=["Where the timesteps go"]
def shares_of(schedule):
    log_snr = schedule.level(ts).snr.log()
    stretches = log_snr < -4, (log_snr >= -4) & (log_snr <= 0), log_snr > 0
    return [f"{stretch.float().mean():.0%}" for stretch in stretches]


show.table(
    ["schedule", "nothing yet (below −4)", "the digit (−4 to 0)", "its details (above 0)"],
    {name: shares_of(schedule) for name, schedule in schedules.items()},
)

# %% [markdown]
r"""
Linear spends over a third of its training and its sampling before anything happens. Cosine gives most of that
time to the details.

### Is cosine better, then?

All six matched models, **recorded** at 50 steps with $\eta = 1$: 500 digits, and the range over three
sampling seeds.
"""

# %% slides=["Is cosine better? (recorded)"]
show.scores(recorded("matched"), recorded("real"))

# %% [markdown]
r"""
**With 50 steps, either schedule will do.** Even the linear one then puts more than ten steps where the digit is
decided. Cosine has the lower distance with each target, but each row is one training run, so a small gap may be luck. The schedule counts when steps are
few, or when the data is decided somewhere else.

## Other data, another stretch

Here is one digit at two sizes, with the same log-SNR of −3 in every pixel.
"""

# %% slides=["The same noise hides less of a larger image"]
at_minus_3 = schedules["cosine"].level_at(torch.tensor(-3.0).sigmoid())


def enlarged(images):
    return images.repeat_interleave(6, 2).repeat_interleave(6, 3)


small, large = digits[:1], enlarged(digits[:1])
noisy_small, noisy_large = (add_noise(x, torch.randn_like(x), at_minus_3) for x in (small, large))
averaged = noisy_large.view(1, 1, 28, 6, 28, 6).mean((3, 5)) / at_minus_3.signal
show.digits(
    torch.cat([enlarged(noisy_small), noisy_large, enlarged(averaged)]) / 2,  # less is cut off
    ["28 × 28", "168 × 168", "its 6 × 6 means"],
    alt="At 28 pixels a side the 0 is lost in the noise. At 168 it shows faintly, and averaging blocks of pixels makes it plain.",
)

# %% [markdown] slides=["Larger images need more noise"]
r"""
The large one is easier to read. Each old pixel is now 36 pixels, with the same signal and independent noise.
Your eye averages them, and so can a network; the third picture does it, and raises the contrast. The mean of $n$ such pixels keeps the signal and has $1/n$ of the
noise's variance, so

$$\text{SNR of the mean of } n \text{ pixels} = n \cdot \text{SNR of one}.$$

So the large digit is decided at a log-SNR that is lower by $\log 36 = 3.6$. **Larger images need their schedule shifted
towards more noise.**

### Exercise (build, extra): a schedule to order

Suppose that you know the band of log-SNRs, from `low` to `high`, in which your data is decided. Build a schedule that
lingers there. Any curve will do, if:

1. $\bar\alpha$ falls at every step.
2. Its log-SNR starts at 9 or more, and ends at −10 or less.
3. At least 60% of the steps are in the band, and at least 10% in each quarter of it.
4. No step lowers the log-SNR by more than 1.

$T$ is at least 200, and the band lies between −8 and 8.
"""


# %% tags=["exercise"]
def my_band_schedule(T, low, high):
    """A tensor of the T values of ᾱ."""
    ...


band_schedule = check("band_schedule", my_band_schedule)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The rules speak of log-SNR, so design that curve, and turn it into $\bar\alpha$ last. Sketch it against $t$. To
linger is to be nearly flat.

</details>
<details><summary>Hint 2</summary>

Join three straight lines with `torch.cat`: a steep one down to `high`, a long one down to `low`, and a steep one
to the end. `torch.linspace` includes both its ends, so take care that no value comes twice.

</details>
<details><summary>Solution</summary>

```python
def my_band_schedule(T, low, high):
    n = T * 15 // 100  # steps on each side of the band
    before = torch.linspace(10, high, n + 1)[:-1]
    band = torch.linspace(high, low, T - 2 * n)
    after = torch.linspace(low, -11, n + 1)[1:]
    return torch.cat([before, band, after]).double().sigmoid()
```

</details>

### Predict, then drag

We sample the spiral in just 8 steps, with a schedule that lingers in a band 4 wide. The exact denoiser works at any
level, so nothing needs retraining. The slider starts on the digits' band, −4 to 0. Which way must it go, and can it
go too far?
"""

# %% slides=["Where does the spiral want its steps?"]
coil = spiral()
coil_points = coil.sample(1500)


def lingering_at(middle):
    return from_alpha_bars("mine", band_schedule(1000, middle - 2, middle + 2))


def sample_coil(schedule):
    draw_noise = noise_source((1500, 2), seed=0)
    return final(trajectory(coil.denoiser, ddim(), draw_noise(), schedule.levels(8), draw_noise))


def design(middle):
    mine = lingering_at(middle)
    pair = {"cosine": schedules["cosine"], band_schedule.whose: mine}
    curves = {f"{name} schedule": s.level(ts).snr.log() for name, s in pair.items()}
    return show.figure(
        show.curves(ts, curves, "t", "log-SNR", ylim=(-12, 12)),
        show.cloud(sample_coil(mine), "8 steps", behind=coil_points),
        alt=f"A schedule that lingers around log-SNR {middle}, and the spiral that it samples in eight steps.",
    )


show.explore(design, middle=FloatSlider(-2, min=-6, max=6, step=1))

# %% [markdown]
r"""
<details><summary>Answer</summary>

Up, to about 1 or 2. The spiral is all fine detail, the opposite of a large image. Its arms appear only when the noise is smaller than the gaps between them, so steps at higher
noise leave points stranded in the gaps. And yes: at 6, too few steps are left for the overall shape, and the points
crowd towards the centre.

</details>

A network is less obliging than the exact denoiser. It is told $t$, and has learned how much noise each $t$ stands
for. We may choose which of its levels to visit, but a new schedule means new training.

## The last level

Sampling starts at the schedule's last level, so a fault there spoils all that follows.

### Too little signal for ε

With its last $\beta$ capped, cosine ends at $\bar\alpha = 2.4\times10^{-9}$. By lesson 04, an error in $\hat\varepsilon$ is then
magnified about 20,000 times in $\hat x_0$. Our denoisers clip $\hat x_0$ to the range of real pixels.
Here is what that has been hiding.
"""


# %% slides=["Trouble at the far end"]
def draw(name, clip):
    model, draw_noise = dl.load(name), noise_source((10, 1, 28, 28), seed=0)
    denoiser, levels = model.denoiser(range(10), clip=clip), model.schedule.levels(20)
    return final(trajectory(denoiser, ddim(1), draw_noise(), levels, draw_noise))


far_end = {
    "ε, clipped": draw("eps-cosine", clip=True),
    "ε, not clipped": draw("eps-cosine", clip=False),
    "v, not clipped": draw("v-cosine", clip=False),
}
show.digits(
    far_end,
    alt="The noise model draws digits when clipped, and mostly white blots when not. The v model needs no clipping.",
)

# %% [markdown]
r"""
Unclipped, the very first step throws the image far outside anything that the network has seen, and it does not
recover. The $v$-model divides by nothing, and needs no rescue. **A schedule that ends this close to pure noise
wants the target $v$.**

### Exercise (find, core): nothing but grey

Someone wants a linear schedule for any $T$, and tries it with $T = 100$. Their data is digits on backgrounds from
black to light grey. There is no network to blame: the denoiser is exact, a weighted mean of their 90 pictures. The sampler is right too. Yet the samples below are never dark and
never bright. Find out why, and mend the schedule, so that any $T$ from 50 up does the same job as $T = 1000$. Its $\beta$s must still
rise in a straight line.
"""


# %% tags=["exercise"]
def my_short_betas(T):
    """The T betas of a linear schedule."""
    return torch.linspace(1e-4, 0.02, T)


short_betas = check("short_betas", my_short_betas)

# %% slides=["Nothing but grey"]
backgrounds = torch.linspace(-1, 0.6, 9)
lit = torch.cat([background + 0.2 * (digits + 1) for background in backgrounds])
lit = lit[torch.randperm(len(lit))]


def sample_lit(betas):
    levels = Schedule("short", torch.as_tensor(betas).double()).levels(25)
    draw_noise = noise_source((200, 1, 28, 28), seed=0)
    return final(trajectory(exact_denoiser(lit), ddim(1), draw_noise(), levels, draw_noise))


def dark_to_bright(images):
    in_order = images[images[:, 0, 0, 0].argsort(stable=True)]  # by a pixel of the background
    return in_order[torch.linspace(0, len(images) - 1, 10).long()]


show.digits(
    {"data": dark_to_bright(lit), "samples": dark_to_bright(sample_lit(my_short_betas(100)))},
    alt="Both rows run from the darkest to the brightest. The data goes from black to light grey. Until the fault is mended, every sample is mid-grey.",
)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The sampler starts from pure noise. Is that what this schedule ends in? Print its last $\bar\alpha$, for $T = 1000$ and
for $T = 100$.

</details>
<details><summary>Hint 2</summary>

For small $\beta$, $1 - \beta \approx e^{-\beta}$, so the last $\bar\alpha$ is about $e^{-\sum\beta}$. What keeps that sum the same
when there are fewer terms?

</details>
<details><summary>Solution</summary>

```python
def my_short_betas(T):
    return torch.linspace(1e-4, 0.02, T) * 1000 / T
```

A tenth of the steps must each add ten times the noise. Without that, $\bar\alpha$ ended at 0.36: the last level still
showed the picture, and above all its brightness. The denoiser rightly reads the brightness off its input. We gave it
pure noise, whose mean is 0, and 0 is mid-grey.

</details>

### Zero terminal SNR

That symptom is famous, because Stable Diffusion 1 has it: its pictures keep to a middling brightness, even if you ask for a very dark one. Its
schedule ends at $\bar\alpha = 0.005$, and ours at 0.00004. Both sound like nothing. But a picture's brightness is the mean
of all its $n$ pixels, so its SNR is $n$ times a pixel's. In a large picture, even our last level still shows the brightness:
"""

# %%
last_snr = linear().level(999).snr
sizes = {"28 × 28, grey": 28 * 28, "512 × 512, colour": 512 * 512 * 3}
show.table(
    ["image", "SNR of its brightness at t = 999"], {k: [d * last_snr] for k, d in sizes.items()}
)

# %% [markdown]
r"""
Below 1 the brightness is hidden. Above 1 it can be read, so the network learns to take it from its input, and never
to choose it. But sampling starts from pure noise, whose mean is 0, and 0 is mid-grey.

The cure that works at every size is a last level with
no signal at all, a **zero terminal SNR**: shift and stretch $\sqrt{\bar\alpha}$ so that it ends at exactly 0. There $x_t$
*is* $\varepsilon$, and predicting it says nothing about the image. So this schedule needs $v$ or $x_0$:
"""

# %%
last = zero_terminal_snr(linear()).level(999)
print("signal at t = 999:", last.signal.item())
try:
    estimate_from_eps(digit_noise, digit_noise, last)
except ValueError as refusal:
    print("refused:", refusal)

# %% [markdown]
r"""
## What changed, and what stayed

Only the **schedule** changed. To choose one, ask three things. Does it start with noise too faint to see? Does it
linger where your data is decided? Does it end in pure noise, with a target that can bear that?

**In large models.** GLIDE draws its first, small picture with the cosine schedule. Stable Diffusion 1, 2 and SDXL use a relative of the
linear one, in which $\sqrt\beta$ rises in a straight line. Stable Diffusion 3 and FLUX.1 [dev] end in pure noise, and shift their
schedule towards more noise for larger images.

**Is cosine gentle at first, and steep at the end?** Its $\beta$ is. Its $\bar\alpha$ is flat at both ends, and its angle
grows at one speed throughout.

**Does $t = 500$ mean anything by itself?** No. When you compare models or papers, compare log-SNRs.

**Papers.** The cosine schedule: [Nichol & Dhariwal (2021)](https://arxiv.org/abs/2102.09672), section 3.2.
Log-SNR as the true clock: [Kingma et al. (2021)](https://arxiv.org/abs/2107.00630). Shifting it for
large images: [Hoogeboom, Heek & Salimans (2023)](https://arxiv.org/abs/2301.11093). Zero terminal
SNR: [Lin et al. (2024)](https://arxiv.org/abs/2305.08891).

**Next:** [06 · Classifier-free guidance](06_classifier_free_guidance.ipynb). How did one model draw
both with a label and without?
"""
