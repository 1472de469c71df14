assert eps_miss < 1e-4 and (guess.x0 - averages).square().mean() > 0.3
assert all(abs(ratio / predicted - 1) < 0.01 for *_, ratio, predicted in magnified.values())
assert round(float(magnified["t = 999"][-1])) == 157


def error(name, t, form):
    return errors[name][times.index(t)][form]


# Raw losses differ a thousandfold, yet in common units the models agree except at the ends.
assert error("v", 900, "v") > 1000 * error("ε", 900, "ε")
for t in range(200, 800, 50):
    alike = [error(name, t, "x0") for name in models]
    assert max(alike) < 1.25 * min(alike)
assert all(error("ε", 999, "x0") > 3 * error(name, 999, "x0") for name in ("x0", "v"))
assert all(error("x0", 0, "ε") > 10 * error(name, 0, "ε") for name in ("ε", "v"))
assert all(error("v", t, "x0") < 1.3 * min(error(n, t, "x0") for n in models) for t in times)

# ε is hardest at low noise. The v loss is the flattest, and is not flat.
own = {name: torch.stack([e[name] for e in errors[name]]) for name in models}
ranges = {name: loss.max() / loss.min() for name, loss in own.items()}
assert own["ε"].argmax() == 0 and 2 < ranges["v"] < min(ranges["ε"], ranges["x0"])

matched = recorded("matched")
distance = dict(zip(matched.settings[:3], matched.distance, strict=False))
accuracy = dict(zip(matched.settings[:3], matched.accuracy.mean(1), strict=False))
assert all(0 < accuracy[name] - accuracy["eps-linear"] < 0.04 for name in ("x0-linear", "v-linear"))
assert distance["v-linear"].mean() < distance["eps-linear"].mean() < distance["x0-linear"].min()
