"""Studies from Python: `run` and `replicate`."""

import sys
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.config.experiments import Experiment, read_experiment
from simstudy.config.settings import CHOOSING, Settings, flatten, parse_overrides, plain
from simstudy.engine.plan import Plan, make_plan
from simstudy.engine.rebuild import Replicate, rebuild
from simstudy.engine.runner import Runner
from simstudy.results.records import PLURALS, Request, as_overrides
from simstudy.results.text import notices
from simstudy.study import Study
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import InputError, Natural, checked

Folder = str | PathLike[str]


class Prepared:
    """A request that has been read and checked, and has not run yet."""

    def __init__(self, overrides: Iterable[str], config_dir: Folder | None = None, **keywords: Any) -> None:
        self.overrides, labels = list(overrides), keywords.pop("labels", None) or {}
        settings = parse_overrides(self.overrides)
        self.catalogue = Catalogue(None if config_dir is None else Path(config_dir))
        self.origin: dict[str, Any] = {"config_dir": config_dir and str(config_dir), "functions": []}
        added: Settings = {}
        for key, group in CHOOSING.items():
            if key != "metrics" or isinstance(keywords.get(key), Mapping | None):
                functions = keywords.pop(PLURALS[group], None) or {}
                if not isinstance(functions, Mapping):
                    raise InputError(f"{PLURALS[group]} must be a dictionary from names to functions")
                added[key] = [self._offer(group, str(name), function) for name, function in functions.items()]
        given = flatten(keywords)
        for key in given.keys() & CHOOSING.keys():
            given[key] = [self._named(CHOOSING[key], value) for value in given[key]]
        self.overrides += [_typed(key, values) for key, values in given.items()]
        settings |= given
        names = settings.pop("experiment", [])
        if len(names) > 1:
            raise InputError(f"experiment={','.join(map(str, names))} cannot be swept; run one at a time")
        self.experiment = read_experiment(names[0], self.catalogue.config_dir) if names else Experiment()
        if not isinstance(labels, Mapping):
            raise InputError("labels must be a dictionary from names to the text to print")
        presentation = self.experiment.presentation
        presentation["labels"] = presentation.get("labels", {}) | plain("labels", labels)
        self.plan: Plan = make_plan(self.experiment, settings, self.catalogue, added)
        if labels:
            from simstudy.reporting.choices import choose

            choose(Request("", self.plan.records, [], {}), labels=labels)  # A misspelt name is refused now.

    def _offer(self, group: str, name: str, function: Any) -> str:
        if [group, name] in self.origin["functions"]:
            raise InputError(f"two functions are called {name}; name them with {PLURALS[group]}={{…}}")
        self.catalogue.add(group, name, function)
        self.origin["functions"].append([group, name])
        return name

    def _named(self, group: str, value: Any) -> Any:
        """A function among the choices goes by its own name."""
        if not (callable(value) or hasattr(value, "fit")):
            return value
        inner = getattr(value, "func", value)
        return self._offer(group, getattr(inner, "__name__", type(inner).__name__), value)

    def run(self, out: Path | None, jobs: int | None, scheduler: str | None) -> Study:
        with Runner(self.overrides, out, jobs, scheduler) as runner:
            runner.provenance |= self.origin
            results = runner.run(self.plan)
            study = Study(results.request, results.held)
            if out is not None and self.experiment.report:
                from simstudy.reporting.report import write_report

                write_report(study, out)
        return study


def _typed(key: str, values: list[Any]) -> str:
    shown = (
        as_overrides({key: "array" if hasattr(value, "shape") else value})[0].partition("=")[2] for value in values
    )
    return f"{key}={','.join(shown)}"


def run(
    *overrides: str,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    scheduler: str | None = None,
    **keywords: Any,
) -> Study:
    """Run a study, with the overrides that `simstudy run` takes.

    Parameters
    ----------
    out : a results folder to reuse and add to. Without one, nothing is written.
    jobs : the number of workers; all cores by default.
    config_dir : a folder with your own estimator/, signal/, metric/ or experiment/ files.
    scheduler : the address of a Dask scheduler.
    estimators, models, signals, noises, losses, metrics : dictionaries of your own functions by name.
        They join what the overrides choose.
    labels : the text to print for estimators, keys and metrics.
    **keywords : overrides, such as `p=[100, 1000]`, `signal__s=5` or `loss=my_function`. A list or array is a sweep.
    """
    study = Prepared(overrides, config_dir, **keywords).run(None if out is None else Path(out), jobs, scheduler)
    for notice in notices(study):
        print(f"simstudy: {notice}", file=sys.stderr)
    return study


def replicate(index: int, *overrides: str, config_dir: Folder | None = None, **keywords: Any) -> Replicate:
    """Rebuild one replicate of the single cell that the overrides and keywords describe, as `run` reads them."""
    prepared = Prepared(overrides, config_dir, **keywords)
    return rebuild(prepared.plan, checked("index", index, Natural), prepared.catalogue.run)
