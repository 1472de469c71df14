import ast

assert (images == playground.a.outcome.noisy[-1]).all()
assert "steps=16, eta=1.0, guidance=1.0, seed=0)" in playground.a.trial.code(4)
assert ast.dump(ast.parse(playground.a.trial.code(4))) in {ast.dump(ast.parse(cell)) for cell in In}
