from argparse import ArgumentParser
from pathlib import Path


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("archive", type=Path, metavar="FILE", help="a zip file from `simstudy archive`")
    add("--run-code", action="store_true", help="run the archive's own code too, with your rights")
    add("--all", action="store_true", help="compute every replicate again, and not a sample")
    add("--jobs", type=int, metavar="N", help="number of workers (default: all cores)")
