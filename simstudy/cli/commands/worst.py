import signal
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from simstudy.claims import worst_report
from simstudy.claims.worst import search_all
from simstudy.config.settings import parse_overrides
from simstudy.results.text import aligned, cell_text, plus_minus
from simstudy.usercode.catalogue import Catalogue


def main(arguments: Namespace) -> int:
    settings = parse_overrides(arguments.words)
    out = arguments.out or Path("results", "worst")
    try:
        results = search_all(settings, Catalogue(arguments.config_dir), out, arguments.jobs, in_memory=set())
    except KeyboardInterrupt as interrupt:  # Unlike a study, a search does not resume.
        print(f"simstudy: interrupted. Any finished rows are in {out / 'worst.csv'}", file=sys.stderr)
        return 128 + (interrupt.args[0] if interrupt.args else signal.SIGINT)
    rows = worst_report.rows(results, out, arguments.config_dir)
    print(aligned(_for_reading(rows)))
    print("\n± is the standard error at the θ that was found. A longer search (calls=N) may find a worse θ.")
    if commands := [row["command"] for row in rows if row["command"]]:
        print("\nEach risk is repeated by:", *commands, sep="\n  ")
    print(f"simstudy: wrote {out / 'worst.csv'}, and beside it each θ with its plot", file=sys.stderr)
    return 0 if len(commands) == len(rows) else 1


def _for_reading(rows: list[dict[str, Any]]) -> list[dict[str, str]]:
    """The class and its symbols, then the numbers rounded to their errors. No column is empty."""
    table = []
    for row in rows:
        line = {key: cell_text(row[key]) for key in list(row)[: list(row).index("label")]}
        line["estimator"] = row["label"]
        line["told"] = row["told"]
        line["worst risk found"] = plus_minus(row["risk"], row["risk_se"]) or "failed"
        line["minimax bound"] = "" if row["minimax_bound"] is None else f"{row['minimax_bound']:.4g}"
        line["ratio"] = plus_minus(row["ratio"], row["ratio_se"])
        table.append(line)
    used = [key for key in table[0] if any(line[key] for line in table)]
    return [{key: line[key] for key in used} for line in table]
