"""The `simstudy` command. Each subcommand's module is imported only when it runs."""

import argparse
import atexit
import gc
import io
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import simstudy
from simstudy.notices import SimstudyWarning

_COMMANDS = {
    "run": "run a study and print its risks",
    "figures": "regenerate the paper's figures",
    "check": "give a computed verdict on the paper's claims, or on your own",
    "worst": "search a class for the θ at which an estimator does worst",
    "report": "write an HTML page, PDF plots and a LaTeX table for a results folder",
    "compare": "compare estimators in a results folder, replicate by replicate",
    "archive": "pack a results folder with its code and data, for a referee",
    "verify": "check an archive's files, and compute its numbers again",
    "fit": "fit the method to a table of your own",
    "shrink": "shrink a table of estimates with standard errors toward their centre",
    "list": "show every signal, noise law, estimator, metric and experiment",
}


def _parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    top = argparse.ArgumentParser(prog="simstudy", description=simstudy.__doc__)
    top.add_argument("--version", action="version", version=simstudy.__version__)
    group = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    commands = {}
    for name, summary in _COMMANDS.items():
        commands[name] = group.add_parser(name, help=summary, description=summary)
        import_module(f"simstudy.cli.options.{name}").add_options(commands[name])
    return top, commands


@contextmanager
def _printing_our_warnings() -> Iterator[None]:
    """On the command line our warnings are plain lines, whatever Python's filters say."""
    show_as_python_does = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if issubclass(category, SimstudyWarning):
            print(f"simstudy: {message}", file=sys.stderr)
        else:
            show_as_python_does(message, category, *place, **options)

    with warnings.catch_warnings():
        warnings.simplefilter("always", SimstudyWarning)
        warnings.showwarning = show
        yield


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

    from simstudy.cache_folder import CACHE_FOLDER

    # Matplotlib's font list goes with the compiled kernels.
    os.environ.setdefault("MPLCONFIGDIR", str(CACHE_FOLDER / "matplotlib"))
    if re.search(r"\.(py|R|r):", " ".join(argv)):  # A worker takes as long to start as this process does.
        import_module("simstudy.usercode.isolation").have_one_ready()
    previous = signal.signal(signal.SIGTERM, _terminate)
    try:
        return _dispatch(argv[0], arguments)
    except KeyboardInterrupt as interrupt:
        print("simstudy: interrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, previous)


def _dispatch(command: str, arguments: argparse.Namespace) -> int:
    from simstudy.validation import InputError

    try:
        with _printing_our_warnings():
            return import_module(f"simstudy.cli.commands.{command}").main(arguments)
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
