assert not nearest(by_unet, images).is_copy.any()
assert torch.cdist(copied_points, thirty).amin(1).quantile(0.95) < 0.01
assert perfect_found.distance.max() < 0.01

assert novelty == sorted(novelty, reverse=True) and novelty[-1] < 0.01
assert novelty[widths.index(11)] > unseen.mean() > novelty[widths.index(15)]
assert (found[21][1] < 0.2).sum() > 5
same, other = map(torch.stack, to_unet.values())
assert (other / 2 < same).all() and (same < other).all() and same[:4].max() < same[-3:].min()

assert caught["exact"] == 1 and caught["noisy"] > 0.9
assert caught["shifted"] < 0.1 and caught["unseen"] < 0.05

copier, generator = report["perfect denoiser"], report["mnist"]
assert copier[0] > 0.98 and copier[1] < 1.3 * generator[1] and copier[2] > 0.9
assert copier[3] > 0.98 and generator[3] < 0.01

copies = [float(result["copies"]) for result in sized.values()]
assert (
    sizes == [20, 200, 2000, 20_000] and copies[0] == 1 > copies[1] > 0.5 and copies[2:] == [0, 0]
)
assert abs(sized["2000"]["novelty"] / sized["2000"]["unseen"] - 1) < 0.1
assert max(sized, key=lambda size: sized[size]["accuracy"]) == "20"
