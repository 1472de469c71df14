cosine_bars = schedules["cosine"].alpha_bars
assert cosine_bars[825] < linear().alpha_bars[500] < cosine_bars[815]
assert 19_000 < (1 / cosine_bars[-1] - 1).sqrt() < 21_000
assert round(float(linear().level(499).noise.asin().rad2deg())) == 74


# The spiral wants its steps at less noise than digits do; too far, and it crowds at the centre.
def strays(middle):
    return (torch.cdist(sample_coil(lingering_at(middle)), coil.means).amin(1) > 0.18).sum()


assert strays(-2) > 10 * max(strays(1), strays(2))
assert sample_coil(lingering_at(6)).norm(dim=1).mean() < 0.6 * coil_points.norm(dim=1).mean()

# A digit is decided at a noise level, not at a time.
assert all(len(read_digits(images[-1, SHOWN]).unique()) == 1 for images in futures.values())
assert decided["cosine"].t - decided["linear"].t >= 200
assert all(abs(level.snr.log()) < 1.2 for level in decided.values())
for name in models:
    by_log_snr = list(zip(log_snrs[name], agreements[name], strict=True))
    assert all(agreed < 0.4 for log_snr, agreed in by_log_snr if log_snr < -4)
    assert all(agreed > 0.8 for log_snr, agreed in by_log_snr if log_snr > 0)
assert shares_of(linear()) == ["37%", "37%", "26%"]
assert shares_of(schedules["cosine"]) == ["9%", "42%", "50%"]

# A schedule that stops short draws only middling backgrounds, and the mended one draws them all.
stopping_short = torch.linspace(1e-4, 0.02, 100)
assert round(float((1 - stopping_short).prod()), 2) == 0.36
assert sample_lit(stopping_short)[:, 0, 0, 0].abs().max() < 0.5
assert sample_lit(my_short_betas(100))[:, 0, 0, 0].std() > 0.9 * lit[:, 0, 0, 0].std()
assert 28 * 28 * last_snr < 1 < 512 * 512 * 3 * last_snr

# ε on cosine needs clipping, and v does not.
right = {name: (read_digits(x) == torch.arange(10)).sum() for name, x in far_end.items()}
assert right["ε, clipped"] >= 8 and right["v, not clipped"] >= 9
assert (far_end["ε, not clipped"] > 0).sum() > 1.5 * (far_end["ε, clipped"] > 0).sum()  # blots

matched = recorded("matched")
assert matched.accuracy.mean(1).min() > 0.9  # with 50 steps, either schedule will do
by_model = dict(zip(matched.settings, matched.distance.mean(1), strict=True))
assert all(by_model[f"{y}-cosine"] < by_model[f"{y}-linear"] for y in ("eps", "x0", "v"))
assert 10 < sum(-4 < level.snr.log() < 0 for level in linear().levels(50)) <= 20
