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

# 50 steps match 1,000. η = 0 is ahead only with few steps. Accuracy is highest with the fewest.
at_0, at_1 = (dict(zip(s.settings, s.distance, strict=True)) for s in (eta_0, eta_1))
assert at_1[1000].min() < at_1[50].mean() < at_1[1000].max()
assert at_1[1000].min() < at_1[20].mean() < at_1[1000].max()
assert all((at_0[steps].mean() < at_1[steps].mean()) == (steps <= 10) for steps in at_0)
assert all(s.accuracy.mean(1).argmax() == s.diversity.mean(1).argmin() == 0 for s in (eta_0, eta_1))

assert abs(roads["arc"][4].norm() - 28) < 1.5 and abs(roads["straight"][4].norm() - 20) < 1.5
assert round_trip[10] > 2 * round_trip[50] > 4 * round_trip[250]
