from argparse import ArgumentParser

from simstudy.cli.options.shared import add_out, add_table_file


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_table_file(parser)
    add_out(parser, "results/fit")
    add("--y", required=True, metavar="COLUMN", help="the response")
    predictors = "predictors (default: the other columns, except names, remarks and any that counts 1, 2, 3, …)"
    add("--x", nargs="+", action="extend", metavar="COLUMN", help=predictors)
    add("--factor", nargs="+", action="extend", default=[], metavar="COLUMN", help="numbers that are labels")
    add("--weights", metavar="COLUMN", help="precision weights: a row's noise variance is σ²/weight")
    bases, rules = ["svd", "spline", "polynomial", "cosine"], ["bayes", "isotonic"]
    add("--basis", choices=bases, help="default: spline for one predictor, else svd")
    add("--degree", type=int, metavar="N", help="the number of terms of a curve; raise it for very narrow peaks")
    add("--rule", choices=rules, default="bayes", help="default: bayes; isotonic is the paper's rule")
