"""The regressors beside scikit-learn's ridge, R's mgcv and SciPy's smoothing spline."""

import shutil
from functools import partial

import numpy as np
from scipy.interpolate import make_smoothing_spline
from sklearn.linear_model import BayesianRidge, RidgeCV

from benchmarks.accuracy import ridge
from benchmarks.curves import mgcv
from benchmarks.harness import peak_megabytes, race, row, side_by_side
from simstudy.regression import SeriesRegressor, SpectralRegressor


def rows():
    rng = np.random.default_rng(2)
    yield from _linear(rng)
    yield from _curves(rng)


def _linear(rng):
    path = "`SpectralRegressor.fit`"
    for case, shape, target in [
        ("100,000 × 100", (100_000, 100), 2),
        ("100,000 × 100, one column twice", (100_000, 100), None),
        ("1,000,000 × 100", (10**6, 100), 2),
        ("442 × 10", (442, 10), None),
        ("200 × 5,000", (200, 5000), 1),
    ]:
        X = rng.standard_normal(shape)
        if "twice" in case:
            X[:, -1] = X[:, 0]
        y = X[:, :5].sum(axis=1) + rng.standard_normal(len(X))
        rivals = {"RidgeCV": RidgeCV(), "BayesianRidge": BayesianRidge()} if len(X) > 200 else {"RidgeCV(50)": ridge()}
        models = [SpectralRegressor(), *rivals.values()]
        fits = [partial(model.fit, X, y) for model in models]
        ours, *theirs = side_by_side(*fits, rounds=1 if X.size > 10**7 else 5)
        yield row(path, case, ours, list(rivals)[np.argmin(theirs)], min(theirs), target, peak_megabytes(fits[0]))
        if len(X) == 100_000 and target:
            ours, theirs = (partial(model.predict, X, return_std=True) for model in (models[0], models[-1]))
            yield race("`SpectralRegressor.predict`", f"{case}, with sd", ours, "BayesianRidge", theirs)


def _responses(rng, x):
    season = sum(np.sin(100 * np.pi * k * x + k) / (2 * k) for k in range(1, 13))
    return {
        "constant noise": rng.normal(np.sin(12 * x), 0.3),
        "rising noise": rng.normal(np.sin(12 * x), 0.05 + x),
        "a season of 2 waves": rng.normal(np.sin(5 * x) + np.sin(300 * x) + np.cos(600 * x) / 2, 0.3),
        "counts with 12 waves": rng.poisson(np.exp(2 + np.sin(5 * x) + season)).astype(float),
    }


def _curves(rng):
    path = "`SeriesRegressor.fit`"
    for n in (1000, 10_000, 10**6):
        x = np.sort(rng.random(n))
        for kind, y in _responses(rng, x).items():
            fit, case = partial(SeriesRegressor().fit, x[:, None], y), f"n = {n:,}, {kind}"
            ours, peak = side_by_side(fit, rounds=1)[0], peak_megabytes(fit)
            if n == 10**6:
                yield row(path, case, ours, peak=peak, most_megabytes=1500)
            elif shutil.which("Rscript"):  # R times its own fits.
                yield row(path, case, ours, "mgcv, 400 knots", mgcv([(x, y, x[:1])], 400)[0][0], 2, peak)
    x = np.linspace(0, 1, 400)
    y = np.sin(12 * x) + 0.3 * rng.standard_normal(400)
    model, spline = SeriesRegressor().fit(x[:, None], y), make_smoothing_spline(x, y, lam=1e-4)
    for count in (100, 10_000, 10**6):
        for order, new in {"sorted": np.linspace(0, 1, count), "shuffled": rng.random(count)}.items():
            ours, theirs = partial(model.predict, new[:, None]), partial(spline, new)
            case = f"{count:,} {order} points"
            yield race("`SeriesRegressor.predict`", case, ours, "SciPy spline", theirs, 0.5, rounds=7)
    model, new = SeriesRegressor().fit(x[:, None], y + np.sin(90 * x) + np.cos(180 * x)), np.linspace(0, 1, 10_000)
    ours, case = partial(model.predict, new[:, None]), f"10,000 sorted points, {len(model.periods_)} waves"
    yield race("`SeriesRegressor.predict`", case, ours, "SciPy spline", partial(spline, new), 0.5, rounds=7)
