"""What integrating costs: a study of each rule beside one of the simpler rule that it replaces, on one core."""

from benchmarks.harness import race
from benchmarks.study import run

# The rule, the simpler rule, and by p the most that it may cost as a multiple of that.
COSTS = [
    ("ordered_bayes", "isotonic_eb", {100: 40, 16_384: 3, 1_000_000: 3}),
    ("global_local", "horseshoe", {20: 3, 100: 3, 1000: 3, 100_000: 3}),
    ("ordered_bayes_unknown_sigma", "ordered_bayes", {1000: None}),
    ("global_local_unknown_sigma", "global_local", {1000: None}),
]


def rows():
    for name, simpler, limits in COSTS:
        for p, most in limits.items():
            work = 1e8 if simpler == "isotonic_eb" else 1e7
            theirs = int(work / (p + 50))
            ours = int(work / (p + 20_000 if simpler == "isotonic_eb" else p + 500) / (1 if most else 50))
            for signal in ["ordered_sparse", "xu"] if most else ["ordered_sparse"]:
                cell = f"p={p}", f"signal={signal}", *(["noise.n=10000"] if signal == "xu" else [])
                yield race(
                    f"`{name}`",
                    f"`{signal}`, p = {p:,}",
                    run(ours, *cell, f"estimator={name}", jobs=1),
                    f"`{simpler}`",
                    run(theirs, *cell, f"estimator={simpler}", jobs=1),
                    most and 1 / most,
                    per=(ours, theirs),
                )
