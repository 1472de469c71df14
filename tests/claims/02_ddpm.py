# The loss stalls far above zero, while the network still approaches the exact denoiser.
assert best_loss > 0.2 and test_losses[-1] < 1.05 * best_loss
assert test_losses[10] < 1.2 * test_losses[-1] and gaps[10] > 3 * gaps[-1]
assert tweedie_gap < 1e-3
assert (in_one_go(999) - data.mean(0)).norm(dim=1).max() < 0.1

# Every mode is covered in proportion; without the noise, one spot in the heaviest mode.
assert (shares["DDPM"] - mixture.weights).abs().max() < 0.03
assert shares["no noise"][0] == 1 and noiseless.std(0).max() < 0.01

# The estimates have settled by t = 300, when the noisy images are still far off.
at_299 = next(state for state in digit_states if state.level.t == 299)
misses = [(x - digit_states[-1].x).square().mean() for x in (at_299.estimate.x0, at_299.x)]
assert misses[0] < 0.1 and misses[1] > 0.5

# Digits grow alike without the noise, and gain ink with too much.
fours = {
    amount: final(run(model.denoiser(4), with_noise_times(amount), (10, 1, 28, 28), 50))
    for amount in (0, 1, 1.5)
}
assert fours[0].std(0).mean() < 0.25 * fours[1].std(0).mean()
assert (fours[1.5] + 1).mean() > 1.2 * (fours[1] + 1).mean()

from diffusion_lib.course import recorded  # noqa: E402

assert 13 < 1 / (1 - recorded("steps-eta-1").accuracy[-1].mean()) < 17
