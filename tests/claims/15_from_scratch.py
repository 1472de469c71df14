assert whose_stages().count("your") == 5 and whose_digit_stages().count("your") == 3
assert worst < 0.05 and on_a_mode > 0.9
assert read["samples"] >= 0.95 and grey["samples"] < 1.5 * grey["real digits"]

# Without guidance the label is ignored, and strong guidance costs variety.
threes = {w: write(torch.full((30,), 3), w) for w in (0.0, 1.0, 6.0)}
assert (read_digits(threes[0.0]) == 3).float().mean() < 0.5
assert threes[6.0].var(0).mean() < threes[1.0].var(0).mean()
