assert torch.allclose(real_x0, 0.8 * ring, atol=1e-5) and torch.allclose(
    drawn_x0, ring / 2, atol=1e-5
)
assert (mixture.shares(crowds[-1]) - mixture.weights).abs().max() < 0.04
assert trial[max(trial)].std(0).min() > 1  # once mended, it spreads
assert (mixture.shares(points) - mixture.weights).abs().max() < 0.05 and 0.02 < strays < 0.15

# Only the ε-model is ill-conditioned, and only at the far end.
assert moves["eps-cosine"][-1] > 10 and max(moves["x0-cosine"] + moves["v-cosine"]) < 0.1

# The digits glide: a turn of 5° moves each far less than the whole turn does.
path = torch.stack(turned).flatten(2)
assert path.diff(dim=0).norm(dim=2).amax(0).mean() < (path[-1] - path[0]).norm(dim=1).mean() / 3

*_, at_4, at_8, at_16, at_1 = sweep.distance.mean(1)
misread = 1 - sweep.accuracy.mean(1)
assert at_1 < min(at_4, 1.5 * at_16) and misread[-2] < misread[-1] < 0.03
