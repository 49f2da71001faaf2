"""One number of a table or plot, with the signs and notes that must stand beside it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from simstudy.reporting.choices import Statistic
from simstudy.results.records import Record
from simstudy.results.results import Caveat, Results

# The sign of each kind of caveat. One that holds `throughout` needs a note but no sign.
SIGNS = {"failures": "†", "unusable_se": "‡", "unrepeatable": "§", "unfinished": "¶"}
SIGNS |= {"told": "⋄", "controls": "⋆", "throughout": ""}
_TOLD_SYMBOLS = {"theta": r"$\theta$", "beta": r"$\beta$", "s": "$s$", "R": "$R$"}
_TOLD_SYMBOLS |= {"radius": "the radius", "prior_var": "the prior variances"}
# Within two, Fieller's interval for the ratio is unbounded. The third keeps a true 0 from passing by chance.
_NEAR_ZERO = Caveat("unusable_se", "", "the baseline is within three standard errors of 0, so the ratio is not usable")

_NEVER_LACKING = ("risk", "squared_bias", "variance")  # The last two have one value for each pair of replicates.


class Point(NamedTuple):
    record: Record
    at: dict[str, Any]  # Every key of the study, and None for one that does not apply.
    value: float | None
    se: float | None
    replicates: int
    caveats: list[Caveat]
    base: Record | None = None  # The denominator of a ratio.

    @property
    def marks(self) -> str:
        return "".join(dict.fromkeys(SIGNS[caveat.kind] for caveat in self.caveats))

    def has(self, *kinds: str) -> bool:
        return any(caveat.kind in kinds for caveat in self.caveats)


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def told_in_words(record: Record) -> str:
    return listed([_TOLD_SYMBOLS.get(name, name) for name in record.told or ["nothing"]])


def make_point(results: Results, statistic: Statistic, record: Record, at: dict[str, Any], name: str) -> Point | None:
    """None where the metric does not apply: some replicates succeeded, and none gave a value."""
    metric, summary = statistic.metric, statistic.summary
    (value, se), count = results.estimate(record, metric, summary), results.stored(record)
    failures = len(results.errors(record) | results.errors(record, metric))
    if value is None and count > failures:
        return None
    if metric not in _NEVER_LACKING:  # Replicates to which the metric does not apply are not counted.
        count = failures + int(np.isfinite(results.values(record, metric)).sum())
    caveats = results.caveats(record, metric, summary)
    if record.told:
        caveats.append(Caveat("told", name, told_in_words(record)))
    return Point(record, at, value, se, count, caveats)


def ratio(results: Results, statistic: Statistic, point: Point, base: Point) -> Point:
    caveats = _caveats_of_ratio(point, base)
    if base.record is point.record:
        return point._replace(value=1.0 if point.value else None, se=None, caveats=caveats, base=base.record)
    pair = results.paired(point.record, base.record, statistic.metric, statistic.summary)
    both_controlled = all(rival.record.pilot and not rival.has("failures") for rival in (point, base))
    if not (both_controlled and pair["se_usable"]):  # A plain ratio.
        caveats = [caveat for caveat in caveats if caveat.kind != "controls"]
    return Point(point.record, point.at, pair["ratio"], pair["ratio_se"], pair["replicates"], caveats, base.record)


def _caveats_of_ratio(point: Point, base: Point) -> list[Caveat]:
    """It takes those of the baseline's numbers too. What a method was told stays its own."""
    caveats = list(dict.fromkeys([*point.caveats, *(caveat for caveat in base.caveats if caveat.kind != "told")]))
    if base.value is not None and abs(base.value) <= 3 * (base.se or 0):
        caveats.append(_NEAR_ZERO)
    return caveats


def unmark_common_controls(points: list[Point]) -> list[Point]:
    """Control variates are no warning, so they need no sign where every number has them."""
    if not all(point.has("controls") for point in points):
        return points

    def unmarked(caveat: Caveat) -> Caveat:
        return caveat._replace(kind="throughout") if caveat.kind == "controls" else caveat

    return [point._replace(caveats=list(map(unmarked, point.caveats))) for point in points]


def caveat_notes(points: Iterable[Point], advice: bool = False) -> list[str]:
    """What each sign means. Advice on an unusable standard error is for the author, and not for a paper's readers."""
    shorts: dict[tuple[str, str], set[str]] = defaultdict(set)
    told: dict[str, dict[str, None]] = defaultdict(dict)
    for point in points:
        for kind, short, text in point.caveats:
            if kind == "told":
                told[text][short] = None
            elif kind == "unusable_se" and not advice:
                shorts[kind, text.partition(". ")[0]].add(short)
            else:
                shorts[kind, text].add(short)
    meanings = defaultdict(list)
    for (kind, text), found in shorts.items():
        meanings[kind].append(_with_count(kind, text, found))
    notes = [_note(kind, texts) for kind, texts in meanings.items()]
    if told:
        who = "; ".join(f"{what} to {listed(list(names))}" for what, names in told.items())
        notes.append(f"{SIGNS['told']}\xa0Told what real data would not give: {who}.")
    return notes


def _with_count(kind: str, text: str, shorts: set[str]) -> str:
    if kind not in ("failures", "unfinished"):
        return text
    largest = max(shorts, key=lambda short: (len(short), short))
    return f"{text} (up to {largest})" if len(shorts) > 1 else f"{text} ({largest})"


def _note(kind: str, meanings: list[str]) -> str:
    """One sign has one note, though it may stand for several things."""
    text = ". Or ".join(meanings)
    if kind != "unrepeatable":  # That one begins with a name.
        text = text[:1].upper() + text[1:]
    return f"{SIGNS[kind]}\xa0{text}.".lstrip()
