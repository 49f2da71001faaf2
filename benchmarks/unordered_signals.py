"""`global_local` and `global_local_npmle` beside the best rival, on random signals in random order."""

import numpy as np

from simstudy import estimators

SIGNALS, REPLICATES = 100, 60
OURS = ("global_local", "global_local_npmle")
RIVALS = ("npmle", "adaptive_shrinkage", "horseshoe", "spike_and_slab", "hard_threshold", "efron_morris")


def random_signal(rng):
    """From 3 to all of 50 to 1,000 means are nonzero: of one size, of two, of both signs, or spread out."""
    p = round(np.exp(rng.uniform(np.log(50), np.log(1000))))
    s, size = round(np.exp(rng.uniform(np.log(3), np.log(p)))), rng.uniform(1.5, 9)
    kinds = [np.ones(s), rng.choice([0.5, 1], s), rng.choice([-1, 1], s), rng.standard_normal(s), rng.exponential(1, s)]
    return np.pad(size * kinds[rng.integers(len(kinds))], (0, p - s))


def ratios_to_best(rng):
    theta = rng.permuted(np.tile(random_signal(rng), (REPLICATES, 1)), axis=1)
    y = rng.normal(theta)
    risks = np.array([np.sum((getattr(estimators, name)(y, 1.0).mean - theta) ** 2) for name in OURS + RIVALS])
    return risks[: len(OURS)] / risks.min()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for name, ratios in zip(OURS, np.transpose([ratios_to_best(rng) for _ in range(SIGNALS)])):
        mean, error = np.exp(np.log(ratios).mean()), np.log(ratios).std(ddof=1) / np.sqrt(SIGNALS)
        print(f"| `{name}` | {mean:.3f} ± {mean * error:.3f} | {ratios.max():.1f} | {np.sum(ratios > 1.5)} |")
