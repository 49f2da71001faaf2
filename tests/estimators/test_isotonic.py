from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from simstudy.isotonic import antitonic, energy_above, last_level, least_concave_majorant
from tests.helpers import falling

seeds = st.integers(0, 2**32)
lengths = st.one_of(st.integers(1, 70), st.sampled_from([1023, 1024, 1025, 2049, 5000]))


def exact_min_max(x, weights):
    x, weights = [Fraction(value) for value in x], [Fraction(value) for value in weights]

    def mean(h, j):
        return sum(a * w for a, w in zip(x[h : j + 1], weights[h : j + 1])) / sum(weights[h : j + 1])

    return [float(min(max(mean(h, j) for j in range(i, len(x))) for h in range(i + 1))) for i in range(len(x))]


@given(seeds, lengths, st.floats(-3, 30), st.booleans(), st.booleans())
def test_agrees_with_scipy(seed, p, trend, weighted, tied):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((3, p)) - np.linspace(0, trend, p)
    x = x.round() if tied else x
    weights = rng.lognormal(size=(3, p)) if weighted else None
    expected = [falling(x[i], weights[i] if weighted else None) for i in range(3)]
    assert_allclose(antitonic(x, weights), expected, atol=1e-11)


@given(st.lists(st.tuples(st.floats(-290, 308), st.floats(-150, 150)), min_size=1, max_size=9), st.booleans())
def test_is_the_min_max_formula_over_the_whole_range_of_floats(exponents, weighted):
    x, weights = 10.0 ** np.array(exponents).T
    fit = antitonic(x, weights if weighted else None)
    assert_allclose(fit, exact_min_max(x, weights if weighted else np.ones(len(x))), rtol=1e-12)


@pytest.mark.parametrize(
    ("x", "weights", "expected"),
    [
        ([1e20, 3, 1, 2, 0.5], None, [1e20, 3, 1.5, 1.5, 0.5]),
        ([1e308, 1.5e308], None, [1.25e308] * 2),
        ([-1.5e308, 1.7e308], None, [1e307] * 2),
        ([1e-200, 3e-200], [1e-200, 1e-200], [2e-200] * 2),
        ([1, 3], [1.5e308, 1.5e308], [2, 2]),
    ],
)
def test_extreme_values(x, weights, expected):
    assert_allclose(antitonic(x, weights), expected, rtol=1e-14)


def test_ramps_that_make_naive_pooling_quadratic():
    ramp = np.arange(100_000.0)
    x = -np.r_[ramp, -ramp[:0:-1], ramp, -ramp[::-1]]
    assert_allclose(antitonic(x), falling(x), atol=1e-6)


def test_a_monotone_vector_is_unchanged_and_the_input_is_untouched():
    x = np.repeat([0.7, 0.3, 0.1], 9)
    assert_array_equal(antitonic(x), x)
    rising = x[::-1].copy()
    antitonic(rising, rising)
    assert_array_equal(rising, x[::-1])


def test_weights_broadcast_over_any_batch_shape():
    rng = np.random.default_rng(0)
    x, weights = rng.standard_normal((2, 3, 20)), rng.uniform(1, 2, 20)
    assert_allclose(antitonic(x, weights)[1, 2], falling(x[1, 2], weights))
    assert_allclose(antitonic(np.asfortranarray(x[0]), weights), antitonic(x, weights)[0])


@pytest.mark.parametrize(
    ("x", "weights", "cause"),
    [
        ([1, np.nan], None, "NaN"),
        ([np.inf, 1], None, "infinity"),
        ([], None, "empty"),
        (3.0, None, "vector"),
        ([1j], None, "real"),
        ([1, 2], [1, 0], "positive"),
        ([1, 2], [1, np.nan], "positive"),
        ([1, 2], [1, 2, 3], "shape"),
    ],
)
def test_bad_input(x, weights, cause):
    with pytest.raises(ValueError, match=cause):
        antitonic(x, weights)


@given(seeds, lengths, st.floats(0, 3), st.floats(0, 1), st.booleans())
def test_the_shortcut_is_the_positive_part(seed, p, floor, share, weighted):
    rng = np.random.default_rng(seed)
    y = rng.standard_normal((4, p))
    y[:, : int(share**3 * p)] += 2
    weights = rng.lognormal(size=(4, p)) if weighted else None
    steps = energy_above(y, floor, weights)
    expected = [np.maximum(falling(y[i] ** 2, weights[i] if weighted else None) - floor, 0) for i in range(4)]
    assert_allclose(steps.expand(steps.levels), expected, atol=1e-11)


def test_the_shortcut_keeps_small_entries_after_a_huge_one():
    steps = energy_above(np.sqrt([[1e40, 4, 2, 3, 1.5, 0.2]]), 1.0)
    assert_allclose(steps.expand(steps.levels), [[1e40, 3, 1.5, 1.5, 0.5, 0]])


@given(seeds, lengths, st.floats(0.1, 50), st.floats(0.1, 3))
def test_last_level(seed, p, mass, final):
    y = np.random.default_rng(seed).standard_normal((3, p))
    expected = [falling(np.r_[row**2, final], np.r_[np.ones(p), mass])[-1] for row in y]
    assert_allclose(last_level(y, np.full(3, final * mass), mass), expected)


def test_least_concave_majorant_is_the_highest_chord():
    points = np.r_[0, np.cumsum(np.random.default_rng(1).standard_normal(25))]
    chords = [max(np.interp(i, [a, b], points[[a, b]]) for a in range(i) for b in range(i, 26)) for i in range(1, 26)]
    assert_allclose(least_concave_majorant(points[1:]), chords)
