"""Sequence rules on designs that differ between replicates, beside the same steps done one replicate at a time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from tests.helpers import losses, values_by_row


def ragged(p, rng):
    """The rows, the rank and the noise variance all vary."""
    X = rng.standard_normal((rng.integers(p - 1, p + 3), p))
    if rng.random() < 0.3:
        X[:, 0] = X[:, 1]
    theta, noise_var = rng.standard_normal(p), rng.uniform(1, 2, len(X))
    return {"theta": theta, "X": X, "y": rng.normal(X @ theta, np.sqrt(noise_var)), "noise_var": noise_var}


def test_least_squares_follows_each_replicates_own_design():
    def by_hand(X, y):
        return np.linalg.pinv(X, 1e-12) @ y

    ours, theirs = values_by_row(simstudy.run("p=4", "replicates=60", model=ragged, estimator=["mle", by_hand]))
    assert_allclose(ours, theirs, rtol=1e-8)


def test_the_variances_are_those_of_each_replicates_own_design():
    def by_hand(X, y, noise_var):
        inverse = np.linalg.inv(X.T @ X)
        return {"mean": inverse @ X.T @ y, "variance": noise_var * np.diag(inverse)}

    def rotated(y, noise_var):
        return {"mean": y, "variance": noise_var}

    request = "model=regression", "model.rows=12", "p=5", "signal.s=2", "noise.sigma=2", "replicates=30"
    study = simstudy.run(*request, "metrics=interval_length,coverage", estimator=[by_hand, "mle", rotated])
    for name in ("loss", "interval_length", "coverage"):
        expected, *found = values_by_row(study, name)
        assert_allclose(found, [expected, expected], rtol=1e-8)


@pytest.mark.parametrize("estimator", ["isotonic_eb", "cloned_eb", "ridge"])
def test_a_replicate_does_not_depend_on_those_beside_it(estimator):
    request = "model=regression", "model.rows=20", "p=6", "signal.s=2", f"estimator={estimator}"
    losses(*request, "replicates=7", out="in two parts")
    assert_array_equal(losses(*request, "replicates=20", out="in two parts"), losses(*request, "replicates=20"))


def test_a_replicate_that_loses_rank_has_no_interval_and_no_selection():
    def rare(rng):
        X, theta = 1.0 * (rng.random((20, 5)) < 0.12), np.r_[2.0, 1, 0, 0, 0]
        return {"theta": theta, "X": X, "y": rng.normal(X @ theta), "noise_var": 1.0}

    def has_full_rank(estimate, theta, X):
        return np.linalg.matrix_rank(X) == 5

    study = simstudy.run("replicates=300", "estimator=mle", model=rare, metrics=["coverage", "type1", has_full_rank])
    full = values_by_row(study, "has_full_rank")[0] == 1
    for name in ("coverage", "type1"):
        assert_array_equal(np.isfinite(values_by_row(study, name)[0]), full)
    assert abs(study.rows[0]["type1"] - 0.05) < 4 * study.rows[0]["type1_se"]
    assert f"from {full.sum()} replicates" in str(study.table(metric="coverage"))
