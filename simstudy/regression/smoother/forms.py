"""One form of the model, fitted by turns: the atoms for given weights, then the noise and the link for given atoms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from simstudy.regression.axes import Axis
from simstudy.regression.smoother import prior
from simstudy.regression.smoother.atoms import Atoms
from simstudy.regression.smoother.cells import Cells
from simstudy.regression.smoother.evidence import AtomModel, Problem
from simstudy.regression.smoother.links import LogLink
from simstudy.regression.smoother.noise import NoiseLevel, fit_noise
from simstudy.regression.smoother.proposals import Allowed
from simstudy.regression.smoother.search import search, start
from simstudy.regression.smoother.trend import Knots, basis_for
from simstudy.validation import Array

_SETTLED = 0.1  # The root mean square change in the log weights that ends the turns.
_LEAST_DF = 1e-3  # Of a cell.
_WIDEST_WEIGHTS = 1e-12  # Of the largest. A wider span would cost the fit all its digits.


class Wishes(NamedTuple):
    """What the user asked for. σ is in the units of the cells."""

    sigma: float | None
    degree: int | None
    heteroscedastic: bool
    seasonal: bool


@dataclass(frozen=True)
class Form:
    cells: Cells
    wishes: Wishes
    axis: Axis
    knots: Knots
    cost_of_axis: float = 0.0
    link: LogLink | None = None
    noise_may_change: bool = False
    shares_errors: bool = False
    least_gain: float = 0.0  # The search stops after a step that gains less.

    @cached_property
    def u(self) -> Array:
        return self.axis(self.cells.x)

    @property
    def cost(self) -> float:
        chosen = [
            (self.link, prior.COST_OF_LOG_LINK),
            (self.shares_errors, prior.COST_OF_SHARED_ERRORS),
        ]
        return self.cost_of_axis + sum(cost for choice, cost in chosen if choice)

    @cached_property
    def allowed(self) -> Allowed:
        """An end of the data may be the start of a steep curve, and replicates bear each other out."""
        may_be_outlier = ~self.cells.are_replicated & (self.wishes.sigma is None)
        may_be_outlier[[0, -1]] = False
        seasons = self.wishes.seasonal and not self.axis.knee and len(self.u) >= prior.FEWEST_CELLS
        return Allowed(self.wishes.degree is None, seasons, may_be_outlier)


class Weighting(NamedTuple):
    """What one turn hands to the next. The log link is linearised at `predictor`."""

    noise: NoiseLevel | None = None
    shared: float = 0.0  # The part of a row's noise variance that it shares with the rows at its x.
    predictor: Array | None = None


@dataclass(frozen=True)
class FormFit:
    """The `models` are a search's result, and the best comes first."""

    form: Form
    weighting: Weighting
    models: list[AtomModel]

    @cached_property
    def predictor(self) -> Array:
        model = self.models[0]
        return model.problem.y - model.residuals() - model.outliers

    @cached_property
    def residuals(self) -> Array:
        """In the units of y, after the outliers."""
        model, link, at = self.models[0], self.form.link, self.weighting.predictor
        if link is None or at is None:
            return model.residuals()
        return link.heights_of(self.form.cells.y) - link.heights(self.predictor) - link.slope(at) * model.outliers

    @cached_property
    def log_evidence(self) -> float:
        """Short of convergence, the linearised link may flatter the fit. The true residuals then count."""
        model, form = self.models[0], self.form
        if form.link is None:
            return model.log_evidence
        true = _cell_precisions(form, self.weighting) @ self.residuals**2
        linearised = model.problem.basis.precisions @ model.residuals() ** 2
        return model.log_evidence - max(true - linearised, 0) / model.noise_variance / 2


def _row_variances(form: Form, weighting: Weighting) -> Array:
    """At each cell, up to the factor σ²."""
    if weighting.noise is None:
        return np.ones(len(form.u))
    levels = None
    if form.link and weighting.predictor is not None:
        levels = form.link.log_levels(weighting.predictor)
    return np.maximum(weighting.noise(form.u, levels), form.cells.rounding_variance)


def _share_of_row_variance(cells: Cells, shared: float) -> Array:
    """What is left of it in the mean of each cell."""
    return shared + (1 - shared) / cells.weights


def _cell_precisions(form: Form, weighting: Weighting) -> Array:
    return 1 / (_row_variances(form, weighting) * _share_of_row_variance(form.cells, weighting.shared))


def _own_variance(cells: Cells, row_variances: Array) -> float:
    """The factor on the `row_variances` that the scatter within cells shows."""
    return max(np.sum(cells.scatter / row_variances) / cells.scatter_df.sum(), prior.LEAST_NOISE**2)


def _problem(form: Form, weighting: Weighting) -> Problem:
    cells, link, sigma = form.cells, form.link, form.wishes.sigma
    row_variances, precisions = _row_variances(form, weighting), _cell_precisions(form, weighting)
    log_constant = (np.log(precisions).sum() - cells.scatter_df @ np.log(row_variances)) / 2 - form.cost
    if weighting.noise:
        log_constant -= weighting.noise.cost

    y, y_range = cells.y, float(np.ptp(cells.y))
    if link and weighting.predictor is not None:
        slopes = link.slope(weighting.predictor)
        y = weighting.predictor + (link.heights_of(y) - link.heights(weighting.predictor)) / slopes
        precisions, y_range = precisions * slopes**2, float(np.ptp(link.predictor(cells.y)))
    basis = basis_for(form.knots, np.maximum(precisions, _WIDEST_WEIGHTS * precisions.max()), form.wishes.degree)
    log_constant -= np.log(np.abs(np.diag(basis.line))).sum()  # The line has a flat prior.

    y_range = max(y_range, prior.LEAST_NOISE)
    least = max(cells.rounding_variance / row_variances.min(), (prior.LEAST_NOISE * y_range) ** 2 * precisions.mean())
    scatter, scatter_df = float(np.sum(cells.scatter / row_variances)), cells.scatter_df.sum()
    if form.shares_errors:  # The scatter then has a variance of its own, which only bounds that of the means.
        own = max(_own_variance(cells, row_variances), cells.rounding_variance / row_variances.min())
        log_constant -= (scatter_df * np.log(own) + scatter / own) / 2
        least = max(least, own * np.mean(1 / cells.weights) / _share_of_row_variance(cells, weighting.shared).mean())
        scatter, scatter_df = 0.0, 0
    bounds = (sigma**2, sigma**2) if sigma else (least, np.inf)
    return Problem(form.u, y, basis, scatter, len(y) - 2 + scatter_df, bounds, y_range, log_constant)


def next_weighting(fit: FormFit) -> Weighting:
    """The shared part of the noise, the next linearisation of the link, and the noise, given this fit."""
    form, old, model, cells = fit.form, fit.weighting, fit.models[0], fit.form.cells
    shared, predictor, residuals = old.shared, None, fit.residuals
    if form.shares_errors:
        own = _own_variance(cells, _row_variances(form, old))
        of_means = model.noise_variance * _share_of_row_variance(cells, shared).mean()
        common = max(of_means - own * np.mean(1 / cells.weights), 0)
        shared = min(common / (common + own), 1 - 1e-12)
    if form.link and old.predictor is not None:
        move = (fit.predictor - old.predictor) / form.link.typical
        predictor = old.predictor + form.link.typical * np.sign(move) * np.log1p(np.abs(move))
        residuals = form.link.slope(old.predictor) * model.residuals()
    if not form.noise_may_change:
        return Weighting(None, shared, predictor)
    return Weighting(_noise_from(form, residuals, model.leverages, shared, predictor), shared, predictor)


def _noise_from(
    form: Form, residuals: Array, leverages: Array, shared: float, predictor: Array | None
) -> NoiseLevel | None:
    """None if the noise is constant."""
    cells = form.cells
    squares, df = residuals**2 / _share_of_row_variance(cells, shared), np.clip(1 - leverages, _LEAST_DF, 1)
    # A miss at an end may be the start of a steep curve, and so says next to nothing of the noise.
    ends = np.r_[: prior.END_CELLS, -prior.END_CELLS : 0]
    squares[ends] *= _LEAST_DF
    df[ends] *= _LEAST_DF
    if not form.shares_errors:
        squares, df = squares + cells.scatter, df + cells.scatter_df
    squares = np.maximum(squares, df * max(cells.rounding_variance, 1e-28))
    levels = form.link.log_levels(predictor) if form.link and predictor is not None else None
    noise = fit_noise(form.u, squares, df, levels)
    return noise if noise.cosines or form.link else None


def first_weighting(form: Form, atoms: Atoms, shared: float) -> Weighting:
    """From a pilot fit with equal weights, since wrong ones would hide the noise. The log link's pilot fits log y."""
    cells, link = form.cells, form.link
    even = cells._replace(weights=1 + cells.scatter_df)
    if link:
        none = np.zeros(len(cells.y))
        even = even._replace(y=link.predictor(cells.y), scatter=none, scatter_df=none, rounding_variance=0.0)
    plain = replace(form, cells=even, link=None, noise_may_change=False, shares_errors=False)
    pilot = settled(plain, Weighting(None, shared), atoms)
    predictor, leverages = pilot.predictor, pilot.models[0].leverages
    if link is None:
        return Weighting(_noise_from(form, pilot.residuals, leverages, shared, None), shared)
    residuals = link.heights_of(cells.y) - link.heights(predictor + pilot.models[0].outliers)
    return Weighting(_noise_from(form, residuals, leverages, shared, predictor), shared, predictor)


def fitted(origin: FormFit) -> FormFit:
    """The weights settle for the atoms in hand before each search, so that a new atom faces a fair rival."""
    for _ in range(prior.MOST_SEARCHES - 1):
        fit = _searched(origin)
        challenger = _challenger(fit, has_changed=fit.models[0].atoms != origin.models[0].atoms)
        if challenger is None:
            return fit
        origin = challenger
    return _searched(origin)


def _searched(fit: FormFit) -> FormFit:
    return replace(fit, models=search(fit.models[0], fit.form.allowed, fit.form.least_gain))


def _challenger(fit: FormFit, has_changed: bool) -> FormFit | None:
    """A start for another search, with other weights.

    Noise that may change takes up what the best model misses. So the runner-up gets weights of its own.
    """
    if has_changed and not _has_settled(fit, weighting := next_weighting(fit)):
        return settled(fit.form, weighting, fit.models[0].atoms)
    if fit.weighting.noise and fit.weighting.noise.cosines and len(fit.models) > 1:
        runner_up = settled(fit.form, next_weighting(replace(fit, models=fit.models[1:])), fit.models[1].atoms)
        if runner_up.log_evidence > fit.log_evidence:
            return runner_up
    return None


def settled(form: Form, weighting: Weighting, atoms: Atoms = ()) -> FormFit:
    for _ in range(prior.MOST_ROUNDS):
        fit = FormFit(form, weighting, [start(_problem(form, weighting), atoms)])
        weighting, atoms = next_weighting(fit), fit.models[0].atoms
        if _has_settled(fit, weighting):
            break
    return fit


def _has_settled(fit: FormFit, new: Weighting) -> bool:
    form, old = fit.form, fit.weighting
    if np.std(np.log(_cell_precisions(form, new) / _cell_precisions(form, old))) > _SETTLED:
        return False
    if abs(np.log(1 - new.shared) - np.log(1 - old.shared)) > _SETTLED:
        return False
    if form.link is None or old.predictor is None:
        return True
    moves = (fit.predictor - old.predictor) / form.link.typical
    return bool(np.average(moves**2, weights=fit.models[0].problem.basis.precisions) < (_SETTLED / 3) ** 2)
