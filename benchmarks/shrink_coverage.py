"""`python -m benchmarks.shrink_coverage`: the table of coverage and error in docs/shrink.md."""

import numpy as np

import simstudy


def sparse(share, size, rest=0.0):
    """Effects that are `size(rng, p)` in a share of the rows, and normal with sd `rest` in the others."""
    return lambda rng, p: np.where(rng.random(p) < share, size(rng, p), rng.normal(0, rest, p))


def normal(sd, decay=0.0):
    return lambda rng, p: rng.normal(0, sd / np.arange(1, p + 1) ** decay)


TIED_TO_NOISE = "normal, sd seᵢ²/2"
UNORDERED = {
    **{f"normal, sd {sd}": normal(sd) for sd in (0.2, 0.5, 1, 3)},
    "Student, 3 df": lambda rng, p: rng.standard_t(3, p),
    "Cauchy": lambda rng, p: rng.standard_cauchy(p),
    **{f"sparse: {share:.0%} normal with sd 3": sparse(share, normal(3)) for share in (0.05, 0.1, 0.2)},
    **{f"sparse: {share:.0%} equal to 4": sparse(share, lambda rng, p: 4.0) for share in (0.05, 0.1, 0.2)},
    "sparse: 5% equal to 6": sparse(0.05, lambda rng, p: 6.0),
    "5% equal to 6, the rest with sd 0.2": sparse(0.05, lambda rng, p: 6.0, rest=0.2),
    "none": normal(0),
    "two clusters, at ±20 with sd 0.5": lambda rng, p: rng.normal(rng.choice([-20, 20], p), 0.5),
    TIED_TO_NOISE: normal(0.5),
}
DECAYING = {"normal, sd 5/i": normal(5, decay=1), "normal, sd 3/√i": normal(3, decay=0.5)}
EFFECTS = UNORDERED | DECAYING
WITH_ORDER = [*DECAYING, "normal, sd 0.2", "normal, sd 0.5", "normal, sd 1", "sparse: 10% normal with sd 3"]
REPLICATES = {8: 400, 50: 200, 5000: 20}


def measure(effects, p, replicates, ordered=False):
    """Coverage, and squared error over that of the raw estimates, each as (value, standard error)."""
    rng, runs = np.random.default_rng([1, p]), []
    for _ in range(replicates):
        theta, se = effects(rng, p), rng.uniform(0.5, 1.5, p)
        theta = 10 + theta * (se**2 if effects is UNORDERED[TIED_TO_NOISE] else 1)
        y = rng.normal(theta, se)
        fit = simstudy.shrink(y, se, order=np.arange(p) if ordered else None)
        mean, lower, upper = (fit[name].to_numpy() for name in ("mean", "lower", "upper"))
        runs.append([np.mean((lower <= theta) & (theta <= upper)), *np.sum((np.array([mean, y]) - theta) ** 2, axis=1)])
    covered, ours, raw = np.transpose(runs)
    ratio, root = ours.mean() / raw.mean(), np.sqrt(replicates - 1)
    return (covered.mean(), covered.std() / root), (ratio, np.std(ours - ratio * raw) / raw.mean() / root)


if __name__ == "__main__":
    print("| effects | " + " | ".join(f"{p:,} rows" for p in REPLICATES) + " |\n|---|---|---|---|")
    for name, ordered in [(name, False) for name in UNORDERED] + [(name, True) for name in WITH_ORDER]:
        cells = [measure(EFFECTS[name], p, replicates, ordered) for p, replicates in REPLICATES.items()]
        name += ", with `--order`" * ordered
        print(f"| {name} |", *("; ".join(f"{x:.3f} ± {se:.3f}" for x, se in cell) + " |" for cell in cells), flush=True)
