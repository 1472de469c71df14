assert all(50 < weights[0] / weights.min() < 125 for weights in lambdas.values())

# β̃ is exact for a point and β for unit Gaussian data; in between, they err on either side.
assert abs(ratios["a single point"][0] - 1) < 0.03 and abs(ratios["N(0, 1)"][1] - 1) < 0.03
assert ratios["N(0, 0.25)"][0] < 0.9 and ratios["N(0, 0.25)"][1] > 1.1

assert accuracies[-1] > 0.95 and accuracies[-1] > accuracies[0] + 0.1

# The label matters most at middling noise.
by_time = errors_by_label(images[:40], [0, 350, 999])
low, middling, high = (by_time.mean(2) - by_time[:, range(40), labels[:40]]).mean(1)
assert middling > 2 * abs(low) and middling > 2 * abs(high)
