"""What `simstudy.run` and `simstudy.load` return. Drawing is imported only when it is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.results.loading import load_results
from simstudy.results.records import Record
from simstudy.results.results import Results
from simstudy.results.store import read_requests, request_files
from simstudy.validation import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from simstudy.reporting.shown import Grid
    from simstudy.reporting.tables.table import Table

Names = str | Sequence[str] | None
_MOST_ROWS_SHOWN = 1000


def _remembered(method: Callable[..., Any]) -> Callable[..., Any]:
    """A study's values are final, and its tables and plots ask for the same statistics of a record many times."""

    @wraps(method)
    def remembering(study: Study, record: Record, *names: str, **named: str) -> Any:
        key = method, id(record), *names, *named.values()
        if key not in study._known:  # The record is kept too, so that its id is never another's.
            study._known[key] = method(study, record, *names, **named), record
        return study._known[key][0]

    return remembering


class Study(Results):
    """`summary`, `replicates`, `failures`, `performance` and `compare` are DataFrames. It shows as its `table`.

    A choice that is left out of `table`, `plot` or `report` comes from the experiment file's `report` and `labels`.
    """

    stored = _remembered(Results.stored)
    estimate = _remembered(Results.estimate)
    doubt = _remembered(Results.doubt)

    @cached_property
    def _known(self) -> dict[tuple[Any, ...], Any]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}

    def _grid(self, **given: Any) -> Grid:
        from simstudy.reporting.choices import choose
        from simstudy.reporting.shown import Grid

        return Grid(self, choose(self.request, **given)).require_points()

    def table(
        self,
        metric: str | None = None,
        *,
        columns: Names = None,
        baseline: str | None = None,
        labels: Mapping[str, str] | None = None,
        estimators: Names = None,
        where: Mapping[str, Any] | None = None,
        best: str | float | None = None,
        digits: int | None = None,
    ) -> Table:
        """Methods down the side and settings across the top, with `to_latex`, `to_markdown`, `to_html` and `to_csv`.

        Parameters
        ----------
        metric : `risk`, the default, or one of the study's metrics.
        columns : the keys across the top, outermost first. The others go down the side. `estimator` turns the table.
        baseline : show each entry's paired ratio to this estimator. "" undoes the experiment file's baseline.
        labels : the text to print for estimators, keys, values and metrics. Maths goes between dollar signs.
        estimators : show only these, in this order.
        where : show only these settings, as in {"p": [100, 1000]}.
        best : what is bold: `lowest`, `highest`, `none`, or the nearest to a number.
        digits : the significant digits of a standard error.
        """
        from simstudy.reporting.tables.table import Table

        shown = {"metric": metric, "baseline": baseline, "labels": labels, "estimators": estimators, "where": where}
        return Table(self._grid(**shown, columns=columns, best=best, digits=digits))

    def plot(
        self,
        x: str | None = None,
        metric: str | None = None,
        *,
        facet: Names = None,
        baseline: str | None = None,
        bounds: Names | bool = None,
        labels: Mapping[str, str] | None = None,
        estimators: Names = None,
        where: Mapping[str, Any] | None = None,
        kind: str | None = None,
        share: bool | None = None,
        coordinate: int | None = None,
    ) -> Figure:
        """A Matplotlib figure, with ±2 standard errors. It uses neither pyplot nor your `rcParams`.

        Parameters
        ----------
        x : a swept key, or `estimator`. By default, the numeric key with the most values.
        metric, baseline, labels, estimators, where : as in `table`.
        facet : the keys that make panels, by default all but x. Any that are left give each estimator several curves.
        bounds : True, False, or some of `rate`, `rate_theorem23`, `lower_bound` and `oracle_risk`.
        kind : `curves`; `nested`, for every setting of a factorial study; or `zip`, for a coordinate in `keep`.
        share : whether panels share the metric's axis. By default they do, unless that would flatten them.
        coordinate : the one that a zip plot shows, by default the first that is kept.
        """
        from simstudy.reporting.plots.plot import plot

        shown = {"metric": metric, "baseline": baseline, "labels": labels, "estimators": estimators, "where": where}
        return plot(self._grid(**shown, x=x, facet=facet, bounds=bounds, kind=kind, share=share, coordinate=coordinate))

    def report(self, folder: str | PathLike[str], **choices: Any) -> Path:
        """Write report.html and its tables and plots, and return the page's path. It takes the choices of both."""
        from simstudy.reporting.report import write_report

        held = {(each.series, each.replicates) for each in self.records}
        for latest in read_requests(Path(folder), True) if request_files(Path(folder)) else ():
            if not {(each.series, each.replicates) for each in latest.records} <= held:
                raise InputError(f"{folder} now holds another run; load it again, or report to another folder")
        return write_report(self, Path(folder), **choices)

    def __repr__(self) -> str:
        if len(self.records) > _MOST_ROWS_SHOWN:
            return f"<Study of {len(self.records):,} rows: see its summary, table(where=…) and plot()>"
        return repr(self.table())

    def _repr_html_(self) -> str | None:
        return self.table().to_html() if len(self.records) <= _MOST_ROWS_SHOWN else None


def load(directory: str | PathLike[str], *, everything: bool = False) -> Study:
    """The latest request in a results folder, or `everything` stored there. No code from the folder is run."""
    return Study(*load_results(Path(directory), everything))
