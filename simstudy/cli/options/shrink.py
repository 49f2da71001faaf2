from argparse import ArgumentParser

from simstudy.cli.options.shared import add_out, add_table_file


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_table_file(parser)
    add_out(parser, "results/shrink")
    add("--estimate", required=True, metavar="COLUMN", help="the raw estimates")
    add("--se", required=True, metavar="COLUMN", help="their standard errors")
    add("--order", metavar="COLUMN", help="effects are expected to lie nearer the centre as this rises")
    add("--estimator", metavar="NAME", help="a rule from `simstudy list`, in place of the default")
