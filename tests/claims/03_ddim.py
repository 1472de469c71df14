from diffusion_lib.models.quality import read_digits

assert by_ddpm.std(0).mean() > 0.2  # one start, many digits

for name in "η = 0", "η = 1":
    assert (mixture.shares(ends[name]) - mixture.weights).abs().max() < 0.03
assert mixture.shares(ends["DDPM, no noise"]).max() > 0.95
assert twin_gap < 1e-3


# Readable at 5 steps. More steps keep the handwriting at η = 0, and not at η = 1.
def drawn(eta, steps):
    return final(run(each_digit, ddim(eta), digit_starts, steps))


assert (read_digits(drawn(0, 5)) == torch.arange(10)).sum() >= 7
assert (drawn(0, 20) - drawn(0, 50)).norm() < (drawn(1, 20) - drawn(1, 50)).norm() / 3

# The worked pixel.
for eta, mean, sigma in (0, 1.10, 0), (0.5, 1.07, 0.25), (1, 0.97, 0.50):
    pixel = ddim_step(*torch.tensor([1, 0.5, 0.36, 0.64]), eta, torch.tensor([0.0, 1.0]))
    assert abs(pixel[0] - mean) < 0.005 and abs(pixel[1] - pixel[0] - sigma) < 0.005

# With the exact denoiser both approach the data's width from below, and η = 0 is closer.
assert all(one < zero < 0.205 for one, zero in zip(*widths.values(), strict=True))
assert all(row == sorted(row) and row[-1] > 0.18 for row in widths.values())

# 20 and 50 steps match the most. η = 0 is ahead up to 10, and accuracy is highest with the fewest.
for row in distances.values():
    assert max(row[20], row[50]) < 1.05 * row[max(row)]
for steps, distance in distances["η = 0"].items():
    assert (distance < distances["η = 1"][steps]) == (steps <= 10)
assert all(s.accuracy.mean(1).argmax() == 0 for s in (eta_0, eta_1))

assert variety[1] > variety[0.5] > variety[0.1]
assert (arc.flatten(1).std(1) - 1).abs().max() < 0.1
assert abs(noises[200].std() - 1) < 0.15
assert round_trip[10] > 1.5 * round_trip[50] > 2.25 * round_trip[200]
