import sys
from argparse import Namespace

from simstudy.checking import check_all, default_folder
from simstudy.claims import report


def main(arguments: Namespace) -> int:
    out = arguments.out or default_folder(arguments.words)
    results = check_all(
        arguments.words, arguments.quick, out, arguments.jobs, arguments.config_dir, arguments.scheduler
    )
    print(report.as_text(results))
    print(f"simstudy: wrote {out / 'claims.csv'} and {out / 'report.html'}", file=sys.stderr)
    return 0
