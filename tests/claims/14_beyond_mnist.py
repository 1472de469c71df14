assert mine.classes == ("disc", "square", "triangle") and mine.shape == (3, 20, 20)
assert mine.training["copies"] < 0.1 and small.training["copies"] > 0.8

# Its samples lie nearest to training pictures of the class that was asked for.
asked = torch.arange(3).repeat(20)
drawn = dl.sample(mine, asked, seed=0)
closest = torch.cdist(drawn.flatten(1), from_pixels(pictures.pixels).flatten(1)).argmin(1)
assert (pictures.labels[closest] == asked).float().mean() > 0.6

assert torch.allclose(my_prepare(photos), from_pixels(few), atol=1e-5)
assert list(verdicts.values())[:3] == ["eps", "x0", "v"]
assert verdicts.get("published", "eps") == "eps"

# The published network needs a download, so test_lesson_14.py has its claims, and can skip.
assert sum(weight.numel() for weight in mine.network.parameters()) < 36e6 / 10
