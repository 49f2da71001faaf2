"""A fit, and the tables and plot that show it."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.data.fit import plot as fit_plot
from simstudy.data.fit.columns import Data
from simstudy.data.reading import write_table
from simstudy.data.reading.table import listed
from simstudy.regression import SeriesRegressor, SpectralRegressor
from simstudy.reporting.plots.style import journal_style, rendered
from simstudy.results.statistics import NORMAL_975
from simstudy.validation import Array, InputError

_OWN_COLUMNS = ("row", "fitted", "lower", "upper", "prediction_lower", "prediction_upper")


def _csv(*columns: tuple[str, Any], **named: Any) -> bytes:
    write_table(file := io.BytesIO(), [*columns, *named.items()])
    return file.getvalue()


@dataclass
class Fit:
    data: Data
    basis: str
    model: Any

    @classmethod
    def of(cls, data: Data, basis: str | None, rule: Any, degree: int | None = None) -> "Fit":
        basis = basis or ("spline" if data.is_curve else "svd")
        if basis != "svd" and not data.is_curve:
            raise InputError(
                f"--basis {basis} takes one predictor, of numbers or dates, and the predictors are "
                f"{listed(data.terms)}; choose one with --x"
            )
        if basis == "svd" and degree is not None:
            raise InputError("--degree is for a curve in one predictor, and this fit is linear")
        model = SpectralRegressor(rule=rule) if basis == "svd" else SeriesRegressor(basis, rule=rule, degree=degree)  # type: ignore[arg-type]
        return cls(data, basis, model.fit(data.X, data.y, sample_weight=data.weights))

    def _intervals(self, X: Array, weights: Array | None) -> dict[str, Array]:
        """95% intervals: `lower` and `upper` for the regression function, `prediction_…` for a new observation."""
        mean, sd = self.model.predict(X, return_std=True, include_noise=False)
        own, new = NORMAL_975 * sd, NORMAL_975 * self.model.predict(X, return_std=True, sample_weight=weights)[1]
        return dict(zip(_OWN_COLUMNS[1:], (mean, mean - own, mean + own, mean - new, mean + new)))

    @cached_property
    def _fitted(self) -> dict[str, Array]:
        return self._intervals(self.data.X, self.data.weights)

    def _as_given(self, x: Array) -> Array:
        """The one predictor, as dates if it was."""
        if self.data.first_date is None:
            return x
        times = self.data.first_date + np.round(x * 86_400e3).astype("timedelta64[ms]")
        for unit in ("D", "s"):
            coarser = times.astype(f"datetime64[{unit}]")
            if np.all(coarser == times):
                return coarser
        return times.astype("datetime64[ms]")

    def _fitted_table(self) -> bytes:
        data = self.data
        given = [(data.terms[0], self._as_given(data.X[:, 0]))] if data.is_curve else []
        given.append((data.response, data.y))
        given = [(f"{name}_input" if name in _OWN_COLUMNS else name, cells) for name, cells in given]
        weights = [] if data.weights is None else [("sample_weight", data.weights)]
        return _csv(("row", data.rows), *given, *weights, **self._fitted)

    def _linear_coefficients(self) -> bytes:
        """As R's `lm` reports them: the intercept is the first label's, and the other labels' are differences."""
        model, terms, baselines = self.model, self.data.terms, self.data.baselines
        shown = [j for j in range(len(terms)) if baselines.get(j) != j]
        origin = np.isin(np.arange(len(terms)), list(baselines.values()))[None].astype(float)
        intercept, intercept_sd = model.predict(origin, return_std=True, include_noise=False)
        coefficients, sds = model.coef_.copy(), model.coef_std_.copy()
        if compared := [j for j in shown if j in baselines]:
            steps = np.zeros((len(compared), len(terms)))
            for step, j in zip(steps, compared):
                step[[j, baselines[j]]] = 1, -1
            centre = self.data.X.mean(axis=0, keepdims=True)
            up, down, middle = (
                model.predict(rows, return_std=True, include_noise=False)[1]
                for rows in (centre + steps, centre - steps, centre)
            )
            # Var(a + d) + Var(a − d) = 2 Var(a) + 2 Var(d).
            coefficients[compared] = steps @ model.coef_
            sds[compared] = np.sqrt(np.maximum((up**2 + down**2) / 2 - middle**2, 0))
        return _csv(
            term=["intercept", *(terms[j] for j in shown)],
            coefficient=np.r_[intercept, coefficients[shown]],
            sd=np.r_[intercept_sd, sds[shown]],
        )

    def _series_coefficients(self) -> bytes:
        model = self.model
        return _csv(
            term=["intercept", *(f"{self.basis} {j + 1} in {model.axis_}" for j in range(len(model.coef_)))],
            coefficient=np.r_[model.intercept_, model.coef_],
            sd=np.r_[np.nan, model.coef_std_],
            least_squares=np.r_[np.nan, model.canonical_coef_],
            weight=np.r_[np.nan, model.weights_],
        )

    def _grid(self, x: Array, knee: float | None) -> Array:
        """Where to draw the curve: evenly on its axis, among the data, and at each turn, which may be a narrow peak."""
        cycles = np.ptp(x) / getattr(self.model, "periods_", np.empty(0)).min(initial=np.inf)
        rises = np.diff(self._fitted["fitted"][order := np.argsort(x)]) > 0
        turns = 1 + np.flatnonzero(rises[1:] != rises[:-1])
        parts = [
            np.linspace(x.min(), x.max(), max(600, round(12 * cycles))),
            np.quantile(x, np.linspace(0, 1, 600)),
            x[order[np.r_[turns - 1, turns, turns + 1]]],
        ]
        if knee:
            parts.append(knee * np.sinh(np.linspace(np.arcsinh(x.min() / knee), np.arcsinh(x.max() / knee), 600)))
        return np.unique(np.concatenate(parts))

    def _plot(self) -> dict[str, bytes]:
        data, curve, knee = self.data, None, None
        x, x_name = self._fitted["fitted"], f"Fitted {data.response}"
        if data.is_curve:
            x, x_name = data.X[:, 0], data.terms[0]
            if getattr(self.model, "axis_", "") == "log x" and data.first_date is None:
                knee = fit_plot.knee_of(x)
            grid = self._grid(x, knee)
            x, curve = self._as_given(x), {"x": self._as_given(grid), **self._intervals(grid[:, None], None)}
            if data.weights is not None:  # A new observation's interval would depend on its weight.
                del curve["prediction_lower"], curve["prediction_upper"]
        with journal_style():
            figure = fit_plot.draw(x, data.y, (x_name, data.response), curve, self.model.weights_, self.basis, knee)
            return rendered(figure, "fit.png")

    def files(self) -> dict[str, bytes]:
        coefficients = self._linear_coefficients() if self.basis == "svd" else self._series_coefficients()
        return {"fitted.csv": self._fitted_table(), "coefficients.csv": coefficients, **self._plot()}

    def _between(self, place: float) -> str:
        x = self.data.X[:, 0]
        before, after = self._as_given(np.array([x[x < place].max(initial=x.min()), x[x > place].min(initial=x.max())]))
        return f"between {before} and {after}".replace(".0 and", " and").removesuffix(".0")

    def _basis_lines(self) -> dict[str, str]:
        model = self.model
        if self.basis == "svd":
            return {"basis": self.basis}
        lines = {"basis": f"{self.basis} in {model.axis_}"}
        if model.link_ == "log":
            lines["link"] = "log: the coefficients describe the logarithm of the curve"
        if len(model.periods_):
            lines["periods"] = ", ".join(f"{period:.4g}" for period in model.periods_)
            if self.data.first_date is not None:
                lines["periods"] += " days"
        if len(model.jumps_):
            lines["jumps"] = listed([self._between(at) for at in model.jumps_], 6)
        return lines

    def _noise_line(self) -> str:
        line = f"{self.model.sigma_:.5g}"
        if self.data.weights is not None:
            line += " at weight 1"
        if self.basis != "svd" and self.model.heteroscedastic_:
            along = self.model.noise_std(self.data.X)
            line += f"; it varies with {self.data.terms[0]}, from {along.min():.3g} to {along.max():.3g}"
        return line

    def _r_squared_line(self) -> str:
        data = self.data
        if not np.ptp(data.y):
            return "undefined: the response is constant"
        unit = np.abs(data.y).max()
        y, weights = data.y / unit, None if data.weights is None else data.weights / data.weights.max()
        total = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        residual = np.average((y - self._fitted["fitted"] / unit) ** 2, weights=weights)
        return f"{1 - residual / total:.4f}"

    def summary(self) -> dict[str, str]:
        return {
            "response": self.data.response,
            "predictors": listed(self.data.terms, 6),
            "rows used": str(len(self.data.y)),
            **self._basis_lines(),
            "noise sd": self._noise_line(),
            "effective df": f"{self.model.effective_df_:.2f}",
            "in-sample R²": self._r_squared_line(),
        }
