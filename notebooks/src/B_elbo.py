# %% [markdown]
r"""
# B · From a bound on the likelihood to the MSE

Lesson 02 chose its loss because guessing the noise seemed useful. The papers start elsewhere: they ask
that the model give real data a high probability, and arrive at nearly the same loss. This appendix
takes that road. At its end, the generator will read digits, which it was never trained to do.

You need lesson 02, and KL divergence from [appendix A](A_probability.ipynb). **About 50 minutes.**
"""

# %% tags=["thumbnail"] slides=["The true label denoises best"]
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import IntSlider

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import mnist
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.samplers import ddpm, final, noise_source, trajectory
from diffusion_lib.schedules import add_noise

torch.manual_seed(0)
model = dl.load("eps-linear")
schedule = model.schedule
images, labels = mnist("test")

at_450 = schedule.level(450)
noisy = add_noise(images[:1], torch.randn(1, 1, 28, 28), at_450).expand(10, 1, 28, 28)
show.digits(
    {
        "real": images[:1].expand_as(noisy),
        "noisy": noisy,
        "estimate": model.denoiser(range(10))(noisy, at_450).x0,
    },
    [f"told {digit}" for digit in range(10)],
    alt="One noisy 7, denoised under each of the ten labels. The true label gives the best match.",
)

# %% [markdown] slides=["", "The bound", "Turn the forward steps round", "One term for each step", "Each term is a squared error", ""]
r"""
The network denoises best when it is told the truth. It seems that a low loss means "this image is
likely, given this label". We will make that exact.

## The bound

**Only in this derivation** we number the steps from 1 to $T$, as the papers do, so that $x_0$ takes its
place at the start of the chain. The papers also keep $p$ for the model, and write $q$ for the forward
process (lesson 02's $p$). The model draws
$x_T$ from $\mathcal N(0, I)$ and then steps back.

The probability $p(x_0)$ that the model makes a given image is a sum over every path that ends there.
We cannot do that sum. But we can draw likely paths, by noising $x_0$, and write the sum as a mean over them:

$$p(x_0) = \mathbb E_q\left[\frac{p(x_0, x_1, \dots, x_T)}{q(x_1, \dots, x_T \mid x_0)}\right].$$

The logarithm bends downwards, so the log of a mean is at least the mean of the logs (Jensen's
inequality). Both chains are products of their steps. Hence

$$-\log p(x_0) \;\le\; \mathbb E_q\left[-\log p(x_T) + \sum_{t=1}^T \log\frac{q(x_t \mid x_{t-1})}{p(x_{t-1} \mid x_t)}\right].$$

The negative of the right side is the **evidence lower bound**, or ELBO.

### Turn the forward steps round

In each fraction the top goes forwards and the bottom backwards. A forward step depends only on
$x_{t-1}$, so we may add $x_0$ to its condition for free. Then, for $t \ge 2$, Bayes' rule turns it round:

$$q(x_t \mid x_{t-1}) = q(x_{t-1} \mid x_t, x_0)\;\frac{q(x_t \mid x_0)}{q(x_{t-1} \mid x_0)}.$$

The first factor is lesson 02's posterior. In the product over $t$, each top of the new fraction cancels
the next bottom, which leaves $q(x_T \mid x_0)/q(x_1 \mid x_0)$. That last bottom cancels the top of the
$t = 1$ term. So the right side of the bound is

$$\underbrace{\mathrm{KL}\big(q(x_T \mid x_0)\,\|\,p(x_T)\big)}_{\text{nothing to learn, and almost } 0}
+ \sum_{t=2}^T \mathbb E_q\,\underbrace{\mathrm{KL}\big(q(x_{t-1} \mid x_t, x_0)\,\|\,p(x_{t-1} \mid x_t)\big)}_{L_t}
\;\underbrace{-\;\mathbb E_q \log p(x_0 \mid x_1)}_{\text{the last step}}.$$

Each $L_t$ says: make your step like the step that you would take if you knew the answer.

### Each term is a squared error

Both sides of $L_t$ are Gaussian. The model's has a fixed variance $\sigma^2$, so by appendix A

$$L_t = \frac{\|\mu - \hat\mu\|^2}{2\sigma^2} + \text{constant}.$$

From the end of lesson 02, the two means differ only in the noise that they use:

$$\mu = \frac{1}{\sqrt\alpha}\Big(x_t - \frac{\beta}{\sqrt{1-\bar\alpha}}\,\varepsilon\Big), \qquad
\hat\mu = \frac{1}{\sqrt\alpha}\Big(x_t - \frac{\beta}{\sqrt{1-\bar\alpha}}\,\hat\varepsilon\Big).$$

So $L_t = \lambda_t\,\|\varepsilon - \hat\varepsilon\|^2 + \text{constant}$, for some weight $\lambda_t$.

### Exercise: find the weight
"""


# %% tags=["exercise"]
def my_elbo_weight(beta, alpha_bar, variance):
    """λ, element by element, from tensors of β, ᾱ and σ²."""
    ...


elbo_weight = check("elbo_weight", my_elbo_weight)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Subtract the means: $x_t$ cancels, and a factor is left in front of $\varepsilon - \hat\varepsilon$. Square it,
and divide by $2\sigma^2$. Remember that $\alpha = 1-\beta$.

</details>
<details><summary>Solution</summary>

```python
def my_elbo_weight(beta, alpha_bar, variance):
    return beta**2 / (2 * variance * (1 - beta) * (1 - alpha_bar))
```

</details>

Which $\sigma^2$? Lesson 02 used the posterior's $\tilde\beta$. The paper also tries the forward step's $\beta$.
"""

# %% slides=["The bound's weights"]
betas, alpha_bars = schedule.betas[1:], schedule.alpha_bars[1:]  # all but the last step back
beta_tildes = (1 - schedule.alpha_bars[:-1]) / (1 - alpha_bars) * betas
lambdas = {
    "σ² = β̃": elbo_weight(betas, alpha_bars, beta_tildes),
    "σ² = β": elbo_weight(betas, alpha_bars, betas),
}
ts = range(1, 1000)
show.figure(
    show.curves(ts, lambdas, "t", "weight λ", log="xy", title=f"{elbo_weight.whose} weights"),
    show.curves(ts, {"ratio": beta_tildes / betas}, "t", "β̃ / β", log="x"),
    alt="The weight falls about a hundredfold from the first steps to the middle. The two variances differ only at small t.",
)

# %% [markdown]
r"""
The bound weighs the least noisy steps fifty to a hundred times more than the middle ones. It cares most
about detail too faint to see. **Lesson 02's loss is the bound with every $\lambda_t$ set to 1.** Ho et
al. found that this gives worse likelihoods and better pictures.

## β or β̃?

With 1,000 steps the two differ only at the lowest noise. With long steps they differ a lot, and each is
exactly right for one kind of data. $\tilde\beta$ assumes that no doubt is left about $x_0$, which is true
if the data is a single point. $\beta$ is right if the data is $\mathcal N(0, 1)$: then the chain looks the
same in both directions.

We measure it with the exact denoiser of Gaussian data, in 10 steps. We stop one level before the end,
at $t = 99$, and divide the samples' variance by the true variance there.
"""


# %% slides=["Which variance should a step have?"]
def variance_ratio(std, variance):
    denoiser, levels = exact_denoiser(torch.zeros(1, 1), std), schedule.levels(10)[:-1]
    draw_noise = noise_source((50_000, 1), seed=0)
    x = final(trajectory(denoiser, ddpm(variance), draw_noise(), levels, draw_noise))
    return x.var() / ((levels[-1].signal * std) ** 2 + levels[-1].noise ** 2)


ratios = {
    name: [variance_ratio(std, "posterior"), variance_ratio(std, "beta")]
    for name, std in {"a single point": 0.0, "N(0, 0.25)": 0.5, "N(0, 1)": 1.0}.items()
}
show.table(["data (1 is right)", "with β̃", "with β"], ratios)

# %% [markdown]
r"""
For data in between, $\tilde\beta$ gives too little spread and $\beta$ too much. Some models learn a
variance between the two.

## The generator as a classifier

With a label $c$, the ELBO approximates $\log p(x_0 \mid c)$. If all ten labels are equally common, Bayes'
rule says that the likeliest one is the one with the highest $p(x_0 \mid c)$: the one with the lowest loss.

So noise the image, denoise it under each label, and add up the errors. We use equal weights, as in
training, and a dozen values of $t$. Every label gets the *same* noise,
so that luck cancels out of the comparison.
"""


# %% slides=["The generator as a classifier"]
def errors_by_label(x0, times, seed=0):
    """Squared errors in ε: (times, images, labels)."""
    draw_noise, errors = noise_source(x0.shape, seed), []
    for t in times:
        eps, level = draw_noise(), schedule.level(t)
        x_t = add_noise(x0, eps, level)
        guesses = [model.denoiser(c, clip=False)(x_t, level).eps for c in range(10)]
        errors.append(torch.stack([(guess - eps).square().sum((1, 2, 3)) for guess in guesses], 1))
    return torch.stack(errors)


TIMES = [350, 250, 450, 150, 550, 300, 400, 200, 500, 325, 425, 225]
votes = errors_by_label(images[:200], TIMES).cumsum(0).argmin(2)
accuracies, copies = (votes == labels[:200]).float().mean(1), range(1, len(TIMES) + 1)
print(f"{accuracies[-1]:.1%} of 200 test digits are read correctly")
show.figure(
    show.curves(copies, {"accuracy": accuracies}, "noisy copies of each image", "accuracy"),
    alt="Accuracy climbs as more noisy copies are added, and levels off above 95 per cent.",
)

# %% [markdown]
r"""
**Measured: over 95% are read correctly**, from a network that was only ever asked to remove noise. It costs 120
network calls a digit, so it is a poor way to read the post, but it shows that the loss measures likelihood.

### Predict, then drag

Those values of $t$ all lie between 150 and 550. What goes wrong at $t = 0$? And at $t = 999$?
"""


# %%
def evidence(image, t):
    errors = errors_by_label(images[image : image + 1].expand(8, 1, 28, 28), [t]).mean((0, 1))
    extra = {"error": errors - errors.min()}
    title = f"a real {labels[image]}, at t = {t}"
    return show.figure(
        show.bars(range(10), extra, "label given", "error above the best label's", title),
        alt=f"The extra error under each label, for {title}.",
    )


show.explore(evidence, image=IntSlider(0, min=0, max=99), t=IntSlider(350, min=0, max=999))

# %% [markdown]
r"""
<details><summary>Answer</summary>

The label stops mattering; watch the scale of the bars. At very low noise the image speaks for
itself, and the label adds little. At very high noise $\varepsilon$ is nearly the input, whatever
the label. In between, the network needs the label to make sense of what it sees.

</details>

## What changed, and what stayed

Nothing in the model changed. Its loss has gained a meaning: reweighted, it bounds the negative log-likelihood.

**Is the training loss the ELBO?** No. It has the same terms with other weights. Both are least for the same
perfect denoiser, but they spend a limited network's effort differently.

**Does a better likelihood mean better pictures?** Not reliably. Most of it is earned on detail that
you cannot see.

**Papers.** [Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239), equations 5 to 14. Learned variances:
[Nichol & Dhariwal (2021)](https://arxiv.org/abs/2102.09672). The classifier:
[Li et al. (2023)](https://arxiv.org/abs/2303.16203).
"""
