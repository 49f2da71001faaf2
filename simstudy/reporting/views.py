"""A view is one metric of a study as the user chose to see it: a point for each setting and estimator."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from simstudy.reporting.choices import IMPLIED, Baseline, Choices, Statistic, keys_of
from simstudy.reporting.labels import Labels
from simstudy.reporting.points import Point, counted, make_point, ratio, unmark_common_controls
from simstudy.reporting.ranking import Ranking, rule_for_best
from simstudy.results.records import Record
from simstudy.results.results import Results
from simstudy.validation import InputError

Place = dict[str, Any]  # The value of every key, and None for one that does not apply.
Setting = tuple[Any, ...]  # The values of some keys.

_OF_LOSSES = {"mean": "Risk", "median": "Median loss", "rmse": "Root mean loss"}
_OF_SQUARED_ERRORS = {"mean": "Risk", "median": "Median squared error", "rmse": "Root mean squared error"}
_QUALIFIERS = {"mean": "", "median": " (median)", "rmse": " (root of the mean)"}
_TOLD_UNKNOWN = "An older version stored these results, and did not record which methods were told part of the truth."


@dataclass(frozen=True, eq=False)
class View:
    results: Results
    choices: Choices
    statistic: Statistic
    labels: Labels
    ranking: Ranking
    points: list[Point]
    methods: dict[str, str]  # The name to print for each estimator's label.
    keys: list[str]  # Those that vary among the settings shown.
    fixed: Place  # Those that vary in the study, and that the choices narrowed to one value.
    name: str  # Of the metric and its summary.
    relative_to: str  # The words that name the baseline, if there is one.
    left_out: list[str]  # Notes on what is missing.

    @property
    def title(self) -> str:
        return self.name + self.relative_to

    @cached_property
    def settings(self) -> dict[Setting, list[Point]]:
        return _by_setting(self.points, self.keys)

    @cached_property
    def leaders(self) -> dict[Setting, list[Point]]:
        """In each setting with rivals: the best, then those that a paired comparison cannot separate from it."""
        found = {setting: self.ranking.leaders(points) for setting, points in self.settings.items()}
        return {setting: leaders for setting, leaders in found.items() if leaders}

    @property
    def has_unfair_race(self) -> bool:
        """Whether in some setting one method was told part of the truth and another was not."""
        return any(len({point.has("told") for point in points}) > 1 for points in self.settings.values())

    @cached_property
    def worst(self) -> dict[str, Point]:
        """Under `baseline=best`, each method's ratio in the setting where it is furthest from the best."""
        if self.statistic.baseline is not Baseline.BEST:
            return {}
        ratios = defaultdict(list)
        for point in self.points:
            if point.value is not None:
                ratios[point.record.label].append(point)
            elif self._is_infinite(point):
                ratios[point.record.label].append(point._replace(value=math.inf))
        extreme = max if self.ranking.rule == "lowest" else min
        return {label: extreme(points, key=lambda point: point.value or 0) for label, points in ratios.items()}

    def _is_infinite(self, ratio: Point) -> bool:
        """Whether the baseline's value is 0 and the method's is not."""
        metric, summary = self.statistic.metric, self.statistic.summary
        if ratio.base is None or self.results.estimate(ratio.base, metric, summary).value != 0:
            return False
        return bool(self.results.estimate(ratio.record, metric, summary).value)

    @cached_property
    def axes(self) -> list[str]:
        """The keys that can be x: those of cells that vary, and those along which one estimator is swept."""
        values = defaultdict(set)
        for point in self.points:
            for key in point.record.estimator:
                if key.startswith("estimator."):
                    values[key, point.record.estimator["estimator"]].add(point.at.get(key))
        own = (key for (key, _), found in values.items() if len(found - {None}) > 1)
        return list(dict.fromkeys([*self.keys, *own]))

    def is_numeric(self, key: str) -> bool:
        return all(isinstance(point.at[key], int | float | None) for point in self.points)


class _Rows(NamedTuple):
    """A study's records with their places, and what does not depend on the metric."""

    placed: list[tuple[Record, Place]]
    swept: list[str]
    labels: Labels
    names: dict[str, str]


def chosen_views(results: Results, choices: Choices) -> list[View]:
    """A view for each chosen metric. At least one has a point."""
    views = make_views(results, choices, choices.statistics())
    if not any(view.points for view in views):
        metrics = " or ".join(choices.metric)
        raise InputError(f"no estimator has a value of {metrics} under these choices of where and baseline")
    return views


def make_views(results: Results, choices: Choices, statistics: Sequence[Statistic]) -> list[View]:
    """Views that can stand side by side: they have the same keys and methods."""
    rows = _describe(results, choices)
    rankings = [Ranking(results, statistic, rule_for_best(results, statistic)) for statistic in statistics]
    measured = [_points(rows, choices, ranking) for ranking in rankings]
    common = _common(rows, choices, [point for points, _ in measured for point in points])
    views = []
    for ranking, (points, left_out) in zip(rankings, measured):
        statistic = ranking.statistic
        # The risk's title names the loss.
        its_fixed = {key: value for key, value in common.fixed.items() if (key, statistic.metric) != ("loss", "risk")}
        views.append(
            View(
                results=results,
                choices=choices,
                statistic=statistic,
                labels=rows.labels,
                ranking=ranking,
                points=points,
                methods=common.methods,
                keys=common.keys,
                fixed=its_fixed,
                name=_name(rows.labels, choices, statistic, common.loss),
                relative_to=_relative_to(statistic.baseline, rows.names),
                left_out=left_out,
            )
        )
    return views


class _Common(NamedTuple):
    """What views that stand side by side share. `loss` is None where several are shown."""

    keys: list[str]
    fixed: Place
    methods: dict[str, str]
    loss: str | None


def _common(rows: _Rows, choices: Choices, points: list[Point]) -> _Common:
    if not points:
        return _Common([], {}, {}, None)
    keys, one = _varying(rows.swept, [point.at for point in points]), points[0].at
    shown = {point.record.label for point in points}
    methods = {label: rows.names[label] for label in choices.estimators or rows.names if label in shown}
    return _Common(keys, _fixed(rows, keys, one), methods, None if "loss" in keys else one["loss"])


def _describe(results: Results, choices: Choices) -> _Rows:
    described = [(record, keys_of(record)) for record in results.records]
    blank = dict.fromkeys(key for _, at in described for key in at)
    swept = [key for key in dict.fromkeys([*results.cell_keys, *IMPLIED]) if key in (*results.swept, *IMPLIED)]
    # Of two requests for one estimator in one setting, the longer is shown.
    by_length = sorted(described, key=lambda pair: pair[0].replicates)
    longest = {(_setting(at, swept), record.label): id(record) for record, at in by_length}
    shown = set(longest.values())
    placed = [(record, blank | at) for record, at in described if id(record) in shown]
    labels = Labels(choices.labels)
    labels.tell_apart({key: {at[key] for _, at in placed} for key in blank}, results.metrics)
    return _Rows(placed, swept, labels, labels.methods({record.label: record for record in results.records}))


def _points(rows: _Rows, choices: Choices, ranking: Ranking) -> tuple[list[Point], list[str]]:
    """The points in the order of the estimators, and notes on what they lack."""
    order = {label: rank for rank, label in enumerate(choices.estimators or rows.names)}
    wanted = [(record, at) for record, at in rows.placed if record.label in order and choices.admits(at)]
    points = _plain_points(rows, ranking, wanted)
    notes = []
    if ranking.statistic.baseline is not None:
        points, unpaired = _divided(points, _bases(rows, ranking, points), rows.swept, ranking)
        if unpaired:
            notes.append(f"Left out: {counted(unpaired, 'setting')} where the baseline has no value.")
    if any(point.record.told is None for point in points):
        notes.append(_TOLD_UNKNOWN)
    return unmark_common_controls(sorted(points, key=lambda point: order[point.record.label])), notes


def _plain_points(rows: _Rows, ranking: Ranking, placed: Iterable[tuple[Record, Place]]) -> list[Point]:
    results, statistic = ranking.results, ranking.statistic
    points = (make_point(results, statistic, record, at, rows.names[record.label]) for record, at in placed)
    return [point for point in points if point is not None]


def _bases(rows: _Rows, ranking: Ranking, points: list[Point]) -> dict[Setting, Point]:
    """The denominator of each setting. A named baseline need not be among the estimators shown."""
    baseline = ranking.statistic.baseline
    if baseline is not Baseline.BEST:
        bases = _plain_points(rows, ranking, [(record, at) for record, at in rows.placed if record.label == baseline])
        return {_setting(base.at, rows.swept): base for base in bases}
    return _best_of_each_setting(points, rows.swept, ranking)


def _best_of_each_setting(points: list[Point], swept: list[str], ranking: Ranking) -> dict[Setting, Point]:
    metric = ranking.statistic.metric
    if not ranking.is_by_size:
        raise InputError(f"baseline=best needs a metric that is best when lowest or highest. For {metric}, give `best`")
    if any(point.value is not None and point.value < 0 for point in points):
        raise InputError(f"baseline=best does not apply to {metric}, which has negative values")
    ranked = {setting: ranking.ranked(rivals) for setting, rivals in _by_setting(points, swept).items()}
    return {setting: rivals[0] for setting, rivals in ranked.items() if rivals}


def _divided(
    points: list[Point], bases: Mapping[Setting, Point], swept: list[str], ranking: Ranking
) -> tuple[list[Point], int]:
    """The ratios, and the number of settings that have none."""
    ratios, unpaired = [], set()
    for point in points:
        base = bases.get(setting := _setting(point.at, swept))
        if base is not None and base.record.draws == point.record.draws:
            ratios.append(ratio(ranking.results, ranking.statistic, point, base))
        else:
            unpaired.add(setting)
    return ratios, len(unpaired)


def _setting(at: Mapping[str, Any], keys: Iterable[str]) -> Setting:
    return tuple(at.get(key) for key in keys)


def _by_setting(points: Iterable[Point], keys: list[str]) -> dict[Setting, list[Point]]:
    settings = defaultdict(list)
    for point in points:
        settings[_setting(point.at, keys)].append(point)
    return dict(settings)


def _varying(keys: list[str], places: list[Place]) -> list[str]:
    return [key for key in keys if len({at[key] for at in places} - {None}) > 1]


def _fixed(rows: _Rows, shown_keys: list[str], one: Place) -> Place:
    varying = _varying(rows.swept, [at for _, at in rows.placed])
    return {key: one[key] for key in varying if key not in shown_keys and one[key] is not None}


def _name(labels: Labels, choices: Choices, statistic: Statistic, loss: str | None) -> str:
    """`loss` is None where several are shown."""
    if statistic.metric != "risk" or "risk" in choices.labels:
        return labels.name(statistic.metric) + _QUALIFIERS[statistic.summary]
    if loss == "squared":
        return _OF_SQUARED_ERRORS[statistic.summary]
    if loss == "test_error":  # It is an expectation already.
        return labels.value("loss", loss) + _QUALIFIERS[statistic.summary]
    name = _OF_LOSSES[statistic.summary]
    return name if loss is None else f"{name} ({labels.value('loss', loss)})"


def _relative_to(baseline: str | Baseline | None, names: Mapping[str, str]) -> str:
    if baseline is None:
        return ""
    return " relative to the best" if isinstance(baseline, Baseline) else f" relative to {names[baseline]}"
