from argparse import Namespace

from simstudy.engine.loading import load_study
from simstudy.plots.report import write_report


def main(arguments: Namespace) -> int:
    print(write_report(load_study(arguments.directory, arguments.all), arguments.out or arguments.directory))
    return 0
