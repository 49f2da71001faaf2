from argparse import Namespace

from simstudy.plots.report import write_report
from simstudy.results.loading import load_results
from simstudy.study import Study


def main(arguments: Namespace) -> int:
    print(write_report(Study(*load_results(arguments.directory, arguments.all)), arguments.out or arguments.directory))
    return 0
