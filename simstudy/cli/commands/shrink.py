import sys
from argparse import Namespace
from pathlib import Path

from simstudy.data.shrink.analysis import OUTPUTS, shrink


def main(arguments: Namespace) -> int:
    out = arguments.out or Path("results", "shrink")
    options = {name: getattr(arguments, name) for name in ("order", "estimator", "sheet", "decimal")}
    table = shrink(arguments.file, arguments.estimate, arguments.se, out=out, missing=arguments.missing, **options)
    lines = [("rows", len(table)), ("estimator", table.attrs["estimator"])]
    if table.attrs["centre"] is not None:
        lines.append(("centre", f"{table.attrs['centre']:.8g}"))
    for name, value in [*lines, *(("note", note) for note in table.attrs["notes"])]:
        print(f"{name:<14}{value}")
    print(f"simstudy: wrote {', '.join(str(out / name) for name in OUTPUTS)}", file=sys.stderr)
    return 0
