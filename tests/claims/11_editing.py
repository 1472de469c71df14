from diffusion_lib.show.drawings import DIGITS

# Inpainting finds both places, in the wrong proportion.
upper = [(x[:, 1] > -0.5).float().mean() for x in (filled, truly)]
assert (filled[:, 0] - 1.5).abs().max() < 1e-5 and upper[1] + 0.1 < upper[0] < 0.9

back = [
    (read_digits(complete(real[:100], rows)) == labels[:100]).float().mean() for rows in (7, 21)
]
assert back[0] < 0.3 and back[1] > 0.9

# For the same calls, repeats beat steps.
by_steps, by_repeats, _ = scored.values()
assert by_repeats[0] > by_steps[0] + 0.05 and by_repeats[1] < 0.8 * by_steps[1]

# Faithfulness against realism.
assert moved[0] == 0 and moved == sorted(moved)
assert unreal[:-1] == sorted(unreal[:-1], reverse=True) and unreal[-1] < 1.2 * floor[1] < unreal[5]

# The label settles what the drawn 3's top becomes, unless no such digit has that top.
three = (2 * DIGITS["three"].coverage("ink") - 1).repeat(20, 1, 1, 1)
top = (DIGITS["three"].coverage("mask") < 0.5).float()
obeyed = {
    digit: (read_digits(inpaint(model.denoiser(digit), three, top, 10, 5)) == digit).float().mean()
    for digit in (2, 3, 4)
}
assert obeyed[2] > 0.8 and obeyed[3] > 0.8 and obeyed[4] < 0.3

assert hand_noises.std() < 0.6  # with no trace of noise, the inverted noise is faint
(read, same_hand), (read_fresh, other_hand) = kept.values()
assert 0.8 < read < read_fresh and same_hand > 0.8 and abs(other_hand) < 0.25
