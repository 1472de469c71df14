assert all(stage.whose == "your" for stage in stages.values())
assert worst < 0.05 and on_a_mode > 0.9
assert 0.65 < agreed["samples"] < agreed["real, decoded"]
