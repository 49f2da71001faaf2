"""The search for a curve, among rival fits: noise, outliers, seasons and roughness can pass for one another."""

from dataclasses import replace

import numpy as np

from simstudy.regression.noise import NoiseProfile
from simstudy.regression.outliers import overshoot, spikes
from simstudy.regression.spline import STIFF, Splines
from simstudy.regression.steps import CLEAR_GAIN, EXACT, Fit, Fitter

# What roughness must gain to replace changing noise: its freedom is not counted, and its intervals are shorter.
_NOISE_FIRST = 5.0


def best_fit(fitter: Fitter, by_level: NoiseProfile | None) -> Fit:
    """`by_level` is a rival to the noise profile that the residuals show."""
    x, y, weights, sigma = fitter.sample
    # A lone outlier would pass for a peak. It is noise, which could as well have fallen on any row.
    excess = spikes(x, y, weights) if fitter.rule == "bayes" and not sigma else np.zeros(len(y))
    if excess.any() and (seasons := fitter.seasonal(fitter.plain()).seasons):  # Unless it comes every season.
        excess = spikes(x, y - seasons.at(x), weights)
    fitter = replace(fitter, sample=fitter.sample._replace(y=y - excess + np.average(excess, weights=weights)))

    fit = plain = fitter.plain()
    if fitter.rule == "bayes" and plain.shrinkage.posterior.sigma >= EXACT:
        fit = _with_free_noise(fitter, plain)
        fit = _or_with_noise(fitter, fit, plain, by_level) if by_level else fit
        # An outlier beside another row can pass for a slope, which throws the curve far beyond all y.
        if (thrown := overshoot(fit)) > np.ptp(fit.series.y) / 4:
            stiff = replace(fitter, prior=STIFF).plain()
            fit = stiff if overshoot(stiff) < thrown / 2 else fit

    shrinkage = fit.shrinkage
    # Where ties may well share errors, the curve still believes them, and σ and the intervals do not.
    if not sigma and not shrinkage.shared_errors and fitter.groups[-1] < 0.75 * len(y):
        even = fitter.bases(fit.series.y, fit.series.weights)  # Local roughness may have followed those errors.
        shrinkage = shrinkage.allowing_for(replace(fitter, wary=True).better(even, None).shrinkage)
    if excess.any():
        shrinkage = shrinkage.with_more_noise(float(weights @ excess**2) / len(y))
    return fit if shrinkage is fit.shrinkage else replace(fit, shrinkage=shrinkage)


def _with_free_noise(fitter: Fitter, plain: Fit) -> Fit:
    noisy, y = fitter.following_noise(plain), fitter.sample.y
    best = _refined(fitter, noisy)
    if noisy.noise:
        best = fitter.following_noise(best)
        missed = _misses_a_rise(fitter, best)
        bar = best.log_evidence + (-2 if missed else 1) * _NOISE_FIRST
        rough = fitter.adapted(plain, bar) if missed or not fitter.has_runs else plain
        wild = missed and np.abs(best.curve.mean(fitter.sample.X) - y).max() > 2 * np.ptp(y)
        if not wild and (rough is plain or rough.log_evidence < bar):
            return best
        best = rough
    return fitter.following_noise(best) if best.log_evidence > plain.log_evidence + CLEAR_GAIN else best


def _or_with_noise(fitter: Fitter, best: Fit, plain: Fit, noise: NoiseProfile) -> Fit:
    x, y, weights, _ = fitter.sample
    rough = {"intensity": best.series.intensity} if isinstance(best.series, Splines) else {}
    rival = _refined(fitter, fitter.again(plain, noise, weights=weights / noise(x), **rough))
    doubtful = best.noise or best.kept.sum() > len(y) / 3  # Few residuals then vouch for a constant noise.
    bar = best.log_evidence + (-_NOISE_FIRST if doubtful else CLEAR_GAIN)
    flattened = np.ptp(rival.curve.mean(x)) < np.ptp(y) / 3 and _misses_a_rise(fitter, rival)
    return rival if rival.log_evidence > bar and not flattened else best


def _refined(fitter: Fitter, fit: Fit) -> Fit:
    """With seasons or local roughness, or both."""
    seasonal = fitter.seasonal(fit)
    if fitter.has_runs and not fit.noise:  # σ looks like 0 along them, so all other noise would pass for roughness.
        return seasonal
    best = fitter.adapted(seasonal)
    if seasonal is fit:
        return best
    return max(best, fitter.adapted(fit, best.log_evidence), key=lambda each: each.log_evidence)


def _misses_a_rise(fitter: Fitter, fit: Fit) -> bool:
    """What is left on one side of the curve is no noise."""
    residuals = fitter.sample.y - fit.curve.mean(fitter.sample.X)
    return bool(abs(residuals.sum()) > 0.6 * np.abs(residuals).sum())
