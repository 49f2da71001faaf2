from argparse import ArgumentParser

from simstudy.cli.options.shared import add_config_dir, add_out


def add_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "Example: simstudy worst estimator=isotonic_eb,mine.py:rule class=ordered_sparse p=128 s=16 R=100 lam=1. "
        "The effort is set by budget=SECONDS (60 for each search), calls=N and replicates=N."
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="KEY=VALUE", help="the estimator, the class and its symbols; commas sweep")
    add_out(parser, "results/worst")
    add("--jobs", type=int, metavar="N", help="number of searches that run at once (default: one for each core)")
    add_config_dir(parser)
