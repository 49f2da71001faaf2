"""Coverage of the default 95% intervals, on the designs where plug-in intervals fail."""

import numpy as np
from scipy.special import expit

from simstudy.regression import SeriesRegressor, SpectralRegressor


def _hits(model, X, truth, noise, rng):
    """For a new observation, and for the regression function."""
    mean, new_sd = model.predict(X, return_std=True)
    own_sd = model.predict(X, return_std=True, include_noise=False)[1]
    new = truth + noise * rng.standard_normal(len(truth))
    return {"new y": np.mean(abs(new - mean) < 1.96 * new_sd), "function": np.mean(abs(truth - mean) < 1.96 * own_sd)}


def gaussian_design(rng, n, p, decay):
    """Rows whose principal components have standard deviations j^−decay, along random directions."""
    X = rng.standard_normal((n, p))
    return (X / np.arange(1, p + 1) ** decay) @ np.linalg.qr(rng.standard_normal((p, p)))[0] if decay else X


def linear(n, p, beta=None, sigma=1.0, decay=0.0, copies=1):
    def once(rng):
        X = gaussian_design(rng, n + 200, p, decay)
        truth = rng.standard_normal(p) if beta is None else np.pad(beta, (0, p - len(beta)))
        y = X[:n] @ truth + sigma * rng.standard_normal(n)
        model = SpectralRegressor().fit(np.tile(X[:n], (copies, 1)), np.tile(y, copies))
        covered = abs(model.coef_ - truth) < 1.96 * model.coef_std_
        hits = _hits(model, X[n:], X[n:] @ truth, sigma, rng) | {"coefficients": covered.mean()}
        return {"": hits if beta is None else hits | {"β₁": covered[0]}}

    return once


def curve(n, function, noise, design=None, regions=None, rows=None, scatter=0.0):
    def once(rng):
        x = design(rng, n) if design else rng.random(n)
        sd = noise if callable(noise) else lambda x: noise
        y = function(x) + sd(x) * rng.standard_normal(n)
        used = rows(rng, n) if rows else slice(None)
        model = SeriesRegressor().fit(x[used, None], rng.normal(y[used], scatter) if scatter else y[used])
        points = {name: rng.uniform(*ends, 200) for name, ends in (regions or {"": (0, 1)}).items()}
        return {name: _hits(model, new[:, None], function(new), sd(new), rng) for name, new in points.items()}

    return once


def counts(n, function, draw):
    def once(rng):
        x, new = rng.random(n), rng.random(200)
        model = SeriesRegressor().fit(x[:, None], draw(rng, function(x)))
        mean, new_sd = model.predict(new[:, None], return_std=True)
        hits = _hits(model, new[:, None], function(new), 0, rng)
        return {"": hits | {"new y": np.mean(abs(draw(rng, function(new)) - mean) < 1.96 * new_sd)}}

    return once


def wave(x):
    return np.sin(6 * x)


def season(x):
    return np.sin(50 * x) + x


def peak(x):
    return 1 + 300 * np.exp(-70 * (x - 0.4) ** 2)


def twice(rng, n):
    return np.arange(2 * n) % n


def gappy(rng, n):
    return (x := 0.7 * rng.random(n)) + 0.3 * (x > 0.35)


FIFTHS = {f"fifth {i + 1}": (i / 5, (i + 1) / 5) for i in range(5)}
AWAY = {"in the gap": (0.35, 0.65), "up to 0.2 beyond": (1, 1.2), "at 3": (3, 3)}
CASES = {  # With their numbers of replicates.
    "30 × 90": (linear(30, 90), 300),
    "30 × 90, every row twice": (linear(30, 90, copies=2), 100),
    "30 × 90, σ = 10": (linear(30, 90, sigma=10), 200),
    "60 × 200, decaying spectrum": (linear(60, 200, decay=1, sigma=0.3), 100),
    "45 × 40, σ = 0.1": (linear(45, 40, sigma=0.1), 300),
    "20 × 20": (linear(20, 20), 400),
    "20 × 20, σ = 0.1": (linear(20, 20, sigma=0.1), 400),
    "41 × 40": (linear(41, 40), 400),
    "100 × 5, β = (0.3, 0, 0, 0, 0)": (linear(100, 5, [0.3]), 600),
    "5 × 1": (linear(5, 1, [1.5]), 600),
    **{f"5x, n = {n}": (curve(n, lambda x: 5 * x, 1), 200) for n in (5, 12, 20, 50)},
    "sin 6x, n = 100": (curve(100, wave, 0.3), 50),
    "the same, every row twice": (curve(100, wave, 0.3, rows=twice), 50),
    "the same, 20 rows twice": (curve(100, wave, 0.3, rows=lambda rng, n: np.arange(n + 20) % n), 50),
    "the same, resampled": (curve(100, wave, 0.3, rows=lambda rng, n: rng.integers(n, size=n)), 50),
    **{
        f"{n} {spacing} x, each twice with y 0.02 apart": (curve(n, wave, 0.3, design, rows=twice, scatter=0.02), 100)
        for spacing, design in {"uniform": None, "even": lambda rng, n: np.linspace(0, 1, n)}.items()
        for n in (8, 12, 20)
    },
    "sin 50x + x, n = 100": (curve(100, season, 0.3, regions={"": (0, 1), "up to 0.2 beyond": (1, 1.2)}), 50),
    **{f"noise 0.05 + x, n = {n}": (curve(n, wave, lambda x: 0.05 + x, regions=FIFTHS), 50) for n in (50, 200)},
    "0 or 1, n = 200": (counts(200, lambda x: expit(15 * (x - 0.5)), lambda rng, mean: rng.binomial(1, mean)), 50),
    "rare counts, n = 200": (counts(200, lambda x: np.exp(8 * x - 8), lambda rng, mean: rng.poisson(mean)), 50),
    "overdispersed peak, n = 100": (counts(100, peak, lambda rng, mean: rng.negative_binomial(3, 3 / (3 + mean))), 50),
    "lognormal peak, n = 100": (counts(100, peak, lambda rng, mean: mean * rng.lognormal(-0.125, 0.5, len(mean))), 50),
    "20x, n = 100": (curve(100, lambda x: 20 * x, 1, regions={"at 3": (3, 3)}), 200),
    "20x with a gap, n = 100": (curve(100, lambda x: 20 * x, 1, gappy, AWAY), 100),
    "sin 6x with a gap, n = 100": (curve(100, wave, 0.3, gappy, AWAY), 100),
    "exp 3x with a gap, n = 100": (curve(100, lambda x: np.exp(3 * x), 1, gappy, AWAY), 50),
    "exp 3x, n = 100": (
        curve(100, lambda x: np.exp(3 * x), 1, regions={"": (0, 1), "up to 0.2 beyond": (1, 1.2)}),
        50,
    ),
}


def measure(name):
    """By region and kind of interval, the share covered in each replicate."""
    (once, replicates), rng = CASES[name], np.random.default_rng(1)
    results = [once(rng) for _ in range(replicates)]
    return {
        region: {kind: np.array([result[region][kind] for result in results], float) for kind in kinds}
        for region, kinds in results[0].items()
    }
