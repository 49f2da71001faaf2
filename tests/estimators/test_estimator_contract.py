"""What every estimator in conf/ must do."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import simstudy
from simstudy.config.yaml_files import CONF, read_yaml

NAMES = sorted(path.stem for path in (CONF / "estimator").glob("*.yaml"))
THETA = np.r_[5.0, -4, 3, 2, np.zeros(36)]
Y = THETA + np.random.default_rng(0).standard_normal((5, 40))
# These shrink toward a fitted centre, so only a common sign may change.
CENTRED = ("random_effects", "npmle", "efron_morris", "sure_centre", "hierarchical", "global_local_npmle")
# These learn whether the effects share a sign, so the same holds.
SIGNED = ("global_local", "global_local_unknown_sigma", *CENTRED)
# These have their prior on θ itself, and not on θ/√λ.
UNSCALED = ("mackay", "oracle", "pinsker", "adaptive_shrinkage", *CENTRED)
WITHOUT_POSTERIOR = ("hard_threshold", "soft_threshold", "garotte", "pcr", "cp_truncation", "block_james_stein")
WITHOUT_POSTERIOR += ("grc", "gri", "gri1", "grn", "grp")

pytestmark = pytest.mark.parametrize("name", NAMES)


def parameters(name):
    return inspect.signature(getattr(simstudy.estimators, name)).parameters


def fit(name, y, noise_var=1.0, scale=1.0):
    """With what the estimator needs to know, in the units of `scale`."""
    p = np.shape(y)[-1]
    known = {"s": 4, "R": 30 * scale**2, "theta": scale * THETA[:p], "rss": 12 * scale**2, "residual_df": 10, "n": 1}
    known |= {"beta": 1, "radius": 9 * scale, "per_group": 3, "rng": 0, "prior_scale": 5 / scale**2}
    options = {key: value for key, value in known.items() if key in parameters(name)}
    return getattr(simstudy.estimators, name)(y, noise_var, **options)


def test_the_config_has_the_functions_defaults(name):
    config = read_yaml(CONF / "estimator" / f"{name}.yaml")
    assert config.pop("_target_") == f"simstudy.estimators.{name}"
    assert config == {key: parameters(name)[key].default for key in config}


def test_a_batch_equals_its_rows_bit_for_bit(name):
    y = Y * [[1], [0.3], [1], [300], [2]]
    batch = fit(name, y)
    for row in range(1 if "rng" in parameters(name) else len(y)):  # A stream is shared by the rows in turn.
        single = fit(name, y[row])
        assert single.mean.shape == (40,)
        assert_array_equal(batch.mean[row], single.mean)
        if batch.variance is not None:
            assert_array_equal(batch.variance[row], single.variance)
            assert single.variance.min() >= 0


def test_the_input_is_untouched_and_not_kept(name):
    y = Y.copy()
    estimate = fit(name, y)
    assert_array_equal(y, Y)
    y[:] = 0
    restored = pickle.loads(pickle.dumps(estimate))
    for field in ("mean", "variance", "weights"):
        assert_array_equal(getattr(restored, field), getattr(fit(name, Y), field))
    assert_array_equal(restored.selection(), fit(name, Y).selection())
    assert_array_equal(estimate.covers(THETA), fit(name, Y).covers(THETA))


@pytest.mark.parametrize("level", [0.5, 0.95])
def test_intervals_coverage_and_selection_agree(name, level):
    rule = getattr(simstudy.estimators, name)
    noise_var = 1.5 if rule.equal_variances or level == 0.95 else np.linspace(0.5, 2, 40)
    y = Y[:3] * [[1], [2], [0.5]]
    estimate = fit(name, y, noise_var)
    if name in WITHOUT_POSTERIOR:
        assert estimate.interval(level) is estimate.covers(THETA, level) is estimate.false_sign_rate() is None
        assert_array_equal(estimate.selection(level), estimate.mean != 0)
        return
    lower, upper = estimate.interval(level)
    assert lower.shape == y.shape
    assert np.all(lower <= upper)
    assert_array_equal(estimate.selection(level), (lower > 0) | (upper < 0))
    assert_array_equal(estimate.selection(level), estimate.false_sign_rate() < (1 - level) / 2)
    assert_array_equal(estimate.covers(THETA, level), (lower <= THETA) & (upper >= THETA))
    assert_array_equal(fit(name, y[0], noise_var).interval(level), (lower[0], upper[0]))


def test_the_core_that_a_study_calls_selects_as_the_public_rule_does(name):
    rule = getattr(simstudy.estimators, name)
    known = {"s": 4, "R": 30, "theta": np.tile(THETA, (5, 1)), "rss": np.full(5, 12.0), "residual_df": 10, "n": 1}
    known |= {"beta": 1, "radius": 9, "per_group": 3, "rng": 0}
    options = {key: value for key, value in known.items() if key in parameters(name)}
    assert_array_equal(rule.core(2 * Y, 1.5, **options).selection(0.8), rule(2 * Y, 1.5, **options).selection(0.8))


def test_signs_are_equivariant(name):
    signs = -1 if name in SIGNED else np.random.default_rng(1).choice([-1, 1], 40)
    if "rng" in parameters(name):  # Then it holds in law.
        y = np.tile(Y[0], (4000, 1))
        gap = signs * fit(name, signs * y).mean - fit(name, y).mean
        assert np.all(np.abs(gap.mean(axis=0)) <= 4.5 * gap.std(axis=0) / np.sqrt(4000))
    else:
        assert_allclose(fit(name, signs * Y).mean, signs * fit(name, Y).mean, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_rescaling(name, scale):
    scaled, plain = fit(name, scale * Y, scale**2, scale), fit(name, Y)
    assert_allclose(scaled.mean / scale, plain.mean, rtol=1e-6, atol=1e-9)
    if plain.variance is not None:
        assert_allclose(scaled.variance / scale**2, plain.variance, rtol=1e-6, atol=1e-9)


def test_other_containers_and_types(name):
    whole = Y.round()
    expected = fit(name, whole).mean
    for y in (
        whole.tolist(),
        whole.astype(int),
        whole.astype(np.float32),
        pd.DataFrame(whole).to_numpy(),
        np.asfortranarray(whole),
    ):
        assert_array_equal(fit(name, y, 1).mean, expected)
    assert_array_equal(fit(name, pd.Series(whole[0]), np.ones(40)).mean, expected[0])


@pytest.mark.parametrize("table", [pd.DataFrame({"y": Y[0]}), pd.DataFrame(Y.T)])
def test_a_dataframe_is_refused(name, table):
    with pytest.raises(simstudy.InputError, match="y is a DataFrame"):
        fit(name, table)


def test_series_must_share_their_index(name):
    y = pd.Series(Y[0], [f"site {i}" for i in range(40)])
    noise_var, theta = pd.Series(1.5, y.index), pd.Series(THETA, y.index)
    estimate = pickle.loads(pickle.dumps(fit(name, y, noise_var)))
    assert_array_equal(estimate.mean, fit(name, Y[0], 1.5).mean)
    assert_array_equal(estimate.covers(theta), estimate.covers(THETA))
    for key in {"noise_var", "theta", "prior_var", "counts", "d", "penalty"} & parameters(name).keys():
        with pytest.raises(simstudy.InputError, match=f"{key} has a different index"):
            getattr(simstudy.estimators, name)(y, **{"noise_var": 1.5, key: noise_var[::-1]})
    if estimate.has_interval:
        with pytest.raises(simstudy.InputError, match="theta has a different index"):
            estimate.covers(theta[::-1])


def test_all_zero_data(name):
    estimate = fit(name, np.zeros(40))
    assert np.isfinite(estimate.mean).all()
    assert "rng" in parameters(name) or not estimate.mean.any()
    assert estimate.variance is None or np.isfinite(estimate.variance).all()


def test_one_coordinate(name):
    if {"s", "per_group"} & parameters(name).keys():
        with pytest.raises(ValueError, match=r"s < p|groups=1"):
            fit(name, [3.0])
    else:
        (value,) = fit(name, [3.0]).mean
        assert 0 <= value <= 3 or "rng" in parameters(name)
        assert fit(name, [[3.0], [1.0]]).mean[0] == value  # A column is a batch, as in a study with p=1.


def test_unequal_variances(name):
    variances = np.linspace(1, 4, 40)
    if getattr(simstudy.estimators, name).equal_variances:
        with pytest.raises(ValueError, match="same noise variance"):
            fit(name, Y, variances)
    elif name not in UNSCALED:
        assert_allclose(
            fit(name, Y, variances).mean, np.sqrt(variances) * fit(name, Y / np.sqrt(variances)).mean, atol=1e-9
        )


@pytest.mark.parametrize(
    ("y", "noise_var", "cause"),
    [
        (np.r_[np.nan, Y[0, 1:]], 1, "NaN"),
        (np.r_[np.inf, Y[0, 1:]], 1, "infinity"),
        (Y * 1e200, 1, "rescale"),
        ([], 1, "empty"),
        (["a"], 1, "real"),
        (Y[None], 1, "shape"),
        (Y, -1, "positive"),
        (Y, 0, "positive"),
        (Y, np.nan, "NaN"),
        (Y, [1, 2], "shape"),
    ],
)
def test_bad_input(name, y, noise_var, cause):
    with pytest.raises(ValueError, match=cause):
        fit(name, y, noise_var)
