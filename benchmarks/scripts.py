"""The scripts a statistician would write with NumPy, SciPy and joblib. The noise variance is 1."""

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.optimize import isotonic_regression


def falling(x, weights=None):
    return isotonic_regression(x, weights=weights, increasing=False).x


def isotonic_eb(y, rng):
    return np.maximum(1 - 1 / falling(y**2), 0) * y


def cloned_eb(y, rng, R=16.0):
    cloning, splitting = rng.standard_normal(len(y)), np.sqrt(2) * rng.standard_normal(len(y))
    plus = y + cloning
    pilot = np.clip(falling((plus + splitting) ** 2 - 4), 0, R)
    profile = np.clip(falling((plus - splitting) ** 2 - 4, 2.0 ** -np.floor(np.log2(1 + pilot / 2))), 0, R)
    return profile / (profile + 2) * (y - cloning)


def crossfit_eb(y, rng, s=10):
    noise = np.mean(y[s:] ** 2)
    fit = np.empty(s)
    fit[0::2], fit[1::2] = falling(y[0:s:2] ** 2 - noise), falling(y[1:s:2] ** 2 - noise)
    profile = np.maximum(fit[:-1], 0)
    estimate = np.zeros(len(y))
    estimate[0], estimate[1:s] = y[0], profile / (profile + noise) * y[1:s]
    return estimate


def deaton(y, rng):
    p = len(y)  # On n = 2p points.
    weights = np.append(np.full(p, 3.0), p + 2)
    fit = falling(np.append(y**2, rng.chisquare(p) + 0.4) / weights, weights)
    return (1 - fit[-1] / fit[:-1]) * y


def _losses(estimator, theta, random_theta, replicates, seed):
    rng = np.random.default_rng(seed)
    losses = np.empty(replicates)
    for i in range(replicates):
        truth = theta * rng.standard_normal(len(theta)) if random_theta else theta
        y = truth + rng.standard_normal(len(theta))
        losses[i] = np.sum((estimator(y, rng) - truth) ** 2)
    return losses


def study(estimator, theta, replicates, random_theta=False):
    """One replicate at a time, with the replicates split over all cores."""
    cores = cpu_count()
    parts = Parallel(cores)(
        delayed(_losses)(estimator, theta, random_theta, replicates // cores, seed) for seed in range(cores)
    )
    return np.concatenate(parts).mean()
