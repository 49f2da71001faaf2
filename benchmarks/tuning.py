"""How near thinning comes to the best fixed threshold: `python -m benchmarks.tuning`. `rows` times tuning."""

import numpy as np

import simstudy
from benchmarks.harness import race
from benchmarks.study import PATH

GRID = np.arange(0, 4.01, 0.25).tolist()
SIGNALS = {
    "10 needles of height 4": ["signal.s=10"],
    "100 needles of height 3": ["signal.s=100", "signal.R=9"],
    "300 that fall evenly from 5": ["signal.s=300", "signal.R=25", "signal.shape=linear"],
    "Doppler's wavelet coefficients": ["signal=donoho_johnstone", "p=1024"],
    "Xu's prior, n = 10⁴": ["signal=xu", "noise.n=10000"],
}


def soft(y, noise_var, cut=1.0):
    return np.sign(y) * np.maximum(np.abs(y) - cut * np.sqrt(noise_var), 0)


def rows():
    """The baseline makes as many calls, on as many replicates, of the untuned estimator."""
    cases = [
        ("a user's soft threshold, p = 1,000", "cut", GRID[:8], 200, {"estimator": soft}),
        ("`soft_threshold`, p = 1,000", "threshold", GRID[:8], 4000, {"estimator": "soft_threshold"}),
        (
            "the lasso, 100 × 50",
            "alpha",
            [0.03, 0.1, 0.3, 1],
            60,
            {"estimator": "sklearn.linear_model.Lasso", "model": "regression", "model__rows": 100},
        ),
    ]
    for case, key, grid, count, settings in cases:
        settings = settings | {f"estimator__{key}": grid}
        calls = round(count * (5 * len(grid) + 1) / len(grid))
        yield race(
            PATH,
            f"tuning {case}",
            lambda settings=settings, key=key, count=count: simstudy.run(replicates=count, tune=key, **settings),
            "its calls alone",
            lambda settings=settings, calls=calls: simstudy.run(replicates=calls, **settings),
            1 / 1.2,
        )


def main():
    for name, signal in SIGNALS.items():
        estimators = [{"soft_threshold": {"threshold": GRID}}]
        fixed = simstudy.run(*signal, "replicates=400", estimator=estimators).replicates.groupby("label")["loss"]
        best = fixed.get_group(fixed.mean().idxmin()).to_numpy()
        tuned = simstudy.run(*signal, "replicates=400", "tune=threshold", estimator=estimators).replicates["loss"]
        ratio = tuned.mean() / best.mean()
        se = np.std(tuned - ratio * best, ddof=1) / best.mean() / np.sqrt(len(best))
        print(f"| {name} | {ratio:.3f} ± {se:.3f} |")


if __name__ == "__main__":
    main()
