"""The rival forms of the model, and the average of those that the marginal likelihood favours."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from simstudy.regression.axes import Axis, linear_axis, logarithmic_if_crowded
from simstudy.regression.description import Description
from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import LEVEL
from simstudy.regression.smoother.cells import Cells
from simstudy.regression.smoother.curve import Curve, curve_of
from simstudy.regression.smoother.evidence import AtomModel
from simstudy.regression.smoother.forms import (
    Form,
    FormFit,
    Weighting,
    Wishes,
    first_weighting,
    fitted,
    next_weighting,
    settled,
)
from simstudy.regression.smoother.links import LogLink
from simstudy.regression.smoother.summary import describe
from simstudy.regression.smoother.trend import knots_for
from simstudy.validation import Array


def smooth(cells: Cells, wishes: Wishes, link: LogLink | None) -> tuple["Average", Description]:
    """`link` is the logarithmic one, if y admits it."""
    fits = _fits_of_rare_events(cells, wishes) if cells.are_rare_events else rival_fits(cells, wishes, link)
    average, fit, model = average_of(fits)
    return average, describe(fit, model, average)


def _fits_of_rare_events(cells: Cells, wishes: Wishes) -> list[FormFit]:
    """The least noise is the variance of y, and the noise is constant: one that may change would follow each event.

    The atoms are still sought under the noise of rounding. Under less, each event would be an outlier or a bump.
    """
    quieter = cells._replace(rounding_variance=cells.y_variance)
    return [
        settled(replace(fit.form, cells=quieter), fit.weighting, fit.models[0].atoms)
        for fit in rival_fits(cells, wishes._replace(heteroscedastic=False), link=None)
    ]


def likeliest(fits: list[FormFit]) -> FormFit:
    return max(fits, key=lambda fit: fit.log_evidence)


def rival_fits(cells: Cells, wishes: Wishes, link: LogLink | None) -> list[FormFit]:
    knot_count = max(prior.KNOTS, (wishes.degree or 0) + 1)
    fits = []
    for axis, cost in _axes(cells.x):
        fits += _fits_on_one_axis(Form(cells, wishes, axis, knots_for(axis(cells.x), knot_count), cost), link)

    best = likeliest(fits)
    if wishes.degree is None and _may_need_more_knots(best.models[0]):
        form = replace(best.form, knots=knots_for(best.form.u, prior.FINE_KNOTS), least_gain=0)
        finer = fitted(settled(form, best.weighting, best.models[0].atoms))
        if finer.log_evidence > best.log_evidence:
            return [finer]
    return fits


def _axes(x: Array) -> list[tuple[Axis, float]]:
    """Each with its cost."""
    linear = linear_axis(x)
    for times, cost in prior.COSTS_OF_LOG_X.items():
        if logarithmic := logarithmic_if_crowded(linear, x, times):
            return [(linear, 0.0), (logarithmic, cost)]
    return [(linear, 0.0)]


def _may_need_more_knots(model: AtomModel) -> bool:
    """They take long. So they are tried only if the trend uses many terms, or neighbouring residuals go together."""
    if len(model.problem.u) <= prior.KNOTS:
        return False
    trend_df = np.sum(1 - model.regression.trends.removed[model.best])
    residuals = np.sqrt(model.problem.basis.precisions) * model.residuals()
    products = residuals[1:] * residuals[:-1]
    return bool(trend_df > prior.KNOTS / 3 or products.sum() > 3 * np.linalg.norm(products))


def _fits_on_one_axis(form: Form, link: LogLink | None) -> list[FormFit]:
    origin = settled(form, Weighting())
    may_change = form.wishes.heteroscedastic and not form.wishes.sigma
    # If the noise plainly changes, a search under constant noise would go on and on to fit it.
    hint = next_weighting(replace(origin, form=replace(form, noise_may_change=True))).noise if may_change else None
    fits = [fitted(replace(origin, form=replace(form, least_gain=hint.gain / 20 if hint else 0)))]
    if form.cells.may_share_errors and not form.wishes.sigma:
        fits.append(fitted(settled(replace(fits[0].form, shares_errors=True), Weighting(shared=0.5))))
    if may_change:
        fits += _with_changing_noise(likeliest(fits), link, is_hinted=hint is not None)
    return fits


def _with_changing_noise(steady: FormFit, link: LogLink | None, is_hinted: bool) -> list[FormFit]:
    """Under the `steady` noise, local features may have fitted a noisy stretch. So only its waves are handed on."""
    fits = []
    waves = tuple(atom for atom in steady.models[0].atoms if atom.shape == LEVEL)
    changing = replace(steady.form, noise_may_change=True, least_gain=0)
    if link:
        logarithmic = replace(changing, link=link)
        fits.append(fitted(settled(logarithmic, first_weighting(logarithmic, waves, steady.weighting.shared), waves)))
    weighting = first_weighting(changing, waves, steady.weighting.shared)
    if weighting.noise or is_hinted:
        origin = settled(changing, weighting, waves)
        deficit = likeliest([steady, *fits]).log_evidence - origin.log_evidence
        fits.append(fitted(replace(origin, form=replace(changing, least_gain=deficit / 20))))
    return fits


@dataclass(frozen=True)
class Average:
    """Curves, their posterior chances, and their falling `weights` in the mean."""

    curves: list[Curve]
    chances: Array
    weights: Array
    x_limits: tuple[float, float]
    bounds: tuple[float, float]  # Of the mean, between the limits of x.

    def mean(self, x: Array) -> Array:
        return self._bounded(x, self.weights @ [curve.mean(x) for curve in self.curves])

    def _bounded(self, x: Array, mean: Array) -> Array:
        """Steep slopes on both sides of a gap may point to a peak there, but no row has shown it."""
        if self.bounds[0] <= mean.min() and mean.max() <= self.bounds[1]:
            return mean
        return np.where((self.x_limits[0] <= x) & (x <= self.x_limits[1]), mean.clip(*self.bounds), mean)

    def variance(self, x: Array) -> Array:
        """About the mean above, so that the intervals still reach what any likely model says."""
        means = np.array([curve.mean(x) for curve in self.curves])
        distances = means - self._bounded(x, self.weights @ means)
        return self.chances @ ([curve.variance(x) for curve in self.curves] + distances**2)

    def noise_variance(self, x: Array) -> Array:
        return self.chances @ [curve.noise_variance(x) for curve in self.curves]

    def new_noise_variance(self, x: Array) -> Array:
        return self.chances @ [curve.new_noise_variance(x) for curve in self.curves]


def average_of(fits: list[FormFit]) -> tuple[Average, FormFit, AtomModel]:
    """Also the fit and the model that weigh most.

    To smooth away what precise replicates show is a far larger error, in units of their noise, than to follow an error
    that they share. So the mean weighs each model by its chance times the part of the noise that is not shared.
    """
    pairs = [(fit, model) for fit in fits for model in fit.models]
    log_chances = np.array([fit.log_evidence + model.log_evidence - fit.models[0].log_evidence for fit, model in pairs])
    log_weights = log_chances + np.log([1 - fit.weighting.shared for fit, _ in pairs])
    relative = np.exp(np.maximum(log_chances - log_chances.max(), log_weights - log_weights.max()))
    used = [at for at in np.argsort(-log_weights, kind="stable") if relative[at] >= prior.LEAST_CHANCE]
    curves = [curve_of(*pairs[at]) for at in used]
    cells = fits[0].form.cells
    low, high = cells.y_limits
    bounds = low - prior.MOST_OVERSHOOT * (high - low), high + prior.MOST_OVERSHOOT * (high - low)
    chances, weights = softmax(log_chances[used]), softmax(log_weights[used])
    fit, model = pairs[used[0]]
    return Average(curves, chances, weights, (cells.x[0], cells.x[-1]), bounds), fit, model
