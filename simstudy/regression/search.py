"""The search for a curve, among rival fits: noise, outliers, seasons and roughness can pass for one another."""

from dataclasses import replace

import numpy as np

from simstudy.regression.base import Sample
from simstudy.regression.jumps import recur
from simstudy.regression.layouts import jumps_of, with_jumps, with_room_for
from simstudy.regression.logarithmic import log_fit
from simstudy.regression.misfit import Misfit, misfit
from simstudy.regression.noise import scatter_if_skewed
from simstudy.regression.outliers import overshoot, spikes
from simstudy.regression.periods import MANY_ROWS
from simstudy.regression.seasonal import or_seasonal
from simstudy.regression.spline import STIFF
from simstudy.regression.steps import CLEAR_GAIN, EXACT, Fit, Fitter
from simstudy.validation import Array

# What roughness must gain to replace changing noise: its freedom is not counted, and its intervals are shorter.
_NOISE_FIRST = 5.0
_ROUGH = 12  # Degrees of freedom.


def best_fit(fitter: Fitter, zero: float | None) -> Fit:
    """If given, `zero` is where y is 0, and the curve may run on the log scale."""
    _, y, _, sigma = fitter.sample
    after_jumps = jumps_of(fitter)
    if (excess := _outliers(fitter, after_jumps)).any():
        fitter = replace(fitter, sample=fitter.sample._replace(y=y - excess))
    fitter, fit = _or_with_jumps(fitter, _best_from(fitter, zero), after_jumps, zero)
    if fitter.knots_for and fit.sigma >= EXACT:
        fitter, fit = _with_what_it_missed(fitter, fit, zero)

    # Where ties may well share errors, the curve still believes them, and σ and the intervals do not.
    if not sigma and not fit.shrinkage.shared_errors and fitter.groups[-1] < 0.75 * len(y):
        even = fitter.bases(fit.series.y, fit.series.weights)  # Local roughness may have followed those errors.
        doubt = replace(fitter, wary=True).better(even, None).shrinkage
        fit = replace(fit, shrinkage=fit.shrinkage.allowing_for(doubt))
    return fit.with_outliers(excess) if excess.any() else fit


def _outliers(fitter: Fitter, after_jumps: Array) -> Array:
    """A lone outlier would pass for a peak. It is noise, which could as well have fallen on any row."""
    x, y, weights, sigma = fitter.sample
    # Where y is mostly one value, all the others stand out, and the stiff prior makes no peaks of them.
    if fitter.rule != "bayes" or sigma or fitter.prior is STIFF:
        return np.zeros(len(y))
    excess = spikes(x, y, weights)
    if excess.any() and (seasons := or_seasonal(fitter, fitter.plain).seasons):  # Unless it comes every season.
        excess = spikes(x, y - seasons.at(x), weights)
    excess[after_jumps] = excess[after_jumps - 1] = 0
    return excess


def _or_with_jumps(fitter: Fitter, fit: Fit, rows: Array, zero: float | None) -> tuple[Fitter, Fit]:
    """Jumps that come every season are part of it, and must go on beyond the data. Others may hide behind it."""
    x, y, weights, _ = fitter.sample
    # Where a walk is far too fine to follow, its largest steps are lost in what the curve leaves.
    quiet = np.minimum(fit.noise(x[rows]), 1) if fit.noise else 1
    rows = rows[(y[rows] - y[rows - 1]) ** 2 * np.maximum(weights[rows], 1) > fit.sigma**2 * quiet]
    broken = None if recur(x[rows], fit.cycles) else with_jumps(fitter, rows)
    if fit.seasons and not broken:
        rest = replace(fitter, sample=Sample(x, fit.series.y, fit.series.weights, None))
        broken = None if recur(x[rows := jumps_of(rest)], fit.cycles) else with_jumps(rest, rows)
    if not broken:
        return fitter, fit
    rival = _best_from(broken := replace(broken, sample=fitter.sample), zero)
    lead = _lead_if_skewed(fitter, rival)  # A few large errors in a row look like a jump.
    return (broken, rival) if rival.log_evidence > fit.log_evidence + lead else (fitter, fit)


def _with_what_it_missed(fitter: Fitter, fit: Fit, zero: float | None) -> tuple[Fitter, Fit]:
    """A narrow feature gains nothing from a curve that is a little rougher everywhere, so it needs its own start."""
    for tries_left in (2, 1, 0):
        if not (missed := _misfit(fitter, fit)):
            return fitter, fit
        affordable = tries_left and not (fit.seasons and len(fit.series.x) > MANY_ROWS)
        if not (affordable and (roomy := with_room_for(missed, fitter, fit))):
            break
        rival = _best_from(roomy, zero)
        if rival.log_evidence < fit.log_evidence + CLEAR_GAIN * (1 + len(missed.features)):
            break
        fitter, fit = roomy, rival
    return fitter, replace(fit, missed=missed)


def _misfit(fitter: Fitter, fit: Fit) -> Misfit | None:
    x, y, weights, _ = fitter.sample
    noise = fit.sigma**2 * (fit.noise(x) if fit.noise else np.ones(len(x)))
    least_var = np.maximum(noise * (1 if fitter.has_runs else 0.01), 1e-20)
    return misfit(x, y - fit.curve.mean(x), weights, fitter.starts, least_var)


def _best_from(fitter: Fitter, zero: float | None) -> Fit:
    plain = fitter.plain
    if fitter.rule != "bayes" or plain.sigma < EXACT:
        return plain
    fit = _with_free_noise(fitter, plain)
    fit = _or_on_log_scale(fitter, fit, plain, zero) if zero else fit
    # An outlier beside another row can pass for a slope, which throws the curve far beyond all y.
    if (thrown := overshoot(fit, y := fitter.sample.y)) > np.ptp(y) / 4:
        stiff = replace(fitter, prior=STIFF).plain
        return stiff if overshoot(stiff, y) < thrown / 2 else fit
    return fit


def _with_free_noise(fitter: Fitter, plain: Fit) -> Fit:
    noisy, (_, y, weights, sigma) = fitter.following_noise(plain), fitter.sample
    if fitter.heteroscedastic and not sigma and weights.max() > 30 * weights.min():
        # Under weights that are no precisions, the fit follows the heavy rows so closely that no residual shows it.
        even = fitter.again(plain, None, weights=np.ones(len(y)))
        if even.log_evidence > plain.log_evidence + CLEAR_GAIN:
            noisy = max(noisy, fitter.following_noise(even), key=lambda fit: fit.log_evidence)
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
    lead += 0 if best.noise else _lead_if_skewed(fitter, best)
    return rival if rival.log_evidence > best.log_evidence + lead else best


def _lead_if_skewed(fitter: Fitter, fit: Fit) -> float:
    x, y, weights, _ = fitter.sample
    residuals = (y - fit.curve.mean(x)) * np.sqrt(weights / (fit.noise(x) if fit.noise else 1))
    return 2 * CLEAR_GAIN * (scatter_if_skewed(residuals) - 1)


def _refined(fitter: Fitter, fit: Fit) -> Fit:
    """With seasons or local roughness, or both."""
    seasonal = or_seasonal(fitter, fit)
    if fitter.has_runs and not fit.noise:  # σ looks like 0 along them, so all other noise would pass for roughness.
        return seasonal
    best = fitter.adapted(seasonal)
    if seasonal is fit:
        return best
    return max(best, fitter.adapted(fit, best.log_evidence), key=lambda each: each.log_evidence)


def _misses_a_rise(fitter: Fitter, fit: Fit) -> bool:
    """What is left on one side of the curve is no noise. Nor is most of it, if that lies in neighbouring rows."""
    residuals = fitter.sample.y - fit.curve.mean(fitter.sample.X)
    together = min(abs(residuals @ np.abs(residuals)) / 0.85, residuals[1:] @ residuals[:-1] / 0.35)
    return bool(abs(residuals.sum()) > 0.6 * np.abs(residuals).sum() or together > residuals @ residuals)
