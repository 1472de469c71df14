assert guidance_gap < 1e-4
assert abs(guided_variance - 0.25) < 0.02

# On points, w = 1 is the class; larger w moves beyond it and bunches up; negative w avoids it.
centre = mixture.means[WANTED]
assert (clouds[1].mean(0) - centre).norm() < 0.15
assert clouds[8].mean(0).norm() > centre.norm() + 1.5
assert clouds[8].std(0).max() < 0.7 * clouds[1].std(0).min()
assert mixture.shares(clouds[-1])[WANTED] < mixture.weights[WANTED] / 4

# With label dropout the null label draws all the data, and without it only a part.
off = {name: (mixture.shares(x) - mixture.weights).abs().max() for name, x in by_network.items()}
assert off["p = 0.1, null label"] < 0.1 and off["p = 0, null label"] > 0.2, off
assert mixture.shares(by_network["p = 0.1, label 1"])[WANTED] > 0.8

# Late guidance is obeyed as well, and moves the cloud less.
moved = {name: (x.mean(0) - centre).norm() for name, x in by_plan.items()}
assert obedient["no guidance"] < 0.95 and obedient["w = 4, t < 500"] > 0.99
assert moved["w = 4, t < 500"] < moved["w = 4"] / 2, moved

assert (probabilities(draw_fours(3)).argmax(1) == 4).sum() >= 9  # once it is mended
assert fours[1].mean() < fours[2].mean() < fours[4].mean() < fours[8].mean()  # ever more ink

# Accuracy against diversity.
accuracy, diversity, distance = (
    dict(zip(sweep.settings, figure.mean(1), strict=True))
    for figure in (sweep.accuracy, sweep.diversity, sweep.distance)
)
assert 1 - accuracy[1.25] < (1 - accuracy[1]) / 2 and distance[1.25] < 1.2 * distance[1]
assert accuracy[1.5] > 0.995 and accuracy[8] > real.accuracy.mean() - 0.002
assert (
    diversity[1] > diversity[1.5] > diversity[2] > diversity[3]
    and diversity[3] < diversity[5] < diversity[8]
)
assert distance[1.25] < distance[1.5] < distance[2] < distance[3] < distance[5] < distance[8]
assert max(distance, key=distance.get) == 8
