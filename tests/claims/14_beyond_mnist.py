assert mine.classes == ("disc", "square", "triangle") and mine.shape == (3, 16, 16)
assert mine.training["copies"] < 0.1 and small.training["copies"] > 0.8

# Its samples lie nearest to training pictures of the class that was asked for.
asked = torch.arange(3).repeat(20)
drawn = dl.sample(mine, asked, seed=0)
closest = torch.cdist(drawn.flatten(1), from_pixels(pictures.pixels).flatten(1)).argmin(1)
assert (pictures.labels[closest] == asked).float().mean() > 0.6

# The published network needs a download, so test_lesson_14.py has its claims, and can skip.
assert sum(weight.numel() for weight in mine.network.parameters()) < 36e6 / 10
