# %% [markdown]
r"""
# A · The probability that the course uses

The lessons lean on three facts about random numbers, and appendix B on a fourth. Here each is derived
in a few lines, and then tried on random numbers. Read the part you need. **About 35 minutes** in all.

$\mathcal N(\mu, \sigma^2)$ is the Gaussian with mean $\mu$ and *variance* $\sigma^2$. Its density is
proportional to $\exp\big(-(x-\mu)^2/2\sigma^2\big)$, and you draw from it as $\mu + \sigma z$, with $z$ from
`torch.randn`. The noise in an image is independent in each pixel, so one dimension is all we need.
"""

# %%
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from torch.distributions import Normal

from diffusion_lib import show
from diffusion_lib.course import check

torch.manual_seed(0)
N = 400_000

# %% [markdown] slides=["Variances add"]
r"""
## 1. Sums of Gaussians (lessons 01 and 03)

Let $z_1$ and $z_2$ be independent draws of $\mathcal N(0, 1)$. The variance of a mix of them is

$$\mathbb E\big[(a z_1 + b z_2)^2\big] = a^2\,\mathbb E[z_1^2] + 2ab\,\mathbb E[z_1 z_2] + b^2\,\mathbb E[z_2^2] = a^2 + b^2,$$

since independence makes the middle term 0. So **variances add, and standard deviations do not.**

The mix is also Gaussian again. The cloud of pairs $(z_1, z_2)$ is perfectly round, so its shadow on
any line through the centre is the same bell, and $a z_1 + b z_2$ is such a shadow, scaled. With
$a = 0.6$ and $b = 0.8$ we should get $\mathcal N(0, 1)$, not something 1.4 wide.
"""

# %% tags=["thumbnail"] slides=["A mix of Gaussians is Gaussian"]
z1, z2 = torch.randn(2, N)
mix = 0.6 * z1 + 0.8 * z2
print(f"standard deviation: {mix.std():.3f}")
show.figure(
    show.cloud(torch.stack([z1, z2], 1)[:2000], "pairs of independent Gaussians"),
    show.histogram({"0.6 z₁ + 0.8 z₂": mix}, "value", normal=True, top=0.55),
    alt="A round cloud of points, and a histogram that lies exactly under the standard bell curve.",
)

# %% [markdown] slides=["The best guess is the mean"]
r"""
## 2. The best guess is a conditional mean (lesson 02)

You must guess a random $y$ with one number $g$, and you pay $(y-g)^2$. If $m$ is the mean of $y$,

$$\mathbb E\big[(y-g)^2\big] = \mathbb E\big[(y-m)^2\big] + (m-g)^2.$$

(Write $y - g$ as $(y-m) + (m-g)$ and expand; the cross term has mean 0.) The best guess is $g = m$,
and you still pay the variance.

If you first see a clue $x$, the same holds among the cases with that clue. The best guess is then their
mean, the **conditional expectation** $\mathbb E[y \mid x]$. It is a function of $x$, and it is what any
network trained with squared error is trying to become.

Let $y$ be −1 or 1 by a coin toss, and $x = y + z$. By Bayes' rule the odds of $y = 1$ are
$e^{-(x-1)^2/2} : e^{-(x+1)^2/2}$, or $e^{x} : e^{-x}$. That makes the mean $\tanh x$. We test it by
collecting the cases near each $x$.
"""

# %% slides=["A conditional mean"]
y = torch.randn(N).sign()
x = y + torch.randn(N)
clues = torch.linspace(-3, 3, 31)
means = torch.stack([y[(x - clue).abs() < 0.1].mean() for clue in clues])
show.figure(
    show.curves(clues, {"measured": means, "tanh x": clues.tanh()}, "clue x", "mean of y"),
    alt="The measured means follow the S-shaped curve of tanh from minus one to one.",
)

# %%
guesses = {"x itself": x, "the likelier of −1 and 1": x.sign(), "tanh x": x.tanh()}
costs = {name: [(y - guess).square().mean()] for name, guess in guesses.items()}
show.table(["guess", "mean squared error"], costs)

# %% [markdown] slides=["", "Two Gaussian clues"]
r"""
At $x = 0$ the best guess is 0, a value that $y$ never takes. That is a blurry digit in miniature.

## 3. Two Gaussian clues (lesson 02)

One source says that an unknown $u$ is near $m_1$, with variance $s_1^2$. An independent measurement
says that it is near $m_2$, with variance $s_2^2$. Bayes' rule multiplies the two densities, so their
exponents add:

$$-\frac{(u-m_1)^2}{2s_1^2} - \frac{(u-m_2)^2}{2s_2^2}
= -\frac{u^2}{2}\Big(\frac1{s_1^2} + \frac1{s_2^2}\Big) + u\,\Big(\frac{m_1}{s_1^2} + \frac{m_2}{s_2^2}\Big) + \text{constant}.$$

The exponent of $\mathcal N(m, s^2)$ is $-u^2/2s^2 + u\,m/s^2 + \text{constant}$. Match the two:

$$\frac1{s^2} = \frac1{s_1^2} + \frac1{s_2^2}, \qquad m = s^2\Big(\frac{m_1}{s_1^2} + \frac{m_2}{s_2^2}\Big).$$

The *precisions* $1/s^2$ add, and the mean leans towards the more precise clue. Take $u \sim \mathcal N(0, 1)$
and a measurement with variance 0.25 that reads 1. The precision is $1 + 4$, so we expect variance 0.2
and mean 0.8.
"""

# %%
u = torch.randn(N)
reading = u + 0.5 * torch.randn(N)
posterior = u[(reading - 1).abs() < 0.05]
print(f"among the cases that read 1: mean {posterior.mean():.2f}, variance {posterior.var():.2f}")

# %% [markdown] slides=["KL divergence", ""]
r"""
## 4. KL divergence (appendix B)

Data comes from $q$, and your model says $p$. How much log-probability do you lose, on average, by
using the wrong one? That is the **Kullback–Leibler divergence**:

$$\mathrm{KL}(q \,\|\, p) = \mathbb E_{x \sim q}\big[\log q(x) - \log p(x)\big].$$

It is 0 when $p = q$, and never negative: $\log r \le r - 1$ for any $r$, so
$\mathbb E_q[\log (p/q)] \le \mathbb E_q[p/q] - 1 = 0$.

### Exercise: KL between two Gaussians

The log-density of a Gaussian is

$$\log \mathcal N(x;\, \mu, \sigma^2) = -\tfrac12 \log(2\pi\sigma^2) - \frac{(x-\mu)^2}{2\sigma^2}.$$

Subtract $p$'s from $q$'s, and take the mean under $q$. The first formula of part 2 gives you the mean
of each square.
"""


# %% tags=["exercise"]
def my_gaussian_kl(mean_q, var_q, mean_p, var_p):
    """KL(q‖p), element by element, from tensors of means and variances."""
    ...


gaussian_kl = check("gaussian_kl", my_gaussian_kl)

# %% [markdown]
r"""
<details><summary>Hint</summary>

Under $q$, the mean of $(x-\mu_q)^2$ is $\sigma_q^2$, and the mean of $(x-\mu_p)^2$ is
$\sigma_q^2 + (\mu_q-\mu_p)^2$. The two logarithms combine into $\tfrac12\log(\sigma_p^2/\sigma_q^2)$.

</details>
<details><summary>Solution</summary>

```python
def my_gaussian_kl(mean_q, var_q, mean_p, var_p):
    return 0.5 * (torch.log(var_p / var_q) + (var_q + (mean_q - mean_p) ** 2) / var_p - 1)
```

</details>

### Measured: the formula against the definition
"""

# %%
q, p = Normal(0.0, 1.0), Normal(1.0, 2.0)  # torch takes the standard deviation
draws = q.sample((N,))
by_sampling = (q.log_prob(draws) - p.log_prob(draws)).mean()
by_formula = gaussian_kl(q.mean, q.variance, p.mean, p.variance)
print(f"by sampling: {by_sampling:.3f}; by {gaussian_kl.whose} formula: {by_formula:.3f}")

# %% [markdown]
r"""
### Predict, then drag

The data is $\mathcal N(0, 1)$. Which costs more: a model that is four times too narrow, or one that
is four times too wide?
"""

# %% slides=["Too narrow, or too wide?"]
widths, xs = 2 ** torch.linspace(-2, 2, 17), torch.linspace(-5, 5, 201)
kls = gaussian_kl(torch.zeros(17), torch.ones(17), torch.zeros(17), widths**2)


def densities(width):
    both = {"data q": q.log_prob(xs).exp(), "model p": Normal(0.0, width).log_prob(xs).exp()}
    return show.curves(xs, both, "x", "density", ylim=(0, 1.7))


show.scrubber(
    show.film("densities", map(densities, widths), 3.4),
    show.film(
        "cost", (show.curves(widths, {"KL": kls}, "width of p", "KL", cursor=w) for w in widths)
    ),
    captions=(f"width {w:.2f}, KL = {kl:.2f}" for w, kl in zip(widths, kls, strict=True)),
    start=8,
    alt="A bell curve widens past a fixed one. The KL is large when it is narrow, zero when equal and modest when wide.",
)

# %% [markdown]
r"""
<details><summary>Answer</summary>

Too narrow, by far: 6.1 against 0.9. A narrow model calls ordinary data almost impossible, and the
logarithm punishes that hard.

</details>

## To take away

**Is KL a distance?** No: swapping $q$ and $p$ changes it.

**What does it have to do with squared error?** With equal variances, your formula shrinks to
$(\mu_q-\mu_p)^2/2\sigma^2$. To match two Gaussians is to match their means by squared error, and
[appendix B](B_elbo.ipynb) is built on that.

**Reading.** Bishop, *Pattern Recognition and Machine Learning* (2006), sections 1.5, 1.6 and 2.3.
"""
