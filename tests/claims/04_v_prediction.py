assert eps_miss < 1e-4 and (guess.x0 - averages).square().mean() > 0.3
assert round(float(at_999.noise / at_999.signal)) == 157 and round(float(snr[0].sqrt())) == 100
assert round(float(at_999.signal), 4) == 0.0064 and round(float(snr[999]), 5) == 0.00004

# On points, v and the new target find the mean from pure noise, and ε does not.
mean = mixture.weights @ mixture.means
missed = {
    name: (denoiser(pure_noise, at_999).x0 - mean).norm(dim=1).mean()
    for name, denoiser in {**learned, "y": y_denoiser}.items()
}
assert missed["v"] < 0.2 and missed["y"] < 0.3 and missed["ε"] > 1, missed
assert (mixture.shares(y_samples) - mixture.weights).abs().max() < 0.07


def error(name, t, form):
    return errors[name][times.index(t)][form]


# One error, three losses.
for t in 50, 500, 999:
    assert abs(error("ε", t, "ε") / error("ε", t, "x0") / snr[t] - 1) < 0.01
    assert abs(error("ε", t, "v") / error("ε", t, "x0") / (1 + snr[t]) - 1) < 0.01

# Raw losses differ a thousandfold, yet in common units the models agree except at the ends.
assert error("v", 900, "v") > 1000 * error("ε", 900, "ε")
for t in range(200, 800, 50):
    alike = [error(name, t, "x0") for name in models]
    assert max(alike) < 1.25 * min(alike)
assert all(error("ε", 999, "x0") > 3 * error(name, 999, "x0") for name in ("x0", "v"))
assert all(error("x0", 0, "ε") > 3 * error(name, 0, "ε") for name in ("ε", "v"))
assert all(error("v", t, "x0") < 1.3 * min(error(n, t, "x0") for n in models) for t in times)

# ε is hardest at low noise. The v loss is the flattest, and is not flat.
own = {name: torch.stack([e[name] for e in errors[name]]) for name in models}
ranges = {name: loss.max() / loss.min() for name, loss in own.items()}
assert own["ε"].argmax() == 0 and 2 < ranges["v"] < min(ranges["ε"], ranges["x0"])

matched = recorded("matched")
assert matched.accuracy.mean(1).min() > 0.9  # with many steps, every target draws good digits
