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
