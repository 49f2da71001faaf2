"""The note under a table, which says what its numbers, type and signs mean."""

from collections.abc import Sequence

from simstudy.reporting.points import Point, caveat_notes, listed
from simstudy.reporting.tables.layout import TableLayout
from simstudy.reporting.views import Place, View


def table_notes(views: Sequence[View], base: Place, layout: TableLayout) -> list[str]:
    """`base` is the common setting of keys that move one at a time."""
    points = [point for view in views for point in view.points]
    notes = [_subject(views, points)]
    if base:
        notes.append(f"Each key moves alone from {views[0].labels.settings(base, base)}.")
    if any(view.leaders for view in views):
        notes.append(_bold(views))
    if views[0].worst:
        notes.append(_worst(views[0]))
    if any(entry is None for row in layout.rows for entry in row.entries):
        notes.append("Blank: does not apply.")
    return [*notes, *dict.fromkeys(note for view in views for note in view.left_out), *caveat_notes(points)]


def replicate_range(points: Sequence[Point], noun: str = "replicate") -> str:
    shown = [point for point in points if point.value is not None] or points
    fewest, most = min(point.replicates for point in shown), max(point.replicates for point in shown)
    if fewest < most:
        return f"{fewest:,} to {most:,} {noun}s"
    return f"1 {noun}" if most == 1 else f"{most:,} {noun}s"


def _subject(views: Sequence[View], points: Sequence[Point]) -> str:
    first = views[0]
    subject = listed([view.title for view in views])
    if first.fixed:
        subject += f" at {first.labels.settings(first.fixed, first.fixed)}"
    replicates = replicate_range(points, "paired replicate" if first.statistic.baseline else "replicate")
    return f"{subject}, ± one Monte Carlo standard error, from {replicates}."


def _bold(views: Sequence[View]) -> str:
    ranked = [view for view in views if view.leaders]
    if len(views) == 1:
        best = f"the {ranked[0].ranking.aim} in each setting"
    else:
        aims = list(map(_aim, ranked))
        best = f"{listed(aims)} in each setting"
    if _ranks_differently_from_its_ratios(views[0]):
        best += " before dividing"
    note = f"Bold: {best}, and those within two standard errors of it in a paired comparison."
    if not all(view.ranking.is_by_size for view in ranked):
        note += " So are those as close to its mirror image, which lies equally far from the target on the other side."
    if any(view.has_unfair_race for view in ranked):
        note += " A method with ⋄ does not compete with one without."
    return note


def _aim(view: View) -> str:
    return f"the {view.ranking.aim} {view.name}" if view.ranking.is_by_size else f"the {view.name} {view.ranking.aim}"


def _ranks_differently_from_its_ratios(view: View) -> bool:
    if view.statistic.baseline is None or not view.leaders:
        return False
    metric, summary = view.statistic.metric, view.statistic.summary
    bases = (view.results.estimate(point.base, metric, summary).value for point in view.points if point.base)
    return not view.ranking.is_by_size or any(value is not None and value < 0 for value in bases)


def _worst(view: View) -> str:
    extreme = "largest" if view.ranking.rule == "lowest" else "smallest"
    return f"Worst: a method's {extreme} ratio over the settings where it has one, with the error in that setting."
