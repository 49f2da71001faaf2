"""The `simstudy` command. Each subcommand's module is imported only when it runs."""

import argparse
import atexit
import gc
import io
import os
import re
import signal
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import simstudy

_COMMANDS = {
    "run": "run a study and print its risks",
    "figures": "regenerate the paper's figures",
    "check": "give a computed verdict on the paper's claims, or on your own",
    "report": "write an HTML page, PDF plots and a LaTeX table for a results folder",
    "fit": "fit the method to a table of your own",
    "shrink": "shrink a table of estimates with standard errors toward their centre",
    "list": "show every signal, noise law, estimator, metric and experiment",
}


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(prog="simstudy", description=simstudy.__doc__)
    top.add_argument("--version", action="version", version=simstudy.__version__)
    group = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {name: group.add_parser(name, help=text, description=text) for name, text in _COMMANDS.items()}

    def add(names: str, *flags: str, **options: Any) -> None:
        for name in names.split():
            commands[name].add_argument(*flags, **options)

    add("run", "words", nargs="*", metavar="KEY=VALUE[,VALUE]", help="Hydra overrides; see `simstudy list`")
    add("figures", "words", nargs="*", metavar="N | KEY=VALUE", help="which figures (1 to 5 by default), and overrides")
    add("check", "words", nargs="*", metavar="CLAIM | KEY=VALUE", help="names or YAML files (default: the paper)")
    add("report", "directory", type=Path, metavar="DIR")
    add("fit shrink", "file", type=Path, metavar="FILE", help="text (perhaps gzipped), Parquet or a workbook")
    folders = {"run": "results/EXPERIMENT", "figures": "figures", "check": "results/claims", "fit": "results/fit"}
    for name, default in {**folders, "shrink": "results/shrink", "report": "the results folder"}.items():
        add(name, "--out", type=Path, metavar="DIR", help=f"where to write (default: {default})")
    add("run check", "--jobs", type=int, metavar="N", help="number of workers (default: all cores)")
    add("run check list", "--config-dir", type=Path, metavar="DIR", help="a folder of your own config groups")
    add("run check", "--scheduler", metavar="ADDRESS", help="run on this Dask scheduler")
    add("run", "--dry-run", action="store_true", help="list the cells and what is stored, and compute nothing")
    add("run", "-m", "--multirun", action="store_true", help="accepted as in Hydra; a comma list always sweeps")
    add("check", "--quick", action="store_true", help="use fewer replicates")
    add("report", "--metric", metavar="NAME", help="the metric that leads the report (default: risk)")
    add("report", "--baseline", metavar="ESTIMATOR", help="show paired ratios to this estimator")
    add("report", "--estimators", action="append", metavar="A,B", help="show only these, in this order")
    add("report", "--where", action="append", metavar="KEY=A,B", help="show only these settings")
    add(
        "report", "--labels", action="append", metavar="NAME=TEXT", help="the text to print for a name; may be repeated"
    )
    add("report", "--columns", action="append", metavar="KEY,KEY", help="the keys across the top of a table")
    add("report", "--best", metavar="RULE", help="what is bold: lowest, highest, none, or the nearest to a number")
    add("report", "--digits", metavar="N", help="significant digits of a standard error in a table")
    add("report", "--kind", metavar="KIND", help="of plot: curves, nested or zip")
    add("report", "--x", metavar="KEY", help="the horizontal axis (default: a plot along each swept key)")
    add("report", "--facet", action="append", metavar="KEY,KEY", help="the keys that divide a plot into panels")
    add(
        "report",
        "--bounds",
        action="append",
        metavar="A,B",
        help="all, none, or of rate, rate_theorem23, lower_bound, oracle_risk",
    )
    add("report", "--share", action=argparse.BooleanOptionalAction, help="whether panels share the metric's axis")
    add("report", "--coordinate", metavar="I", help="the kept coordinate of a zip plot")
    add("report", "--all", action="store_true", help="cover all that is stored, not only the latest request")
    add("fit", "--y", required=True, metavar="COLUMN", help="the response")
    add("fit", "--x", nargs="+", action="extend", metavar="COLUMN", help="predictors (default: all other columns)")
    add("fit", "--factor", nargs="+", action="extend", default=[], metavar="COLUMN", help="numbers that are labels")
    add("fit", "--weights", metavar="COLUMN", help="precision weights: a row's noise variance is σ²/weight")
    bases, rules = ["svd", "spline", "polynomial", "cosine"], ["bayes", "isotonic"]
    add("fit", "--basis", choices=bases, help="default: spline for one predictor, else svd")
    add("fit", "--degree", type=int, metavar="N", help="the number of terms of a curve; raise it for very narrow peaks")
    add("fit", "--rule", choices=rules, default="bayes", help="default: bayes; isotonic is the paper's rule")
    add("fit shrink", "--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if it is in doubt")
    add("fit shrink", "--missing", action="append", default=[], metavar="MARK", help="another mark for missing values")
    add("fit shrink", "--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    add("shrink", "--estimate", required=True, metavar="COLUMN", help="the raw estimates")
    add("shrink", "--se", required=True, metavar="COLUMN", help="their standard errors")
    add("shrink", "--order", metavar="COLUMN", help="effects are expected to lie nearer the centre as this rises")
    add("shrink", "--estimator", metavar="NAME", help="a rule from `simstudy list`, in place of the default")
    return top, commands


def _terminate(number: int, frame: Any) -> None:
    raise KeyboardInterrupt(number)


def main(argv: list[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        # Searching freshly loaded libraries for garbage, on the way in and out, took a quarter of a short run.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every terminal has λ and θ.
        sys.stdout.reconfigure(errors="replace")
    top, commands = _parsers()
    if not argv or argv[0] not in commands:
        top.parse_args(argv or ["--help"])
    # Parsed by the subcommand itself, so that options may stand between overrides.
    arguments = commands[argv[0]].parse_intermixed_args(argv[1:])

    from simstudy.cache import CACHE_FOLDER

    # Matplotlib's font list goes with the compiled kernels.
    os.environ.setdefault("MPLCONFIGDIR", str(CACHE_FOLDER / "matplotlib"))
    if re.search(r"\.(py|R|r):", " ".join(argv)):  # A worker takes as long to start as this process does.
        import_module("simstudy.components.isolation").have_one_ready()
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return _dispatch(argv[0], arguments)
    except KeyboardInterrupt as interrupt:
        print("simstudy: interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _dispatch(command: str, arguments: argparse.Namespace) -> int:
    from simstudy.checks import InputError

    try:
        return import_module(f"simstudy.cli.{command}_command").main(arguments)
    except InputError as error:
        print(f"simstudy: error: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # The reader of the table has gone, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + 13
    except (OSError, MemoryError) as error:  # A full disk, or workers that keep dying.
        print(f"simstudy: stopped: {error}. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 1


def split_words(words: list[str]) -> tuple[list[str], list[str]]:
    """Names, and KEY=VALUE overrides."""
    return [word for word in words if "=" not in word], [word for word in words if "=" in word]
