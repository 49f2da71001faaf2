"""A paragraph on a study for a paper, in the order of Morris, White and Crowther (2019).

That is data, estimands, methods and performance measures. The aims are the author's to write.
It rests on the stored request and values alone, and has no date and no folder's name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from simstudy.reporting.choices import Choices, choose
from simstudy.reporting.labels import DEFAULTS, Labels
from simstudy.reporting.markup import to_latex, to_markdown
from simstudy.reporting.methods_data import (
    PHRASES,
    SYMBOLS,
    CellKeys,
    data_sentences,
    described,
    distinct_cells,
    either,
    values_of,
)
from simstudy.reporting.points import counted, listed, told_in_words
from simstudy.results.records import Record
from simstudy.results.results import Results

_IN_A_LIBRARY = re.compile(r"(\w+\.)+(?!ya?ml$)[A-Za-z_]\w*")  # As in sklearn.linear_model.Lasso.
_AIMS = "Begin with the aims of the study, which are yours to state."
_USE_A_LEVEL = {"coverage", "signal_coverage", "ball_coverage", "interval_length", "fdr", "power", "type1"}


def methods_files(results: Results, choices: Choices | None = None) -> dict[str, bytes]:
    """methods.md and methods.tex. `choices` are those of a report, and by default those of the experiment file."""
    choices = choices or choose(results.request)
    names = Labels(choices.labels)
    cells = distinct_cells(results.records)
    sentences = [
        *data_sentences(cells),
        _estimands(results.records),
        *_methods(results, names),
        *_measures(results, cells, names),
        *_effort(results, names),
        *_presentation(choices, names),
        *_troubles(results, names),
        _software(results, cells),
    ]
    sentences = [_without_folders(sentence[:1].upper() + sentence[1:]) for sentence in sentences]
    markdown = f"<!-- {_AIMS} -->\n\n" + " ".join(map(to_markdown, sentences))
    latex = f"% {_AIMS}\n" + "\n".join(map(to_latex, sentences))
    return {"methods.md": f"{markdown}\n".encode(), "methods.tex": f"{latex}\n".encode()}


def _without_folders(text: str) -> str:
    """A path may name its owner, and the paragraph may go to blind review."""
    return re.sub(r"(?<![\w$}])(?:[^\s$()=,]*[/\\])+(?=[^\s/\\$]+\.[A-Za-z])", "", text)


def _estimands(records: Sequence[Record]) -> str:
    kept = sorted({coordinate for record in records for coordinate in record.keep})
    if not kept:
        return r"the estimand was $\theta$."
    entries = listed([rf"$\theta_{{{coordinate}}}$" for coordinate in kept])
    return rf"the estimands were $\theta$ as a whole, and {entries} in particular."


def _method_names(results: Results, names: Labels) -> dict[str, str]:
    return names.methods({record.label: record for record in results.records})


def _methods(results: Results, names: Labels) -> Iterator[str]:
    methods = _method_names(results, names)
    if len(methods) == 1:
        yield f"the method was {listed(list(methods.values()))}."
    else:
        yield f"we compared {listed(list(methods.values()))}."
        yield from _absences(results, methods)
        yield "the methods of a setting saw the same data in each replicate."
    from_libraries = {methods[record.label]: record.estimator["estimator"] for record in results.records}
    for method, name in from_libraries.items():
        if _IN_A_LIBRARY.fullmatch(name):
            yield f"for {method} we used {name}."
    yield from dict.fromkeys(_tuning(record, methods[record.label]) for record in results.records if record.tuned)
    told: dict[str, dict[str, None]] = {}
    for record in results.records:
        if record.told:
            told.setdefault(told_in_words(record), {})[methods[record.label]] = None
    for what, names_told in told.items():
        yield f"we gave {what} to {listed(list(names_told))}, which real data would not give."


def _absences(results: Results, methods: Mapping[str, str]) -> Iterator[str]:
    """Which methods ran in only some of the settings."""
    total = len(distinct_cells(results.records))
    by_label: dict[str, list[Record]] = {}
    for record in results.records:
        by_label.setdefault(record.label, []).append(record)
    counts = {label: len(distinct_cells(records)) for label, records in by_label.items()}
    if partial := [f"{methods[label]} in {count:,}" for label, count in counts.items() if count < total]:
        yield f"not every method ran in all {total:,} settings: we ran {listed(partial)} of them."


def _tuning(record: Record, method: str) -> str:
    keys = [f"estimator.{key}" for key in record.estimator["tune"]]
    grids = listed([f"its {SYMBOLS.key(key)} ({either(key, record.estimator[key])})" for key in keys])
    return f"for {method}, {PHRASES['tuning'][record.estimator['tune_by']]} chose {grids} in each replicate."


def _reported(results: Results) -> list[str]:
    """The metrics that have values, but for those that only say what tuning chose."""
    chosen = {name for record in results.records for name in record.tuned}
    measured = (name for name in results.metrics if name not in chosen)
    return [name for name in measured if any(row[name] is not None for row in results.rows)]


def _measures(results: Results, cells: list[CellKeys], names: Labels) -> Iterator[str]:
    yield f"we measured the risk, which is the mean loss. The loss was {described(cells, 'loss')[0]}."
    if metrics := _reported(results):
        phrases = [PHRASES["metrics"].get(name) or _in_a_sentence(names, name) for name in metrics]
        yield f"we also measured {listed(phrases)}."
    if _USE_A_LEVEL.intersection(metrics) or any(record.keep for record in results.records):
        levels = sorted({record.level for record in results.records})
        yield f"intervals, where a method has them, were at the level {either('level', levels)}."


def _effort(results: Results, names: Labels) -> Iterator[str]:
    counts = [results.stored(record) for record in results.records]
    fewest, most = min(counts), max(counts)
    replicates = counted(most, "replicate") if fewest == most else f"{fewest:,} to {most:,} replicates"
    yield f"each estimate rests on {replicates}."
    if targets := sorted({record.precision for record in results.records if record.precision}):
        missed = sum(not results.precision_met(record) for record in results.records if record.precision)
        target = " or ".join(f"{100 * target:g}%" for target in targets)
        shortfall = f", which {counted(missed, 'estimate')} did not reach" if missed else ""
        yield f"replicates were added until the standard error was at most {target} of the risk{shortfall}."
    if any(results.variance_ratio(record) > 1 for record in results.records if record.controls):
        yield "risks were estimated with control variates."
    if largest := list(_largest_errors(results, names)):
        yield f"the largest Monte Carlo standard error was {listed(largest)}."


def _largest_errors(results: Results, names: Labels) -> Iterator[str]:
    """The risk's is also given as a share, because risks differ in scale from one setting to the next."""
    for name in ("risk", *_reported(results)):
        measured = [(row[name], row[f"{name}_se"]) for row in results.rows if row[f"{name}_se"] is not None]
        if not measured:
            continue
        largest = _two_digits(max(se for _, se in measured))
        if name != "risk":
            yield f"{largest} for {_in_a_sentence(names, name)}"
            continue
        share = max((se / abs(value) for value, se in measured if value), default=0)
        yield f"{largest} for the risk (in relative terms, {_two_digits(100 * share)}%)"


def _two_digits(number: float) -> str:
    return SYMBOLS.value("", f"{float(f'{number:.2g}'):g}")


def _in_a_sentence(names: Labels, metric: str) -> str:
    """Our own label loses its capital. An acronym, and a label of the user's, keep theirs."""
    label = names.name(metric)
    is_ours = label == DEFAULTS["metrics"].get(metric)
    return label[0].lower() + label[1:] if is_ours and label[1:2].islower() else label


def _presentation(choices: Choices, names: Labels) -> Iterator[str]:
    """How the tables differ from the means of the whole run, which the other sentences describe."""
    for statistic in choices.statistics():
        if statistic.summary != "mean":
            values = "the loss" if statistic.metric == "risk" else _in_a_sentence(names, statistic.metric)
            summary = "the median" if statistic.summary == "median" else "the square root of the mean"
            yield f"for {values} we report {summary} over the replicates, with its own standard error."
    if choices.estimators or choices.where:
        yield "we report a selection of these methods and settings."


def _troubles(results: Results, names: Labels) -> Iterator[str]:
    methods, rows = _method_names(results, names), results.rows
    measures = ("risk", *_reported(results))
    doubted = sum(bool(results.doubt(record, name)) for record in results.records for name in measures)
    if doubted:
        yield f"for {counted(doubted, 'estimate')} heavy tails or rare events make that error unreliable."
    failures = _totals(rows, "failures", methods)
    yield f"replicates that failed were left out: {failures}." if failures else "no method failed in any replicate."
    if failing := sorted({row["metric"] for row in results.failure_rows} - {"loss"}):
        yield f"{listed([names.name(name) for name in failing])} could not be computed in some replicates."
    if warnings := _totals(rows, "warnings", methods):
        yield f"replicates that gave a warning were kept: {warnings}."
    if unrepeatable := list(dict.fromkeys(methods[row["label"]] for row in rows if not row["repeatable"])):
        yield f"the numbers of {listed(unrepeatable)} do not repeat exactly."
    if results.unfinished:
        yield "the run was not finished."


def _totals(rows: Sequence[Mapping[str, Any]], column: str, methods: Mapping[str, str]) -> str:
    """`4 of 2,000 for X and 1 of 2,000 for Y`, or nothing if all the counts are 0."""
    totals = {label: [0, 0] for label in methods}
    for row in rows:
        totals[row["label"]][0] += row[column] or 0
        totals[row["label"]][1] += row["replicates"]
    parts = [f"{count:,} of {total:,} for {methods[label]}" for label, (count, total) in totals.items() if count]
    return listed(parts) if parts else ""


def _software(results: Results, cells: list[CellKeys]) -> str:
    versions = results.request.provenance.get("versions", {})
    programs = [f"{PHRASES['software'].get(name, name)} {version}" for name, version in versions.items()]
    sentence = f"we used {listed(programs or ['simstudy'])}"
    seeds = values_of(cells, "seed")
    return f"{sentence}, with the random seed {either('seed', seeds)}." if seeds else f"{sentence}."
