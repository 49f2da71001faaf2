"""What a user is told about the model that weighs most."""

import numpy as np
from scipy.special import softmax

from simstudy.regression.description import Description, FittedCurve
from simstudy.regression.smoother.evidence import AtomModel
from simstudy.regression.smoother.forms import FormFit
from simstudy.validation import Array

_STANDS_OUT = 6  # A wave's sum of squared z-scores. Noise passes it once in 20 times.


def describe(fit: FormFit, model: AtomModel, curve: FittedCurve) -> Description:
    form, cells, link, noise = fit.form, fit.form.cells, fit.form.link, fit.weighting.noise
    coordinates, kept, sd = _terms(model)
    # The terms are orthonormal under the fit's own weights, once those are scaled to the sum of the user's.
    unit = np.sqrt(cells.weights.sum() / model.problem.basis.precisions.sum())
    constant = 0.0
    if link:
        unit /= link.typical
        constant = np.log(link.typical) + np.average(fit.predictor, weights=cells.weights) / link.typical
    variances = curve.noise_variance(cells.x)
    return Description(
        constant=constant,
        coordinates=unit * coordinates[: form.wishes.degree],
        kept=kept[: form.wishes.degree],
        sd=unit * sd[: form.wishes.degree],
        sigma=float(np.sqrt(np.average(variances, weights=1 + cells.scatter_df))),
        effective_df=1 + float(kept.sum()) + _df_of_features(model),
        axis="log x" if form.axis.knee else "x",
        heteroscedastic=bool(noise and (noise.cosines or variances.max() > np.e * variances.min())),
        link="log" if link else "identity",
        periods=2 * form.axis.half_range / _clear_cycles(model),
        jumps=_jumps(model, cells.x),
    )


def _df_of_features(model: AtomModel) -> float:
    """The trace of the smoother, less the parts of the line, the trend and the outliers."""
    of_trend = np.sum(1 - model.regression.trends.removed[model.best])
    return float(model.leverages.sum() - 2 - of_trend - model.determined[model.is_outlier].sum())


def _terms(model: AtomModel) -> tuple[Array, Array, Array]:
    """For the slope and the likeliest kernel's terms: the coordinates of y less the atoms, what is kept, and the sd."""
    basis, regression = model.problem.basis, model.regression
    kernel = np.bincount(regression.trends.kernel, softmax(regression.log_joint)).argmax()
    columns = model.without_atoms
    of_kernel = regression.trends.kernel == kernel
    chances = softmax(regression.log_joint[of_kernel])
    kept = np.c_[np.ones(len(chances)), 1 - regression.trends.removed[of_kernel]]
    mean_kept = chances @ kept

    at_last_cell = (basis.knots.to_cells[[-1]] @ basis.at_knots)[0]
    signs = np.where(np.r_[at_last_cell[1], at_last_cell[2:] @ basis.rotations[kernel]] < 0, -1, 1)
    coordinates = signs * np.r_[columns.line[0, 1], columns.terms[kernel, 0]]
    of_atoms = np.c_[regression.columns.line[:, 1], regression.columns.terms[kernel]] * mean_kept
    variance = model.noise_variance * (mean_kept + np.sum(model.covariance @ of_atoms * of_atoms, axis=0))
    return coordinates, mean_kept, np.sqrt(variance + chances @ (kept - mean_kept) ** 2 * coordinates**2)


def _clear_cycles(model: AtomModel) -> Array:
    cycles = np.array([atom.cycles * atom.harmonic for atom in model.atoms])
    clarity = model.clarity[cycles > 0]
    return np.unique(cycles[cycles > 0][clarity >= min(_STANDS_OUT, clarity.max(initial=0))])


def _jumps(model: AtomModel, x: Array) -> Array:
    places = np.unique([atom.shape.at for atom in model.atoms if atom.shape.kind == "step"])
    after = np.searchsorted(model.problem.u, places)
    return x[after - 1] / 2 + x[after] / 2
