import sys
from argparse import Namespace
from pathlib import Path

from simstudy.fitting.analysis import Fit, select
from simstudy.fitting.sheets import read_sheet


def main(arguments: Namespace) -> int:
    sheet = read_sheet(arguments.file, arguments.y, arguments.sheet, arguments.decimal)
    data = select(sheet, arguments.y, arguments.x, arguments.decimal)
    fit = Fit.of(data, arguments.basis)
    written = fit.write(arguments.out or Path("results", "fit"))
    for name, value in fit.summary().items():
        print(f"{name:<14}{value}")
    for notice in data.notices:
        print(f"{'note':<14}{notice}")
    print(f"simstudy: wrote {', '.join(map(str, written))}", file=sys.stderr)
    return 0
