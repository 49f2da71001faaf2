import sys
from argparse import Namespace

from simstudy.claims import report
from simstudy.claims.checker import check_all, default_folder
from simstudy.results.text import aligned

_DETAILS = {"power": "power", "reach": "reached", "not_followed": "not followed", "counterexample": "counterexample"}


def main(arguments: Namespace) -> int:
    out = arguments.out or default_folder(arguments.words)
    results = check_all(
        arguments.words, arguments.quick, out, arguments.jobs, arguments.config_dir, arguments.scheduler
    )
    rows = report.rows(results)
    table = [{key: row[key] for key in ("claim", "form", "verdict", "evidence")} for row in rows]
    for line, row in zip(table, rows):
        line["evidence"] = f"{row['estimator']}: " * bool(row["estimator"]) + row["evidence"]
    print(aligned(table))
    for row in rows:
        if details := [f"  {title}: {row[key]}" for key, title in _DETAILS.items() if row[key]]:
            print("\n" + ", ".join(filter(None, (row["claim"], row["form"], row["estimator"]))), *details, sep="\n")
    print(f"\n{report.tally(results)}" * (len(rows) > 1) + f"\n{report.CAVEAT}")
    print(f"simstudy: wrote {out / 'claims.csv'} and {out / 'report.html'}", file=sys.stderr)
    return 0
