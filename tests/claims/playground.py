assert (images == playground.a.states[-1].x).all()
assert playground.a.trial.code(4).endswith("steps=16, eta=1.0, guidance=1.0, seed=0)")
