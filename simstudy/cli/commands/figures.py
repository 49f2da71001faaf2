from argparse import Namespace
from pathlib import Path

from simstudy.cli import split_words
from simstudy.config.settings import parse_overrides
from simstudy.paper.figures import write_figures


def main(arguments: Namespace) -> int:
    names, overrides = split_words(arguments.words)
    for path in write_figures(names, parse_overrides(overrides), arguments.out or Path("figures")):
        print(f"{path} (and .pdf, .csv)")
    return 0
