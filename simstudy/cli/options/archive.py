from argparse import ArgumentParser
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("directory", type=Path, metavar="DIR", help="the results of a study or a check")
    add("--out", type=Path, default=Path("study.zip"), metavar="FILE", help="where to write (default: study.zip)")
    add("--include", type=Path, action="append", default=[], metavar="FILE", help="pack this file too; may be repeated")
