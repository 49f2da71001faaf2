"""Estimators whose worst risk is known by calculation, written as a user would write them."""

import numpy as np


def projection(y, s):
    return y * (np.arange(len(y)) < s)


def slip_of_scale(y, noise_var, s):
    """Its threshold has the variance where the standard deviation belongs."""
    return y * ((np.arange(len(y)) < s) | (np.abs(y) > noise_var * np.sqrt(2 * np.log(len(y)))))


def leak(y, s):
    return y * np.where(np.arange(len(y)) < s, 1, 1e-4)


def clipped(y, noise_var, s, counts):
    return np.clip(projection(y, s), -100 * noise_var**0.5, 100 * noise_var**0.5)


def positive_part(y, s, counts):
    return np.maximum(projection(y, s), 0)


def creeping(y, theta, s, counts):
    """Its risk is sλ·log p/(10 + log p)."""
    log_p = np.log(counts.sum())
    return theta + projection(y - theta, s) * np.sqrt(log_p / (10 + log_p))


def root_log(y, theta, s, counts):
    """Its risk is sλ·√(log p)."""
    return theta + projection(y - theta, s) * np.log(counts.sum()) ** 0.25


def universal(y, noise_var):
    return np.sqrt(2 * noise_var * np.log(len(y)))


def relative_cut(y, noise_var):
    """It also drops what is under a thousandth of the largest entry, which is costly if θ has two levels."""
    return y * (np.abs(y) > max(universal(y, noise_var), np.abs(y).max() / 1000))


def sure_threshold(y, noise_var):
    """Soft thresholding where Stein's unbiased risk estimate is least, up to the universal threshold."""
    p = len(y)
    squares = np.sort(y**2 / noise_var)
    below = np.arange(1, p + 1)
    estimates = p - 2 * below + np.cumsum(squares) + (p - below) * squares
    best = np.argmin(estimates)
    cut = min(np.sqrt(noise_var * squares[best]), universal(y, noise_var)) if estimates[best] < p else 0
    return np.sign(y) * np.maximum(np.abs(y) - cut, 0)


def nothing(y):
    return np.zeros_like(y)


def lasso(y, X, noise_var):
    from sklearn.linear_model import lasso_path

    n, p = X.shape
    return lasso_path(X, y, alphas=[1.5 * np.sqrt(2 * noise_var * np.log(p) / n)])[1][:, 0]


def false_discovery_cut(y, noise_var):
    """Hard thresholding where Benjamini and Hochberg's rule, at the rate 0.1, stops."""
    from scipy.special import ndtri

    largest = np.sort(np.abs(y))[::-1][: np.count_nonzero(np.abs(y) > 1.6 * noise_var**0.5)]
    cuts = -ndtri(0.05 * np.arange(1, len(largest) + 1) / len(y)) * noise_var**0.5
    passing = np.flatnonzero(largest >= cuts)
    return y * (np.abs(y) >= cuts[passing[-1]]) if len(passing) else np.zeros_like(y)


def keep_largest(y, s):
    return y * (np.abs(y) >= np.partition(np.abs(y), -s)[-s])


def low_threshold(y, noise_var):
    """Hard thresholding at √(λ·log p), which lets about √(p/log p) zero coordinates through."""
    return y * (y**2 > noise_var * np.log(len(y)))


def truncation(y, noise_var, beta, radius):
    """It keeps the first ⌈sn⌉ coordinates."""
    return y * (np.arange(len(y)) < (radius**2 / noise_var) ** (1 / (2 * beta + 1)))


def halve(y):
    return y / 2
