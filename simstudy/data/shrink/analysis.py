"""`simstudy shrink`: from a table of estimates with standard errors to shrunk ones with intervals."""

import contextlib
import inspect
import io
from collections.abc import Hashable, Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from simstudy import estimators, outputs
from simstudy.data.reading import read_sheet, write_table
from simstudy.data.reading.table import listed
from simstudy.estimators.ordered_centre import ordered_about_centre
from simstudy.metrics import NORMAL_975
from simstudy.validation import Array, InputError, unknown

OUTPUTS = _TABLE, _PLOT = ("shrunk.csv", "shrunk.png")
_RESULTS = ("mean", "sd", "lower", "upper")


def shrink(
    data: Any,
    estimate: Any = None,
    se: Any = None,
    *,
    order: Any = None,
    estimator: str | None = None,
    out: str | PathLike[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: Iterable[str] = (),
) -> pd.DataFrame:
    """Shrink independent estimates toward a fitted centre, as `shrink(table, "effect", "se")` or `shrink(y, se)`.

    Parameters
    ----------
    data : a DataFrame, the path of a file, or the estimates themselves
    estimate, se : the columns of the estimates and of their standard errors
    order : a column, or a value for each estimate. Effects are expected to lie nearer the centre as it rises
    estimator : a rule of `simstudy.estimators` to use in place of the default
    out : a folder for shrunk.csv and shrunk.png. Without it nothing is written
    sheet, decimal, missing : how to read a file, as the command's options

    Returns
    -------
    The table, with the posterior `mean` and `sd` and a 95% interval from `lower` to `upper`. Its `attrs` has
    `estimator`, `centre` and `notes`.
    """
    if out is not None:
        outputs.require_free(Path(out), OUTPUTS)
    notes: list[str] = []
    if not isinstance(data, str | PathLike | pd.DataFrame):
        if (estimate is None) == (se is None):
            raise InputError("give the estimates and their standard errors, as shrink(estimates, se)")
        table = _from_vectors(estimate=data, se=estimate if se is None else se, order=order)
        names = list(table.columns)
    elif estimate is None or se is None:
        raise InputError("name the columns of the estimates and their standard errors, as shrink(table, 'y', 'se')")
    else:
        names = [estimate, se] + [order] * (order is not None)
        if not all(isinstance(name, Hashable) for name in names):
            raise InputError("with a table, estimate, se and order must be names of its columns")
        if isinstance(data, pd.DataFrame):
            table = data
        else:
            if out is not None and Path(data).resolve() in [Path(out, name).resolve() for name in OUTPUTS]:
                raise InputError(f"the results would overwrite {data}; choose another --out")
            table, names, notes = _from_file(Path(data), names, sheet=sheet, decimal=decimal, missing=missing)

    y, noise_sd, rank = _checked(table, names)
    sorter = np.arange(len(y)) if rank is None else np.argsort(rank, kind="stable")
    if estimator is None and rank is not None:
        estimator, fit = "ordered", ordered_about_centre(y[sorter], noise_sd[sorter] ** 2, rank[sorter])
        notes.append(f"the ordered prior has posterior probability {fit.ordered:.2f}, and the unordered one the rest")
    else:
        estimator = estimator or "hierarchical"
        fit = _apply(estimator, y[sorter], noise_sd[sorter] ** 2)
        if rank is not None and len(np.unique(rank)) < len(rank):
            _require_ties_not_to_matter(estimator, fit, y[sorter], noise_sd[sorter], rank[sorter])
        if estimator != "hierarchical":
            notes.append(f"the intervals rest on {estimator}'s own prior, and may cover far less than 95%")
    mean, sd = np.empty((2, len(y)))
    mean[sorter], sd[sorter] = fit.mean, np.sqrt(fit.variance)
    if collapsed := np.count_nonzero(sd == 0):
        notes.append(f"{estimator} takes its fitted prior as known, and gives {collapsed} rows an interval of no width")

    result = table.rename(columns=lambda name: _free_name(name, table.columns))
    result = result.assign(mean=mean, sd=sd, lower=mean - NORMAL_975 * sd, upper=mean + NORMAL_975 * sd)
    result.attrs = {"estimator": estimator, "centre": getattr(fit, "centre", None), "notes": notes}
    if out is not None:
        from simstudy.data.shrink import plot as shrunk
        from simstudy.reporting.plots import style

        is_labelled = result.index.dtype.kind not in "iu" or result.index.name is not None
        full = result.reset_index(allow_duplicates=True) if is_labelled else result
        with style.journal_style():
            figure = shrunk.draw(full, [_free_name(name, table.columns) for name in names], y, noise_sd, rank)
            outputs.publish(Path(out), "shrink", {_TABLE: _csv(full), **style.rendered(figure, _PLOT)})
    return result


def _from_vectors(**vectors: Any) -> pd.DataFrame:
    given = {name: each for name, each in vectors.items() if each is not None}
    indexes = [each.index for each in given.values() if isinstance(each, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(f"the Series {' and '.join(given)} have different indexes")
    try:
        return pd.DataFrame(given)
    except (ValueError, TypeError) as error:
        raise InputError(f"{' and '.join(given)} must be vectors of one length: {error}") from None


def _from_file(path: Path, names: list[str], **reading: Any) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The table by the file's row numbers, with the named columns parsed and the others as they were typed."""
    sheet = read_sheet(path, names[0], **reading)
    chosen = [sheet.find(name) for name in names]
    dated = [i for i in chosen[2:] if sheet.kinds([i]) == ["dates"]]
    numeric = [i for i in chosen if i not in dated]
    parsed = dict(zip(numeric, sheet.numbers(numeric).T)) | {i: sheet.dates(i) for i in dated}
    columns = {
        i: parsed[i] if i in parsed else cells.to_pandas(integer_object_nulls=True)
        for i, cells in enumerate(sheet.columns)
    }
    table = pd.DataFrame(columns).set_axis(sheet.names, axis=1).set_axis(sheet.rows)
    return table, [sheet.names[i] for i in chosen], sheet.notes


def _checked(table: pd.DataFrame, names: list[Any]) -> tuple[Array, Array, Array | None]:
    """The estimates, the standard errors and the order, as numbers."""
    for name in names:
        if name not in list(table.columns):
            raise unknown("column", str(name), map(str, table.columns))
        if list(table.columns).count(name) > 1:
            raise InputError(f"several columns are called {name}; rename all but one")
    if names[0] == names[1]:
        raise InputError(f"{names[0]} is both the estimate and its standard error")
    if names[0] in names[2:]:
        raise InputError(f"the order must be fixed without looking at the estimates, so it cannot be {names[0]}")
    if table.empty:
        raise InputError("the table has no rows")
    y, noise_sd, *rank = (_numbers(table[name], ordinal=i == 2) for i, name in enumerate(names))
    faults = {
        f"the estimate ({names[0]}) is missing or not a finite number": ~np.isfinite(y),
        f"the standard error ({names[1]}) is missing or not a finite number": ~np.isfinite(noise_sd),
        f"the standard error ({names[1]}) is zero": noise_sd == 0,
        f"the standard error ({names[1]}) is negative": noise_sd < 0,
        f"the order ({names[-1]}) is missing or not a finite number": ~np.isfinite(rank).all(axis=0),
    }
    _refuse(faults, table.index)
    extremes = {  # Past these, squares overflow or rounding swallows the noise.
        f"the standard error ({names[1]}) is outside 1e-50 to 1e50": np.abs(np.log10(noise_sd)) > 50,
        f"the estimate ({names[0]}) is over 1e12 standard errors from 0": np.abs(y) / 1e12 > noise_sd,
    }
    _refuse(extremes, table.index)
    return y, noise_sd, rank[0] if rank else None


def _refuse(faults: dict[str, Array], labels: pd.Index) -> None:
    found = {fault: list(labels[rows]) for fault, rows in faults.items() if rows.any()}
    if causes := [f"{fault} in row{'s' * (len(rows) > 1)} {listed(rows)}" for fault, rows in found.items()]:
        raise InputError("; ".join(causes) + ". Correct or remove what is named")


def _numbers(column: pd.Series, ordinal: bool) -> Array:
    """Dates and ordered categories are numbers only as an order."""
    if ordinal and pd.api.types.infer_dtype(column) in ("string", "date", "datetime"):
        with contextlib.suppress(ValueError):
            column = pd.to_datetime(column, format="ISO8601", utc=True)
    if column.dtype.kind in "mM" or getattr(column.dtype, "ordered", False):
        column = column.rank() if ordinal else column.astype(str)
    return pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)


def _apply(name: str, y: Array, noise_var: Array) -> estimators.Estimate:
    rules = {key: rule for key, rule in vars(estimators).items() if hasattr(rule, "core")}
    if name not in rules:
        raise unknown("estimator", name, rules)
    parameters = inspect.signature(rules[name]).parameters
    if "rss" in parameters:
        raise InputError(f"{name} fits the noise itself and would ignore the standard errors; choose another estimator")
    options = {"prior_on": "theta"} if "prior_on" in parameters else {}
    fit = rules[name](y, noise_var, **options)
    if fit.variance is None:
        raise InputError(f"{name} gives no variance, and so no intervals; choose another estimator")
    return fit


def _require_ties_not_to_matter(name: str, fit: estimators.Estimate, y: Array, noise_sd: Array, rank: Array) -> None:
    """For sorted rows. A rule that uses the order would otherwise take it, within a tie, from the file."""
    turned = np.lexsort((-np.arange(len(y)), rank))
    other = _apply(name, y[turned], noise_sd[turned] ** 2)
    if np.any(np.abs(other.mean - fit.mean[turned]) > 0.01 * noise_sd[turned]):
        raise InputError(
            f"rows tie in the order, and {name}'s result depends on which comes first. "
            "Break the ties, or leave out the estimator: the default lets rows tie"
        )


def _free_name(name: Any, taken: pd.Index) -> Any:
    """A column of the user's that is called like one of ours becomes, say, mean_input."""
    if name in _RESULTS:
        while name in taken:
            name += "_input"
    return name


def _csv(table: pd.DataFrame) -> bytes:
    def cells(column: pd.Series) -> Any:
        is_text = column.dtype.kind not in "fiub"
        return pa.table({"": column.astype("string")})[0].cast(pa.string()) if is_text else column

    text = io.BytesIO()
    write_table(text, [(str(name), cells(column)) for name, column in table.items()])
    return text.getvalue()
