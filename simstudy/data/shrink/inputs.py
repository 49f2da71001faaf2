"""From a file, a DataFrame or vectors to estimates and standard errors on the scale on which they are shrunk."""

import contextlib
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simstudy.data.reading import read_sheet
from simstudy.data.reading.numbers import MISSING
from simstudy.data.reading.table import Use
from simstudy.data.shrink import names, summary_rows
from simstudy.data.shrink.faults import named_rows, refuse_rows
from simstudy.data.shrink.limits import Intervals, Scale, notes_on_rounding, require_usable_limits
from simstudy.estimators.marginals import critical_value, tail_of
from simstudy.validation import Array, InputError, unknown

# A column's role is the keyword that names it. `Columns` leads from each role that is given to its column's name.
Columns = dict[str, Any]
_ROLES = {
    "estimate": "estimate",
    "se": "standard error",
    "variance": "variance",
    "lower": "lower limit",
    "upper": "upper limit",
    "order": "order",
}
_USES: dict[tuple[str, ...], Use] = {("se",): "estimates", ("variance",): "variances", ("lower", "upper"): "limits"}


@dataclass(frozen=True)
class UsableRows:
    """The `usable` rows of a table, in its order. Under the log scale, `y` and `se` are those of the logarithms."""

    usable: Array
    y: Array
    se: Array
    order: Array | None
    limits: dict[float, Intervals]  # Any that were given, by their level, and on the scale of y.
    notes: list[str]


def way_of_giving_errors(roles: Mapping[str, Any]) -> Use:
    way = tuple(role for role in ("se", "variance", "lower", "upper") if role in roles)
    if way not in _USES:
        given = f", not as {' and '.join(way)}" if way else ""
        raise InputError(
            f"give the standard errors in one way: as --se, as --variance, or as --lower and --upper{given}"
        )
    return _USES[way]


def from_vectors(vectors: Mapping[str, Any]) -> tuple[pd.DataFrame, Columns]:
    """Each column is called by its role."""
    indexes = [vector.index for vector in vectors.values() if isinstance(vector, pd.Series)]
    if not all(index.equals(indexes[0]) for index in indexes):
        raise InputError(f"the Series {' and '.join(vectors)} have different indexes")
    try:
        return pd.DataFrame(vectors), {role: role for role in vectors}
    except (ValueError, TypeError) as error:
        raise InputError(f"{' and '.join(vectors)} must be vectors of one length: {error}") from None


def from_file(path: Path, columns: Columns, **reading: Any) -> tuple[pd.DataFrame, Columns, list[str]]:
    """The table by the file's row numbers, the columns as the file spells them, and notes on how it was read.

    The named columns are parsed, and the others stay as they were typed.
    """
    sheet = read_sheet(path, columns["estimate"], **reading)
    places = {role: sheet.find(name) for role, name in columns.items()}
    parsed = {}
    if "order" in places and sheet.kinds([places["order"]]) == ["dates"]:
        parsed[places["order"]] = sheet.dates(places["order"])
    numeric = [place for place in places.values() if place not in parsed]
    parsed |= dict(zip(numeric, sheet.numbers(numeric, way_of_giving_errors(columns)).T))
    cells = {
        place: parsed[place] if place in parsed else typed.to_pandas(integer_object_nulls=True)
        for place, typed in enumerate(sheet.columns)
    }
    table = pd.DataFrame(cells).set_axis(sheet.names, axis=1).set_axis(sheet.rows)
    return table, {role: sheet.names[place] for role, place in places.items()}, sheet.notes


def require_names(columns: Columns) -> None:
    """For a table, before it is read."""
    if "estimate" not in columns:
        raise InputError("name the columns of the estimates and their standard errors, as shrink(table, 'y', 'se')")
    if not all(isinstance(name, Hashable) for name in columns.values()):
        raise InputError(f"with a table, {' and '.join(columns)} must be names of its columns")
    names.require_fitting_errors(columns)


def estimates_in(
    table: pd.DataFrame, columns: Columns, scale: Scale | None, level: float, missing: list[str]
) -> UsableRows:
    """A row that lacks its estimate or its error is not usable. `level` is that of the limits, if they are given."""
    _require_distinct_columns(table, columns)
    titles = {role: f"the {_ROLES[role]} ({name})" for role, name in columns.items()}
    values = {role: _numbers(table[name], titles[role], missing, role == "order") for role, name in columns.items()}
    usable, labels = _usable(values, titles, table.index, no_effect=1 if scale == "log" else 0), table.index
    if not usable.all():
        values, labels = {role: cells[usable] for role, cells in values.items()}, labels[usable]
    names.require_fitting_scale(columns["estimate"], scale, all_positive=values["estimate"].min() > 0)
    _refuse_impossible(values, titles, scale or "linear", labels)

    y, se, limits, notes = _on_scale(values, scale or "linear", level, labels)
    extremes = {  # Past these, squares overflow or rounding swallows the noise.
        "the standard error is outside 1e-50 to 1e50": (se < 1e-50) | (se > 1e50),
        f"{titles['estimate']} is over 1e12 standard errors from 0": np.abs(y) / 1e12 > se,
    }
    refuse_rows(extremes, labels)
    if 2 < len(y) <= summary_rows.MOST_ROWS:
        rounded = summary_rows.Rounded(np.array([y, se]), _slack_of_rounding(values, scale or "linear", level))
        notes += summary_rows.refuse_pooled_rows(table[usable], list(columns.values()), rounded)
    return UsableRows(usable, y, se, values.get("order"), limits, notes)


def _usable(values: dict[str, Array], titles: dict[str, str], labels: pd.Index, no_effect: float) -> Array:
    lacks = {f"{titles[role]} is missing": np.isnan(cells) for role, cells in values.items() if role != "order"}
    if "lower" in values:  # A reference category is printed as 1 (1 to 1).
        is_reference = np.logical_and.reduce([values[role] == no_effect for role in ("estimate", "lower", "upper")])
        lacks["the estimate and its limits are those of a reference"] = is_reference
    usable = ~np.logical_or.reduce(list(lacks.values()))
    if not usable.any():
        refuse_rows(lacks, labels, "So no row is usable")
    return usable


def _on_scale(
    values: dict[str, Array], scale: Scale, level: float, labels: pd.Index
) -> tuple[Array, Array, dict[float, Intervals], list[str]]:
    """The fields y, se, limits and notes of `UsableRows`."""
    to_scale = np.log if scale == "log" else np.asarray
    if "lower" not in values:
        return to_scale(values["estimate"]), values["se"] if "se" in values else np.sqrt(values["variance"]), {}, []
    given = Intervals(values["estimate"], values["lower"], values["upper"])
    require_usable_limits(given, scale, labels)
    limits = Intervals(*map(to_scale, given))
    se = (limits.upper / 2 - limits.lower / 2) / critical_value(tail_of(level))
    return limits.middle, se, {level: limits}, notes_on_rounding(given, labels)


def _slack_of_rounding(values: dict[str, Array], scale: Scale, level: float) -> Array:
    """How far y, and in a second line se, may be from what they were before the table was rounded."""
    typed = {role: cells for role, cells in values.items() if role != "order"}
    slack = dict(zip(typed, summary_rows.half_last_digits(np.array(list(typed.values())))))
    if scale == "log":
        slack |= {role: slack[role] / typed[role] for role in ("estimate", "lower", "upper") if role in typed}
    if "variance" in typed:
        slack["se"] = slack["variance"] / (2 * np.sqrt(typed["variance"]))
    elif "lower" in typed:
        slack["se"] = (slack["lower"] + slack["upper"]) / (2 * critical_value(tail_of(level)))
    return np.array([slack["estimate"], slack["se"]])


def _require_distinct_columns(table: pd.DataFrame, columns: Columns) -> None:
    if not len(table):
        raise InputError("the table has no rows")
    roles: dict[Any, str] = {}
    for role, name in columns.items():
        if name not in list(table.columns):
            raise unknown("column", str(name), map(str, table.columns))
        if list(table.columns).count(name) > 1:
            raise InputError(f"several columns are called {name}; rename all but one")
        earlier = roles.setdefault(name, role)
        if role == "order" and earlier in ("estimate", "lower", "upper"):
            raise InputError(f"the order must be fixed without looking at the estimates, so it cannot be {name}")
        if role not in (earlier, "order"):
            raise InputError(f"{name} is both the {_ROLES[earlier]} and the {_ROLES[role]}")


def _numbers(column: pd.Series, title: str, missing: list[str], is_order: bool) -> Array:
    """With NaN for a missing value. Dates and ordered categories are numbers only as an order."""
    if is_order and pd.api.types.infer_dtype(column) in ("string", "date", "datetime"):
        with contextlib.suppress(ValueError):
            column = pd.to_datetime(column, format="ISO8601", utc=True)
    if column.dtype.kind in "mM" or getattr(column.dtype, "ordered", False):
        column = column.rank() if is_order else column.astype("string")
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    marks = {*MISSING, *(mark.strip().lower() for mark in missing)}
    unread = ~np.isfinite(values) & column.notna().to_numpy()
    unread[unread] = [str(cell).strip().lower() not in marks for cell in column[unread]]
    if unread.any():
        example = str(column[unread].iloc[0])[:40]
        raise InputError(f"{title} is not a finite number in {named_rows(column.index, unread)}, but {example!r}")
    return np.where(np.isin(values, pd.to_numeric(missing, errors="coerce")), np.nan, values) if missing else values


def _refuse_impossible(values: dict[str, Array], titles: dict[str, str], scale: Scale, labels: pd.Index) -> None:
    faults = {}
    for role, cells in values.items():
        if role == "order":
            faults[f"{titles[role]} is missing"] = np.isnan(cells)
        elif role in ("se", "variance"):
            faults[f"{titles[role]} is zero"] = cells == 0
            faults[f"{titles[role]} is negative"] = cells < 0
    refuse_rows(faults, labels)
    if scale == "log":
        ratios = [role for role in ("estimate", "lower", "upper") if role in values]
        remedy = (
            "Under --scale log it is a ratio. If the table holds differences or logarithms, leave that out; "
            "if a ratio was rounded to 0, give more of its digits"
        )
        refuse_rows({f"{titles[role]} is not above 0": values[role] <= 0 for role in ratios}, labels, remedy)
