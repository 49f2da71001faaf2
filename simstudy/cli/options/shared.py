"""Options that several commands have."""

from argparse import ArgumentParser
from pathlib import Path


def add_out(parser: ArgumentParser, default: str) -> None:
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"where to write (default: {default})")


def add_config_dir(parser: ArgumentParser) -> None:
    parser.add_argument("--config-dir", type=Path, metavar="DIR", help="a folder of your own config groups")


def add_workers(parser: ArgumentParser) -> None:
    parser.add_argument("--jobs", type=int, metavar="N", help="number of workers (default: all cores)")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")


def add_table_file(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="text (perhaps gzipped), Parquet or a workbook")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if it is in doubt")
    add("--missing", action="append", default=[], metavar="MARK", help="another mark for missing values")
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
