assert euler_gap < 1e-4
assert abs(orders["DDIM"] - 1) < 0.1 and abs(orders["second order"] - 2) < 0.1

# On digits the gain is slight at 6 steps, and over twofold at 50 or with a better spacing.
(first_6, second_6), (first_50, second_50) = (
    [miss(step, schedule.levels(steps)) for step in solvers.values()] for steps in (6, 50)
)
assert 0.85 < second_6 / first_6 < 1 and first_6 < 0.2 and second_50 < first_50 / 2
for name, (first, second) in misses.items():
    assert (second < first / 2) == (name != "even in t")

first, second = (sweep.distance.mean(1) for sweep in sweeps.values())  # at 4, 6, 10, 16, 32
assert (second < first).all() and abs(second[2] / first[3] - 1) < 0.15
assert (sweeps["second order"].diversity > sweeps["DDIM"].diversity).all()
