import sys
from argparse import Namespace

from simstudy.cli.commands.report import read_where
from simstudy.outputs import csv_bytes
from simstudy.reporting.names import split_names
from simstudy.results.text import aligned, comparison_table
from simstudy.study import compared, load, results_of


def main(arguments: Namespace) -> int:
    results = results_of(load(arguments.directory, everything=arguments.all))
    others, where = split_names(",".join(arguments.others)), read_where(arguments.where)
    rows = compared(results, arguments.first, others, arguments.metric, arguments.summary, where)
    if arguments.csv:
        print(csv_bytes(rows).decode(), end="")
        return 0
    print(aligned(comparison_table(rows, results.swept)))
    tests = sum(row["p_value"] is not None for row in rows)
    print(
        f"simstudy: {arguments.metric} ({arguments.summary}): first − second and first/second, ± one paired standard "
        f"error. p_holm is adjusted for {tests:,} test(s)",
        file=sys.stderr,
    )
    return 0
