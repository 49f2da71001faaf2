"""Which series a sample gets, and how many terms."""

from typing import Literal, NamedTuple

import numpy as np

from simstudy.regression.orthogonal.knots import spread_out, well_spaced, with_fine_features
from simstudy.regression.orthogonal.polynomials import Polynomials, polynomials_for
from simstudy.regression.orthogonal.splines import Splines, splines_for
from simstudy.regression.ties import starts_of_ties
from simstudy.validation import Array

Basis = Literal["spline", "cosine", "polynomial"]
Expansion = Splines | Polynomials
_USUAL_TERMS = {"spline": 399, "cosine": 256, "polynomial": 64}
_MOST_TERMS = 2000
_USUAL_STORAGE, _MOST_STORAGE = 4 * 10**7, 10**8  # Polynomials times distinct values of x.


def most_degree(basis: Basis, distinct: int) -> int:
    most = min(distinct - 1, _MOST_TERMS)
    return most if basis == "spline" else min(most, _MOST_STORAGE // distinct)


class SeriesPlan(NamedTuple):
    """Only splines have `knots`. Other series may run on several `axes`, and stop early if `bounded`."""

    x: Array
    knots: Array
    terms: int = 0
    cosine: bool = False
    axes: tuple[str, ...] = ("x",)
    bounded: bool = False

    def expansions(self, y: Array, weights: Array) -> list[Expansion]:
        if len(self.knots):
            return [splines_for(self.x, y, weights, self.knots)]
        return [polynomials_for(self.x, y, weights, self.cosine, axis, self.terms, self.bounded) for axis in self.axes]


def plan_for(x: Array, y: Array, weights: Array, basis: Basis, degree: int | None, may_use_rank: bool) -> SeriesPlan:
    starts = np.flatnonzero(starts_of_ties(x))
    terms = min(len(starts) - 1, _USUAL_TERMS[basis]) if degree is None else degree
    if basis == "spline" and terms:
        positions = spread_out(x[starts], terms + 1)
        if degree is None:
            positions = with_fine_features(positions, x, y, weights, starts)
        return SeriesPlan(x, well_spaced(x[starts][positions], x))
    if degree is None:
        terms = min(terms, _USUAL_STORAGE // (1 + int(np.count_nonzero(np.diff(x)))))
    axes = ("x", "rank") if may_use_rank and terms > 1 else ("x",)
    return SeriesPlan(x, np.empty(0), terms, basis == "cosine", axes, bounded=degree is None)
