"""The rules that `shrink` can apply, each with a result of the same form."""

import inspect
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from joblib import cpu_count

from simstudy import estimators
from simstudy._numerics.blas import one_blas_thread
from simstudy.data.shrink.inputs import UsableRows
from simstudy.data.shrink.pooled import Pooled
from simstudy.data.shrink.zeros import chance_of_zero
from simstudy.estimators.effects_posterior import EffectsPosterior, RowSummaries, mean_and_variance
from simstudy.estimators.hierarchy import unordered
from simstudy.estimators.marginals import NORMAL, critical_value, tail_of
from simstudy.estimators.ordered_centre import ordered_about_centre
from simstudy.validation import Array, InputError, unknown


class Centre(NamedTuple):
    """A value that rows are shrunk toward. Its limits are NaN if the rule gives none."""

    middle: float
    lower: float = math.nan
    upper: float = math.nan

    def excludes(self, value: float) -> bool:
        return value < self.lower or value > self.upper


@dataclass(frozen=True)
class ShrunkRows:
    """On the scale of y. `features` are the posterior probabilities of traits of our own priors."""

    estimator: str
    rows: RowSummaries
    centre: Centre | None
    features: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def pooled_centre(pooled: Pooled, level: float) -> Centre:
    half_length = critical_value(tail_of(level)) * pooled.se
    return Centre(pooled.mean, pooled.mean - half_length, pooled.mean + half_length)


def apply_rule(name: str | None, given: UsableRows, pooled: Pooled, level: float) -> ShrunkRows:
    """The rule sees the rows sorted by their order, and the result has them as they were."""
    if given.order is None:
        return _apply_to_sorted(name, given.y, given.se**2, None, pooled, level)
    sorter = np.argsort(given.order, kind="stable")
    fit = _apply_to_sorted(name, given.y[sorter], given.se[sorter] ** 2, given.order[sorter], pooled, level)
    places = np.argsort(sorter, kind="stable")
    return replace(fit, rows=RowSummaries(*(values[places] for values in fit.rows)))


def _apply_to_sorted(
    name: str | None, y: Array, noise_var: Array, order: Array | None, pooled: Pooled, level: float
) -> ShrunkRows:
    if name == "normal":
        return _textbook(y, noise_var, pooled, level)
    if name not in (None, "hierarchical"):
        return _built_in(str(name), y, noise_var, order, level)
    with one_blas_thread():  # On these small products, its threads only get in each other's way.
        if name is not None or order is None:
            fit = _summarised("hierarchical", unordered(y, noise_var), level)
            is_zero = chance_of_zero(y, noise_var, None)
        else:
            fit = _summarised("ordered", ordered_about_centre(y, noise_var, order), level)
            is_zero = chance_of_zero(y, noise_var, order)
            chance = fit.features["ordered"]
            fit.notes.append(f"the ordered prior has posterior probability {chance:.2f}, and the unordered the rest")
    fit.rows.lfsr[:] = is_zero + (1 - is_zero) * fit.rows.lfsr
    return fit


def _summarised(name: str, posterior: EffectsPosterior, level: float) -> ShrunkRows:
    tail = tail_of(level)
    summaries = np.empty((len(RowSummaries._fields), len(posterior.y)))

    def summarise(rows: slice) -> None:
        summaries[:, rows] = posterior.summaries(rows, tail)

    with ThreadPoolExecutor(min(cpu_count(), 8)) as threads:
        list(threads.map(summarise, posterior.pieces()))
    law = posterior.centre()
    mean, _ = mean_and_variance(law)
    lower, upper = law.limits(tail)
    return ShrunkRows(name, RowSummaries(*summaries), Centre(mean[0], lower[0], upper[0]), posterior.features)


def _textbook(y: Array, noise_var: Array, pooled: Pooled, level: float) -> ShrunkRows:
    mean, sd = pooled.predictions(y, noise_var)
    rows = _summaries_of(estimators.Estimate(mean, sd**2, marginals=NORMAL), level)
    note = f"normal takes τ as known, so in a small table its intervals may cover far less than {percent(level)}"
    return ShrunkRows("normal", rows, pooled_centre(pooled, level), notes=[note])


def _built_in(name: str, y: Array, noise_var: Array, order: Array | None, level: float) -> ShrunkRows:
    fit = _estimate(name, y, noise_var)
    if order is not None and np.any(np.diff(order) == 0):
        _require_ties_not_to_matter(name, fit.mean, y, noise_var, order)
    rows = _summaries_of(fit, level)
    if fit.has_interval:
        notes = [f"the intervals rest on {name}'s own prior, and may cover far less than {percent(level)}"]
    else:
        notes = [f"{name} has no posterior, so sd, lower, upper and lfsr are empty"]
    if collapsed := np.count_nonzero(rows.lower == rows.upper):
        counted = "1 row" if collapsed == 1 else f"{collapsed} rows"
        notes.append(f"{name} takes its fitted prior as known, and gives {counted} an interval of no width")
    centre = Centre(float(fit.centre)) if hasattr(fit, "centre") else None
    return ShrunkRows(name, rows, centre, notes=notes)


def percent(level: float) -> str:
    return f"{100 * level:.10g}%"


def _summaries_of(fit: estimators.Estimate, level: float) -> RowSummaries:
    empty = np.full(len(fit.mean), np.nan)
    interval, lfsr = fit.interval(level), fit.false_sign_rate()
    if interval is None or lfsr is None:
        return RowSummaries(fit.mean, empty, empty, empty, empty)
    return RowSummaries(fit.mean, empty if fit.variance is None else np.sqrt(fit.variance), *interval, lfsr)


def _estimate(name: str, y: Array, noise_var: Array) -> estimators.Estimate:
    rules = {key: rule for key, rule in vars(estimators).items() if hasattr(rule, "core")}
    if name not in rules:
        raise unknown("estimator", name, [*rules, "normal"])
    parameters = inspect.signature(rules[name]).parameters
    if "rss" in parameters:
        raise InputError(
            f"{name} fits the noise itself and would ignore the standard errors; choose another estimator, "
            "such as normal for the textbook random-effects model"
        )
    options = {"prior_on": "theta"} if "prior_on" in parameters else {}
    return rules[name](y, noise_var, **options)


def _require_ties_not_to_matter(name: str, mean: Array, y: Array, noise_var: Array, order: Array) -> None:
    """For sorted rows. A rule that uses the order would otherwise take it, within a tie, from the file."""
    turned = np.lexsort((-np.arange(len(y)), order))
    other = _estimate(name, y[turned], noise_var[turned])
    if np.any(np.abs(other.mean - mean[turned]) > 0.01 * np.sqrt(noise_var[turned])):
        raise InputError(
            f"rows tie in the order, and {name}'s result depends on which comes first. "
            "Break the ties, or leave out the estimator: the default lets rows tie"
        )
