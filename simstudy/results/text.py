"""Numbers and tables as text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from simstudy.results.records import display_label, show
from simstudy.results.results import Results
from simstudy.theory.rates import BOUNDS


def rounded(value: float, se: float | None, figures: int = 2) -> tuple[str, str, int]:
    """The value and its standard error, both to the error's first `figures`, and a power of ten that scales them."""
    size = max(abs(value), se or 0)
    if not math.isfinite(size):
        return f"{value:.4g}", "" if se is None else f"{se:.2g}", 0
    power = 0 if size == 0 or 1e-4 <= size < 1e6 else math.floor(math.log10(size))
    value /= 10.0**power
    if not se:
        return f"{value:.4g}" if abs(value) < 1e4 else f"{value:.0f}", "" if se is None else "0", power
    se /= 10.0**power
    digits = min(figures - 1 - math.floor(math.log10(float(f"{se:.{figures}g}"))), 15)
    return f"{round(value, digits) + 0:.{max(digits, 0)}f}", f"{round(se, digits):.{max(digits, 0)}f}", power


def plus_minus(value: float | None, se: float | None) -> str:
    if value is None:
        return ""
    shown, error, power = rounded(value, se)
    text = f"{shown} ± {error}" if error else shown
    return f"({text})e{power}" if power else text


def cell_text(value: Any) -> str:
    return "" if value is None else show(value)


def aligned(rows: Sequence[Mapping[str, str]]) -> str:
    """A plain table. Nothing is cut to fit a terminal, so no digit is ever lost."""
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    lines.insert(1, ["-" * min(width, 60) for width in widths])
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def summary_table(study: Results) -> list[dict[str, str]]:
    """The summary for reading: swept keys only, estimates rounded to their errors, and no empty column."""
    table = []
    for row, record in zip(study.rows, study.records):
        line = {key: cell_text(row[key]) for key in study.swept}
        line["estimator"] = display_label(row["label"], row["form"])
        line["replicates"] = str(row["replicates"])
        line["failures"] = f"{row['failures']} (risk covers successes only)" if row["failures"] else ""
        line["risk"] = plus_minus(row["risk"], row["risk_se"])
        shown = (
            [each for each in study.caveats(record) if each.kind not in ("failures", "controls")]
            if row["caveat"]
            else []
        )
        line["caveat"] = "; ".join(each.short for each in shown)
        ratio = row.get("variance_ratio")
        line["controls"] = (
            "" if ratio is None else "no gain" if ratio == 1 else f"variance ÷ {ratio:.{int(ratio < 10)}f}"
        )
        line["precision met"] = {True: "yes", False: "no", None: ""}[row.get("precision_met")]
        for name in study.metrics:
            own = [
                each
                for each in study.caveats(record, name)
                if row["caveat"] and f"{name}: {each.text}" in row["caveat"]
            ]
            line[name] = plus_minus(row[name], row[f"{name}_se"]) + "".join(f" ({each.short})" for each in own)
        for name in BOUNDS:
            line[name] = "" if row[name] is None else f"{row[name]:.4g}"
            if name == "rate":
                line["risk/rate"] = plus_minus(row["risk_over_rate"], row["risk_over_rate_se"])
        table.append(line)
    used = [key for key in table[0] if key == "risk" or any(line[key] for line in table)]
    return [{key: line[key] for key in used} for line in table]


def notices(study: Results) -> list[str]:
    """What was skipped, failed or cannot be trusted."""
    lines = [
        f"{skip['label']} is skipped in {skip['cells']} cell(s): it {skip['reason']}" for skip in study.request.skipped
    ]
    for name in study.metrics:
        if all(row[name] is None for row in study.rows) and not (study.unfinished or study.failure_rows):
            lines.append(f"the metric {name} is empty: no estimator or model here gives all that it asks for")
    lines += dict.fromkeys(
        f"{record.label}: {each.text}"
        for row, record in zip(study.rows, study.records)
        for each in (study.caveats(record) if row["caveat"] else [])
        if each.kind in ("unrepeatable", "unusable_se")
    )
    described = set()
    for failure in study.failure_rows:
        if (subject := (failure["label"], failure["metric"])) not in described:
            described.add(subject)
            same = [each for each in study.failure_rows if (each["label"], each["metric"]) == subject]
            who, what = (
                (failure["label"], "risk") if subject[1] == "loss" else (f"{subject[1]} on {subject[0]}", "mean")
            )
            lines.append(
                f"{who} failed in {sum(each['failures'] for each in same)} replicate(s) of {len(same)} cell(s), "
                f"so its {what} covers only the successes.\n"
                f"  First failure, in replicate {failure['first_replicate']}: {failure['error']}\n"
                f"  Rebuild its y, theta, noise_var and rng in Python with\n    {failure['rebuild']}"
            )
    return lines
