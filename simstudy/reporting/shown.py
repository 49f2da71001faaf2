"""The numbers that one table or plot shows: a point for each setting and estimator, and which are the best."""

import math
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from simstudy.reporting.choices import Choices, keys_of
from simstudy.reporting.labels import Labels
from simstudy.results.records import Record
from simstudy.results.results import Caveat, Results
from simstudy.validation import InputError

_MARKS = {"failures": "†", "unusable_se": "‡", "unrepeatable": "§", "unfinished": "¶", "throughout": ""}
_OTHER_MARK = "⋆"
# Within two, Fieller's interval for the ratio is unbounded. The third keeps a true 0 from passing by chance.
_NEAR_ZERO = Caveat("unusable_se", "", "the baseline is within three standard errors of 0, so the ratio is not usable")
# A metric that is not here has no best value, unless the user names one.
_BEST: dict[str, str | float] = {
    **dict.fromkeys(("risk", "seconds", "squared_bias", "variance", "interval_length", "posterior_distance"), "lowest"),
    **dict.fromkeys(("profile_loss", "between_variance_loss", "between_variance_negative"), "lowest"),
    **dict.fromkeys(("coverage", "signal_coverage", "ball_coverage"), 0.95),
    "noise_var_ratio": 1,
}


class Point(NamedTuple):
    record: Record
    at: dict[str, Any]  # Every key of the study, and None for one that does not apply.
    value: float | None
    se: float | None
    replicates: int
    caveats: list[Caveat]

    @property
    def marks(self) -> str:
        return (
            "".join(dict.fromkeys(_MARKS.get(each.kind, _OTHER_MARK) for each in self.caveats)) if self.caveats else ""
        )


def caveat_notes(points: Iterable[Point], advice: bool = False) -> list[str]:
    """What each sign means. Advice on an unusable standard error is for the author, and not for a paper's readers."""
    shorts: dict[tuple[str, str], set[str]] = defaultdict(set)
    for point in points:
        for kind, short, text in point.caveats:
            shorts[kind, text.partition(". ")[0] if kind == "unusable_se" and not advice else text].add(short)
    notes = []
    for (kind, text), found in shorts.items():
        counts = sorted(found, key=lambda short: (len(short), short)) if kind in ("failures", "unfinished") else []
        count = f" ({'up to ' * (len(counts) > 1)}{counts[-1]})" if counts else ""
        sentence = text if kind == "unrepeatable" else text[:1].upper() + text[1:]  # That one begins with a name.
        notes.append(f"{_MARKS.get(kind, _OTHER_MARK)}\xa0{sentence}{count}.".lstrip())
    return notes


def _unmark_common(points: list[Point]) -> None:
    """A remark that is no warning and holds for every number, as on control variates, needs a note but no sign."""
    for kind, _, text in list(points[0].caveats) if points else []:
        if kind not in _MARKS and all(any(each.text == text for each in point.caveats) for point in points):
            for point in points:
                point.caveats[:] = [
                    each._replace(kind="throughout") if each.text == text else each for each in point.caveats
                ]


class Grid:
    def __init__(self, results: Results, choices: Choices) -> None:
        self.results, self.choices = results, choices
        self.metric, self.baseline, self.labels = choices.metric, choices.baseline, Labels(choices.labels)
        described = [(record, keys_of(record)) for record in results.records]
        blank = dict.fromkeys(key for _, at in described for key in at)
        swept = {*results.swept, "loss", "model"}
        swept_keys = [key for key in dict.fromkeys([*results.cell_keys, "loss", "model"]) if key in swept]
        # Of two requests for one estimator in one setting, the longer is shown.
        latest = {
            (tuple(at.get(key) for key in swept_keys), record.label): (record, blank | at)
            for record, at in sorted(described, key=lambda each: each[0].replicates)
        }
        bases = {setting: self._point(*each) for (setting, label), each in latest.items() if label == self.baseline}
        first = {record.label: record for record in results.records}
        order = {label: rank for rank, label in enumerate(choices.estimators or first)}
        position = {id(record): index for index, record in enumerate(results.records)}
        self.labels.tell_apart({key: {at.get(key) for _, at in described} for key in blank}, results.metrics)
        self.points: list[Point] = []
        unpaired = set()
        for (setting, label), (record, at) in sorted(latest.items(), key=lambda each: position[id(each[1][0])]):
            if label in order and self._wanted(at) and (point := self._point(record, at)):
                if self.baseline is None:
                    self.points.append(point)
                elif (base := bases.get(setting)) and base.record.draws == record.draws:
                    self.points.append(self._ratio(point, base))
                else:
                    unpaired.add(setting)
        self.points.sort(key=lambda point: order[point.record.label])
        _unmark_common(self.points)
        names = self.labels.methods(first)
        self.methods = {point.record.label: names[point.record.label] for point in self.points}
        self.keys = [key for key in swept_keys if len({point.at[key] for point in self.points} - {None}) > 1]
        one = self.points[0].at if self.points else blank
        narrowed = (key for key in swept_keys if len({at.get(key) for _, at in described} - {None}) > 1)
        self.fixed = {key: one[key] for key in narrowed if key not in self.keys and one[key] is not None}
        self.settings: dict[tuple[Any, ...], list[Point]] = defaultdict(list)
        for point in self.points:
            self.settings[tuple(point.at[key] for key in self.keys)].append(point)
        self.title = self.labels.name(self.metric)
        if self.metric == "risk" and "loss" not in self.keys and one["loss"] not in ("squared", None):
            self.title += f" ({self.labels.value('loss', one['loss'])})" * ("risk" not in choices.labels)
            self.fixed.pop("loss", None)
        self.title += f" relative to {names[self.baseline]}" if self.baseline else ""
        self.negative_baseline = any(base and (base.value or 0) < 0 for base in bases.values())
        settings = f"{len(unpaired):,} setting" + "s" * (len(unpaired) > 1)
        self.left_out = [f"Left out: {settings} where the baseline has no value."] * bool(unpaired)
        self.best = _BEST.get(self.metric, "none") if choices.best is None else choices.best
        self.target = None if isinstance(self.best, str) else self.best

    def _wanted(self, at: dict[str, Any]) -> bool:
        return all(
            at[key] in values or (at[key] is None and key.startswith("estimator."))
            for key, values in self.choices.where.items()
        )

    def _point(self, record: Record, at: dict[str, Any]) -> Point | None:
        """None where the metric does not apply: some replicates succeeded, and none gave a value."""
        results = self.results
        (value, se), count = results.estimate(record, self.metric), results.stored(record)
        if value is None and count > len(results.errors(record) | results.errors(record, self.metric)):
            return None
        return Point(record, at, value, se, count, list(results.caveats(record, self.metric)))

    def _ratio(self, point: Point, base: Point) -> Point:
        caveats = point.caveats + [each for each in base.caveats if each not in point.caveats]
        caveats += [_NEAR_ZERO] * (base.value is not None and abs(base.value) <= 3 * (base.se or 0))
        if base.record is point.record:
            return point._replace(value=1.0 if point.value else None, se=None, caveats=caveats)
        pair = self.results.paired(point.record, base.record, self.metric)
        failed = any(each.kind == "failures" for each in caveats)
        if failed or not (pair["se_usable"] and point.record.pilot and base.record.pilot):  # A plain ratio.
            caveats = [each for each in caveats if each.kind != "controls"]
        return Point(point.record, point.at, pair["ratio"], pair["ratio_se"], pair["replicates"], caveats)

    def require_points(self) -> "Grid":
        if not self.points:
            raise InputError(f"no estimator has a value of {self.metric} under these choices of where and baseline")
        return self

    def is_numeric(self, key: str) -> bool:
        return all(isinstance(point.at[key], int | float | None) for point in self.points)

    @cached_property
    def axes(self) -> list[str]:
        """The keys that can be x: those of cells that vary, and those along which one estimator is swept."""
        values = defaultdict(set)
        for point in self.points:
            for key in point.record.estimator:
                values[key, point.record.estimator["estimator"]].add(point.at[key])
        own = (key for (key, _), found in values.items() if len(found - {None}) > 1 and key != "estimator")
        return list(dict.fromkeys([*self.keys, *own]))

    @property
    def aim(self) -> str:
        return str(self.best) if self.target is None else f"nearest to {self.target:g}"

    def _shortfall(self, value: float) -> float:
        return abs(value - self.target) if self.target is not None else value if self.best == "lowest" else -value

    def _separated(self, point: Point, best: Point) -> bool:
        """Whether it falls short of the best by more than two standard errors, on the replicates that they share."""
        if point.record.draws != best.record.draws:
            return True
        (a, a_se), (b, b_se) = (self.results.estimate(each.record, self.metric) for each in (point, best))
        assert a is not None and b is not None
        same_replicates = point.record.replicates == best.record.replicates and not {"†", "¶"} & {
            *point.marks,
            *best.marks,
        }
        if same_replicates and a_se and b_se and self._shortfall(a) - self._shortfall(b) > 2 * (a_se + b_se):
            return True  # Under any correlation.
        pair = self.results.paired(point.record, best.record, self.metric)
        gap, se = pair["difference"], pair["difference_se"]
        if gap is None or se is None:
            return gap is None
        if abs(gap) <= 1e-12 * abs(b):  # One rule, computed in two ways.
            return False
        if self.target is None:
            return self._shortfall(gap) > 2 * se
        if (a - self.target) * (b - self.target) < 0:  # On opposite sides the gap is a sum, not a difference.
            se = math.sqrt(max(0, 2 * (a_se or 0) ** 2 + 2 * (b_se or 0) ** 2 - se**2))
        return self._shortfall(a) - self._shortfall(b) > 2 * se

    @cached_property
    def leaders(self) -> dict[tuple[Any, ...], list[Point]]:
        """In each setting with rivals: the best, then those that a paired comparison cannot separate from it."""
        leaders = {}
        for setting, points in self.settings.items() if self.best != "none" else []:
            ranked = []
            for index, point in enumerate(points):
                value = self.results.estimate(point.record, self.metric).value if self.baseline else point.value
                if value is not None and point.value is not None and math.isfinite(value):
                    # A mean that leaves out failures may leave out the hard cases, so it does not set the standard.
                    ranked.append((_MARKS["failures"] in point.marks, self._shortfall(value), index))
            if len(ranked) > 1:
                best, *others = (points[index] for *_, index in sorted(ranked))
                leaders[setting] = [best, *(point for point in others if not self._separated(point, best))]
        return leaders
