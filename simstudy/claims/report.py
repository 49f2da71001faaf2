"""claims.csv, report.html and the evidence plots."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simstudy.claims.findings import Finding
from simstudy.claims.statements import FOR_ANY_ESTIMATOR, Claim
from simstudy.outputs import csv_bytes, publish, require_free

Checked = Sequence[tuple[Claim, Finding]]

CAVEAT = "Simulation can support a theorem. It does not prove it."
# These forms assert nothing about the estimator in the paper's name, so they get other words and are not counted.
_ANSWERS = {
    "implication": {"supported": "follows", "contradicted": "does not follow"},
    "open": {"supported": "yes", "contradicted": "no"},
}
_TEXTS = ("evidence", "power", "sharpest_rate", "reach", "not_followed", "counterexample", "estimator")


def rows(results: Checked) -> list[dict[str, Any]]:
    table = []
    for claim, finding in results:
        constant, se = (float(f"{value:.6g}") for value in finding.constant) if finding.constant else (None, None)
        verdict = _ANSWERS.get(claim.form, {}).get(finding.verdict, finding.verdict)
        row: dict[str, Any] = {"claim": claim.name, "form": claim.form, "verdict": verdict}
        row |= {key: getattr(finding, key) for key in _TEXTS}
        row |= {"constant": constant, "constant_se": se, "worst_theta": finding.worst_theta}
        table.append(row | {"statement": claim.statement, "checked": claim.checked})
    return table


def tally(results: Checked) -> str:
    forms: dict[str, Counter[str]] = {}
    for claim, finding in results:
        forms.setdefault(claim.form, Counter())[finding.verdict] += 1
    counted = {form: found for form, found in forms.items() if form not in _ANSWERS}
    parts = [
        f"As {form}: {', '.join(f'{count} {verdict}' for verdict, count in found.most_common())}."
        for form, found in counted.items()
    ]
    if others := len(results) - sum(found.total() for found in counted.values()):
        parts.append(f"Implications and open questions, which are not counted: {others}.")
    return " ".join(parts)


def _plot_files(claim: Claim) -> list[str]:
    """The other claims have their plots in the report alone."""
    return [f"{claim.name}.png", f"{claim.name}.pdf"] * (claim.form == "stated" or claim.name in FOR_ANY_ESTIMATOR)


def require_room(out: Path, claims: Sequence[Claim]) -> None:
    require_free(
        out, ["claims.csv", "report.html", "summary.csv", *(name for each in claims for name in _plot_files(each))]
    )


def write(results: Checked, out: Path, provenance: dict[str, Any]) -> None:
    from simstudy.claims import evidence_plot as evidence
    from simstudy.reporting.pages import page
    from simstudy.reporting.plots.style import data_uri, journal_style, rendered

    table = rows(results)
    sections, files = [], {"claims.csv": csv_bytes(table)}
    with journal_style():
        for name, group in itertools.groupby(zip(results, table), key=lambda pair: pair[1]["claim"]):
            forms, own_rows = zip(*group)
            panels = [
                evidence.Panel(
                    f"{row['form'].capitalize()}: {row['verdict']}" + f"\n{row['estimator']}" * bool(row["estimator"]),
                    finding.ratio_name,
                    [(curve.name, curve.t, curve.ratio, curve.se, verdict) for curve, verdict in finding.curves],
                    finding.sides,
                )
                for (_, finding), row in zip(forms, own_rows)
            ]
            figure = evidence.draw(panels)
            files |= rendered(figure, *_plot_files(forms[0][0]))
            sections.append({"name": name, "rows": own_rows, "image": data_uri(figure)})
    content = {"title": "Verdicts", "caveat": CAVEAT, "tally": tally(results)}
    files["report.html"] = page("claims.html", sections=sections, provenance=provenance, **content)
    publish(out, "claims", files)
