from argparse import ArgumentParser, BooleanOptionalAction
from pathlib import Path

from simstudy.cli.options.shared import add_out


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR")
    add_out(parser, "the results folder")
    add("--metric", action="append", metavar="A,B", help="the metrics of the leading table (default: risk)")
    add("--summary", metavar="NAME", help="mean, median or rmse, or one for each metric (default: mean)")
    add("--baseline", metavar="ESTIMATOR", help="show paired ratios to this estimator, or to the best")
    add("--estimators", action="append", metavar="A,B", help="show only these, in this order")
    add("--where", action="append", metavar="KEY=A,B", help="show only these settings")
    add("--labels", action="append", metavar="NAME=TEXT", help="the text to print for a name; may be repeated")
    add("--columns", action="append", metavar="KEY,KEY", help="the keys across the top of a table")
    add("--best", metavar="RULE", help="what is bold: lowest, highest, none, or the nearest to a number")
    add("--digits", metavar="N", help="significant digits of a standard error in a table")
    add("--kind", metavar="KIND", help="of plot: curves, box, nested or zip")
    add("--x", metavar="KEY", help="the horizontal axis (default: a plot along each swept key)")
    add("--facet", action="append", metavar="KEY,KEY", help="the keys that divide a plot into panels")
    add(
        "--bounds",
        action="append",
        metavar="A,B",
        help="all, none, or of rate, rate_theorem23, lower_bound, minimax_bound, oracle_risk",
    )
    add("--share", action=BooleanOptionalAction, help="whether panels share the metric's axis")
    add("--coordinate", metavar="I", help="the kept coordinate of a zip plot")
    add("--all", action="store_true", help="cover all that is stored, not only the latest request")
