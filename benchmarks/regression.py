"""The regressors beside scikit-learn's ridge and SciPy's smoothing spline."""

from functools import partial

import numpy as np
from sklearn.linear_model import BayesianRidge, RidgeCV

from benchmarks.accuracy import Spline, ridge
from benchmarks.harness import peak_megabytes, race, row, side_by_side
from simstudy.regression import SeriesRegressor, SpectralRegressor


def rows():
    rng = np.random.default_rng(2)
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
    del X, y, fits, rivals, ours, theirs

    for n in (1000, 10_000, 10**6):
        x = (np.arange(n) + rng.uniform(0.1, 0.9, n))[:, None]
        y = np.sin(12 * x[:, 0] / n) + 0.3 * rng.standard_normal(n)
        for basis in ("cosine", "polynomial"):
            fit, case = partial(SeriesRegressor(basis).fit, x, y), f"{basis}, n = {n:,}"
            if n == 10_000:
                ours, theirs = (
                    partial(model.fit(x, y).predict, x + 0.05) for model in (SeriesRegressor(basis), Spline())
                )
                yield race("`SeriesRegressor.predict`", case, ours, "GCV spline", theirs)
            if n < 10**6:
                yield race("`SeriesRegressor.fit`", case, fit, "GCV spline", partial(Spline().fit, x, y), 10)
            else:
                time_taken = side_by_side(fit, rounds=1)[0]
                yield row("`SeriesRegressor.fit`", case, time_taken, peak=peak_megabytes(fit), most_megabytes=2000)
