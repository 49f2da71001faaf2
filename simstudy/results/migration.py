"""A folder of format 1 has no ledger of the files that simstudy wrote in it."""

import csv
import io
from pathlib import Path

from simstudy.notices import OutputWarning, warn
from simstudy.outputs import LEDGER, adopt, csv_bytes, make_folder
from simstudy.results.loading import load_results
from simstudy.results.results import Results
from simstudy.results.store import request_files

_OLD_REPORT = "report-0.1.0"


def _table(content: bytes) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(content.decode(errors="replace"), newline="")))


def migrate(directory: Path) -> None:
    """Its summary is ours if it says what the values say. Its report may have been edited, so it is moved aside."""
    requests = request_files(directory)
    if (directory / LEDGER).exists() or not requests or b'"format_version": 1,' not in requests[-1].read_bytes()[:30]:
        return
    summary = directory / "summary.csv"
    ours = {summary.name: summary.read_bytes()} if summary.is_file() and _is_unedited(summary) else {}
    _move_report_aside(directory)
    adopt(directory, "summary", ours)


def _is_unedited(summary: Path) -> bool:
    found = _table(summary.read_bytes())
    expected = _table(csv_bytes(Results(*load_results(summary.parent)).rows))
    ignored = {"precision_met"}  # Its rule has become stricter.
    return len(found) == len(expected) and all(
        "series" in old and all(new.get(key) == old[key] for key in old.keys() - ignored)
        for old, new in zip(found, expected)
    )


def _move_report_aside(directory: Path) -> None:
    page = directory / "report.html"
    if not (page.is_file() and b"Risk study: " in page.read_bytes()):
        return
    aside = make_folder(directory / _OLD_REPORT)
    for path in [page, *directory.glob("table.tex"), *directory.glob("risk_vs_*.p[dn][fg]")]:
        if not (aside / path.name).exists():
            path.rename(aside / path.name)
    warn(f"moved the report of version 0.1.0 to {aside}", OutputWarning)
