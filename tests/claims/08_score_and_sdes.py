from diffusion_lib.models.quality import read_digits

assert (shares["plain"] - 0.2).abs().max() < 0.03
assert (shares["annealed"] - mixture.weights).abs().max() < 0.03

# The same marginals: the largest gap between two cumulative distributions is small.
cuts = torch.linspace(-3, 3, 61)
for at_one_time in (*marginals.values(), {name: spread[name] for name in ("noise", "slides")}):
    below = torch.stack([(x[:, None] < cuts).float().mean(0) for x in at_one_time.values()])
    assert (below - below[0]).abs().max() < 0.04
assert abs(memory["SDE"]) < 0.1 and memory["ODE"] > 0.8

for gap in map(torch.stack, gaps.values()):
    assert (gap.diff() < 0).all() and gap[-1] < gap[0] / 8
derived, fixed = (torch.stack(width) / mixture.std for width in widths.values())
assert (derived - 1).abs().max() < 0.12 and fixed[1] < 0.7 and fixed[-1] > 1.5
assert all((read_digits(stirred(amount)) == torch.arange(10)).sum() >= 7 for amount in (1, 4))
