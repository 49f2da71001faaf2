"""Studies from Python: `run`, `load` and `replicate`."""

import sys
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.checks import InputError, Natural, checked
from simstudy.components.catalogue import Catalogue, make_choice
from simstudy.components.code import Function, from_function
from simstudy.config.settings import Experiment, parse_overrides, read_experiment
from simstudy.engine.plan import Plan, make_plan
from simstudy.engine.rebuild import Replicate, rebuild
from simstudy.engine.runner import Runner
from simstudy.results.loading import load_results
from simstudy.results.text import notices
from simstudy.study import Study

Folder = str | PathLike[str]
Functions = Mapping[str, Function]


class Prepared:
    """A request that has been read and checked, and has not run yet."""

    def __init__(
        self, overrides: Iterable[str], config_dir: Folder | None = None, **functions: Functions | None
    ) -> None:
        self.overrides = list(overrides)
        settings = parse_overrides(self.overrides)
        catalogue = Catalogue(None if config_dir is None else Path(config_dir))
        names = settings.pop("experiment", [])
        if len(names) > 1:
            raise InputError(f"experiment={','.join(map(str, names))} cannot be swept; run one at a time")
        self.experiment = read_experiment(names[0], catalogue.config_dir) if names else Experiment()
        self.origin: dict[str, Any] = {"config_dir": config_dir and str(config_dir), "functions": []}
        added = {}
        for group, given in functions.items():
            if not isinstance(given, Mapping | None):
                raise InputError(f"{group}s must be a dictionary from names to functions")
            for name, function in (given or {}).items():
                catalogue.add(make_choice(group, str(name), from_function(function), {}))
                self.origin["functions"].append([group, str(name)])
            added["metrics" if group == "metric" else group] = [str(name) for name in given or {}]
        self.plan: Plan = make_plan(self.experiment, settings, catalogue, added)

    def run(self, out: Path | None, jobs: int | None, scheduler: str | None) -> Study:
        with Runner(self.overrides, out, jobs, scheduler) as runner:
            runner.provenance |= self.origin
            results = runner.run(self.plan)
            study = Study(results.request, results.held)
            if out is not None and self.experiment.report:
                from simstudy.plots.report import write_report

                write_report(study, out)
        return study


def run(
    *overrides: str,
    estimators: Functions | None = None,
    signals: Functions | None = None,
    metrics: Functions | None = None,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    scheduler: str | None = None,
) -> Study:
    """Run a study, with the overrides that `simstudy run` takes.

    Parameters
    ----------
    estimators, signals, metrics : your own functions by name. They join what the overrides choose.
    out : a results folder to reuse and add to. Without one, nothing is written.
    jobs : the number of workers; all cores by default.
    config_dir : a folder with your own estimator/, signal/, metric/ or experiment/ files.
    scheduler : the address of a Dask scheduler.
    """
    prepared = Prepared(overrides, config_dir, estimator=estimators, signal=signals, metric=metrics)
    study = prepared.run(None if out is None else Path(out), jobs, scheduler)
    for notice in notices(study):
        print(f"simstudy: {notice}", file=sys.stderr)
    return study


def load(directory: Folder, *, everything: bool = False) -> Study:
    """The latest request in a results folder, or `everything` stored there. No code from the folder is run."""
    return Study(*load_results(Path(directory), everything))


def replicate(
    index: int,
    *overrides: str,
    estimators: Functions | None = None,
    signals: Functions | None = None,
    config_dir: Folder | None = None,
) -> Replicate:
    """Rebuild one replicate of the single cell that the overrides describe: its y, theta, noise_var and rng."""
    plan = Prepared(overrides, config_dir, estimator=estimators, signal=signals).plan
    return rebuild(plan, checked("index", index, Natural))
