"""A paragraph on a study for a paper, in the order of Morris, White and Crowther (2019).

That is data, estimands, methods and performance measures. The aims are the author's to write.
It rests on the stored request and values alone, and has no date and no folder's name.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from importlib.resources import files
from typing import Any

import yaml

from simstudy.reporting.choices import IMPLIED, choose
from simstudy.reporting.labels import GROUPS, Labels
from simstudy.reporting.markup import to_latex, to_markdown
from simstudy.reporting.points import counted, listed, told_in_words
from simstudy.results.records import Record, show
from simstudy.results.results import Results

_PHRASES: dict[str, Any] = yaml.safe_load((files("simstudy.reporting") / "methods.yaml").read_bytes())
_AIMS = "Begin with the aims of the study, which are yours to state."
_MOST_VALUES = 8
_USE_A_LEVEL = {"coverage", "signal_coverage", "ball_coverage", "interval_length", "fdr", "power", "type1"}
_SYMBOLS = Labels({})  # The phrases have these symbols, whatever the user's labels.

Cell = dict[str, Any]


def methods_files(results: Results, labels: Mapping[str, str] | None = None) -> dict[str, bytes]:
    """methods.md and methods.tex. Without `labels`, they are those of the experiment file."""
    names = Labels(choose(results.request).labels if labels is None else labels)
    cells = _cells(results.records)
    sentences = [
        *_data(cells),
        _estimands(results.records),
        *_methods(results, names),
        *_measures(results, cells, names),
        *_effort(results, names),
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


def _cells(records: Iterable[Record]) -> list[Cell]:
    return list({show(list(record.cell.items())): IMPLIED | record.cell for record in records}.values())


def _values(cells: Iterable[Cell], key: str) -> list[Any]:
    return list({show(cell[key]): cell[key] for cell in cells if key in cell}.values())


def _either(texts: Sequence[str]) -> str:
    return f"{', '.join(texts[:-1])} or {texts[-1]}" if len(texts) > 1 else texts[0]


def _equation(symbol: str, key: str, values: list[Any]) -> str:
    """`s = 5 or 50`."""
    if all(isinstance(value, int | float) for value in values):
        values = sorted(values)
    texts = [_SYMBOLS.value(key, _file_name(value)) for value in values]
    if len(texts) > _MOST_VALUES:
        return f"{symbol} = {texts[0]}, {texts[1]}, …, {texts[-1]} ({len(texts)} values)"
    return f"{symbol} = {_either(texts)}"


def _file_name(value: Any) -> Any:
    return re.split(r"[/\\]", value)[-1] if isinstance(value, str) else value


def _choices(cells: list[Cell], group: str) -> str:
    """Each signal, noise law, model or loss of the study, with its keys."""
    texts = []
    for name in _values(cells, group):
        entry = _PHRASES[group].get(name) or {"text": f"that of our function “{_SYMBOLS.value(group, name)}”"}
        details = _details([cell for cell in cells if cell.get(group) == name], group, entry)
        texts.append(f"{entry['text']} ({'; '.join(details)})" if details else entry["text"])
    return ", or ".join(texts)


def _details(cells: list[Cell], group: str, entry: Mapping[str, Any]) -> list[str]:
    details = []
    for key in dict.fromkeys(key for cell in cells for key in cell if key.startswith(f"{group}.")):
        short = key.partition(".")[2]
        used = [cell for cell in cells if _is_used(cell, group, entry.get("only_with", {}).get(short, {}))]
        values = [value for value in _values(used, key) if value is not None]
        if not values or (key, values) == ("signal.height", [1]):
            continue
        if phrases := entry.get("values", {}).get(short):
            details.append(_named_values(phrases, key, values))
        else:
            details.append(_equation(_symbol(entry, key, cells), key, values))
    return list(filter(None, details))


def _is_used(cell: Cell, group: str, conditions: Mapping[str, list[Any]]) -> bool:
    """A condition names a key of the same group, or any key in full."""
    return all(cell.get(key if "." in key else f"{group}.{key}") in values for key, values in conditions.items())


def _named_values(phrases: Mapping[str, str], key: str, values: list[Any]) -> str:
    """An empty phrase marks what goes without saying, unless it is one of several."""
    if len(values) == 1 and phrases.get(values[0]) == "":
        return ""
    return ", or ".join(phrases.get(value) or _equation(_SYMBOLS.key(key), key, [value]) for value in values)


def _symbol(entry: Mapping[str, Any], key: str, cells: list[Cell]) -> str:
    if key == "signal.R" and _values(cells, "signal.height") not in ([], [1]):
        return r"$\theta_1^2$/height = $R$"
    return entry.get("symbols", {}).get(key.partition(".")[2]) or _SYMBOLS.key(key)


def _data(cells: list[Cell]) -> Iterator[str]:
    generated = [cell for cell in cells if "signal" in cell]
    yield f"we simulated data from {_choices(cells, 'model').replace('that of our', 'our')}."
    if generated:
        yield rf"the signal $\theta$ was {_choices(generated, 'signal')}."
        yield rf"the noise $\varepsilon$ was {_choices(generated, 'noise')}."
    if any(cell.get("model.snr") is not None for cell in cells):
        yield r"where snr is given, $\theta$ was rescaled so that $E(x^\top\theta)^2$ was snr times the noise variance."
    if shuffled := sum(cell.get("order") == "shuffled" for cell in cells):
        where = "" if shuffled == len(cells) else "in some settings "
        yield rf"{where}the entries of $\theta$ were put in a random order in each replicate."
    if sizes := list(filter(None, _values(cells, "p"))):
        yield f"we took {_equation('$p$', 'p', sizes)}."
    if len(cells) == 1:
        return
    design = "all the combinations" if len(cells) == _combinations(cells) else "some of the combinations"
    yield f"the {len(cells):,} settings were {design} of these choices."


def _combinations(cells: list[Cell]) -> int:
    """How many settings a full factorial design on the same values would have."""

    def count(members: list[Cell], keys: Iterable[str]) -> int:
        return math.prod(len(_values(members, key)) for key in keys)

    total = count(cells, {key for cell in cells for key in cell if key.partition(".")[0] not in GROUPS})
    for group in GROUPS:
        by_choice = [[cell for cell in cells if cell.get(group) == name] for name in _values(cells, group)]
        own_keys = [[key for key in members[0] if key.startswith(f"{group}.")] for members in by_choice]
        total *= sum(map(count, by_choice, own_keys)) or 1
    return total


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
        yield f"we compared {listed(list(methods.values()))}, on the same data in each replicate."
    yield from dict.fromkeys(_tuning(record, methods[record.label]) for record in results.records if record.tuned)
    told = {(methods[record.label], told_in_words(record)): None for record in results.records if record.told}
    if told:
        given = listed([f"{what} to {method}" for method, what in told])
        yield f"we gave {given}, which real data would not give."
    if results.request.skipped:
        yield "a method was left out of any setting to which it does not apply."


def _tuning(record: Record, method: str) -> str:
    keys = [f"estimator.{key}" for key in record.estimator["tune"]]
    grids = listed([_equation(_SYMBOLS.key(key), key, record.estimator[key]) for key in keys])
    return f"in each replicate, {method} chose among {grids} by {_PHRASES['tuning'][record.estimator['tune_by']]}."


def _reported(results: Results) -> list[str]:
    """The metrics that have values, but for those that only say what tuning chose."""
    chosen = {name for record in results.records for name in record.tuned}
    measured = (name for name in results.metrics if name not in chosen)
    return [name for name in measured if any(row[name] is not None for row in results.rows)]


def _measures(results: Results, cells: list[Cell], names: Labels) -> Iterator[str]:
    yield f"we measured the risk, which is the mean loss. The loss was {_choices(cells, 'loss')}."
    if metrics := _reported(results):
        yield f"we also measured {listed([_PHRASES['metrics'].get(name) or names.name(name) for name in metrics])}."
    if _USE_A_LEVEL.intersection(metrics) or any(record.keep for record in results.records):
        levels = sorted({record.level for record in results.records})
        yield f"intervals, where a method has them, were at the level {_either([f'{level:g}' for level in levels])}."


def _effort(results: Results, names: Labels) -> Iterator[str]:
    counts = [results.stored(record) for record in results.records]
    fewest, most = min(counts), max(counts)
    replicates = counted(most, "replicate") if fewest == most else f"{fewest:,} to {most:,} replicates"
    yield f"each estimate rests on {replicates}."
    if targets := sorted({record.precision for record in results.records if record.precision}):
        missed = sum(not results.precision_met(record) for record in results.records if record.precision)
        target = _either([f"{100 * target:g}%" for target in targets])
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
        largest = _SYMBOLS.value("", float(f"{max(se for _, se in measured):.2g}"))
        if name != "risk":
            yield f"{largest} for {names.name(name)}"
            continue
        share = max((se / abs(value) for value, se in measured if value), default=0)
        yield f"{largest} for the risk (in relative terms, {float(f'{100 * share:.2g}'):g}%)"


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


def _software(results: Results, cells: list[Cell]) -> str:
    versions = results.request.provenance.get("versions", {})
    programs = [f"{_PHRASES['software'].get(name, name)} {version}" for name, version in versions.items()]
    sentence = f"we used {listed(programs or ['simstudy'])}"
    seeds = _values(cells, "seed")
    return f"{sentence}, with {_equation('seed', 'seed', seeds)}." if seeds else f"{sentence}."
