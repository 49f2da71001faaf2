"""`simstudy worst`: each estimator's worst θ in a class, its risk on fresh draws, and the minimax bound beside it."""

import sys
import threading
import time
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from joblib import Parallel, delayed

from simstudy.claims import worst_report
from simstudy.claims.worst_plan import FEWEST_REPLICATES, Effort, WorstCase, plan_searches
from simstudy.claims.worst_report import BudgetWarning, Coordinates, WorstResult
from simstudy.claims.worst_search import Found, SearchFailedError, find_worst, member_cell, plan_one
from simstudy.config.settings import Settings, flatten, parse_overrides
from simstudy.engine.plan import Plan
from simstudy.engine.probing import ProbeFailedError, ProbeRequest, probe
from simstudy.engine.runner import Runner
from simstudy.engine.venues import Venue
from simstudy.notices import FailedReplicatesWarning, StandardErrorWarning, warn
from simstudy.results.records import told_text
from simstudy.theory import minimax
from simstudy.theory.lower_bounds import CLASSES_WITH_A_BOUND
from simstudy.usercode import isolation
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import Count, InputError, checked

if TYPE_CHECKING:
    import pandas as pd

Folder = str | PathLike[str]

_SEARCH_SHARE = 0.8  # Of the budget. The rest measures the winner.
_SECONDS_BETWEEN_LINES = 3


def worst(
    *overrides: str,
    estimator: Any = None,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    **keys: Any,
) -> "pd.DataFrame":
    """Search a class for the θ at which each estimator does worst.

    Parameters
    ----------
    *overrides : str
        As `simstudy worst` takes them, such as "class=sparse" or "p=100,1000".
    estimator : str, callable, list or dict, optional
        A name, a function, a list of those, or a dictionary from names to functions.
    out : path, optional
        A folder for worst.csv, and for each θ and its plot. Without one, nothing is written.
    jobs : int, optional
        How many searches run at once; by default one for each core.
    config_dir : path, optional
        A folder with your own estimator/ files.
    **keys
        Further overrides, such as `s=10`, `R=[4, 16]` or `estimator__threshold=2`. Write `class_` for `class`.

    Returns
    -------
    pandas.DataFrame
        The rows of worst.csv, with two more columns of arrays of length p: `theta` and `coordinate_risk`.

    Examples
    --------
    >>> table = simstudy.worst("class=sparse", estimator=lambda y: y / 2, p=20, s=2, R=100, calls=2000)
    >>> float(table["theta"][0] @ table["theta"][0])
    200.0
    """
    import pandas as pd

    catalogue = Catalogue(None if config_dir is None else Path(config_dir))
    if "class_" in keys:
        keys["class"] = keys.pop("class_")
    settings = parse_overrides(overrides) | flatten(keys)
    names, in_memory = _offer(estimator, catalogue)
    if names:
        settings["estimator"] = [*settings.get("estimator", []), *names]
    folder = None if out is None else Path(out)
    results = search_all(settings, catalogue, folder, jobs, in_memory)
    table = pd.DataFrame(worst_report.rows(results, folder, catalogue.config_dir))
    table["theta"] = [result.coordinates and result.coordinates.theta for result in results]
    table["coordinate_risk"] = [result.coordinates and result.coordinates.risk for result in results]
    return table


def _offer(estimator: Any, catalogue: Catalogue) -> tuple[list[Any], set[str]]:
    """The names of these estimators, and those among them that are functions in memory."""
    if isinstance(estimator, Mapping):
        choices = [(str(name), choice) for name, choice in estimator.items()]
    elif isinstance(estimator, list | tuple):
        choices = [("", choice) for choice in estimator]
    else:
        choices = [] if estimator is None else [("", estimator)]
    names: list[Any] = []
    in_memory = set()
    for name, choice in choices:
        if isinstance(choice, str):
            names += parse_overrides([f"estimator={choice}"])["estimator"]
            continue
        function = getattr(choice, "func", choice)
        name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
        if name in in_memory:
            raise InputError(f"two functions are called {name}; name them with estimator={{…}}")
        catalogue.add("estimator", name, choice)
        names.append(name)
        in_memory.add(name)
    return names, in_memory


def search_all(
    settings: Settings, catalogue: Catalogue, out: Path | None, jobs: int | None, in_memory: set[str]
) -> list[WorstResult]:
    """Search every case, measure its winner, and write the folder."""
    cases, effort = plan_searches(settings, catalogue)
    plan = Plan("worst case", [plan_one(case.cell, catalogue) for case in cases])
    workers = -1 if jobs is None else checked("jobs", jobs, Count)
    if any(row.job.venue is Venue.CALLERS_THREAD for row in plan.rows):
        workers = 1  # Such a function runs in this process, whose global generators two searches would share.
    if out is not None:
        worst_report.require_room(out, len(cases))

    progress, results = _SearchProgress(len(cases)), []
    searches = (delayed(_search)(case, number, effort, catalogue, progress) for number, case in enumerate(cases, 1))
    try:
        with Runner([], None, 1) as runner:
            runner.show_arguments(plan)
            outcomes = Parallel(min(workers, len(cases)), backend="threading", return_as="generator")(searches)
            for found, case in zip(outcomes, cases):
                result = WorstResult(case, _bound(case), repeatable=case.cell["estimator"] not in in_memory)
                results.append(_measured(result, found, effort, catalogue, runner))
    finally:
        progress.stopped.set()
        isolation.abandon(catalogue.run)
        if out is not None and results:  # What is finished is kept, even after Ctrl-C.
            source = f"{len(results)} of {sorted(settings.items())}"
            worst_report.write(results, out, catalogue.config_dir, source)
    return results


def _calls(case: WorstCase, effort: Effort) -> int:
    """By default a search handles 10⁸ numbers, which takes a NumPy function some seconds."""
    return effort.calls or int(np.clip(1e8 / case.width, 10_000, 200_000))


def _search(
    case: WorstCase, number: int, effort: Effort, catalogue: Catalogue, progress: "_SearchProgress"
) -> Found | SearchFailedError:
    try:
        return find_worst(
            case.region,
            case.cell | {"timeout": effort.timeout or effort.budget},
            catalogue,
            seed=effort.seed,
            replicates=_calls(case, effort),
            seconds=_SEARCH_SHARE * effort.budget,
            progress=lambda share: progress.report(case, number, share),
        )
    except SearchFailedError as error:
        return error


class _SearchProgress:
    """A line on standard error every few seconds. It is also where a search learns that it has been stopped."""

    def __init__(self, count: int) -> None:
        self.count, self.stopped, self._last_line = count, threading.Event(), time.monotonic()

    def report(self, case: WorstCase, number: int, share: float) -> None:
        if self.stopped.is_set():
            raise SearchFailedError("the search was stopped")
        if time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            print(f"simstudy: search {number} of {self.count}, {case.title}: {share:.0%}", file=sys.stderr, flush=True)


def _bound(case: WorstCase) -> float | None:
    """The minimax bound, which is for Gaussian noise and squared error."""
    is_usual = case.cell.get("noise", "gaussian") == "gaussian" and case.cell.get("loss", "squared") == "squared"
    symbols: dict[str, Any] = case.point
    return minimax(case.class_name, **symbols) if is_usual and case.class_name in CLASSES_WITH_A_BOUND else None


def _failed(result: WorstResult, cause: str) -> WorstResult:
    warn(f"{result.case.title} has no worst risk. {cause}", FailedReplicatesWarning)
    return result._replace(caveat=cause)


def _measured(
    result: WorstResult, found: Found | SearchFailedError, effort: Effort, catalogue: Catalogue, runner: Runner
) -> WorstResult:
    """The winner as an ordinary study, whose draws the search has not seen."""
    if isinstance(found, SearchFailedError):
        return _failed(result, str(found))
    case, replicates = result.case, _replicates(result.case, found, effort)
    cell = member_cell(case.cell, case.region, found.theta) | {"replicates": replicates, "seed": effort.seed}
    planned = plan_one(cell | {"timeout": effort.timeout or effort.budget}, catalogue)
    study = runner.run(Plan("worst case", [planned]))
    if study.failure_rows:
        return _failed(result, f"{case.label} failed at the worst θ that was found: {study.failure_rows[0]['error']}")

    # The same draws again, so that the risks of the coordinates add up to the risk.
    try:
        (parts,) = probe(planned.job, catalogue.run, ProbeRequest([found.theta], 0, replicates, stratified=False))
    except ProbeFailedError as error:
        return _failed(result, f"{case.label} failed at the worst θ that was found: {error}")
    se = np.sqrt(np.maximum(parts.fourth_power - parts.square**2, 0) / (replicates - 1))
    (row,) = study.rows
    return result._replace(
        cell=cell,
        risk=row["risk"],
        risk_se=row["risk_se"],
        calls=found.calls,
        told=told_text(planned.record),
        caveat=_caveat(case, found, effort, row["caveat"]),
        coordinates=Coordinates(found.theta, parts.square, se),
    )


def _replicates(case: WorstCase, found: Found, effort: Effort) -> int:
    if effort.replicates:
        return effort.replicates
    replicates = _calls(case, effort) / 10
    if found.cut_short:  # Each is computed twice.
        replicates = min(replicates, found.calls_per_second * (1 - _SEARCH_SHARE) * effort.budget / 2)
    return max(int(replicates), FEWEST_REPLICATES)


def _caveat(case: WorstCase, found: Found, effort: Effort, of_the_study: str | None) -> str:
    """What a reader of the risk must know, which is also given as warnings."""
    caveats = []
    if of_the_study:
        caveats.append(of_the_study)
        warn(f"{case.title}: {of_the_study}", StandardErrorWarning)
    if found.cut_short:
        caveats.append(
            f"the search was hurried by budget={effort.budget:g} seconds, and made {found.calls:,} of "
            f"{_calls(case, effort):,} calls. A larger budget may find a worse θ"
        )
        warn(f"{case.title}: {caveats[-1]}", BudgetWarning)
    return "; ".join(caveats)
