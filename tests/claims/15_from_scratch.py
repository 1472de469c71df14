assert whose_stages().count("your") == 5
assert worst < 0.05 and on_a_mode > 0.9
assert 0.65 < agreed["samples"] < agreed["real, decoded"]
