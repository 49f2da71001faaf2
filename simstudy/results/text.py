"""Numbers and tables as text."""

import math
from collections.abc import Iterable, Mapping, Sequence
from statistics import median_high
from typing import Any

from simstudy.results.records import Record, display_label, show, told_text
from simstudy.results.results import Results
from simstudy.results.tabulation import Row
from simstudy.theory.rates import BOUNDS

# The paper's own ordered estimators, and the rate that it sets beside each.
_PAPERS_RATES = {
    "isotonic_eb": "rate",
    "isotonic_eb_unknown_sigma": "rate",
    "cloned_eb": "rate",
    "crossfit_eb": "rate_theorem23",
}
_MOST_EXTRA_DECIMALS = 3


def rounded(value: float, se: float | None, figures: int = 2, decimals: int | None = None) -> tuple[str, str, int]:
    """The value and its standard error, both to the error's first `figures`, and a power of ten that scales them.

    With `decimals`, from `shared_decimals`, they get that many, unless they need a power or that is far too many.
    """
    size = max(abs(value), se or 0)
    if not math.isfinite(size):
        return f"{value:.4g}", "" if se is None else f"{se:.2g}", 0
    power = _power(size)
    value /= 10.0**power
    if not se:
        return _exact(value, None if power else decimals), "" if se is None else "0", power
    se /= 10.0**power
    places = _places(se, figures)
    if decimals is not None and not power and decimals <= places + _MOST_EXTRA_DECIMALS:
        places = decimals
    return f"{round(value, places) + 0:.{max(places, 0)}f}", f"{round(se, places):.{max(places, 0)}f}", power


def _power(size: float) -> int:
    return 0 if size == 0 or 1e-4 <= size < 1e6 else math.floor(math.log10(size))


def _places(se: float, figures: int) -> int:
    """The decimal place of the last of the error's first `figures`. It is negative before the point."""
    return min(figures - 1 - math.floor(math.log10(float(f"{se:.{figures}g}"))), 15)


def _exact(value: float, decimals: int | None) -> str:
    """A number with no Monte Carlo error takes its column's decimals, if they show two of its digits."""
    if decimals is not None and (value == 0 or abs(value) >= 10.0 ** (1 - decimals)):
        return f"{value:.{max(decimals, 0)}f}"
    return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}"


def shared_decimals(column: Iterable[tuple[float | None, float | None]], figures: int = 2) -> int | None:
    """The decimals for a column of values and their errors: `figures` digits of the median error, and one of any."""
    errors = []
    for value, se in column:
        if value is not None and se and math.isfinite(value + se) and not _power(max(abs(value), se)):
            errors.append(se)
    if not errors:
        return None
    return max(_places(median_high(errors), figures), _places(min(errors), 1))


def plus_minus(value: float | None, se: float | None, decimals: int | None = None) -> str:
    if value is None:
        return ""
    shown, error, power = rounded(value, se, decimals=decimals)
    text = f"{shown} ± {error}" if error else shown
    return f"({text})e{power}" if power else text


def cell_text(value: Any) -> str:
    return "" if value is None else show(value)


def aligned(rows: Sequence[Mapping[str, str]]) -> str:
    """A plain table. Nothing is cut to fit a terminal, so no digit is ever lost."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * min(width, 60) for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def summary_table(results: Results) -> list[dict[str, str]]:
    """The summary for reading: swept keys only, estimates rounded to their errors, and no empty column."""
    table = []
    for row, record in zip(results.rows, results.records):
        line = {key: cell_text(row[key]) for key in results.swept}
        line |= _risk_cells(results, record, row)
        for name in results.metrics:
            caveats = results.own_caveats(record, name) if row["caveat"] else []
            shorts = "".join(f" ({caveat.short})" for caveat in caveats)
            line[name] = plus_minus(row[name], row[f"{name}_se"]) + shorts
        table.append(line | _bound_cells(record, row))
    return _without_empty_columns(table, always="risk")


def _risk_cells(results: Results, record: Record, row: Row) -> dict[str, str]:
    caveats = results.caveats(record) if row["caveat"] else []
    return {
        "estimator": display_label(record.label, record.form),
        "told": told_text(record),
        "replicates": str(row["replicates"]),
        "failures": f"{row['failures']} (risk covers successes only)" if row["failures"] else "",
        "warnings": str(row["warnings"] or ""),
        "risk": plus_minus(row["risk"], row["risk_se"]),
        "caveat": "; ".join(caveat.short for caveat in caveats if caveat.kind not in ("failures", "controls")),
        "controls": _gain(row.get("variance_ratio")),
        "precision met": {True: "yes", False: "no", None: ""}[row.get("precision_met")],
    }


def _gain(variance_ratio: float | None) -> str:
    if variance_ratio is None:
        return ""
    if variance_ratio == 1:
        return "no gain"
    return f"variance ÷ {variance_ratio:.1f}" if variance_ratio < 10 else f"variance ÷ {variance_ratio:.0f}"


def _bound_cells(record: Record, row: Row) -> dict[str, str]:
    """A rate of the paper's stands only beside an estimator that it concerns. The other bounds concern all."""
    cells = {}
    for name in BOUNDS:
        is_rate = name.startswith("rate")
        is_shown = row[name] is not None and (not is_rate or name == papers_rate(record))
        cells[name] = f"{row[name]:.4g}" if is_shown else ""
        if is_rate:
            ratio = plus_minus(row[f"risk_over_{name}"], row[f"risk_over_{name}_se"])
            cells[f"risk/{name}"] = ratio if is_shown else ""
    return cells


def papers_rate(record: Record) -> str | None:
    return _PAPERS_RATES.get(record.estimator["estimator"])


def comparison_table(rows: list[Row], swept: list[str]) -> list[dict[str, str]]:
    table = [
        {
            **{key: cell_text(row[key]) for key in (*swept, "first", "second", "replicates")},
            "difference": plus_minus(row["difference"], row["difference_se"]),
            "ratio": plus_minus(row["ratio"], row["ratio_se"]),
            "p_value": _probability(row["p_value"]),
            "p_holm": _probability(row["p_holm"]),
            "caveat": cell_text(row["caveat"]),
        }
        for row in rows
    ]
    return _without_empty_columns(table, always="difference")


def _probability(value: float | None) -> str:
    if value is None:
        return ""
    return "< 0.0001" if value < 1e-4 else f"{value:.4f}"  # Further out, the t distribution is not to be believed.


def _without_empty_columns(table: list[dict[str, str]], always: str) -> list[dict[str, str]]:
    used = [key for key in table[0] if key == always or any(line[key] for line in table)]
    return [{key: line[key] for key in used} for line in table]
