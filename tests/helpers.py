import numpy as np
from scipy.optimize import isotonic_regression

import simstudy
from simstudy.study import results_of


def falling(x, weights=None):
    return isotonic_regression(x, weights=weights, increasing=False).x


def only_row(*overrides, **options):
    (row,) = simstudy.run(*overrides, **options).rows
    return row


def assert_agrees(row, expected, name="risk"):
    """Within four standard errors, which are themselves small enough to mean something."""
    assert abs(row[name] - expected) <= 4 * row[f"{name}_se"], (row[name], row[f"{name}_se"], expected)
    assert row[f"{name}_se"] < 0.05 * abs(expected)


def losses(*overrides, **options):
    return np.concatenate(values_by_row(simstudy.run(*overrides, **options)))


def records_of(study):
    return results_of(study).records


def values_by_row(study, name="loss"):
    return [results_of(study).values(record, name) for record in records_of(study)]
