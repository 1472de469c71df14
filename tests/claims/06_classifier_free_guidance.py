assert guidance_gap < 1e-4
assert abs(guided_variance - 0.25) < 0.02

# On points, w = 1 is the class; larger w moves beyond it and bunches up; negative w avoids it.
centre = mixture.means[WANTED]
assert (clouds[1].mean(0) - centre).norm() < 0.15
assert clouds[8].mean(0).norm() > centre.norm() + 1.5
assert clouds[8].std(0).max() < 0.7 * clouds[1].std(0).min()
assert mixture.shares(clouds[-1])[WANTED] < mixture.weights[WANTED] / 4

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
    and diversity[8] > diversity[3] - 0.01
)
assert distance[1.25] < distance[1.5] < distance[2] < distance[3] < distance[5] < distance[8]
assert max(distance, key=distance.get) == 8
