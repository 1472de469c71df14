from diffusion_lib.models.quality import read_digits

assert film_gap < 1e-4 and reload_gap < 1e-4
assert likeness[250] > likeness[255] > likeness[275] > likeness[0]

assert (fives - 5).abs().max() < 1e-4

# With a part silenced, the digits are no longer those that were asked for.
right = {name: (read_digits(x) == torch.arange(10)).sum() for name, x in silenced.items()}
assert max(right["no label"], right["no bottom of the U"]) <= 5 < right["whole"]
assert (silenced["no time"] - silenced["whole"]).abs().mean() > 0.05

# Told too little noise it hands its input back, and told too much it draws the average.
told = {t: trained.denoiser(range(10))(noisy, schedule.level(t)).x0 for t in (0, 500, 999)}
averages = torch.stack([images[labels == digit].mean(0) for digit in range(10)])
assert (told[0] - noisy.clamp(-1, 1)).abs().mean() < 0.05
assert (told[999] - averages).abs().mean() < (told[500] - averages).abs().mean() / 2

# Each knock-out costs a few per cent, except at the lowest noise.
assert all(((ratio[4:-1] > 1) & (ratio[4:-1] < 1.06)).all() for ratio in worse.values())
assert worse["no time"][0] > 1.3 and worse["no skips"][0] < 1
whole = knocked["whole"]["distance"]
for name in worse:
    assert 0 < knocked[name]["distance"].mean() - whole.mean() < whole.max() - whole.min()

# Most of the loss goes early, and the run ends with readable digits.
assert sum(losses[190:210]) / 20 - sum(losses[-20:]) / 20 < 0.1 * losses[0]
asked = torch.arange(10).repeat(10)
assert dl.quality(dl.sample(mine, asked, steps=15, eta=1.0, seed=0), asked).accuracy > 0.6

# Only D's fault shows in the loss. C's paper is grey.
ends = {name: curve[-3:].mean() for name, curve in curves.items()}
assert max(ends["A"], ends["C"]) < ends["B"]
assert curves["D"].max() > 1.5 * curves["B"].max()
paper = {name: samples[:, 0, :2].mean() for name, (_, samples) in runs.items()}
assert paper["B"] < -0.9 and abs(paper["C"]) < 0.2 and paper["A"] > 0
