"""`python -m benchmarks.shrink_coverage`: the table of coverage and error in docs/shrink.md."""

import numpy as np

import simstudy

EFFECTS = {
    "normal, sd 0.5": lambda rng, p: rng.normal(0, 0.5, p),
    "normal, sd 1": lambda rng, p: rng.normal(0, 1, p),
    "normal, sd 3": lambda rng, p: rng.normal(0, 3, p),
    "sparse: 10% normal with sd 3": lambda rng, p: rng.normal(0, 3, p) * (rng.random(p) < 0.1),
    "sparse: 10% equal to 4": lambda rng, p: 4.0 * (rng.random(p) < 0.1),
    "sparse: 5% equal to 6": lambda rng, p: 6.0 * (rng.random(p) < 0.05),
    "Student, 3 df": lambda rng, p: rng.standard_t(3, p),
    "Cauchy": lambda rng, p: rng.standard_cauchy(p),
    "none": lambda rng, p: np.zeros(p),
    "normal, sd 5/i, with `--order`": lambda rng, p: rng.normal(0, 5 / np.arange(1, p + 1)),
    "normal, sd 0.5, with `--order`": lambda rng, p: rng.normal(0, 0.5, p),
    "normal, sd 1, with `--order`": lambda rng, p: rng.normal(0, 1, p),
}
REPLICATES = {8: 1000, 50: 300, 5000: 12}


def measure(effects, p, replicates, ordered=False):
    """Coverage, and squared error over that of the raw estimates, each as (value, standard error)."""
    rng, runs = np.random.default_rng([1, p]), []
    for _ in range(replicates):
        theta, se = 10 + effects(rng, p), rng.uniform(0.5, 1.5, p)
        y = rng.normal(theta, se)
        fit = simstudy.shrink(y, se, order=np.arange(p) if ordered else None)
        mean, lower, upper = (fit[name].to_numpy() for name in ("mean", "lower", "upper"))
        runs.append([np.mean((lower <= theta) & (theta <= upper)), *np.sum((np.array([mean, y]) - theta) ** 2, axis=1)])
    covered, ours, raw = np.transpose(runs)
    ratio, root = ours.mean() / raw.mean(), np.sqrt(replicates - 1)
    return (covered.mean(), covered.std() / root), (ratio, np.std(ours - ratio * raw) / raw.mean() / root)


if __name__ == "__main__":
    print("| effects | " + " | ".join(f"{p:,} rows" for p in REPLICATES) + " |\n|---|---|---|---|")
    for name, effects in EFFECTS.items():
        cells = [measure(effects, p, replicates, "order" in name) for p, replicates in REPLICATES.items()]
        print(f"| {name} |", *("; ".join(f"{x:.3f} ± {se:.3f}" for x, se in cell) + " |" for cell in cells), flush=True)
