from argparse import ArgumentParser

from simstudy.cli.options.shared import add_config_dir


def add_options(parser: ArgumentParser) -> None:
    add_config_dir(parser)
