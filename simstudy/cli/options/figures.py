from argparse import ArgumentParser

from simstudy.cli.options.shared import add_out


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", metavar="N | KEY=VALUE", help="which figures (1 to 5 by default), and overrides")
    add_out(parser, "figures")
