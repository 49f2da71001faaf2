"""The regressors' errors beside mgcv's and ridge's, and the coverage of their intervals. It needs Rscript with mgcv.

The section `real` also needs the R packages MASS, boot and astsa.

python -m benchmarks.accuracy [curves] [aside] [noise] [real] [wild] [linear] [ridge] [coverage] [FILE.csv:RESPONSE ...]
"""

import sys
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes
from sklearn.linear_model import BayesianRidge, RidgeCV
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks import coverage, curves, real_curves
from simstudy.regression import SeriesRegressor, SpectralRegressor

R_DATA = {  # From R's datasets package, with the response last.
    "mtcars": "mtcars[11:1]",
    "swiss": "swiss[6:1]",
    "judge ratings": "USJudgeRatings",
    "Longley": "longley",
}


def ridge():
    return RidgeCV(np.logspace(-6, 6, 50))


def ratio(ours, theirs):
    """Of the means of paired errors, with its standard error by the delta method."""
    ours, theirs = np.array(ours), np.array(theirs)
    value = ours.mean() / theirs.mean()
    return value, np.std(ours - value * theirs, ddof=1) / theirs.mean() / np.sqrt(len(ours))


def geometric_mean(ratios):
    values, errors = np.transpose(list(ratios))
    mean = np.exp(np.mean(np.log(values)))
    return mean, mean * np.linalg.norm(errors / values) / len(values)


def show(name, *measured):
    print(f"| {name} | {' | '.join(f'{value:.3f} ± {se:.3f}' for value, se in measured)} |", flush=True)


def smooth(x, y, new, **options):
    return SeriesRegressor(**options).fit(x[:, None], y).predict(new[:, None])


def against_the_truth(shapes):
    print(f"Squared error at the design points over mgcv's: geometric mean, then n = {list(curves.REPLICATES)}")
    means = []
    for shape, (_, _, knots) in shapes.items():
        cells = [list(curves.samples(shape, *case)) for case in curves.cases(shape)]
        tasks = [[(x, y, x) for x, y, _ in cell] for cell in cells]
        theirs = iter(curves.mgcv(chain(*tasks[:-1]), knots) + curves.mgcv(tasks[-1], knots, large=True))
        errors = [[np.sum(([smooth(x, y, x), next(theirs)[1]] - f) ** 2, axis=1) for x, y, f in cell] for cell in cells]
        ratios = [ratio(*np.transpose(cell)) for cell in errors]
        means.append(geometric_mean(ratios))
        show(shape, means[-1], *ratios)
    show("all", geometric_mean(means))


def changing_noise():
    print("Squared error on sin 6x at n = 200: over that with heteroscedastic=False, and over mgcv's")
    rng = np.random.default_rng(0)
    for name, noise in {
        "constant": lambda x: 0.5 * rng.standard_normal(len(x)),
        "constant, Student's t on 4 df": lambda x: 0.35 * rng.standard_t(4, len(x)),
        "sd 0.05 + x": lambda x: rng.normal(0, 0.05 + x),
        "sd 0.1, then 1": lambda x: rng.normal(0, np.where(x < 0.6, 0.1, 1)),
    }.items():
        tasks = [(x, coverage.wave(x) + noise(x), x) for x in rng.random((60, 200))]
        fits = [
            [smooth(*task), smooth(*task, heteroscedastic=False), theirs] - coverage.wave(task[0])
            for task, (_, theirs) in zip(tasks, curves.mgcv(tasks, 30))
        ]
        ours, *rivals = np.sum(np.square(fits), axis=2).T
        show(name, *(ratio(ours, rival) for rival in rivals))


def _linear_predictions(X, y, new):
    models = SpectralRegressor(), *(make_pipeline(StandardScaler(), rival) for rival in (ridge(), BayesianRidge()))
    return np.array([model.fit(X, y).predict(new) for model in models])


def _root_ratio(errors):
    """Rows of mean squared errors, ours first. The result is for root mean squares, against the best rival."""
    ours, *rivals = np.transpose(errors)
    value, se = ratio(ours, min(rivals, key=np.mean))
    return np.sqrt(value), se / 2 / np.sqrt(value)


def held_out(name):
    """Our root mean square error over mgcv's, the coverage of our intervals, and our largest overshoot."""
    x, y = real_curves.load(name)
    folds, (ours, sd, theirs), overshoots = real_curves.folds(x), np.empty((3, len(x))), []
    rivals = curves.mgcv([(x[known], y[known], x[new]) for known, new in folds], real_curves.knots(name, x))
    for (known, new), (_, rival) in zip(folds, rivals):
        model = SeriesRegressor().fit(x[known, None], y[known])
        (ours[new], sd[new]), theirs[new] = model.predict(x[new, None], return_std=True), rival
        overshoots.append(real_curves.overshoot(model, x[known], y[known]))
    return np.linalg.norm(ours - y) / np.linalg.norm(theirs - y), np.mean(abs(ours - y) < 1.96 * sd), max(overshoots)


def on_real_curves():
    print("In cross-validation: root mean square error over mgcv's, coverage, and the largest overshoot")
    results = {}
    for name in real_curves.SEASONAL + real_curves.OTHERS:
        results[name] = held_out(name)
        print(f"| {name} | {' | '.join(f'{value:.3f}' for value in results[name])} |", flush=True)
    for group, names in {
        "seasonal": real_curves.SEASONAL,
        "others": real_curves.OTHERS,
        "set aside": filter(real_curves.is_set_aside, results),
        "all": results,
    }.items():
        ratios, covered, _ = np.transpose([results[name] for name in names])
        mean, root = np.exp(np.log(ratios).mean()), np.sqrt(len(ratios))
        show(group, (mean, mean * np.log(ratios).std(ddof=1) / root), (covered.mean(), covered.std(ddof=1) / root))


def on_awkward_designs(replicates=100):
    print("The share of fits that leave the range of y by over a quarter of it, and by 0.44; and the most")
    rng = np.random.default_rng(0)
    for kind in ("clustered", "tied", "gappy"):
        samples = [real_curves.awkward_sample(rng, kind) for _ in range(replicates)]
        sizes = np.array([real_curves.overshoot(SeriesRegressor().fit(x[:, None], y), x, y) for x, y in samples])
        show(f"{kind}, at most {sizes.max():.2f}", *(ratio(sizes > bar, np.ones(replicates)) for bar in (0.25, 0.44)))


def real_designs(files):
    print("Root mean square error in 10-fold cross-validation, over the better ridge's; 3 random splits")
    tables = {"diabetes": load_diabetes(as_frame=True).frame}
    tables |= {name: curves.r_table(expression) for name, expression in R_DATA.items()}
    for path, _, response in (argument.rpartition(":") for argument in files):
        table = pd.read_csv(path)
        tables[Path(path).stem] = table[[*table.columns.drop(response), response]]
    for name, table in tables.items():
        X, y = table.to_numpy(float)[:, :-1], table.to_numpy(float)[:, -1]
        folds = [fold for seed in range(3) for fold in KFold(10, shuffle=True, random_state=seed).split(X)]
        errors = [np.sum((_linear_predictions(X[old], y[old], X[new]) - y[new]) ** 2, axis=1) for old, new in folds]
        show(f"{name} ({len(X)} × {X.shape[1]})", _root_ratio(np.reshape(errors, (3, 10, -1)).sum(axis=1)))


def against_ridge(p=60, shares=(0.1, 0.3, 0.7, 1, 1.1, 1.35, 2, 10)):
    print(f"Held-out root mean square error over the better ridge's, at p = {p} and n/p = {shares}")
    rng = np.random.default_rng(0)
    for decay in (0, 1):
        for signal_to_noise in (0.3, 3, 60):
            ratios = []
            for n in (round(share * p) for share in shares):
                errors = []
                for _ in range(30):
                    X = coverage.gaussian_design(rng, n + 300, p, decay)
                    truth = X @ rng.standard_normal(p)
                    y = truth + truth.std() / signal_to_noise * rng.standard_normal(len(X))
                    errors.append(np.mean((_linear_predictions(X[:n], y[:n], X[n:]) - y[n:]) ** 2, axis=1))
                ratios.append(_root_ratio(errors))
            show(f"{'decaying' if decay else 'flat'} spectrum, signal sd {signal_to_noise}σ", *ratios)


def intervals():
    print("Coverage of 95% intervals: a new observation, the function, and where they apply all coefficients and β₁")
    for name in coverage.CASES:
        for region, kinds in coverage.measure(name).items():
            show(f"{name} {region}", *(ratio(hits, np.ones(len(hits))) for hits in kinds.values()))


def main(arguments):
    files = [argument for argument in arguments if ":" in argument]
    sections = {
        "curves": lambda: against_the_truth(curves.SHAPES),
        "aside": lambda: against_the_truth(curves.SET_ASIDE),
        "noise": changing_noise,
        "real": on_real_curves,
        "wild": on_awkward_designs,
        "linear": lambda: real_designs(files),
        "ridge": against_ridge,
        "coverage": intervals,
    }
    for name in [argument for argument in arguments if argument not in files] or sections:
        sections[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
