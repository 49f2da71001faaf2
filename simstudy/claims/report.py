"""The verdicts as text, as claims.csv and as report.html, with the evidence plots."""

import itertools
import textwrap
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from simstudy.claims import wording
from simstudy.claims.checker import Checked
from simstudy.claims.statements import Claim
from simstudy.outputs import csv_bytes, publish, require_free
from simstudy.results.text import aligned

CAVEAT = "Simulation can support a theorem. It does not prove it."
# These forms assert nothing about the estimator in an author's name, so they get other words and are not counted.
_ANSWERS = {
    "implication": {"supported": "follows", "contradicted": "does not follow"},
    "open": {"supported": "yes", "contradicted": "no"},
}
_FORMS = {"implication": "as an implication", "open": "as an open question"}
_TEXTS = ("evidence", "power", "sharpest_rate", "reach", "not_followed", "counterexample")
_LINE = 110


def verdict(checked: Checked) -> str:
    return _ANSWERS.get(checked.claim.form, {}).get(checked.finding.verdict, checked.finding.verdict)


def row(checked: Checked) -> dict[str, Any]:
    """One row of claims.csv."""
    claim, finding, estimator, bound = checked
    constant, se = (float(f"{value:.6g}") for value in finding.constant) if finding.constant else (None, None)
    return {
        "claim": claim.name,
        "form": claim.form,
        "verdict": verdict(checked),
        **{key: getattr(finding, key) for key in _TEXTS},
        "estimator": estimator,
        "constant": constant,
        "constant_se": se,
        "worst_theta": finding.worst_theta,
        "statement": claim.statement,
        "checked": wording.claim_sentence(bound) if bound else "",
        "repair_of": claim.repair_of,
        "stated_constant": bound.constant if bound else None,
    }


def title(checked: Checked) -> str:
    claim = checked.claim
    named = f"{claim.name}, {_FORMS.get(claim.form, f'as {claim.form}')}"
    return f"{named}, for {checked.estimator}" if checked.estimator else named


def account(checked: Checked) -> dict[str, str]:
    """What a reader needs, by heading: the claim, any repair, the constant, and then the evidence."""
    claim, finding, _, bound = checked
    parts = {"Question" if claim.form == "open" else "Claim": claim.repair_of or claim.statement}
    if claim.repair_of:
        parts["Repair"] = claim.statement
    if bound:
        parts["Checked" if claim.statement else "Claim"] = wording.claim_sentence(bound)
        parts["Constant"] = wording.constant_sentence(bound)
    parts |= {
        "Evidence": finding.evidence,
        "The θ there": finding.theta_in_words,
        "Power": finding.power,
        "Reached": finding.reach,
        "Not followed": finding.not_followed,
        "Counterexample": finding.counterexample,
    }
    return {heading: text for heading, text in parts.items() if text}


def as_text(results: Sequence[Checked]) -> str:
    """For the terminal. Several verdicts end with a table."""
    blocks = [_block(checked) for checked in results]
    if len(results) > 1:
        columns = ("claim", "form", "verdict", "estimator")
        blocks += [aligned([{key: line[key] for key in columns} for line in map(row, results)]), tally(results)]
    return "\n\n".join([*blocks, CAVEAT])


def _block(checked: Checked) -> str:
    lines = [f"{title(checked)}: {verdict(checked).upper()}"]
    for heading, text in account(checked).items():
        line = f"  {heading}: {text}"
        if heading != "Counterexample" and "`" not in text:  # A command must stay on one line.
            line = textwrap.fill(line, _LINE, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)
        lines.append(line)
    return "\n".join(lines)


def tally(results: Sequence[Checked]) -> str:
    counted = [checked for checked in results if checked.claim.form not in _ANSWERS]
    forms: dict[str, Counter[str]] = {}
    for checked in counted:
        forms.setdefault(checked.claim.form, Counter())[verdict(checked)] += 1
    parts = [
        f"As {form}: {', '.join(f'{count} {word}' for word, count in found.most_common())}."
        for form, found in forms.items()
    ]
    if others := len(results) - len(counted):
        parts.append(f"Implications and open questions, which are not counted: {others}.")
    return " ".join(parts)


def _plot_files(claim: Claim) -> list[str]:
    return [f"{claim.name}.png", f"{claim.name}.pdf"] if claim.has_plot_files else []


def require_room(out: Path, claims: Sequence[Claim]) -> None:
    plots = [name for claim in claims for name in _plot_files(claim)]
    require_free(out, ["claims.csv", "report.html", "summary.csv", *plots])


def write(results: Sequence[Checked], out: Path, provenance: dict[str, Any], options: dict[str, Any]) -> None:
    """The files of the same check with the same `options` are replaced, and those of any other are moved aside."""
    from simstudy.claims.evidence_plot import EvidencePanel, draw
    from simstudy.reporting.pages import page
    from simstudy.reporting.plots.style import data_uri, journal_style, rendered

    sections, files = [], {"claims.csv": csv_bytes([row(checked) for checked in results])}
    with journal_style():
        for name, group in itertools.groupby(results, key=lambda checked: checked.claim.name):
            forms = list(group)
            figure = draw([EvidencePanel(_panel_title(checked), checked.finding) for checked in forms])
            files |= rendered(figure, *_plot_files(forms[0].claim))
            entries = [row(checked) | {"title": title(checked), "account": account(checked)} for checked in forms]
            sections.append({"name": name, "rows": entries, "image": data_uri(figure)})
    content = {"title": "Verdicts", "caveat": CAVEAT, "tally": tally(results)}
    files["report.html"] = page("claims.html", sections=sections, provenance=provenance, **content)
    asked = [(title(checked), row(checked)["checked"]) for checked in results]
    publish(out, "claims", files, source=repr([asked, options]))


def _panel_title(checked: Checked) -> str:
    return f"{checked.claim.form.capitalize()}: {verdict(checked)}\n{checked.estimator}".strip()
