"""What `fdr`, `power` and `type1` add to the cost of the risk alone, on one core. The target is 30% at most."""

from benchmarks.harness import row, side_by_side
from benchmarks.study import PATH, run

# Coordinates that take each rule about a tenth of a second.
WORK = {
    "isotonic_eb": 3e7,
    "james_stein": 3e7,
    "soft_threshold": 3e7,
    "ordered_bayes": 6e6,
    "global_local": 4e6,
    "horseshoe": 6e6,
    "spike_and_slab": 2e6,
    "adaptive_shrinkage": 2e5,
    "global_local_npmle": 1e5,
    "global_local_unknown_sigma": 5e4,
}
SIGNALS = {"sparse": [], "shuffled": ["order=shuffled"], "weak": ["signal.s=100", "signal.R=4"]}


def rows():
    for name, work in WORK.items():
        for signal, overrides in SIGNALS.items():
            count, cell = int(work / 1000), ["p=1000", f"estimator={name}", *overrides]
            selecting, alone = side_by_side(
                run(count, *cell, "metrics=fdr,power,type1", jobs=1), run(count, *cell, jobs=1)
            )
            yield row(
                PATH, f"`{name}` selecting, {signal}", selecting / count, "the risk alone", alone / count, 1 / 1.3
            )
