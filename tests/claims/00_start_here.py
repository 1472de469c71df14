assert accuracy >= 0.97

# The first estimate is nearly the same blur whatever the noise; the finished digits differ.
first_guesses = model.denoiser(3)(torch.randn(20, 1, 28, 28), model.schedule.level(999)).x0
assert first_guesses.std(0).mean() < 0.2 * images[labels == 3].std(0).mean()
