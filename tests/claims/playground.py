assert (images == playground.a.outcome.noisy[-1]).all()
assert "steps=16, eta=1.0, guidance=1.0, seed=0)" in playground.a.trial.code(4)
