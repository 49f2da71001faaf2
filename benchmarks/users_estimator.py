"""A plain NumPy estimator, as a user would write one."""

import numpy as np


def positive_part(y, noise_var):
    return np.maximum(1 - (len(y) - 2) * noise_var / np.sum(y**2), 0) * y
