import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from scipy import stats

from simstudy.regression import SeriesRegressor

seeds = st.integers(0, 2**32)
BASES = ["spline", "cosine", "polynomial"]
RULES = ["bayes", "isotonic", "deaton"]
few = settings(max_examples=20)


def linear_data(seed, n, p, condition=10):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) @ (np.geomspace(1, 1 / condition, p)[:, None] * rng.standard_normal((p, p))) + 3
    return X, 5 + X @ rng.standard_normal(p) + 0.5 * rng.standard_normal(n)


def wave(seed, n=100, noise=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return x[:, None], np.sin(6 * x) + noise * rng.standard_normal(n)


def covered(model, X, truth, noise, **options):
    """The exact chance that the intervals hold a new observation, and whether they hold the function."""
    mean, sd = model.predict(X, return_std=True, **options)
    own = model.predict(X, return_std=True, include_noise=False)[1]
    chance = stats.norm.cdf(mean + 1.96 * sd, truth, noise) - stats.norm.cdf(mean - 1.96 * sd, truth, noise)
    return chance, abs(mean - truth) < 1.96 * own


def peak(x, centre, width):
    return np.exp(-0.5 * ((x - centre) / width) ** 2)


def fits(x, truth, count, noise=1):
    for y in np.random.default_rng(0).normal(truth, noise, (count, len(x))):
        yield SeriesRegressor().fit(x[:, None], y)


def hits(model, x, truth):
    mean, sd = model.predict(x[:, None], return_std=True, include_noise=False)
    return abs(mean - truth) < 1.96 * sd
