from argparse import ArgumentParser

from simstudy.cli.options.shared import add_config_dir, add_out, add_workers


def add_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("words", nargs="*", metavar="KEY=VALUE[,VALUE]", help="Hydra overrides; see `simstudy list`")
    add_out(parser, "results/EXPERIMENT")
    add_workers(parser)
    add_config_dir(parser)
    add("--dry-run", action="store_true", help="list the cells and what is stored, and compute nothing")
    add("--cfg", choices=["job"], help="print the composed config as YAML, and run nothing")
    add("-m", "--multirun", action="store_true", help="accepted as in Hydra; a comma list always sweeps")
