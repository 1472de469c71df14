"""Smaller numbers for each released lesson, as {its text: ours}. No call is taken out."""

SHRINK = {
    "00": {"repeat(10)": "repeat(2)"},
    "01": {
        "range(0, 1000, 20)": "range(0, 1000, 200)",
        "*range(100, 500, 50), *range(500, 1000, 100), ": "",
    },
    "02": {"steps = 3000": "steps = 10", "steps=1000": "steps=3", "28, 28), 50)": "28, 28), 2)"},
    "03": {
        "schedule.levels(steps)": "schedule.levels(min(steps, 3))",
        "inversion_levels(steps)": "inversion_levels(3)",
    },
    "04": {
        "levels(50)": "levels(3)",
        "images[:200], labels[:200], torch.randn(200,": "images[:2], labels[:2], torch.randn(2,",
        "*range(50, 700, 50), ": "",
    },
    "05": {
        "= 12, 32, range(1, 20, 2)": "= 7, 2, range(15, 20, 2)",
        "range(0, 1000, 50)": "range(0, 1000, 500)",
    },
    "06": {
        "repeat(30)": "repeat(1)",
        "range(300)": "range(10)",
        "schedule.levels(steps)": "schedule.levels(3)",
    },
    "07": {
        "STEPS = 1000": "STEPS = 10",
        "steps=250": "steps=10",
        "levels(15)": "levels(2)",
        "schedule, 48,": "schedule, 4,",
        "schedule, 32,": "schedule, 4,",
        "(STEPS // 10)": "5",
    },
    "08": {
        "torch.randn(4000, 2)": "torch.randn(1200, 2)",
        "[0, 50, 100, 150, 200, 250, 300, 400, 600, 999]": "[0, 999]",
        "[25, 50, 100, 200, 400]": "[4, 8]",
        "levels(60)": "levels(3)",
    },
    "09": {
        "torch.randn(1000, 2)": "torch.randn(50, 2)",
        "schedule.levels(200)": "schedule.levels(3)",
        "spacings(12)": "spacings(3)",
    },
    "10": {
        "range(2500)": "range(10)",
        "levels(200)": "levels(5)",
        "s.levels(50)": "s.levels(3)",
        "levels(20)": "levels(3)",
    },
    "11": {
        "schedule.levels(steps)": "schedule.levels(3)",
        "levels(25)": "levels(2)",
        "repeat(20)": "repeat(2)",
        "digit][:20]": "digit][:2]",
        "3][:100]": "3][:10]",
    },
    "12": {
        "= 2000,": "= 25,",
        "torch.arange(100)": "torch.arange(10)",
        "torch.arange(0, 91, 5)": "torch.arange(0, 91, 45)",
    },
    "13": {
        "schedule.levels(steps)": "schedule.levels(2)",
        "first_of_each(300)": "first_of_each(10)",
        "repeat_interleave(30)": "repeat_interleave(2)",
        "torch.randn(30, 1": "torch.randn(2, 1",
    },
    "14": {
        '"shapes"), 3000)': '"shapes"), 30)',
        "= 16, 800": "= 16, 2",
        "steps=500": "steps=2",
        "starts, 20)": "starts, 2)",
        "batch_size=32": "batch_size=4, widths=(8, 16), depths=(1, 1)",
        '"google/ddpm-cifar10-32")': '"published")',
    },
    "15": {
        "learn(points, 1500)": "learn(points, 5)",
        "latents, 4000), 1000,": "latents, 5), 50,",
        "), 3000, 2)": "), 50, 2)",
    },
    "B": {"images[:200]": "images[:2]", "labels[:200]": "labels[:2]"},
}
