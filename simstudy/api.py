"""Studies from Python: `run` and `replicate`."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from simstudy.config.composed import content_of, hydras_config_dir
from simstudy.config.experiments import Experiment, experiment_from, read_experiment
from simstudy.config.nodes import has_nodes
from simstudy.config.settings import CHOOSING, Settings, flatten, plain, read_overrides
from simstudy.engine.plan import Plan
from simstudy.engine.planning import make_plan
from simstudy.engine.provenance import effort, package_versions, source_of
from simstudy.engine.rebuild import Replicate, rebuild
from simstudy.engine.runner import Runner
from simstudy.results.alerts import warn_about
from simstudy.results.records import PLURALS, Request, as_overrides
from simstudy.results.results import Results
from simstudy.study import Study
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import InputError, Natural, checked

Folder = str | PathLike[str]
Override = str | Mapping[Any, Any]  # KEY=VALUE, or a config that Hydra composed.
Functions = Mapping[str, Callable[..., Any] | Any]  # By name. An estimator may also be an object with `fit`.


@dataclass
class Prepared:
    """A request that has been read, and has not run yet."""

    experiment: Experiment
    settings: Settings  # They override the experiment's.
    catalogue: Catalogue
    added: Settings  # The names of functions from memory that join each group's choices.
    overrides: list[str]  # All of it as a command line, for the record.
    functions: dict[tuple[str, str], Any]  # Those from memory, by group and name.

    @cached_property
    def plan(self) -> Plan:
        return make_plan(self.experiment, self.settings, self.catalogue, self.added)

    def run(self, out: Path | None, jobs: int | None, scheduler: str | None) -> Results:
        plan = self.plan
        with Runner(self.overrides, out, jobs, scheduler) as runner:
            runner.provenance |= self._origin(is_stored=out is not None)
            runner.provenance["versions"] |= package_versions(plan)
            results = runner.run(plan)
            if out is not None and self.experiment.report:
                from simstudy.reporting.report import write_report

                write_report(results, out)
        return results

    def _origin(self, is_stored: bool) -> dict[str, Any]:
        """What it takes to rebuild a replicate, and for a stored study to archive it."""
        config_dir = self.catalogue.config_dir
        origin = {"config_dir": config_dir and str(config_dir), "functions": list(map(list, self.functions))}
        if not is_stored:
            return origin
        sources = {}
        for (group, name), function in self.functions.items():
            if source := source_of(function, self.catalogue.get(group, name).code.fingerprint):
                sources[f"{group} {name}"] = " ".join(source)
        return origin | {"sources": sources, "effort": effort(self.plan)}


def prepare(overrides: Iterable[Override], config_dir: Folder | None = None, **keywords: Any) -> Prepared:
    """Read a request, given as `run` takes it."""
    configs = [override for override in overrides if isinstance(override, Mapping)]
    words: list[Any] = [override for override in overrides if not isinstance(override, Mapping)]
    if config_dir is None and configs:
        config_dir = hydras_config_dir()
    functions = _FunctionsInMemory(Catalogue(None if config_dir is None else Path(config_dir)))
    labels = _labels(keywords.pop("labels", None))
    added = functions.take_dictionaries(keywords)
    given = functions.named(flatten(keywords))

    typed = read_overrides(words)
    settings = typed.settings | given
    experiment = _experiment(settings.pop("experiment", []), configs, functions.catalogue.config_dir)
    presentation = experiment.presentation | {"labels": experiment.presentation.get("labels", {}) | labels}
    experiment = replace(
        experiment, presentation=presentation, deleted=experiment.deleted | typed.deleted, appended=typed.appended
    )
    record = [*(_as_typed(experiment.settings) if configs else []), *words, *_as_typed(given)]
    prepared = Prepared(experiment, settings, functions.catalogue, added, record, functions.offered)
    if labels:
        from simstudy.reporting.choices import choose

        choose(Request("", prepared.plan.records, [], {}), labels=labels)  # A misspelt name is refused now.
    return prepared


def _labels(labels: Any) -> dict[str, Any]:
    if not isinstance(labels, Mapping | None):
        raise InputError("labels must be a dictionary from names to the text to print")
    return dict(plain("labels", labels or {}))


def _experiment(names: list[Any], configs: list[Mapping[Any, Any]], config_dir: Path | None) -> Experiment:
    if len(names) > 1:
        raise InputError(f"experiment={','.join(map(str, names))} cannot be swept; run one at a time")
    if len(names) + len(configs) > 1:
        raise InputError("a config is a whole study, so it cannot stand beside another config or an experiment")
    if names:
        return read_experiment(names[0], config_dir)
    if not configs:
        return Experiment()
    content = content_of(configs[0])
    if (name := content.pop("experiment", None)) is not None:
        hint = "A composed config does not show which of its keys were set. " if has_nodes(content) else ""
        raise InputError(f"a config cannot name an experiment. {hint}Write simstudy.run('experiment={name}', …)")
    return experiment_from(content, "the config", config_dir)


class _FunctionsInMemory:
    """Puts the functions among the keywords into the catalogue, so that the rest goes by names."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        self.offered: dict[tuple[str, str], Any] = {}

    def take_dictionaries(self, keywords: dict[str, Any]) -> Settings:
        """Remove `estimators={…}` and the like from the keywords, and return their names by group."""
        added: Settings = {}
        for key, group in CHOOSING.items():
            if key == "metrics" and not isinstance(keywords.get(key), Mapping | None):
                continue  # Here `metrics` is the override.
            functions = keywords.pop(PLURALS[group], None) or {}
            if not isinstance(functions, Mapping):
                raise InputError(f"{PLURALS[group]} must be a dictionary from names to functions")
            added[key] = [self._offer(group, str(name), function) for name, function in functions.items()]
        return added

    def named(self, settings: Settings) -> Settings:
        """A function among the choices goes by its own name."""
        choices = {key: values for key, values in settings.items() if key in CHOOSING}
        return settings | {key: [self._name(CHOOSING[key], value) for value in choices[key]] for key in choices}

    def _name(self, group: str, value: Any) -> Any:
        if not (callable(value) or hasattr(value, "fit")):
            return value
        inner = getattr(value, "func", value)
        return self._offer(group, getattr(inner, "__name__", type(inner).__name__), value)

    def _offer(self, group: str, name: str, function: Any) -> str:
        if (group, name) in self.offered:
            raise InputError(f"two functions are called {name}; name them with {PLURALS[group]}={{…}}")
        self.catalogue.add(group, name, function)
        self.offered[group, name] = function
        return name


def _as_typed(settings: Settings) -> list[str]:
    def typed(value: Any) -> str:
        return as_overrides({"": "array" if hasattr(value, "shape") else value})[0].removeprefix("=")

    return [f"{key}={','.join(map(typed, values))}" for key, values in settings.items()]


def run(
    *overrides: Override,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    scheduler: str | None = None,
    estimators: Functions | None = None,
    models: Functions | None = None,
    signals: Functions | None = None,
    noises: Functions | None = None,
    losses: Functions | None = None,
    labels: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Study:
    """Run a study, as `simstudy run` does.

    Parameters
    ----------
    *overrides : str or DictConfig
        What the command takes, such as `"p=100,1000"`. One of them may be a config from `hydra.compose` or
        `@hydra.main`, which the others then override.
    out : path, optional
        A results folder to reuse and add to. Without one, nothing is written.
    jobs : int, optional
        The number of workers. By default `joblib.parallel_config` decides, or else all cores are used.
    config_dir : path, optional
        A folder with your own estimator/, signal/, metric/ or experiment/ files.
    scheduler : str, optional
        The address of a Dask scheduler.
    estimators, models, signals, noises, losses : dict, optional
        Your own functions by name. They join what the overrides choose. `metrics` takes such a dictionary too.
    labels : dict, optional
        The text to print for estimators, keys and metrics.
    **keywords : object
        Overrides, such as `p=[100, 1000]`, `signal__s=5` or `loss=my_function`. A list or an array is a sweep.

    Returns
    -------
    Study
        Its `summary` has one row for each cell and estimator.

    Raises
    ------
    InputError
        Before any work, if the request cannot be run.

    Warns
    -----
    SimstudyWarning
        For what was skipped, failed or cannot be trusted. `simstudy.notices` has a subclass for each.

    Examples
    --------
    >>> import simstudy
    >>> study = simstudy.run("estimator=mle,james_stein", p=[50, 100], replicates=200)
    >>> len(study.summary)
    4
    """
    functions = {"estimators": estimators, "models": models, "signals": signals, "noises": noises, "losses": losses}
    prepared = prepare(overrides, config_dir, labels=labels, **functions, **keywords)
    results = prepared.run(None if out is None else Path(out), jobs, scheduler)
    warn_about(results)
    return Study(results)


def replicate(index: int, *overrides: Override, config_dir: Folder | None = None, **keywords: Any) -> Replicate:
    """Draw one replicate of a study again, exactly as its estimator met it.

    Parameters
    ----------
    index : int
        The number of the replicate, from 0.
    *overrides : str or DictConfig
        As for `run`. With the keywords, they must describe one cell.
    config_dir : path, optional
        As for `run`.
    **keywords : object
        As for `run`, such as `p=50`.

    Returns
    -------
    Replicate
        With `y`, `theta`, `noise_var`, the estimator's `rng` and `arguments`, and all the model's `entries`.

    Examples
    --------
    >>> import simstudy
    >>> simstudy.replicate(3, "p=50").y.shape
    (50,)
    """
    prepared = prepare(overrides, config_dir, **keywords)
    return rebuild(prepared.plan, checked("index", index, Natural), prepared.catalogue.run)
