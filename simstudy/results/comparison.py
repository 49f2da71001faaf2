"""One estimator against others in every cell, replicate by replicate, with tests."""

from collections.abc import Sequence

import numpy as np

from simstudy.results.records import Record, show
from simstudy.results.results import Results
from simstudy.results.tabulation import Row, key_columns
from simstudy.validation import InputError


def comparison_rows(
    results: Results, wanted: Sequence[Record], first: str, others: Sequence[str], metric: str, summary: str
) -> list[Row]:
    """A row for each cell of the wanted records, and each of the others that ran there. All rows are one family."""
    pairs = _pairs(wanted, first, others)
    if not pairs:
        raise InputError(f"{first} and {' or '.join(others)} share no cell")
    rows = [_compared(results, record, other, metric, summary) for record, other in pairs]
    if not any(row["replicates"] for row in rows):
        raise InputError(f"in no replicate do both {first} and {' or '.join(others)} have a value of {metric}")
    tested = [row for row in rows if row["p_value"] is not None]
    for row, adjusted in zip(tested, holm([row["p_value"] for row in tested])):
        row["p_holm"] = adjusted
    return rows


def _pairs(records: Sequence[Record], first: str, others: Sequence[str]) -> list[tuple[Record, Record]]:
    """Of two requests for one estimator in one cell, the longer counts."""
    cells: dict[tuple[str, str], dict[str, Record]] = {}
    for record in records:
        rivals = cells.setdefault((record.draws, show(list(record.cell.values()))), {})
        if record.label not in rivals or record.replicates >= rivals[record.label].replicates:
            rivals[record.label] = record
    with_first = [rivals for rivals in cells.values() if first in rivals]
    return [(rivals[first], rivals[other]) for rivals in with_first for other in others if other in rivals]


def _compared(results: Results, record: Record, other: Record, metric: str, summary: str) -> Row:
    for compared in (record, other):
        results.estimate(compared, metric, summary)  # It refuses a summary that does not apply.
    pair = results.paired(record, other, metric, summary)
    caveats = _caveats(results, record, metric, summary) + _caveats(results, other, metric, summary)
    return {
        **key_columns(record.cell, results.cell_keys),
        "first": record.label,
        "second": other.label,
        **pair,
        "repeatable": not (record.unrepeatable or other.unrepeatable),
        "p_value": _p_value(pair, size=results.estimate(other, metric, summary).value),
        "p_holm": None,
        "caveat": "; ".join(caveats) or None,
    }


def _caveats(results: Results, record: Record, metric: str, summary: str) -> list[str]:
    shorts = [caveat.short for caveat in results.caveats(record, metric, summary) if caveat.kind != "controls"]
    if record.told:
        shorts.append(f"told {','.join(record.told)}")
    return [f"{record.label}: {short}" for short in shorts]


def _p_value(pair: Row, size: float | None) -> float | None:
    """Of the two-sided paired t test that the difference is 0."""
    from scipy.special import stdtr

    difference, se = pair["difference"], pair["difference_se"]
    if difference is None or se is None or not np.isfinite(difference + se):
        return None
    if abs(difference) <= 1e-12 * abs(size or 0):  # One rule, computed in two ways.
        return 1.0
    return float(2 * stdtr(pair["replicates"] - 1, -abs(difference) / se)) if se else 0.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's (1979) adjustment. Rejecting where it is at most α makes any false rejection at most α likely."""
    order = np.argsort(p_values, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()
