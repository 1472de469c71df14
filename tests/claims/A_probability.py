assert abs(mix.std() - 1) < 0.01
assert (means - clues.tanh()).abs().max() < 0.03 and min(costs, key=costs.get) == "tanh x"
assert abs(posterior.mean() - 0.8) < 0.02 and abs(posterior.var() - 0.2) < 0.02
assert abs(by_sampling - by_formula) < 0.01
assert [round(float(kls[i]), 1) for i in (0, 8, -1)] == [6.1, 0, 0.9]
