from argparse import ArgumentParser
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR")
    add("first", metavar="A", help="an estimator")
    add("others", nargs="*", metavar="B", help="those to compare it with (default: all the others)")
    add("--metric", default="risk", metavar="NAME", help="what to compare (default: risk)")
    add("--summary", default="mean", metavar="NAME", help="mean, median or rmse (default: mean)")
    add("--where", action="append", metavar="KEY=A,B", help="compare only in these settings")
    add("--all", action="store_true", help="cover all that is stored, not only the latest request")
    add("--csv", action="store_true", help="print every column, unrounded, as CSV")
