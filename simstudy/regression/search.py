"""The search for a curve, among rival fits: noise, outliers, seasons and roughness can pass for one another."""

from dataclasses import replace

import numpy as np

from simstudy.regression.logarithmic import log_fit
from simstudy.regression.noise import scatter_if_skewed
from simstudy.regression.outliers import overshoot, spikes
from simstudy.regression.spline import STIFF
from simstudy.regression.steps import CLEAR_GAIN, EXACT, Fit, Fitter

# What roughness must gain to replace changing noise: its freedom is not counted, and its intervals are shorter.
_NOISE_FIRST = 5.0
_ROUGH = 12  # Degrees of freedom.


def best_fit(fitter: Fitter, zero: float | None) -> Fit:
    """If given, `zero` is where y is 0, and the curve may run on the log scale."""
    x, y, weights, sigma = fitter.sample
    # A lone outlier would pass for a peak. It is noise, which could as well have fallen on any row.
    # Where y is mostly one value, all the others stand out, and the stiff prior makes no peaks of them.
    wanted = fitter.rule == "bayes" and not sigma and fitter.prior is not STIFF
    excess = spikes(x, y, weights) if wanted else np.zeros(len(y))
    if excess.any() and (seasons := fitter.seasonal(fitter.plain()).seasons):  # Unless it comes every season.
        excess = spikes(x, y - seasons.at(x), weights)
    fitter = replace(fitter, sample=fitter.sample._replace(y=y - excess))

    fit = plain = fitter.plain()
    if fitter.rule == "bayes" and plain.shrinkage.posterior.sigma >= EXACT:
        fit = _with_free_noise(fitter, plain)
        fit = _or_on_log_scale(fitter, fit, plain, zero) if zero else fit
        # An outlier beside another row can pass for a slope, which throws the curve far beyond all y.
        if (thrown := overshoot(fit, y - excess)) > np.ptp(y - excess) / 4:
            stiff = replace(fitter, prior=STIFF).plain()
            fit = stiff if overshoot(stiff, y - excess) < thrown / 2 else fit

    # Where ties may well share errors, the curve still believes them, and σ and the intervals do not.
    if not sigma and not fit.shrinkage.shared_errors and fitter.groups[-1] < 0.75 * len(y):
        even = fitter.bases(fit.series.y, fit.series.weights)  # Local roughness may have followed those errors.
        doubt = replace(fitter, wary=True).better(even, None).shrinkage
        fit = replace(fit, shrinkage=fit.shrinkage.allowing_for(doubt))
    return fit.with_outliers(excess) if excess.any() else fit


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


def _or_on_log_scale(fitter: Fitter, best: Fit, plain: Fit, zero: float) -> Fit:
    """Its noise, which follows the level of y, may also suit a curve on the scale of y itself."""
    x, y, weights, _ = fitter.sample
    logarithmic = log_fit(fitter, plain, zero)
    if not (logarithmic and (noise := logarithmic.noise)):
        return best
    straight = fitter.again(best, noise, weights=weights / noise(x))
    if best.noise:  # It may have hidden a signal.
        fresh = _refined(fitter, fitter.again(plain, noise, weights=straight.series.weights))
        straight = max(straight, fresh, key=lambda fit: fit.log_evidence)
    # Weights from another curve can pull this one away from the high rows.
    own, other = (weights * (y - fit.curve.mean(x)) for fit in (straight, logarithmic))
    pulled = abs(own.sum()) > max(abs(other.sum()), np.linalg.norm(other))
    better = straight.log_evidence > logarithmic.log_evidence - CLEAR_GAIN and not pulled
    rival = straight if better else logarithmic
    # Counts seldom have a constant noise, and a curve through their sharp peaks leaves no residuals to show it.
    lead = -_NOISE_FIRST if best.noise or (fitter.counts and best.kept.sum() > _ROUGH) else CLEAR_GAIN
    if not best.noise:
        lead += 2 * CLEAR_GAIN * (scatter_if_skewed(np.sqrt(weights) * (y - best.curve.mean(x))) - 1)
    return rival if rival.log_evidence > best.log_evidence + lead else best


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
