from diffusion_lib.models.quality import read_digits

assert accuracy >= 0.97

# The first estimate is nearly the same blur whatever the noise; the finished digits differ.
first_guesses = model.denoiser(3)(torch.randn(20, 1, 28, 28), model.schedule.level(999)).x0
assert first_guesses.std(0).mean() < 0.2 * images[labels == 3].std(0).mean()

# The taste of later lessons: the given half stays, and both rows are mostly readable.
assert ((completed - real_digits) * top_half).abs().max() < 1e-4
for row in completed, in_one_call:
    assert (read_digits(row) == torch.arange(10)).sum() >= 8
