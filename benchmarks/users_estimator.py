"""A plain NumPy estimator, as a user would write one."""

import numpy as np


def positive_part(y, noise_var):
    return np.maximum(1 - (len(y) - 2) * noise_var / np.sum(y**2), 0) * y


def mixture(y, noise_var, points=40, steps=30):
    """The posterior mean under a prior on a grid, fitted by EM. It takes about a millisecond at p = 1,000."""
    grid = np.linspace(y.min(), y.max(), points)
    likelihood = np.exp(-0.5 * (y[:, None] - grid) ** 2 / noise_var)
    prior = np.full(points, 1 / points)
    for _ in range(steps):
        prior *= (1 / (likelihood @ prior)) @ likelihood / len(y)
    return likelihood @ (prior * grid) / (likelihood @ prior)


def taper(y, noise_var, window=5):
    energy = np.convolve(y**2, np.ones(window) / window, mode="same")
    return np.maximum(1 - 2 * noise_var / energy, 0) * y


def unequal(p, rng, spread=1.0):
    noise_var = rng.uniform(0.1, spread, p)
    theta = rng.standard_normal(p)
    return {"theta": theta, "y": rng.normal(theta, noise_var**0.5), "noise_var": noise_var}


def moments(y, noise_var):
    prior_var = max(np.mean(y**2 - noise_var), 0.01)
    return prior_var / (prior_var + noise_var) * y


def soft(y, noise_var, cut=2.0):
    return np.sign(y) * np.maximum(np.abs(y) - cut * np.sqrt(noise_var), 0)


def universal(y, noise_var):
    return soft(y, noise_var, np.sqrt(2 * np.log(len(y))))


def with_limits(y, noise_var):
    half = 1.96 * np.sqrt(noise_var)
    return {"mean": y, "lower": y - half, "upper": y + half, "selected": np.abs(y) > half}
