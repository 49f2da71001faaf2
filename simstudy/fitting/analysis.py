"""Choosing columns, fitting, and the tables that result."""

import io
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.csv

from simstudy.checks import InputError
from simstudy.fitting.numbers import read_numbers
from simstudy.fitting.sheets import Sheet
from simstudy.metrics import NORMAL_975
from simstudy.outputs import inert, publish
from simstudy.plots import fit as fit_plot
from simstudy.plots.style import journal_style, rendered
from simstudy.regression import SeriesRegressor, SpectralRegressor

_OUTPUTS = ("fitted.csv", "coefficients.csv", "fit.png")
_OWN_COLUMNS = ("row", "fitted", "lower", "upper", "prediction_lower", "prediction_upper")


@dataclass
class Data:
    """Complete rows only, indexed by their row numbers in the file."""

    X: pd.DataFrame
    y: pd.Series
    notices: list[str]


def select(sheet: Sheet, response: str, predictors: list[str] | None, decimal: str | None) -> Data:
    notices = []
    y_column = sheet.find(response)
    if predictors is None:
        others = [i for i in range(len(sheet.names)) if i != y_column]
        x_columns = [
            sheet.find(sheet.names[i]) for i in others if sheet.names[i] and not sheet.names[i].startswith("Unnamed: ")
        ]
        for i in sorted(set(others) - set(x_columns)):
            if sheet.cells[i].fillna("").astype(str).str.strip().any():
                notices.append(f"column {i + 1} has no name, and is not used")
    else:
        x_columns = list(dict.fromkeys(map(sheet.find, predictors)))
    if y_column in x_columns:
        raise InputError(f"{response} is both the response and a predictor")
    if not x_columns or sheet.cells.empty:
        raise InputError(
            "the table has no rows below its header" if x_columns else f"the table has no column but {response}"
        )

    columns = [y_column, *x_columns]
    values = read_numbers(sheet, columns, decimal)
    table = pd.DataFrame(values, sheet.cells.index, [sheet.names[i] for i in columns])
    missing = table.isna()
    if len(left_out := table.index[missing.any(axis=1)]):
        rows = ", ".join(map(str, left_out[:10])) + ", …" * (len(left_out) > 10)
        counts = ", ".join(f"{name}: {count}" for name, count in missing.sum().nlargest(5).items() if count)
        notices.append(
            f"{len(left_out)} of {len(table)} rows have missing values and are left out ({counts}); rows {rows}"
        )
    table = table.drop(index=left_out)
    if len(table) < 3:
        raise InputError(". ".join([f"a fit needs at least 3 complete rows, and there are {len(table)}", *notices]))
    return Data(table.iloc[:, 1:], table.iloc[:, 0], notices)


@dataclass
class Fit:
    data: Data
    basis: str
    model: Any

    @classmethod
    def of(cls, data: Data, basis: str | None) -> "Fit":
        predictors = data.X.shape[1]
        basis = basis or ("spline" if predictors == 1 else "svd")
        if basis != "svd" and predictors > 1:
            raise InputError(f"--basis {basis} takes one predictor, and there are {predictors}; choose it with --x")
        model = SpectralRegressor() if basis == "svd" else SeriesRegressor(basis)  # type: ignore[arg-type]
        return cls(data, basis, model.fit(data.X.to_numpy(), data.y.to_numpy()))

    def intervals(self, X: np.ndarray) -> pd.DataFrame:
        """95% intervals: `lower` and `upper` for the regression function, `prediction_…` for a new observation."""
        mean, sd = self.model.predict(X, return_std=True, include_noise=False)
        own, new = NORMAL_975 * sd, NORMAL_975 * self.model.predict(X, return_std=True)[1]
        return pd.DataFrame(dict(zip(_OWN_COLUMNS[1:], (mean, mean - own, mean + own, mean - new, mean + new))))

    @cached_property
    def fitted(self) -> pd.DataFrame:
        X, y = self.data.X, self.data.y
        shown = [X.iloc[:, 0], y] if X.shape[1] == 1 else [y]
        given = {f"{each.name}{'_input' * (each.name in _OWN_COLUMNS)}": each.to_numpy() for each in shown}
        return pd.concat([pd.DataFrame({"row": y.index, **given}), self.intervals(X.to_numpy())], axis=1)

    def coefficients(self) -> pd.DataFrame:
        model = self.model
        if self.basis == "svd":
            terms, sd, extra = list(self.data.X.columns), model.coef_std_, {}
        else:
            terms = [f"{self.basis} {j} in {model.axis_}" for j in range(1, len(model.coef_) + 1)]
            sd, extra = (
                model.sigma_ * np.sqrt(model.weights_),
                {"least_squares": model.canonical_coef_, "weight": model.weights_},
            )
        table = pd.DataFrame({"term": [inert(term) for term in terms], "coefficient": model.coef_, "sd": sd, **extra})
        return pd.concat([pd.DataFrame({"term": ["intercept"], "coefficient": [model.intercept_]}), table])

    def summary(self) -> dict[str, str]:
        y, names = self.data.y.to_numpy(), list(self.data.X.columns)
        unit = np.abs(y).max() or 1
        total = np.sum(((y - y.mean()) / unit) ** 2)
        residual = np.sum(((y - self.fitted["fitted"].to_numpy()) / unit) ** 2)
        return {
            "response": str(self.data.y.name),
            "predictors": ", ".join(names[:6]) + f", … ({len(names)} in all)" * (len(names) > 6),
            "rows used": str(len(y)),
            "basis": self.basis + ("" if self.basis == "svd" else f" in {self.model.axis_}"),
            "noise sd": f"{self.model.sigma_:.5g}",
            "effective df": f"{self.model.effective_df_:.2f}",
            "in-sample R²": f"{1 - residual / total:.4f}" if total else "undefined: the response is constant",
        }

    def write(self, out: Path) -> list[Path]:
        fitted, files = self.fitted, {}
        for name, table in zip(_OUTPUTS, (fitted, self.coefficients())):
            buffer = io.BytesIO()
            pyarrow.csv.write_csv(pyarrow.Table.from_pandas(table.rename(columns=inert), preserve_index=False), buffer)
            files[name] = buffer.getvalue()
        X, curve = self.data.X, None
        if X.shape[1] == 1:
            x = np.union1d(np.linspace(X.min().iloc[0], X.max().iloc[0], 600), np.quantile(X, np.linspace(0, 1, 600)))
            curve = self.intervals(x[:, None]).assign(x=x)
        with journal_style():
            horizontal = X.iloc[:, 0] if curve is not None else fitted["fitted"].rename(f"Fitted {self.data.y.name}")
            figure = fit_plot.draw(horizontal, self.data.y, curve, self.model.weights_, self.basis)
            return publish(out, "fit", files | rendered(figure, _OUTPUTS[2]))
