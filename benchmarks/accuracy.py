"""Held-out error and interval coverage of the regressors.

python -m benchmarks.accuracy [FILE.csv:RESPONSE ...]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.interpolate import make_smoothing_spline
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from simstudy.regression import SeriesRegressor, SpectralRegressor
from simstudy.results.statistics import mean_and_se
from simstudy.results.text import plus_minus

SPLITS = 5


class Spline(RegressorMixin, BaseEstimator):
    """SciPy's GCV smoothing spline. It needs ties averaged, and x on [0, n] for its search to work."""

    def fit(self, X, y):
        x, group, counts = np.unique(X[:, 0], return_inverse=True, return_counts=True)
        self.low_, self.scale_ = x[0], len(x) / (x[-1] - x[0])
        self.spline_ = make_smoothing_spline((x - self.low_) * self.scale_, np.bincount(group, y) / counts, counts)
        return self

    def predict(self, X):
        return self.spline_((X[:, 0] - self.low_) * self.scale_)


def ridge():
    return RidgeCV(np.logspace(-6, 6, 50))


def models(columns):
    if columns == 1:
        return {"cosine": SeriesRegressor(), "polynomial": SeriesRegressor("polynomial"), "GCV spline": Spline()}
    return {
        "SpectralRegressor": SpectralRegressor(),
        "RidgeCV": make_pipeline(StandardScaler(), ridge()),
        "BayesianRidge": make_pipeline(StandardScaler(), BayesianRidge()),
    }


def curves(rng, n=400):
    """Name, x, the regression function there, and σ."""
    even = np.linspace(0, 1, n)
    holes = np.sort(rng.choice(np.linspace(0, 1, 3 * n // 2), n, replace=False))
    gappy = np.r_[rng.uniform(0, 0.3, n // 2), rng.uniform(0.7, 1, n // 2)]
    skewed, uniform = rng.lognormal(0, 1.5, n), rng.uniform(size=n)
    yield "smooth, random x", uniform, np.sin(2 * np.pi * uniform) + uniform, 0.3
    yield "lognormal x", skewed, np.sin(np.log(skewed)), 0.3
    yield "x with a gap", gappy, np.sin(8 * gappy), 0.3
    yield "fast oscillation, grid with holes", holes, np.sin(60 * np.pi * holes), 0.1
    yield "Doppler", even, np.sqrt(even * (1 - even)) * np.sin(2.1 * np.pi / (even + 0.05)), 0.05


def data_sets(files):
    yield "diabetes", *load_diabetes(return_X_y=True)
    for argument in files:
        path, _, response = argument.rpartition(":")
        table = pd.read_csv(path)
        yield Path(path).stem, table.drop(columns=response).to_numpy(float), table[response].to_numpy(float)
    rng = np.random.default_rng(0)
    for name, x, truth, sigma in curves(rng):
        yield f"simulated: {name}", x[:, None], truth + sigma * rng.standard_normal(len(x))


def with_error(values):
    return plus_minus(*mean_and_se(np.array(values)))


def held_out_error(model, X, y):
    folds = [KFold(10, shuffle=True, random_state=seed) for seed in range(SPLITS)]
    try:
        return with_error([np.sqrt(np.mean((cross_val_predict(model, X, y, cv=cv) - y) ** 2)) for cv in folds])
    except ValueError:  # The spline's search gives up on some skewed designs.
        return "fails"


def coverage(model, X, truth, sigma, rng, repeats=200):
    """Fit on the even rows, and judge the 95% intervals on the odd ones."""
    hits = []
    for _ in range(repeats):
        y = truth + sigma * rng.standard_normal(len(truth))
        model.fit(X[::2], y[::2])
        mean, new_sd = model.predict(X[1::2], return_std=True)
        own_sd = model.predict(X[1::2], return_std=True, include_noise=False)[1]
        hits.append([np.mean(abs(y[1::2] - mean) < 1.96 * new_sd), np.mean(abs(truth[1::2] - mean) < 1.96 * own_sd)])
    return " | ".join(with_error(column) for column in np.array(hits).T)


def main(files):
    print("Root mean square error in 10-fold cross-validation, ± its standard error over random splits")
    for name, X, y in data_sets(files):
        errors = [f"{label} {held_out_error(model, X, y)}" for label, model in models(X.shape[1]).items()]
        print(f"| {name} ({len(X)} × {X.shape[1]}) | {' | '.join(errors)} |", flush=True)
    print("Coverage of 95% intervals: for a new observation | for the regression function")
    rng = np.random.default_rng(1)
    X, y = load_diabetes(return_X_y=True)
    truth = RidgeCV().fit(X, y).predict(X)
    print(f"| diabetes design | {coverage(SpectralRegressor(), X, truth, 54, rng)} |")
    X = rng.standard_normal((120, 200)) @ (rng.standard_normal((200, 200)) / np.arange(1, 201)[:, None])
    print(f"| 60 × 200, decaying spectrum | {coverage(SpectralRegressor(), X, X[:, :5].sum(axis=1), 1, rng)} |")
    for name, x, truth, sigma in curves(rng, 800):
        print(f"| {name} | {coverage(SeriesRegressor(), x[:, None], truth, sigma, rng)} |")


if __name__ == "__main__":
    main(sys.argv[1:])
