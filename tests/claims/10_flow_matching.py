from diffusion_lib.show.drawings import SHAPES, Drawing, line

assert (routes[1][-1] - data.mean(0)).norm(dim=1).median() < 0.2
assert (mixture.shares(routes[50][-1]) - mixture.weights).abs().max() < 0.04
assert straight["flow"][0] < straight["cosine"][0]
assert straight["cosine"][1] < 0.92 and round(float(straight["flow"][1]), 2) == 0.98
assert euler_gap < 1e-4 and end_gap < 0.01

# The two networks draw much the same from one noise, and not from two.
by_cosine, by_flow = (digit_routes[name][-1] for name in ("cosine", "flow"))
assert (by_cosine - by_flow).norm() < (by_cosine - by_flow.roll(10, 0)).norm() / 2

by_turn, by_line = recorded("flow").distance
assert by_turn.min() < by_line.mean() < by_turn.max()

# A flow arrives on the drawing, from a shape or from a dot. Halfway, it is a smaller cloud.
face, dot = SHAPES["face"].points(5000, seed=1), Drawing((line((0, 0)),))
for drawing, share in (SHAPES["cross"], 0.9), (dot, 0.6):
    sources = drawing.points(5000)
    *_, (_, xs) = learn_flow(sources, face)
    apart = torch.cdist(xs[-1], face)
    assert (apart.min(1).values < 0.15).float().mean() > share and apart.min(0).values.max() < 0.5
    assert abs(xs[25].var(0).sum() / ((sources + face) / 2).var(0).sum() - 1) < 0.15
