"""Running the claims, and writing claims.csv, report.html and the evidence plots."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from simstudy.checks import InputError, Range, checked, unknown
from simstudy.claims.catalogue import Claim, choose
from simstudy.claims.lab import EstimatorFailedError, Lab
from simstudy.claims.verdict import Finding, comparison_verdicts, growth_verdict
from simstudy.components.catalogue import Catalogue
from simstudy.components.code import BuiltIn
from simstudy.config.settings import parse_overrides
from simstudy.engine.plan import RULES, Plan
from simstudy.engine.runner import Runner
from simstudy.outputs import csv_bytes, publish
from simstudy.plots import evidence
from simstudy.plots.pages import page
from simstudy.plots.style import data_uri, journal_style, rendered

CAVEAT = "Simulation can support a theorem. It does not prove it."
_KEYS = {"seed": RULES["seed"], "replicates": Annotated[int, Range(1000, 1e6)]}

Checked = list[tuple[Claim, Finding]]


def check(
    names: list[str],
    overrides: list[str],
    out: Path | None = None,
    *,
    quick: bool = False,
    jobs: int | None = None,
    config_dir: Path | None = None,
    scheduler: str | None = None,
    on_start: Callable[[Claim], None] = lambda claim: None,
) -> list[dict[str, Any]]:
    """The rows of claims.csv for the named claims, or for all. Without `out`, nothing is written."""
    settings = parse_overrides(overrides)
    estimator = {key: settings.pop(key) for key in list(settings) if key.partition(".")[0] == "estimator"}
    options: dict[str, Any] = {"seed": 0, "replicates": None}
    for key, values in settings.items():
        if key not in _KEYS:
            raise unknown("key for check:", key, [*_KEYS, "estimator", "estimator.KEY"])
        if len(values) != 1:
            raise InputError(f"{key} takes one value in a check")
        options[key] = checked(key, values[0], _KEYS[key])
    catalogue = Catalogue(config_dir)
    claims = choose(names, estimator, catalogue)

    with Runner([*names, *overrides, *["--quick"] * quick], out, jobs, scheduler) as runner:
        runner.read_stored()
        lab = Lab(runner, catalogue, quick=quick, **options)
        results = []
        for claim in claims:
            on_start(claim)
            try:
                finding = BuiltIn(claim.target).function(lab, **claim.arguments)
            except EstimatorFailedError as error:
                finding = Finding("inconclusive", str(error))
            results.append((claim, finding))
        rows = [_row(claim, finding) for claim, finding in results]
        if out is not None:
            if lab.reported:
                runner.run(Plan("claims", list(lab.reported.values())))
            _write_report(results, rows, out, runner.provenance)
    return rows


def _row(claim: Claim, finding: Finding) -> dict[str, Any]:
    constant, constant_se = (float(f"{value:.8g}") for value in finding.constant) if finding.constant else (None, None)
    return {
        "claim": claim.name,
        "form": claim.form,
        "verdict": finding.verdict,
        "evidence": finding.evidence,
        "counterexample": finding.counterexample,
        "estimator": finding.estimator,
        "constant": constant,
        "constant_se": constant_se,
        "exponents": finding.exponents,
        "worst_theta": finding.worst_theta,
        "statement": claim.statement,
    }


def _panel(claim: Claim, finding: Finding) -> evidence.Panel:
    return evidence.Panel(
        f"{claim.form.capitalize()} form: {finding.verdict}" + f"\n{finding.estimator}" * bool(finding.estimator),
        finding.ratio_name,
        [(*curve, growth_verdict(curve)) for curve in finding.curves],
        [
            (each.left, each.right, each.se, verdict)
            for each, verdict in zip(finding.comparisons, comparison_verdicts(finding.comparisons))
        ],
    )


def _write_report(results: Checked, rows: list[dict[str, Any]], out: Path, provenance: dict[str, Any]) -> None:
    sections, files = [], {"claims.csv": csv_bytes(rows)}
    with journal_style():
        for name, group in itertools.groupby(zip(results, rows), key=lambda pair: pair[1]["claim"]):
            forms, own_rows = zip(*group)
            figure = evidence.draw([_panel(claim, finding) for claim, finding in forms])
            if any(claim.any_estimator for claim, _ in forms):
                files |= rendered(figure, f"{name}.png", f"{name}.pdf")
            sections.append({"name": name, "rows": own_rows, "image": data_uri(figure)})
    content = {"title": "The claims of “Bayesian Global-Local Regularization”", "caveat": CAVEAT}
    files["report.html"] = page("claims.html", sections=sections, provenance=provenance, **content)
    publish(out, "claims", files)
