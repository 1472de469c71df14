from diffusion_lib.course import recorded
from diffusion_lib.denoisers import exact_denoiser
from diffusion_lib.schedules import level_at
from diffusion_lib.show.drawings import SHAPES, Drawing, Stroke

# The loss stalls far above zero, while the network still approaches the exact denoiser.
assert best_loss > 0.2 and test_losses[-1] < 1.05 * best_loss
assert test_losses[10] < 1.2 * test_losses[-1] and gaps[10] > 3 * gaps[-1]
assert tweedie_gap < 1e-3
assert (in_one_go(999) - data.mean(0)).norm(dim=1).max() < 0.1

# The two worked examples.
by_table = exact_denoiser(torch.tensor([[-1.0], [1.0]]))(torch.tensor([[0.4]]), level_at(0.64)).eps
assert round(float(by_table), 2) == -0.28 and round(float(slope), 2) == 0.47
assert round(float(two_point_x0(*torch.tensor([0.4, 0.8, 0.6]))), 2) == 0.71
by_box = reverse_step(*torch.tensor([-0.5, 1, 0.4, 0.8, 0]))
assert round(float(by_box), 2) == round(float(earlier[posterior.argmax()]), 2) == 0.63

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

assert 13 < 1 / (1 - recorded("steps-eta-1").accuracy[-1].mean()) < 17

# A drawing's outline is learned first, and its thin lines later. A dot leaves almost no loss.
face = SHAPES["face"].points(20_000)
apart = [torch.cdist(xs[0], face[:3000]) for _, _, xs in learn_points(face)]
off_ink = [distances.min(1).values for distances in apart]
assert (off_ink[0] < 0.5).float().mean() > 0.85 and (off_ink[0] < 0.1).float().mean() < 0.6
assert (off_ink[-1] < 0.1).float().mean() > 0.88 and apart[-1].min(0).values.max() < 0.3
*_, (_, dot_loss, dot_xs) = learn_points(Drawing((Stroke("line", ((0.5, 0),)),)).points(20_000))
assert dot_loss < 0.05 and (dot_xs[0] - torch.tensor([1.5, 0])).norm(dim=1).median() < 0.15
