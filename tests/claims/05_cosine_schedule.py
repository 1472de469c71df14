cosine_bars = schedules["cosine"].alpha_bars
assert cosine_bars[825] < linear().alpha_bars[500] < cosine_bars[815]
assert 19_000 < (1 / cosine_bars[-1] - 1).sqrt() < 21_000


# A small positive shift clears the strays; a large one crowds the points at the centre.
def strays(shift):
    return (torch.cdist(sample_coil(shifted(shift)), coil.means).amin(1) > 0.18).sum()


assert strays(-2) > strays(0) > 3 * max(strays(1), strays(2))
assert sample_coil(shifted(6)).norm(dim=1).mean() < coil_points.norm(dim=1).mean() / 2

# A digit is decided at a noise level, not at a time.
assert all((read_digits(images[-1, SHOWN]) == 7).all() for images in futures.values())
assert [int(level.t) for level in decided.values()] == [249, 549]
assert all(abs(level.snr.log()) < 0.5 for level in decided.values())
for name in models:
    by_log_snr = list(zip(log_snrs[name], agreements[name], strict=True))
    assert all(agreed < 0.33 for log_snr, agreed in by_log_snr if log_snr < -4)
    assert all(agreed > 0.8 for log_snr, agreed in by_log_snr if log_snr > 0)
assert linear().level(600).snr.log() < -3.5 and log_snrs["cosine"][1] > -4

# ε on cosine needs clipping, and v does not.
right = {name: (read_digits(x) == torch.arange(10)).sum() for name, x in far_end.items()}
assert right["ε, clipped"] >= 8 and right["v, not clipped"] >= 9
assert (far_end["ε, not clipped"] > 0).sum() > 1.5 * (far_end["ε, clipped"] > 0).sum()  # blots

matched = recorded("matched")
distance = dict(zip(matched.settings, matched.distance, strict=True))
for target in "eps", "x0", "v":
    a, b = distance[f"{target}-linear"], distance[f"{target}-cosine"]
    assert b.mean() < a.mean() and (a.min() - b.max() > 1) == (target == "x0")
assert 10 <= sum(-4 < level.snr.log() < 0 for level in linear().levels(50)) <= 20
