"""`python -m benchmarks.random_signals`: the risk of `ordered_bayes` over `isotonic_eb`'s, on random signals."""

import numpy as np

from simstudy.estimators import isotonic_eb, ordered_bayes

SIGNALS = 300


def signal(rng, shortest, longest):
    """p, the length s and the height are log-uniform."""
    p = int(np.exp(rng.uniform(np.log(shortest), np.log(longest))))
    i, s, height = np.arange(1, p + 1), int(p ** rng.random()), 0.5 * 60 ** rng.random()
    shapes = [
        i <= s,
        np.where(i <= s, 1, min(1, 1.5 / height) * rng.random()),
        (i <= s) + (i <= 3 * s) / 3,
        np.maximum(1 - i / (s + 1), 0),
        np.exp(-i / s),
        3 * i ** -rng.uniform(0.4, 2),
    ]
    return height * shapes[rng.integers(len(shapes))]


def risk_ratio(rng, theta):
    y = rng.normal(theta, size=(np.clip(200_000 // len(theta), 200, 4000), len(theta)))
    ours, theirs = (np.sum((rule(y, 1.0).mean - theta) ** 2, axis=1) for rule in (ordered_bayes, isotonic_eb))
    ratio = ours.mean() / theirs.mean()
    return ratio, np.std(ours - ratio * theirs) / theirs.mean() / np.sqrt(len(y) - 1)


if __name__ == "__main__":
    rng = np.random.default_rng(100)
    for shortest, longest in [(2, 15), (15, 200), (200, 5000)]:
        results = [risk_ratio(rng, signal(rng, shortest, longest)) for _ in range(SIGNALS)]
        logs, (worst, error) = np.log([ratio for ratio, _ in results]), max(results)
        mean = np.exp(logs.mean())
        print(
            f"| {shortest} to {longest - 1:,} | {mean:.3f} ± {mean * logs.std() / np.sqrt(SIGNALS - 1):.3f} "
            f"| {worst:.3f} ± {error:.3f} | {np.sum(logs > np.log(1.03))} |"
        )
