assert abs(variances["with shrinking"][-1] - 1) < 0.1 and variances["without"][-1] > 5

# The chain and the jump agree, in their quantiles and with the formula.
quantiles = torch.linspace(0.02, 0.98, 25)
assert (by_chain.quantile(quantiles) - by_jump.quantile(quantiles)).abs().max() < 0.06
moments = torch.tensor(list(started_at_2.values()))
assert (moments - moments[-1]).abs().max() < 0.02

assert abs(every.alpha_bar[300] - alpha_bar_300) < 5e-4
assert every.snr[255] > 1 > every.snr[265]
assert abs(every.snr[0] - 10_000) < 5 and abs(every.snr[-1] - 4e-5) < 1e-6

# Fine detail drowns first.
assert half_lost["fine"] < half_lost["medium"] < half_lost["coarse"]
assert half_lost["coarse"] > 2 * half_lost["fine"]

# 16 pixels at t = 400 are as clear as one at about 150.
assert abs(schedule.level_at(averaged(every.alpha_bar[400], 16)).t - 150) < 10
