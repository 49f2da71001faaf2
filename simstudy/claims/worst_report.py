"""What `simstudy worst` writes: worst.csv, and for each of its rows a signal file, a table and a plot."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from simstudy.claims.worst_plan import WorstCase
from simstudy.notices import SimstudyWarning
from simstudy.outputs import csv_bytes, publish, require_free
from simstudy.results.records import as_overrides, show
from simstudy.results.text import plus_minus
from simstudy.validation import Array

_SUFFIXES = ("yaml", "csv", "png", "pdf")


class BudgetWarning(SimstudyWarning):
    """The clock ended a search before its work was done."""


class Coordinates(NamedTuple):
    """θ, and the mean squared error of each coordinate with its standard error."""

    theta: Array
    risk: Array
    risk_se: Array


class WorstResult(NamedTuple):
    """`cell` is the study that measured the winner. If the estimator failed, only `caveat` is filled in."""

    case: WorstCase
    bound: float | None
    repeatable: bool  # Whether a command can name the estimator.
    cell: dict[str, Any] | None = None
    risk: float | None = None
    risk_se: float | None = None
    calls: int | None = None
    told: str = ""
    caveat: str = ""
    coordinates: Coordinates | None = None


def rows(results: Sequence[WorstResult], out: Path | None, config_dir: Path | None) -> list[dict[str, Any]]:
    symbols = sorted({name: None for result in results for name in result.case.point}, key=lambda name: name == "lam")
    table = []
    for number, result in enumerate(results, 1):
        file = out / f"theta{number}.yaml" if out is not None and result.cell else None
        table.append(
            {
                "class": result.case.class_name,
                **{name: result.case.point.get(name) for name in symbols},
                "label": result.case.label,
                "told": result.told,
                "risk": result.risk,
                "risk_se": result.risk_se,
                "minimax_bound": result.bound,
                "ratio": _over(result.risk, result.bound),
                "ratio_se": _over(result.risk_se, result.bound),
                "replicates": result.cell and result.cell["replicates"],
                "calls": result.calls,
                "caveat": result.caveat,
                "theta_file": file and file.name,
                "command": _command(result, file, config_dir),
            }
        )
    return table


def _over(value: float | None, bound: float | None) -> float | None:
    return value / bound if value is not None and bound else None


def _command(result: WorstResult, file: Path | None, config_dir: Path | None) -> str:
    """The command that gives the same risk, from the folder in which the search was run."""
    if result.cell is None or file is None or not result.repeatable:
        return ""
    others = {key: value for key, value in result.cell.items() if key.partition(".")[0] != "signal"}
    words = ["simstudy", "run", *as_overrides({"signal": file.as_posix(), **others})]
    if config_dir is not None:
        words += ["--config-dir", str(config_dir)]
    return shlex.join(words)


def _signal_file(cell: dict[str, Any]) -> bytes:
    keys = {key.removeprefix("signal."): value for key, value in cell.items() if key.startswith("signal.")}
    lines = [f"_target_: {cell['signal']}", *(f"{key}: {show(keys[key])}" for key in sorted(keys))]
    return "\n".join([*lines, ""]).encode()


def require_room(out: Path, count: int) -> None:
    if out.exists() and not out.is_dir():
        require_free(out.parent, [out.name])
    require_free(out, ["worst.csv", *(f"theta{row}.{suffix}" for row in range(1, count + 1) for suffix in _SUFFIXES)])


def write(results: Sequence[WorstResult], out: Path, config_dir: Path | None, source: str) -> None:
    """Files of a search with another `source` are set aside, and not replaced."""
    from simstudy.claims.worst_plot import draw
    from simstudy.reporting.plots.style import journal_style, rendered

    files = {"worst.csv": csv_bytes(rows(results, out, config_dir))}
    for number, result in enumerate(results, 1):
        if result.cell is None or result.coordinates is None:
            continue
        name, columns = f"theta{number}", [column.tolist() for column in result.coordinates]
        files[f"{name}.yaml"] = _signal_file(result.cell)
        files[f"{name}.csv"] = csv_bytes(
            [{"i": i, **dict(zip(Coordinates._fields, values))} for i, values in enumerate(zip(*columns), 1)]
        )
        with journal_style():
            figure = draw(result.case, *result.coordinates, _caption(result))
            files |= rendered(figure, f"{name}.png", f"{name}.pdf")
    publish(out, "worst", files, source)


def _caption(result: WorstResult) -> str:
    caption = f"risk {plus_minus(result.risk, result.risk_se)}"
    if (ratio := _over(result.risk, result.bound)) is not None:
        caption += f", which is {ratio:.3g} times the minimax bound"
    return caption
