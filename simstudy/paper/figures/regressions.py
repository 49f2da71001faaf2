"""The numbers of Figures 1, 3 and 5, which start from a regression design."""

from typing import Annotated

import numpy as np
import pandas as pd
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri

from simstudy.estimators import deaton, ridge
from simstudy.estimators.ordered import DeatonShape
from simstudy.models.draws import stream
from simstudy.models.noise import Sigma
from simstudy.validation import Array, InputError, Natural, NonNegative, Positive, Range, Real

Points = Annotated[int, Range(3, 10_000)]
Terms = Annotated[int, Range(1, 50)]


def _diabetes_design() -> Array:
    from sklearn.datasets import load_diabetes

    return load_diabetes().data


def _polynomial_basis(n: int, terms: int) -> tuple[Array, Array]:
    """An even grid on [−1, 1], and the Legendre polynomials made orthonormal over it."""
    if terms >= n:
        raise InputError(f"n={n} is not allowed: it must be more than the {terms} polynomial terms")
    x = np.linspace(-1, 1, n)
    basis, triangle = np.linalg.qr(legvander(x, terms - 1))
    return x, basis * np.sign(np.diag(triangle))


def two_routes(
    n: Points, terms: Terms, sigma: Sigma, replicates: Annotated[int, Range(10, 10_000)], seed: Natural
) -> pd.DataFrame:
    """Figure 1: quantiles of the standardised least-squares errors in each route's canonical coordinates."""
    design = _diabetes_design()
    _, singular_values, rotation = np.linalg.svd(design, full_matrices=False)
    basis = _polynomial_basis(n, terms)[1]
    routes = {
        "linear regression": (design, singular_values[:, None] * rotation),
        "polynomial regression": (basis, np.eye(terms)),
    }
    tables = []
    # The second route's quantiles lie between the first's, so that neither hides the other.
    for shift, (route, (matrix, to_canonical)) in zip((0, 0.125), routes.items()):
        rng = stream("figure1", route, seed)
        truth = sigma * rng.standard_normal((matrix.shape[1], 1))
        responses = matrix @ truth + sigma * rng.standard_normal((len(matrix), replicates))
        errors = to_canonical @ (np.linalg.lstsq(matrix, responses)[0] - truth) / sigma
        probability = 1 / (1 + np.exp(-np.arange(-20, 21) / 4 - shift))
        normal = ndtri(probability)
        density = np.exp(-(normal**2) / 2) / np.sqrt(2 * np.pi)
        columns = {
            "route": route,
            "probability": probability,
            "normal_quantile": normal,
            "quantile": np.quantile(errors, probability),
            "quantile_se": np.sqrt(probability * (1 - probability) / errors.size) / density,
        }
        tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def deaton_fit(
    n: Points,
    terms: Terms,
    coefficients: list[Real],
    sigma: Sigma,
    gamma: DeatonShape,
    prior_scale: Positive,
    seed: Natural,
) -> pd.DataFrame:
    """Figure 3: one data set, its least-squares coefficients, and Deaton's."""
    if len(coefficients) > terms:
        raise InputError(f"coefficients has {len(coefficients)} entries, which is more than terms={terms}")
    x, basis = _polynomial_basis(n, terms)
    truth = np.pad(coefficients, (0, terms - len(coefficients)))
    y = basis @ truth + sigma * stream("figure3", seed).standard_normal(n)
    least_squares = basis.T @ y
    rss = np.sum((y - basis @ least_squares) ** 2)
    fit = deaton(least_squares, rss=rss, residual_df=n - terms, n=1, gamma=gamma, prior_scale=prior_scale)
    columns = {"true": truth, "least_squares": least_squares, "shrunk": fit.mean}
    curves = {name: basis @ values for name, values in columns.items()}
    left = pd.DataFrame({"panel": "coefficients", "x": np.arange(terms), **columns, "shrunk_sd": np.sqrt(fit.variance)})
    right = pd.DataFrame({"panel": "curve", "x": x, **curves, "y": y})
    return pd.concat([left, right], ignore_index=True)


def ridge_profiles(penalties: list[NonNegative], power: Annotated[float, Range(0, 10)]) -> pd.DataFrame:
    """Figure 5: κ = d²/(d² + k) on the diabetes design, for each fixed penalty and for k = 1/d^power."""
    singular_values = np.linalg.svd(_diabetes_design(), compute_uv=False)
    curve = np.geomspace(0.8 * singular_values.min(), 1.25 * singular_values.max(), 100)
    tables = []
    for kind, d in (("design", singular_values), ("curve", curve)):
        rules = {f"k = {k:g}": np.full(len(d), k) for k in penalties} | {f"k_i = 1/d_i^{{{power:g}}}": d**-power}
        for rule, penalty in rules.items():
            kappa = ridge(np.ones(len(d)), d**-2, penalty=penalty, d=d).weights
            tables.append(pd.DataFrame({"rule": rule, "kind": kind, "d": d, "penalty": penalty, "kappa": kappa}))
    return pd.concat(tables, ignore_index=True)
