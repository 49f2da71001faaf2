"""The mixture priors, the posterior median, the rules with a fitted centre, and the standard test signals."""

import shutil
import subprocess

import numpy as np
import pytest
import pywt
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft, integrate, optimize, stats

import simstudy
from simstudy.estimators import adaptive_shrinkage, efron_morris, npmle, spike_and_slab, sure_centre
from simstudy.estimators.mixtures import npmle_grid
from simstudy.models.donoho_johnstone import donoho_johnstone

needs_r = pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")


def sample(p, unequal=True, seed=0):
    rng = np.random.default_rng(seed)
    sd = rng.uniform(0.4, 1.6, p) if unequal else np.ones(p)
    return rng.normal(rng.choice([0, 0, 0, 3, -5], p), sd), sd


def in_r(package, code, **vectors):
    """The numbers that `code` gives, with each vector under its name."""
    for name, values in vectors.items():
        np.savetxt(name, values)
    script = [
        f"if (!requireNamespace('{package}')) quit(status = 3)",
        *(f"{name} <- scan('{name}')" for name in vectors),
        f"writeLines(format({{{code}}}, digits = 15), 'answer')",
    ]
    result = subprocess.run(["Rscript", "-e", "; ".join(script)], capture_output=True, text=True)
    if result.returncode == 3:
        pytest.skip(f"R's {package} is not installed")
    assert result.returncode == 0, result.stderr
    return np.loadtxt("answer")


@needs_r
@pytest.mark.parametrize("unequal", [False, True])
def test_adaptive_shrinkage_agrees_with_ashr(unequal):
    y, sd = sample(600, unequal)
    code = "f <- ashr::ash(y, s, mixcompdist = 'normal'); c(ashr::get_pm(f), ashr::get_psd(f))"
    fit = adaptive_shrinkage(y, sd**2)
    assert_allclose(np.r_[fit.mean, np.sqrt(fit.variance)], in_r("ashr", code, y=y, s=sd), atol=1e-3)


@needs_r
@pytest.mark.parametrize("unequal", [False, True])
def test_npmle_agrees_with_mixsqp(unequal):
    y, sd = sample(300, unequal)
    atoms, _ = npmle_grid(y, sd, 8)
    code = (
        "L <- dnorm(outer(y, a, '-') / s) / s; w <- mixsqp::mixsqp(L, control = list(tol.svd = 0))$x; "
        "c(sum(log(L %*% w)), L %*% (w * a) / L %*% w)"
    )
    theirs, fit = in_r("mixsqp", code, y=y, s=sd, a=atoms), npmle(y, sd**2)
    assert -300 * fit.gap - 1e-9 <= fit.log_likelihood - theirs[0] < 1e-3
    assert_allclose(fit.mean, theirs[1:], atol=2e-3)


def test_npmle_agrees_with_a_long_run_of_em():
    y, sd = sample(150)
    atoms = np.linspace(y.min(), y.max(), 500)
    likelihood, weights = stats.norm.pdf(y[:, None], atoms, sd[:, None]), np.full(500, 1 / 500)
    for _ in range(30000):
        weights *= likelihood.T @ (1 / (likelihood @ weights)) / 150
    density = likelihood @ weights
    mean = likelihood @ (weights * atoms) / density
    fit = npmle(y, sd**2, points_per_sd=50)
    assert -0.001 < fit.log_likelihood - np.log(density).sum() < 0.02
    assert_allclose(fit.mean, mean, atol=0.02)
    assert_allclose(fit.variance, likelihood @ (weights * atoms**2) / density - mean**2, atol=0.03)


def test_the_gap_bounds_what_a_loose_fit_loses():
    y, sd = sample(500)
    loose, tight = npmle(y, sd**2, tolerance=0.1), npmle(y, sd**2, tolerance=1e-10)
    assert 0 < tight.log_likelihood - loose.log_likelihood <= 500 * loose.gap


def test_a_far_outlier_does_not_coarsen_the_npmle():
    y, sd = sample(200)
    fit = npmle(np.r_[y, 1e9], np.r_[sd, 1] ** 2)
    assert_allclose(fit.mean, np.r_[npmle(y, sd**2).mean, 1e9], atol=0.03)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 80), st.floats(-3, 20), st.floats(0, 6), st.booleans())
def test_any_data_are_fitted(seed, p, log_spread, log_inequality, ties):
    rng = np.random.default_rng(seed)
    sd = 10 ** rng.uniform(-log_inequality / 2, log_inequality / 2, p)
    y = rng.normal(10**log_spread * rng.standard_cauchy(p) * (rng.random(p) < 0.5), sd)
    y = y.round() if ties else y
    for rule in (npmle, adaptive_shrinkage, efron_morris, sure_centre):
        fit, slack = rule(y, sd**2), 1e-12 * np.abs(y).max()
        assert getattr(fit, "gap", 0) <= 1e-8
        assert np.all((min(y.min(), 0) - slack <= fit.mean) & (fit.mean <= max(y.max(), 0) + slack))
        assert np.all(np.isfinite(fit.variance) & (fit.variance >= 0))


@pytest.mark.parametrize("rule", [npmle, efron_morris, sure_centre])
def test_a_shift_moves_the_estimate_with_it(rule):
    y, sd = sample(60)
    assert_allclose(rule(y + 1000, sd**2).mean - 1000, rule(y, sd**2).mean, atol=1e-6)


@pytest.mark.parametrize("rule", [npmle, adaptive_shrinkage, efron_morris, sure_centre])
def test_a_batch_with_unequal_variances_equals_its_rows(rule):
    y, sd = sample(30)
    batch = np.outer([1, 0.1, 40], y)
    assert_array_equal(rule(batch, sd**2).mean, [rule(row, sd**2).mean for row in batch])


def test_the_posterior_median_halves_the_posterior():
    y, sd = sample(25)
    y[:15] /= 5
    fit, rate = spike_and_slab(y, sd**2, summary="median"), 0.5 / sd.mean()
    assert 0 < np.count_nonzero(fit.mean) < 25
    for observed, scale, median, variance in zip(y, sd, fit.mean, fit.variance):
        theta = np.linspace(-20, 20, 80001)
        slab = fit.slab_weight * stats.laplace.pdf(theta, scale=1 / rate) * stats.norm.pdf(observed, theta, scale)
        spike = (1 - fit.slab_weight) * stats.norm.pdf(observed, 0, scale)
        below = integrate.cumulative_trapezoid(slab, theta, initial=0) + spike * (theta >= 0)
        assert median == pytest.approx(theta[np.searchsorted(below, below[-1] / 2)], abs=1e-3)
        squares = integrate.trapezoid(slab * (theta - median) ** 2, theta) + spike * median**2
        assert variance == pytest.approx(squares / below[-1], rel=1e-5)


@pytest.mark.parametrize(("rule", "df"), [(efron_morris, 17), (sure_centre, 20)])
@pytest.mark.parametrize("noise_var", [2.0, 200.0])
def test_equal_variances_give_the_closed_form(rule, df, noise_var):
    y, _ = sample(20)
    expected = y - min(1, df * noise_var / (20 * y.var())) * (y - y.mean())
    equal, nearly = rule(y, noise_var), rule(y, noise_var + 1e-9 * np.arange(20))
    assert_allclose(equal.mean, expected)
    assert_allclose(np.r_[nearly.mean, nearly.variance], np.r_[expected, equal.variance], atol=1e-6)


def test_efron_morris_solves_its_moment_equation():
    y, sd = sample(20)
    fit = efron_morris(y, sd**2)
    total_var = sd**2 / (1 - fit.weights)
    assert np.ptp(total_var - sd**2) < 1e-9
    assert fit.centre == pytest.approx(np.average(y, weights=1 / total_var))
    assert np.sum((y - fit.centre) ** 2 / total_var) == pytest.approx(17)


@pytest.mark.parametrize("seed", range(10))
def test_sure_centre_finds_the_global_minimum(seed):
    rng = np.random.default_rng(seed)
    noise_var = 10 ** rng.uniform(-2, 2, 12)
    y = rng.normal(rng.standard_t(2, 12), noise_var**0.5)

    def sure(removed, centre):
        return np.sum(removed**2 * (y - centre) ** 2 + noise_var * (1 - 2 * removed))

    box = [(-10, 10), (y.min(), y.max())]
    _, least, *_ = optimize.brute(
        lambda x: sure(noise_var / (noise_var + np.exp(x[0])), x[1]), box, Ns=40, full_output=True
    )
    fit = sure_centre(y, noise_var)
    assert sure(1 - fit.weights, fit.centre) <= least + 1e-8


@pytest.mark.parametrize(("basis", "p"), [("wavelet", 256), ("cosine", 256), ("cosine", 93), ("cosine", 1000)])
def test_doppler_is_its_formula_in_an_orthonormal_basis(basis, p):
    t = np.arange(1, p + 1) / p
    curve = np.sqrt(t * (1 - t)) * np.sin(2.1 * np.pi / (t + 0.05))
    curve *= 7 / curve.std()
    theta = donoho_johnstone(p, basis=basis).amplitudes()
    if basis == "cosine":
        rebuilt = fft.idct(theta, norm="ortho")
    else:
        rebuilt = pywt.waverec(np.split(theta, [16, 32, 64, 128]), "sym8", mode="periodization")
    assert_allclose(rebuilt, curve, atol=1e-6)
    assert np.sum(theta**2) == pytest.approx(np.sum(curve**2))


def test_the_four_functions_run_in_a_study():
    functions = "signal.function=blocks,bumps,heavisine,doppler"
    study = simstudy.run("signal=donoho_johnstone", functions, "estimator=hard_threshold", "replicates=5", jobs=1)
    assert study.summary["risk"].nunique() == 4
    assert study.summary["risk"].max() < 1024
    with pytest.raises(simstudy.InputError, match="power of 2"):
        simstudy.run("signal=donoho_johnstone", "p=1000", jobs=1)
