# Inpainting finds both places, in the wrong proportion.
upper = [(x[:, 1] > -0.5).float().mean() for x in (filled, truly)]
assert (filled[:, 0] - 1.5).abs().max() < 1e-5 and upper[1] + 0.1 < upper[0] < 0.9

back = [
    (read_digits(complete(real[:100], rows)) == labels[:100]).float().mean() for rows in (7, 21)
]
assert back[0] < 0.3 and back[1] > 0.9

# Faithfulness against realism.
assert moved[0] == 0 and moved == sorted(moved)
assert unreal[:-1] == sorted(unreal[:-1], reverse=True) and unreal[-1] < 1.2 * floor[1] < unreal[5]

(read, same_hand), (read_fresh, other_hand) = kept.values()
assert 0.8 < read < read_fresh and same_hand > 0.8 and abs(other_hand) < 0.25
