import math
import sys
from argparse import Namespace
from pathlib import Path

import pandas as pd

from simstudy.data.shrink.analysis import OUTPUTS, shrink
from simstudy.data.shrink.rules import percent

_COLUMNS = ("estimate", "se", "variance", "lower", "upper", "order")
_SETTINGS = ("level", "input_level", "scale", "estimator", "sheet", "decimal", "missing", "axis_title")


def main(arguments: Namespace) -> int:
    out = arguments.out or Path("results", "shrink")
    table = shrink(arguments.file, out=out, **{name: getattr(arguments, name) for name in _COLUMNS + _SETTINGS})
    for name, value in _summary(table, arguments.level, arguments.scale):
        print(f"{name:<14}{value}")
    written = [str(out / name) for name in OUTPUTS if (out / name).exists()]
    print(f"simstudy: wrote {', '.join(written)}", file=sys.stderr)
    return 0


def _summary(table: pd.DataFrame, level: float, scale: str | None) -> list[tuple[str, str]]:
    found = table.attrs
    rows, tau = str(len(table)), f"{found['tau']:#.5g}"
    if missing := len(table) - found["rows_used"]:
        rows += f": {found['rows_used']} used, {missing} with a missing value"
    if scale == "log":
        tau += ", on the log scale"
    lines = [("rows", rows), ("estimator", found["estimator"])]
    if found["centre"] is not None:
        lines.append(("centre", _with_interval(found["centre"], found["centre_interval"], level)))
    lines.append(("pooled mean", _with_interval(found["pooled"], found["pooled_interval"], level) + ", by REML"))
    lines += [("tau", tau), ("I²", f"{found['i2']:.2%}")]
    return lines + [("note", note) for note in found["notes"]]


def _with_interval(middle: float, interval: tuple[float, float] | None, level: float) -> str:
    """With five significant digits, or as many more as a narrow interval needs."""
    if interval is None:
        return f"{middle:.8g}"
    lower, upper = interval
    digits = 5
    if 0 < upper - lower < abs(middle):
        digits = max(digits, 3 + math.ceil(math.log10(abs(middle) / (upper - lower))))
    return f"{middle:#.{digits}g} ({percent(level)} interval {lower:#.{digits}g} to {upper:#.{digits}g})"
