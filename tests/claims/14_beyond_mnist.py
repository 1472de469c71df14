assert mine.classes == ("disc", "square", "triangle") and mine.shape == (3, 16, 16)
assert mine.training["copies"] < 0.1 and small.training["copies"] > 0.8

# Its samples lie nearest to training pictures of the class that was asked for.
asked = torch.arange(3).repeat(20)
drawn = dl.sample(mine, asked, seed=0)
closest = torch.cdist(drawn.flatten(1), from_pixels(pictures.pixels).flatten(1)).argmin(1)
assert (pictures.labels[closest] == asked).float().mean() > 0.6

if unet:  # without the download, test_against_diffusers.py shows this on a tiny network
    assert twin_gap < 1e-3
    assert round(sum(weight.numel() for weight in unet.parameters()) / 1e6) == 36
