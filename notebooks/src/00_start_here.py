# %% [markdown]
r"""
# 00 · Start here

A diffusion model turns random noise into a picture by removing a little of the noise at a time.
Stable Diffusion and FLUX work this way. In this lesson you watch a small one do it. In the next six you
write each of its parts, and in lesson 15 you write a whole one from an empty page.

You need Python, basic PyTorch and first-year probability. You need no GPU and no internet: the
trained models come with the course. **About 20 minutes.**

Start every lesson in the same way. It works before you have answered anything.

1. Choose **Run ▸ Run All Cells** in the menu. JupyterLab jumps to the end of the lesson.
2. Scroll back up to here, and read on. A cell with `[*]` beside it has not finished yet.
"""

# %%
# No diffusion_lib, as on a hosted service? Upload the course's wheel, and `%pip install` that file.
import torch
from ipywidgets import Dropdown

import diffusion_lib as dl
from diffusion_lib import show
from diffusion_lib.course import check
from diffusion_lib.data import one_of_each
from diffusion_lib.editing import inpainting
from diffusion_lib.samplers import ddim, final, noise_source, trajectory

model = dl.load("mnist")
model

# %% [markdown]
r"""
## Draw a digit

Under the next cell, pick a digit and press **Generate**. Then press **Play** to see how it was made,
or drag the slider to the left, back to the noise. Don't study the code yet: by lesson 06 you will
know every name in it.
"""


# %% slides=["What can the very first guess look like?"]
def generate(digit, seed):
    best = model.defaults
    draw_noise = noise_source((1, 1, 28, 28), seed)
    denoiser = model.denoiser(digit, best.guidance, best.guide_between)
    levels = model.schedule.levels(best.steps)
    states = show.record(trajectory(denoiser, best.step, draw_noise(), levels, draw_noise))
    return show.replay(states, alt=f"Noise turns step by step into a handwritten {digit}.")


show.explore(generate, button="Generate", digit=Dropdown(options=range(10), value=3))

# %% [markdown]
r"""
The **noisy image** starts as 784 random numbers, one for each of its 28 × 28 pixels. At each step a
neural network looks at it and guesses the clean picture underneath. That picture is called x0, so the guess is the
**estimate of x0**. The image is moved a little towards the guess, and the network looks again. The
*time* $t$ says how much noise is left, and counts down from 999.

**Predict, then drag.** At the very first step there is nothing in the noise to find. What can the
network's guess look like? Press Generate a few times, and each time drag to the far left.

<details><summary>Answer</summary>

A blur of the digit you asked for, and nearly the same blur every time. With nothing to go on, the
safest guess is the average of all such digits. The slant and the thickness of this particular one
are settled later, by the noise. Lesson 02 explains why the guess is an average.

</details>

## A hundred digits

New noise gives new handwriting. `dl.sample` does what `generate` did, and returns only the last
image of each run.
"""

# %% tags=["thumbnail"] slides=["New noise gives new handwriting"]
labels = torch.arange(10).repeat(10)
images = dl.sample(model, labels, seed=0)
show.digits(images, range(10), alt="Ten rows of generated digits, a column for each of 0 to 9.")

# %% [markdown]
r"""
The model learned from MNIST, a set of 60,000 handwritten digits. Are its own digits readable? This
course measures such things. A separate small network, trained only to read digits, checks them:
"""

# %%
accuracy = dl.quality(images, labels).accuracy
print(f"{accuracy:.0%} are read as the digit that was asked for")

# %% [markdown]
r"""
## The map

A diffusion model is two short loops. **The training loop** adds noise to real images, and teaches a
network to undo it. **The sampling loop** starts from pure noise, and uses that network again and again.
"""

# %% slides=["Two loops and four pieces"]
show.two_loops()

# %% [markdown]
r"""
The white boxes stay the same throughout Part I. What the well-known papers change is one of the four
gold pieces that plug into them:

| piece | it decides | first choice | swapped for |
|---|---|---|---|
| **schedule** | how much of the image is left at time $t$ | linear, in [01](01_forward_noise.ipynb) | cosine, in [05](05_cosine_schedule.ipynb) |
| **target** | what the network predicts | the noise, in [02](02_ddpm.ipynb) | the image, or a mix called $v$, in [04](04_v_prediction.ipynb) |
| **step** | how to get from one noise level to the next | DDPM, in [02](02_ddpm.ipynb) | DDIM, in [03](03_ddim.ipynb) |
| **guidance** | how hard to push towards the *label*, the digit that you ask for | none | classifier-free, in [06](06_classifier_free_guidance.ipynb) |

## Where the course goes

Once you know the pieces, you can make them do more. Here is a taste. The model that drew the digits
above also completes half of one, with no more training. And a second model, which it taught, draws each
digit with a single call of its network. The numbers in brackets are the lessons that show how.
"""

# %% slides=["Where the course goes"]
real_digits, top_half = one_of_each(), (torch.arange(28) < 14).float()[:, None]
completing = inpainting(model.denoiser(range(10)), real_digits, top_half)
draw_noise, levels = noise_source(real_digits.shape, seed=0), model.schedule.levels(30)
completed = final(trajectory(completing, ddim(1), draw_noise(), levels, draw_noise))
in_one_call = dl.sample(dl.load("mnist-1step"), range(10), seed=0)
show.digits(
    {
        "given half": real_digits * top_half,
        "completed (11)": completed,
        "in one call (12)": in_one_call,
    },
    alt="The top halves of ten digits, the same digits completed, and ten digits drawn in one call each.",
)

# %% [markdown]
r"""
| lessons | afterwards you can |
|---|---|
| **Part I:** 01 to 06 | write both loops and all four pieces, and teach a model a shape that you draw |
| **Part II:** [07](07_train_your_own.ipynb) | build the network, a U-Net, and train it |
| [08](08_score_and_sdes.ipynb), [09](09_fast_solvers.ipynb), [10](10_flow_matching.ipynb) | see sampling as following a field of arrows, and do it in fewer steps; write flow matching, which FLUX is trained with |
| [11](11_editing.ipynb), [12](12_distillation.ipynb) | edit and complete pictures; draw in one call |
| [13](13_memorisation.ipynb), [14](14_beyond_mnist.ipynb) | tell whether a model copies its data; train on colour pictures, and run a published model |
| [15](15_from_scratch.ipynb) | write all of it yourself |

Take 01 to 07 in order. The [playground](playground.ipynb) has every knob in one place. Two appendices
are optional: [A](A_probability.ipynb) refreshes the probability, and [B](B_elbo.ipynb) derives the
loss the way the papers do.

## How the exercises work

You learn this by doing it. An exercise's heading tells you which of three depths it has:

| depth | you |
|---|---|
| **write** | turn a formula into code |
| **find** | work out something that the page does not tell you: derive it, or find the fault in a function that misbehaves |
| **build** | write a loop, a network or an experiment, in any way that works |

The heading also says **core** or **extra**. The text and the core exercises are the *core path*, and the
time at the top of a lesson is for that. The extra ones are for a second sitting.

Each exercise ends with `check`, which runs your function and prints ○ (not answered yet), ✗ (with
advice) or ✓. After a ✓, your function makes the pictures that follow. Until then the library's stands
in, so you are never stuck. Two hints are folded beneath: the first says where to look, and the second
how to do it. Try again after each, before you open the solution.

### Exercise (write, core): a warm-up

Image files hold pixels from 0 (black) to 255 (white). Our models want them from −1 to 1,
centred on zero like the noise. Replace the `...` with a `return` line, and run the cell with
Shift+Enter. Get it wrong on purpose first, with `return pixels / 255`.
"""


# %% tags=["exercise"]
def my_scale_pixels(pixels):
    """Map a tensor of values in [0, 255] to [-1, 1]."""
    ...


scale_pixels = check("scale_pixels", my_scale_pixels)

# %% [markdown]
r"""
<details><summary>Hint 1</summary>

The range is 255 wide, and must become 2 wide. Then it must start at −1.

</details>
<details><summary>Hint 2</summary>

Divide so that the range is 0 to 2, then subtract.

</details>
<details><summary>Solution</summary>

```python
def my_scale_pixels(pixels):
    return pixels / 127.5 - 1
```

</details>

After an exercise passes, choose **Run ▸ Run Selected Cell and All Below** to redraw the rest.
"""

# %%
ramp = torch.linspace(0, 255, 10).view(10, 1, 1, 1).expand(10, 1, 28, 28)
show.digits(
    {f"{scale_pixels.whose} scaling": scale_pixels(ramp)},
    ramp[:, 0, 0, 0].round().int().tolist(),
    alt="Ten squares, from black at pixel value 0 to white at 255.",
)

# %% [markdown]
r"""
## Stop, and come back

Your copy of the lessons is in the folder `my-course`. If you started with `python3 run.py` or
`diffusion-course start`, it is saved every few seconds; a dot on the lesson's tab means "not saved
yet". Ctrl+S (⌘S on a Mac) saves at once.

- **To stop,** choose **File ▸ Shut Down**, or press Ctrl+C twice in the terminal.
- **To come back,** run the same command again. Your answers and the last pictures are still there.
  Python has forgotten its variables, so choose **Run ▸ Run All Cells** to get the controls back.

## Notation

Come back to this table when you need it; each symbol is explained where it first appears. The last
three columns are for when you read the papers, which do not agree with each other.

| here | in code | meaning | DDPM | DDIM | v-prediction |
|---|---|---|---|---|---|
| $x_0$ | `x0` | clean data | $x_0$ | $x_0$ | $x$ |
| $x_t$ | `x_t`, `x` | noisy data at time $t$ | $x_t$ | $x_t$ | $z_t$ |
| $\varepsilon$ | `eps` | all the noise in $x_t$, scaled to $\mathcal N(0, I)$ | $\epsilon$ | $\epsilon$ | $\epsilon$ |
| $z$ | `z` | fresh noise, drawn in one step | $z$ | $\epsilon_t$ | |
| $\hat x_0,\ \hat\varepsilon$ | `estimate.x0`, `estimate.eps` | the network's estimates | $\hat x_0,\ \epsilon_\theta$ | $f_\theta,\ \epsilon_\theta$ | $\hat x_\theta,\ \hat\epsilon_\theta$ |
| $\beta_t$ | `betas[t]` | variance added by one step | $\beta_t$ | | |
| $\alpha_t$ | `alpha` | $1-\beta_t$ | $\alpha_t$ | $\alpha_t/\alpha_{t-1}$ | |
| $\bar\alpha_t$ | `alpha_bar` | product of the $\alpha$s so far | $\bar\alpha_t$ | $\alpha_t$ | $\alpha_t^2$ |
| $\sqrt{\bar\alpha_t}$ | `level.signal` | weight of the data in $x_t$ | $\sqrt{\bar\alpha_t}$ | $\sqrt{\alpha_t}$ | $\alpha_t$ |
| $\sqrt{1-\bar\alpha_t}$ | `level.noise` | weight of the noise in $x_t$ | $\sqrt{1-\bar\alpha_t}$ | $\sqrt{1-\alpha_t}$ | $\sigma_t$ |
| $x',\ \bar\alpha'$ | `to`, `alpha_bar_to` | where a sampling step lands | $x_{t-1},\ \bar\alpha_{t-1}$ | $x_{t-1},\ \alpha_{t-1}$ | $z_s,\ \alpha_s^2$ |
| $t$ | `t` | time: 0 to 999 | 1 to 1000 | 1 to 1000 | 0 to 1, continuous |
| SNR | `level.snr` | $\bar\alpha_t/(1-\bar\alpha_t)$ | | | $e^{\lambda_t}$ |
| $\sigma,\ \eta$ | `eta` | a step's fresh noise, and its dial | $\sigma_t$ | $\sigma_t,\ \eta$ | |
| $v$ | `v` | a mix of $x_0$ and $\varepsilon$ | | | $v$ |
| $c,\ w$ | `labels`, `w` | the label, and how hard to push towards it | | | |

Two traps. The letter $\alpha$ means three different things in the three papers. And we count steps
from 0, as Python does, so at $t = 0$ one tiny step of noise has already been added. The symbol
$x_0$ is only a name, and always means the clean data.

Some lessons mention a terminal command, `diffusion-course …`. If you started the course with
`python3 run.py`, write `python3 run.py …` in its place, in the same folder as before. For a fresh
copy of lesson 03 beside your own, for example, it is `start --fresh 03`.

The papers: DDPM is [Ho, Jain & Abbeel (2020)](https://arxiv.org/abs/2006.11239), DDIM is
[Song, Meng & Ermon (2021)](https://arxiv.org/abs/2010.02502), and v-prediction is
[Salimans & Ho (2022)](https://arxiv.org/abs/2202.00512).

**Next:** [01 · Forward noise](01_forward_noise.ipynb). Before we can remove noise, we have to add it.
"""
