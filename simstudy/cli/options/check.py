from argparse import ArgumentParser

from simstudy.cli.options.shared import add_config_dir, add_out, add_workers


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", metavar="CLAIM | KEY=VALUE", help="names or YAML files (default: the paper)")
    add_out(parser, "results/check-CLAIM, or results/claims for the whole paper")
    add_workers(parser)
    add_config_dir(parser)
    add("--quick", action="store_true", help="use fewer replicates")
