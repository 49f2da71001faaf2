"""What a run says of its results: what was skipped, failed or warned, and what cannot be trusted."""

from collections.abc import Iterator
from typing import NamedTuple

from simstudy import notices
from simstudy.results.results import Results
from simstudy.results.tabulation import Row, wording

_MOST_WARNINGS = 10
_CLASSES = {"unrepeatable": notices.RepeatabilityWarning, "unusable_se": notices.StandardErrorWarning}


class Alert(NamedTuple):
    text: str
    category: type[notices.SimstudyWarning]


def warn_about(results: Results) -> None:
    for alert in alerts(results):
        notices.warn(*alert)


def alerts(results: Results) -> list[Alert]:
    return [*_skipped(results), *dict.fromkeys(_doubted(results)), *_warned(results), *_failed(results)]


def _skipped(results: Results) -> Iterator[Alert]:
    for skip in results.request.skipped:
        text = f"{skip['label']} is skipped in {skip['cells']} cell(s): it {skip['reason']}"
        yield Alert(text, notices.SkippedWarning)
    if results.unfinished or results.failure_rows:
        return
    for name in results.metrics:
        if all(row[name] is None for row in results.rows):
            yield Alert(f"the metric {name} is empty: it applies to no estimator in any cell", notices.SkippedWarning)


def _doubted(results: Results) -> Iterator[Alert]:
    for record in results.records:
        for caveat in results.caveats(record):
            if caveat.kind in _CLASSES:
                yield Alert(f"{record.label}: {caveat.text}", _CLASSES[caveat.kind])


def _culprit(row: Row) -> str:
    return row["label"] if row["metric"] == "loss" else f"{row['metric']} on {row['label']}"


def warning_sentences(results: Results) -> list[str]:
    """Each warning of users' code once, with who gave it and how often."""
    by_wording: dict[str, list[Row]] = {}
    for row in results.warning_rows:
        by_wording.setdefault(wording(row["warning"]), []).append(row)
    sentences = []
    for rows in by_wording.values():
        culprits = list(dict.fromkeys(map(_culprit, rows)))
        who = ", ".join(culprits) if len(culprits) <= 3 else f"{culprits[0]} and {len(culprits) - 1} others"
        count = sum(row["warnings"] for row in rows)
        sentences.append(f"{who} warned in {count:,} replicate(s): {rows[0]['warning']}")
    return sentences


def _warned(results: Results) -> Iterator[Alert]:
    sentences = warning_sentences(results)
    for sentence in sentences[:_MOST_WARNINGS]:
        yield Alert(sentence, notices.UserCodeWarning)
    if len(sentences) > _MOST_WARNINGS:
        text = f"{len(sentences) - _MOST_WARNINGS:,} more warnings are in study.warnings and in the report"
        yield Alert(text, notices.UserCodeWarning)


def _failed(results: Results) -> Iterator[Alert]:
    by_culprit: dict[str, list[Row]] = {}
    for row in results.failure_rows:
        by_culprit.setdefault(_culprit(row), []).append(row)
    for culprit, rows in by_culprit.items():
        first = rows[0]
        what = "risk" if first["metric"] == "loss" else "mean"
        text = (
            f"{culprit} failed in {sum(row['failures'] for row in rows)} replicate(s) of {len(rows)} cell(s), "
            f"so its {what} covers only the successes.\n"
            f"  First failure, in replicate {first['first_replicate']}: {first['error']}\n"
            f"  Rebuild its y, theta, noise_var and rng in Python with\n    {first['rebuild']}"
        )
        yield Alert(text, notices.FailedReplicatesWarning)
