"""`simstudy shrink`: from a table of estimates with standard errors to shrunk ones with intervals."""

import io
import math
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from simstudy import notices, outputs
from simstudy.data.reading import write_table
from simstudy.data.shrink import inputs, names
from simstudy.data.shrink.faults import named_rows
from simstudy.data.shrink.inputs import Columns
from simstudy.data.shrink.limits import Scale
from simstudy.data.shrink.picture import Picture
from simstudy.data.shrink.pooled import Pooled, pool
from simstudy.data.shrink.rules import Centre, ShrunkRows, apply_rule, percent, pooled_centre
from simstudy.estimators.effects_posterior import RowSummaries
from simstudy.estimators.marginals import Level
from simstudy.validation import Array, InputError, checked

OUTPUTS = _TABLE, _PNG, _PDF = ("shrunk.csv", "shrunk.png", "shrunk.pdf")
_WHY_CENTRES_DIFFER = {
    "ordered": "the centre leans on the rows late in the order, whose effects lie nearest to it",
    "sparse": "the centre follows the bulk of the rows and discounts those far from it, which the pooled mean counts",
    "tied to noise": "the effects seem to vary more in noisy rows, so the centre gives the precise rows more weight",
}


def shrink(
    data: Any,
    estimate: Any = None,
    se: Any = None,
    *,
    variance: Any = None,
    lower: Any = None,
    upper: Any = None,
    level: float = 0.95,
    input_level: float | None = None,
    scale: Scale | None = None,
    order: Any = None,
    estimator: str | None = None,
    out: str | PathLike[str] | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    axis_title: str | None = None,
) -> pd.DataFrame:
    """Shrink independent estimates toward a fitted centre, as `shrink(table, "effect", "se")` or `shrink(y, se)`.

    Parameters
    ----------
    data : DataFrame, path of a file, or array of shape (p,)
        A table, or the estimates themselves. In the second case, give arrays in place of the names of columns.
    estimate : column
        The raw estimates.
    se, variance, lower, upper : column
        The estimates' standard errors, or their variances, or their confidence limits.
    level : float
        That of every interval, given or returned.
    input_level : float, optional
        That of `lower` and `upper`, if it is not `level`.
    scale : {"linear", "log"}, optional
        Under "log", the estimates and limits are ratios, and `se` or `variance` is that of their logarithms.
        The default is linear, but a column with a name such as OR needs the scale to be given.
    order : column, optional
        Effects are expected to lie nearer the centre as it rises.
    estimator : str, optional
        "normal" for the textbook random-effects model, or the name of a rule in `simstudy.estimators`.
    out : path, optional
        A folder for shrunk.csv and the plot. Without it nothing is written.
    sheet, decimal : str, optional
        How to read a file, as the command's options.
    missing : str, number, or list of them
        Further marks of a missing value.
    axis_title : str, optional
        That of the plot. The default is the name of the estimates' column.

    Returns
    -------
    DataFrame
        The table, with the posterior `mean` and `sd`, the equal-tailed interval from `lower` to `upper`, and `lfsr`,
        the probability that the sign is wrong. These are NaN in a row that lacks its estimate or its error. Under
        "log", `mean`, `lower` and `upper` are ratios. Its `attrs` has `estimator`, `centre`, `centre_interval`,
        `pooled`, `pooled_interval`, `tau`, `i2`, `rows_used` and `notes`.

    Examples
    --------
    >>> table = shrink([0.5, 0.8, 1.0], lower=[0.25, 0.64, 0.5], upper=[1.0, 1.0, 2.0], scale="log")
    >>> round(table.attrs["pooled"], 2)
    0.78
    """
    level, scale = checked("level", level, Level), checked("scale", scale, Scale | None)
    if isinstance(missing, str) or not isinstance(missing, Iterable):
        missing = [missing]
    marks = list(map(str, missing))
    if out is not None:
        _require_free(Path(out), data)
    roles = {"estimate": estimate, "se": se, "variance": variance, "lower": lower, "upper": upper, "order": order}
    table, columns, notes = _read(data, roles, sheet=sheet, decimal=decimal, missing=marks)
    input_level = _level_of_limits(columns, input_level, level)
    given = inputs.estimates_in(table, columns, scale, input_level, marks)
    scale = scale or "linear"
    if not given.usable.all():
        rows = named_rows(table.index, ~given.usable)
        notices.warn(f"an estimate or its error is missing in {rows}, whose results are empty", notices.DataWarning)

    pooled = pool(given.y, given.se**2)
    fit = apply_rule(estimator, given, pooled, level)
    result = table.rename(columns=lambda name: _free_name(name, table.columns))
    for name, values in _result_columns(fit.rows, given.usable, scale).items():
        result[name] = values.set_axis(table.index)
    notes += _notes_on_input(columns, scale, input_level) + given.notes + fit.notes
    notes += _notes_on_centres(fit, pooled, level, scale)
    result.attrs = _attributes(fit, pooled, level, scale) | {"notes": notes}
    if out is not None:
        renamed = {role: _free_name(name, table.columns) for role, name in columns.items()}
        _write(Path(out), result, given.usable, Picture.of(given, fit, pooled, level, scale, renamed, axis_title))
    # A file's rows have had their numbers in the file, which would misalign the result with the user's own frame.
    return result.reset_index(drop=True) if isinstance(data, str | PathLike) else result


def _level_of_limits(columns: Columns, input_level: float | None, level: float) -> float:
    if input_level is not None:
        return checked("input_level", input_level, Level)
    if "lower" in columns:
        names.require_fitting_level(columns["lower"], columns["upper"], level)
    return level


def _require_free(out: Path, data: Any) -> None:
    if isinstance(data, str | PathLike) and Path(data).resolve() in [(out / name).resolve() for name in OUTPUTS]:
        raise InputError(f"the results would overwrite {data}; choose another --out")
    outputs.require_free(out, OUTPUTS)


def _read(data: Any, roles: dict[str, Any], **reading: Any) -> tuple[pd.DataFrame, Columns, list[str]]:
    """The table, the column of each role that was given, and notes."""
    roles = {role: value for role, value in roles.items() if value is not None}
    if not isinstance(data, str | PathLike | pd.DataFrame):
        if "estimate" in roles:  # In shrink(y, se), the second argument is the standard errors.
            if "se" in roles:
                raise InputError("give the estimates and their standard errors, as shrink(estimates, se)")
            roles = {"se": roles.pop("estimate"), **roles}
        inputs.way_of_giving_errors(roles)
        return *inputs.from_vectors({"estimate": data, **roles}), []
    inputs.require_names(roles)
    inputs.way_of_giving_errors(roles)
    if isinstance(data, pd.DataFrame):
        return data, roles, []
    read = inputs.from_file(Path(data), roles, **reading)
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the text that is now numbers.
    return read


def _as_given(values: Any, scale: Scale) -> Any:
    """Back from the scale on which the estimates are shrunk."""
    with np.errstate(over="ignore"):
        return np.exp(values) if scale == "log" else np.asarray(values)


def _result_columns(rows: RowSummaries, usable: Array, scale: Scale) -> pd.DataFrame:
    """One row for each of the table's, by position."""
    ratios = {name: _as_given(getattr(rows, name), scale) for name in ("mean", "lower", "upper")}
    columns = pd.DataFrame(rows._asdict() | ratios, copy=False)
    return columns if usable.all() else columns.set_axis(np.flatnonzero(usable)).reindex(range(len(usable)))


def _attributes(fit: ShrunkRows, pooled: Pooled, level: float, scale: Scale) -> dict[str, Any]:
    attributes: dict[str, Any] = {"estimator": fit.estimator, "rows_used": len(fit.rows.mean)}
    for name, centre in (("centre", fit.centre), ("pooled", pooled_centre(pooled, level))):
        middle, *limits = _as_given(centre or Centre(math.nan), scale).tolist()
        attributes[name] = None if math.isnan(middle) else middle
        attributes[f"{name}_interval"] = None if math.isnan(limits[0]) else tuple(limits)
    return attributes | {"tau": math.sqrt(pooled.tau2), "i2": pooled.i2}


def _notes_on_input(columns: Columns, scale: Scale, input_level: float) -> list[str]:
    """What the table itself cannot tell."""
    if "lower" in columns:
        return [f"{columns['lower']} and {columns['upper']} are taken as {percent(input_level)} normal limits"]
    if scale == "log" and "se" in columns:
        return [f"{columns['se']} is taken as the standard error of the log ratio, and not of the ratio"]
    if scale == "log":
        return [f"{columns['variance']} is taken as the variance of the log ratio, and not of the ratio"]
    return []


def _notes_on_centres(fit: ShrunkRows, pooled: Pooled, level: float, scale: Scale) -> list[str]:
    """A sentence if the centre and the pooled mean tell different stories, or none."""
    if len(fit.rows.mean) == 1:
        return ["one row cannot be pooled: it says nothing of how effects vary, so ignore the centre, tau and I²"]
    if fit.centre is None:
        return [f"{fit.estimator} does not shrink toward the pooled mean, and reports no centre of its own"]
    centre, textbook = fit.centre, pooled_centre(pooled, level)
    if abs(centre.middle - pooled.mean) > pooled.se or centre.excludes(pooled.mean):
        side = "above" if centre.middle > pooled.mean else "below"
        return [f"the centre lies well {side} the pooled mean, because {_why_centres_differ(fit)}"]
    if fit.features and centre.excludes(0) != textbook.excludes(0):
        no_effect = _as_given(0, scale)
        return [f"only one of the two intervals holds {no_effect:g}, because {_why_centres_differ(fit)}"]
    return []


def _why_centres_differ(fit: ShrunkRows) -> str:
    if not fit.features:
        return f"{fit.estimator} weighs the rows by its own estimate of τ"
    for feature, why in _WHY_CENTRES_DIFFER.items():
        if fit.features.get(feature, 0) > 0.5:
            return why
    return "the centre averages over all plausible spreads and shapes of the effects, and the pooled mean takes one"


def _free_name(name: Any, taken: pd.Index) -> Any:
    """A column of the user's that is called like one of ours becomes, say, mean_input."""
    if name in RowSummaries._fields:
        while name in taken:
            name += "_input"
    return name


def _write(out: Path, result: pd.DataFrame, usable: Array, picture: Picture) -> None:
    is_labelled = result.index.dtype.kind not in "iu" or result.index.name is not None
    full = result.reset_index(allow_duplicates=True) if is_labelled else result
    table = _csv(full)
    pa.default_memory_pool().release_unused()

    from simstudy.data.shrink import plot  # Only now, so that Matplotlib's memory does not add to the peak.
    from simstudy.reporting.plots import style

    with style.journal_style():
        if usable.sum() <= plot.MOST_IN_FOREST:
            described = full.iloc[usable, : -len(RowSummaries._fields)]
            plots = style.rendered(plot.forest(picture, described), _PNG, _PDF)
        else:
            plots = style.rendered(plot.ranked(picture), _PNG)
    outputs.publish(out, "shrink", {_TABLE: table, **plots})


def _csv(table: pd.DataFrame) -> bytes:
    def cells(column: pd.Series) -> Any:
        is_text = column.dtype.kind not in "fiub"
        return pa.table({"": column.astype("string")})[0].cast(pa.string()) if is_text else column

    text = io.BytesIO()
    write_table(text, [(str(name), cells(column)) for name, column in table.items()])
    return text.getvalue()
