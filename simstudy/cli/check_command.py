import sys
from argparse import Namespace
from pathlib import Path

from simstudy.claims.check import CAVEAT, check
from simstudy.cli import split_words
from simstudy.results.text import aligned


def main(arguments: Namespace) -> int:
    out = arguments.out or Path("results", "claims")
    rows = check(
        *split_words(arguments.words),
        out,
        quick=arguments.quick,
        jobs=arguments.jobs,
        config_dir=arguments.config_dir,
        scheduler=arguments.scheduler,
        on_start=lambda claim: print(f"simstudy: checking {claim.name}, {claim.form}", file=sys.stderr),
    )
    table = [{key: row[key] for key in ("claim", "form", "verdict", "evidence")} for row in rows]
    for line, row in zip(table, rows):
        line["evidence"] = f"{row['estimator']}: " * bool(row["estimator"]) + row["evidence"]
    print(aligned(table))
    if counterexamples := [f"  {row['claim']}: {row['counterexample']}" for row in rows if row["counterexample"]]:
        print("\nCounterexamples", *counterexamples, sep="\n")
    print(f"\n{CAVEAT}")
    print(f"simstudy: wrote {out / 'claims.csv'} and {out / 'report.html'}", file=sys.stderr)
    return 0
