"""What `simstudy.run` and `simstudy.load` return. pandas and Matplotlib are imported only when they are needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from simstudy.results import frames
from simstudy.results.loading import load_results
from simstudy.results.results import Results
from simstudy.results.store import read_requests, request_files
from simstudy.results.tabulation import FAILURE_COLUMNS, WARNING_COLUMNS
from simstudy.validation import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from simstudy.reporting.tables.table import StudyTable
    from simstudy.reporting.views import View

Names = str | Sequence[str] | None
_MOST_ROWS_SHOWN = 1000


class Study:
    """The results of a simulation study. In a notebook it shows as its `table`.

    A choice that is left out of `table`, `plot` or `report` comes from the experiment file's `report` and `labels`.

    Examples
    --------
    >>> study = simstudy.run("estimator=mle,james_stein", "p=20,100", "replicates=100")
    >>> study.summary[["p", "label"]].to_numpy().tolist()
    [[20, 'mle'], [20, 'james_stein'], [100, 'mle'], [100, 'james_stein']]
    """

    def __init__(self, results: Results) -> None:
        self._results = results

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The summary as a list of dictionaries, which needs no pandas. None is an empty cell."""
        return self._results.rows

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each cell and estimator, as in summary.csv."""
        return frames.frame(self._results.rows)

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """One row for each cell, estimator and replicate, with its `loss`, metrics, `warning` and `error`."""
        return frames.replicate_frame(self._results)

    @property
    def failures(self) -> pd.DataFrame:
        """For each estimator or metric that failed in a cell: how often, the first error, and how to rebuild it."""
        return frames.frame(self._results.failure_rows, [*self._results.swept, *FAILURE_COLUMNS])

    @property
    def warnings(self) -> pd.DataFrame:
        """For each warning that your code gave in a cell: in how many replicates, and its first text."""
        return frames.frame(self._results.warning_rows, [*self._results.swept, *WARNING_COLUMNS])

    @property
    def performance(self) -> pd.DataFrame:
        """For each coordinate in `keep`: `bias`, `empirical_se`, `model_se`, `mse`, `coverage` and `interval_length`.

        Each has its Monte Carlo error in a column that ends in `_se`.
        """
        if not self._results.performance_rows:
            raise InputError("this study kept no coordinate; run it with keep=[1,2], counting from 1")
        return frames.frame(self._results.performance_rows)

    def compare(
        self,
        first: str,
        second: Names = None,
        metric: str = "risk",
        *,
        summary: str = "mean",
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Compare one estimator with others in each cell, on the replicates that both completed.

        Parameters
        ----------
        first : str
            An estimator, by any name that `table` takes.
        second : str or list of str, optional
            One estimator or several. By default, all the others.
        metric : str
            `risk`, or one of the study's metrics.
        summary : str
            `mean`, `median` or `rmse`.
        where : dict, optional
            Compare only in these settings, as in {"p": [100, 1000]}.

        Returns
        -------
        DataFrame
            A row for each cell and second estimator. It has the `difference` first − second and their `ratio`,
            each with `_se`, the paired test's `p_value`, and `p_holm`, which is adjusted for all the rows.

        Examples
        --------
        >>> study = simstudy.run("estimator=mle,james_stein", "p=20,100", "replicates=100")
        >>> (study.compare("james_stein", "mle")["ratio"] < 1).tolist()
        [True, True]
        """
        return frames.frame(compared(self._results, first, second, metric, summary, where))

    def _views(self, **given: Any) -> list[View]:
        from simstudy.reporting.choices import choose
        from simstudy.reporting.views import chosen_views

        return chosen_views(self._results, choose(self._results.request, **given))

    def table(
        self,
        metric: Names = None,
        *,
        summary: Names = None,
        columns: Names = None,
        baseline: str | None = None,
        labels: Mapping[str, str] | None = None,
        estimators: Names = None,
        where: Mapping[str, Any] | None = None,
        best: str | float | Sequence[str | float] | None = None,
        digits: int | None = None,
    ) -> StudyTable:
        """Methods down the side and settings across the top.

        Parameters
        ----------
        metric : str or list of str, optional
            `risk`, the default, or one of the study's metrics. Several stand side by side.
        summary : str or list of str, optional
            `mean`, `median` or `rmse`, or one of these for each metric.
        columns : str or list of str, optional
            The keys across the top, outermost first. The others go down the side. `estimator` turns the table.
        baseline : str, optional
            Show the first metric as paired ratios to this estimator, or to the `best` of each setting.
            "" undoes the experiment file's baseline.
        labels : dict, optional
            The text to print for estimators, keys, values and metrics. Maths goes between dollar signs.
        estimators : str or list of str, optional
            Show only these, in this order.
        where : dict, optional
            Show only these settings, as in {"p": [100, 1000]}.
        best : str, float or a list of them, optional
            What is bold: `lowest`, `highest`, `none`, or the nearest to a number. Or one for each metric.
        digits : int, optional
            The significant digits of a standard error.

        Returns
        -------
        StudyTable
            It has `to_latex`, `to_markdown`, `to_html` and `to_csv`.

        Examples
        --------
        >>> study = simstudy.run("estimator=mle,james_stein", "p=20,100", "replicates=100")
        >>> print(study.table(baseline="mle", where={"p": 100}).to_markdown())
        |  | Risk relative to MLE |
        | :-- | --: |
        | MLE | 1.000... |
        ...
        """
        from simstudy.reporting.tables.table import StudyTable

        shown = {"metric": metric, "summary": summary, "baseline": baseline, "estimators": estimators, "where": where}
        return StudyTable(self._views(**shown, labels=labels, columns=columns, best=best, digits=digits))

    def plot(
        self,
        x: str | None = None,
        metric: Names = None,
        *,
        summary: Names = None,
        facet: Names = None,
        baseline: str | None = None,
        bounds: Names | bool = None,
        labels: Mapping[str, str] | None = None,
        estimators: Names = None,
        where: Mapping[str, Any] | None = None,
        best: str | float | Sequence[str | float] | None = None,
        kind: str | None = None,
        share: bool | None = None,
        coordinate: int | None = None,
    ) -> Figure:
        """Plot the estimates with ±2 standard errors, or the replicates as boxes.

        Parameters
        ----------
        x : str, optional
            A swept key, or `estimator`. By default, the numeric key with the most values.
        metric, summary : str or list of str, optional
            As in `table`. Each metric has its own panels.
        baseline : str, optional
            As in `table`.
        labels, where : dict, optional
            As in `table`.
        estimators : str or list of str, optional
            As in `table`.
        best : str, float or a list of them, optional
            As in `table`. A number is drawn as a line.
        facet : str or list of str, optional
            The keys that make panels, by default all but x. Any left give each estimator several curves.
        bounds : bool, str or list of str, optional
            True, False, or some of `rate`, `rate_theorem23`, `lower_bound`, `minimax_bound` and `oracle_risk`.
        kind : str, optional
            `curves`; `box`; `nested`, for every setting of a factorial study; or `zip`, for a coordinate in `keep`.
        share : bool, optional
            Whether panels share the metric's axis. By default they do, unless that would flatten them.
        coordinate : int, optional
            The one that a zip plot shows, by default the first that is kept.

        Returns
        -------
        matplotlib.figure.Figure
            It uses neither pyplot nor your `rcParams`.

        Examples
        --------
        >>> study = simstudy.run("estimator=mle,james_stein", "p=20,100", "replicates=100")
        >>> study.plot(kind="box").savefig("losses.pdf")
        """
        from simstudy.reporting.plots.plot import plot

        shown = {"metric": metric, "summary": summary, "baseline": baseline, "estimators": estimators, "where": where}
        drawn = {"x": x, "facet": facet, "bounds": bounds, "kind": kind, "share": share, "coordinate": coordinate}
        return plot(self._views(**shown, **drawn, labels=labels, best=best))

    def report(self, folder: str | PathLike[str], **choices: Any) -> Path:
        """Write report.html, and its tables and plots as files for a paper.

        Parameters
        ----------
        folder : path
            Where to write. A different report that is there already moves to a subfolder of `earlier`.
        **choices : object
            Those of `table` and `plot`.

        Returns
        -------
        Path
            Of report.html.

        Examples
        --------
        >>> simstudy.run("p=20", "replicates=10").report("paper").name
        'report.html'
        """
        from simstudy.reporting.report import write_report

        if request_files(Path(folder)):
            (latest,) = read_requests(Path(folder), latest_only=True)
            held = {(record.series, record.replicates) for record in self._results.records}
            if not all((record.series, record.replicates) in held for record in latest.records):
                raise InputError(f"{folder} now holds another run; load it again, or report to another folder")
        return write_report(self._results, Path(folder), **choices)

    def __repr__(self) -> str:
        if len(self._results.records) > _MOST_ROWS_SHOWN:
            return f"<Study of {len(self._results.records):,} rows: see its summary, table(where=…) and plot()>"
        return repr(self.table())

    def _repr_html_(self) -> str | None:
        return self.table().to_html() if len(self._results.records) <= _MOST_ROWS_SHOWN else None


def results_of(study: Study) -> Results:
    """What a study rests on, for the package's own use."""
    return study._results


def compared(
    results: Results, first: str, second: Names, metric: str, summary: str, where: Mapping[str, Any] | None
) -> list[dict[str, Any]]:
    """The rows of `Study.compare`. The experiment file's choices play no part."""
    from simstudy.reporting.choices import choose, keys_of, several
    from simstudy.reporting.names import EstimatorNames
    from simstudy.results.comparison import comparison_rows

    choices = choose(replace(results.request, presentation={}), metric=metric, summary=summary, where=where)
    statistic, *further = choices.statistics()
    if further:
        raise InputError(f"compare takes one metric at a time; choose one of {', '.join(choices.metric)}")
    names = EstimatorNames(results.records)
    label = names.one("the first to compare", [first])
    others = names.labels(several(second)) if second else [other for other in names.family if other != label]
    if not others:
        raise InputError(f"{label} is the only estimator in this study, so there is nothing to compare it with")
    wanted = [record for record in results.records if choices.admits(keys_of(record))]
    return comparison_rows(results, wanted, label, others, statistic.metric, statistic.summary)


def load(directory: str | PathLike[str], *, everything: bool = False) -> Study:
    """Open a results folder. No code from the folder is run.

    Parameters
    ----------
    directory : path
        A folder that `simstudy run` wrote.
    everything : bool
        Give all that is stored there, and not only the rows of the latest run.

    Returns
    -------
    Study
        As `simstudy.run` returned it.

    Examples
    --------
    >>> study = simstudy.run("p=20", "replicates=10", out="results/small")
    >>> simstudy.load("results/small").rows == study.rows
    True
    """
    return Study(Results(*load_results(Path(directory), everything)))
