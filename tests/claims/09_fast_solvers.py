assert euler_gap < 1e-4
assert all(abs(order - p) < 0.15 for p, order in enumerate(orders.values(), 1))
assert 0.5 < errors_of(second_order)[2] / errors_of(ddim())[-1] < 1.5  # 16 steps against 128

# More strides of Euler's method end nearer to the true path's end.
true_end, after_2, after_4 = (path_in_y(sigmas)[-1] for sigmas in clocks.values())
assert abs(after_2 - true_end) > abs(after_4 - true_end) > 0.05

# On digits the second order gains a lot, but only with a good spacing.
assert 7 < visited["even in t"][0] < 9 and 19 < visited["even in log-SNR"][0] < 21
in_t, in_log_snr, in_root, after_leap = (second / first for first, second in misses.values())
assert max(in_log_snr, in_root) < 0.5 and in_t > 0.75
assert in_log_snr + 0.1 < after_leap < in_t - 0.1
assert all(miss(step, spacings(6)["even in log-SNR"]) < 0.2 for step in solvers.values())

first, second = (sweep.distance.mean(1) for sweep in sweeps.values())  # at 4, 6, 10, 16, 32
assert (second < first).all() and (first - second)[0] > (first - second)[-1]
assert (sweeps["second order"].diversity > sweeps["DDIM"].diversity).all()
