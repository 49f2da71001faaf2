"""From a file, a DataFrame or vectors to estimates and standard errors on the scale on which they are shrunk."""

import contextlib
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simstudy.data.reading import read_sheet
from simstudy.data.reading.numbers import MISSING
from simstudy.data.reading.table import Use
from simstudy.data.shrink.faults import named_rows, refuse_rows
from simstudy.data.shrink.limits import Intervals, Scale, require_usable_limits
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
_VARIANCE_WORDS = {"v", "vi", "var", "vars", "variance", "variances", "varianz", "varianza", "se2", "sigma2", "squared"}
_ERROR_WORDS = {"se", "sei", "sem", "sd", "stderr", "std", "sqrt", "root"}


@dataclass(frozen=True)
class UsableRows:
    """The `usable` rows of a table, in its order. Under the log scale, `y` and `se` are those of the logarithms."""

    usable: Array
    y: Array
    se: Array
    order: Array | None
    limits: dict[float, Intervals]  # Any that were given, by their level, and on the scale of y.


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
    for role, other in (("se", "variance"), ("variance", "se")):
        if role in columns and _role_by_name(str(columns[role])) == other:
            raise InputError(
                f"by its name, the column {columns[role]} holds each row's {_ROLES[other]}, so give --{other} "
                f"{columns[role]}. If it does hold the {_ROLES[role]}, rename it"
            )


def _role_by_name(name: str) -> str | None:
    """As `vi`, `var_d` and `se^2` are variances, and `sei`, `lfcSE` and `sqrt(vi)` are standard errors."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    words = set(re.findall(r"[^\W_]+", re.sub(r"²|(?:\^|\*\*)2", " squared", spaced)))
    if "squared" in words or (words & _VARIANCE_WORDS and not words & _ERROR_WORDS):
        return "variance"
    return "se" if words & _ERROR_WORDS else None


def estimates_in(table: pd.DataFrame, columns: Columns, scale: Scale, level: float) -> UsableRows:
    """A row that lacks its estimate or its error is not usable. `level` is that of the limits, if they are given."""
    _require_distinct_columns(table, columns)
    titles = {role: f"the {_ROLES[role]} ({name})" for role, name in columns.items()}
    values = {role: _numbers(table[name], titles[role], is_order=role == "order") for role, name in columns.items()}
    needed = [role for role in columns if role != "order"]
    usable = np.logical_and.reduce([~np.isnan(values[role]) for role in needed])
    if not usable.any():
        lacks = {f"{titles[role]} is missing": np.isnan(values[role]) for role in needed}
        refuse_rows(lacks, table.index, "So no row is usable")
    labels = table.index
    if not usable.all():
        values, labels = {role: cells[usable] for role, cells in values.items()}, labels[usable]
    _refuse_impossible(values, titles, scale, labels)

    to_scale = np.log if scale == "log" else np.asarray
    y, limits = to_scale(values["estimate"]), {}
    if "lower" in values:
        given = Intervals(values["estimate"], values["lower"], values["upper"])
        require_usable_limits(given, scale, labels)
        limits[level] = Intervals(*map(to_scale, given))
        se = (limits[level].upper / 2 - limits[level].lower / 2) / critical_value(tail_of(level))
    else:
        se = values["se"] if "se" in values else np.sqrt(values["variance"])
    extremes = {  # Past these, squares overflow or rounding swallows the noise.
        "the standard error is outside 1e-50 to 1e50": (se < 1e-50) | (se > 1e50),
        f"{titles['estimate']} is over 1e12 standard errors from 0": np.abs(y) / 1e12 > se,
    }
    refuse_rows(extremes, labels)
    return UsableRows(usable, y, se, values.get("order"), limits)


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


def _numbers(column: pd.Series, title: str, is_order: bool) -> Array:
    """With NaN for a missing value. Dates and ordered categories are numbers only as an order."""
    if is_order and pd.api.types.infer_dtype(column) in ("string", "date", "datetime"):
        with contextlib.suppress(ValueError):
            column = pd.to_datetime(column, format="ISO8601", utc=True)
    if column.dtype.kind in "mM" or getattr(column.dtype, "ordered", False):
        column = column.rank() if is_order else column.astype("string")
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    unread = ~np.isfinite(values) & column.notna().to_numpy()
    unread[unread] = [str(cell).strip().lower() not in MISSING for cell in column[unread]]
    if unread.any():
        example = str(column[unread].iloc[0])[:40]
        raise InputError(f"{title} is not a finite number in {named_rows(column.index, unread)}, but {example!r}")
    return values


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
