assert (mixture.shares(points) - mixture.weights).abs().max() < 0.05 and 0.02 < strays < 0.15

# Only the ε-model is ill-conditioned, and only at the far end.
assert moves["eps-cosine"][-1] > 10 and max(moves["x0-cosine"] + moves["v-cosine"]) < 0.1

# The digits glide: a turn of 5° moves each far less than the whole turn does.
path = torch.stack(turned).flatten(2)
assert path.diff(dim=0).norm(dim=2).amax(0).mean() < (path[-1] - path[0]).norm(dim=1).mean() / 3

*_, at_8, at_16, at_1 = sweep.distance.mean(1)
misread = 1 - sweep.accuracy.mean(1)
assert at_16 < at_1 < min(at_8, 1.25 * at_16)
assert 0.01 < misread[-1] < 0.015 and 1.5 < misread[-1] / misread[-2] < 3
assert misread[0] > 0.5 and misread[1] == misread.min()
