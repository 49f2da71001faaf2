"""How the parameters of a job's functions are read: what each gets, in words, and what could be read in two ways."""

import math
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import Any

from simstudy.engine import eligibility
from simstudy.engine.canonical import runs_through_svd
from simstudy.engine.cells import Job
from simstudy.engine.scope import ALWAYS_OFFERED
from simstudy.results.records import show, show_with_point
from simstudy.usercode.arguments import SD_NAMES, VARIANCE_NAMES
from simstudy.usercode.component import Component
from simstudy.validation import InputError

# What no one with real data would know.
TOLD = ("theta", "s", "R", "beta", "radius", "prior_var")
_MEANINGS = {
    "y": "the data",
    "X": "the design",
    "noise_var": "the noise variance",
    "rng": "a random generator",
    "p": "the length of θ",
    "theta": "the true θ",
    "s": "the true number of nonzero θᵢ",
    "R": "the true bound on θᵢ²",
    "beta": "the true smoothness",
    "radius": "the true radius",
    "prior_var": "the true variances of θ",
    "n": "noise.n",
    "d": "the singular values",
    "rss": "the residual sum of squares",
    "residual_df": "its degrees of freedom",
    "per_group": "the size of a group",
    "counts": "how many coordinates each entry stands for",
    "level": "the level of the intervals",
    "estimate": "the estimate",
}
_OFFERED_TO = {"model": {"p", "rng"}, "noise": {"p", "rng"}, "signal": {"p", "rng", "noise_var", "n"}}
_MOST_VALUES_SHOWN = 4


def _functions(job: Job) -> Iterator[tuple[str, Component]]:
    """Each function of the job, with its group."""
    cell = job.cell
    for group, component in (("model", cell.model), ("signal", cell.signal), ("noise", cell.noise)):
        if component is not None:
            yield group, component
    for candidate in job.candidates:
        yield "estimator", candidate
    for name, measure in job.measures.items():
        yield "loss" if name == "loss" else "metric", measure


def _users_functions(job: Job) -> list[tuple[str, Component]]:
    if not job.users_functions:
        return []
    return [(group, component) for group, component in _functions(job) if not component.is_ours]


def _sources(group: str, component: Component, job: Job) -> dict[str, str]:
    """For each parameter that gets something from the cell, the name of that."""
    if group == "estimator":
        return eligibility.binding_of(component, job.cell, job.offer).sources
    if group in _OFFERED_TO:
        return component.interface.bind(component.params, _OFFERED_TO[group]).sources
    offered = {*job.offer.entries, *ALWAYS_OFFERED, "estimate", "counts"}
    return component.interface.bind(component.params, offered, our_model=not job.cell.has_users_model).sources


def told(job: Job, through_ties: Iterable[str]) -> list[str]:
    """Which of TOLD the estimator gets from the cell. `through_ties` are the keys that its own are tied to."""
    names = {key.partition(".")[2] for key in through_ties if key.startswith(("signal.", "model."))}
    if "amplitude" in names:
        names.add("R")
    for candidate in job.candidates:
        if set(TOLD) & {*candidate.interface.asks, *candidate.interface.nullable}:
            sources = set(_sources("estimator", candidate, job).values())
            names |= sources - {"theta"} if _can_do_without_theta(candidate, job) else sources
    if job.tuning and job.tuning.method == "oracle":
        names.add("theta")
    return [name for name in TOLD if name in names]


def _can_do_without_theta(estimator: Component, job: Job) -> bool:
    """One of our rules reads an optional θ only under the keys for which it says that it needs one."""
    unmet = eligibility.hook(estimator, "unmet")
    if unmet is None or "theta" in estimator.interface.required:
        return False
    entries = eligibility.entries_for(estimator, job.cell, job.offer)
    return unmet(eligibility.hook_arguments(estimator, entries, job.offer) | {"theta": None}) is None


def require_one_reading(job: Job, stated: Container[str]) -> None:
    """Refuse a parameter that could mean two things. `stated` are the keys that the user or their signal set."""
    for group, component in _users_functions(job):
        if group in ("model", "noise"):
            continue
        sources = _sources(group, component, job)
        if "n" in sources.values() and _n_is_unset(job, stated):
            raise InputError(
                f"{component.name} takes n, and nobody set noise.n. For the length of θ, rename n to p. "
                "For the sample size in λ = σ²/n, set noise.n=1 or another value"
            )
        if group == "signal":
            continue
        for name, default in component.interface.own_defaults.items():
            if f"{group}.{name}" in stated or name in sources:
                continue
            if rival := _rival_reading(group, component, name, default, job, stated):
                keep = "rename it" if group == "metric" else f"set {group}.{name}={show(default)}"
                raise InputError(f"{component.name} has {name}={show(default)}, {rival}. To keep your own, {keep}")


def _n_is_unset(job: Job, stated: Container[str]) -> bool:
    cell = job.cell
    if cell.noise is None or cell.is_our_regression:  # There n is an entry of the model, or its rows.
        return False
    return "noise.n" not in stated and cell.noise.params.get("n") == 1


def _rival_reading(
    group: str, component: Component, name: str, default: Any, job: Job, stated: Container[str]
) -> str | None:
    """What else the cell would give this parameter, if that is not its default, and how to get it."""
    cell, entries = job.cell, job.offer.entries
    if cell.has_users_model and name in entries and name not in ("p", "s", "R"):
        if entries[name] == default:
            return None
        return f"and model {cell.model.name} returns another {name}. To get the model's, remove the default"
    if type(default) not in (int, float):
        return None
    if name == "level" and 0 < default < 1 and default != job.level and ("level" in stated or _reads_intervals(job)):
        return f"and the study has level={show(job.level)}. To get the study's, remove the default"
    return _rival_noise(group, component, name, default, job)


def _reads_intervals(job: Job) -> bool:
    return any(measure.interface.takes(name) for measure in job.measures.values() for name in ("covered", "lower"))


def _rival_noise(group: str, component: Component, name: str, default: float, job: Job) -> str | None:
    cell, entries = job.cell, job.offer.entries
    variance = _as_a_noise_variance(component, name, default)
    if variance is None:
        return None
    if "noise_var" in entries:
        is_rotated = group == "estimator" and runs_through_svd(component, cell, entries)
        actual = None if is_rotated else job.offer.noise_var
        if actual is not None and math.isclose(variance, actual):
            return None
        noise = "unequal noise variances" if actual is None else f"the noise variance {actual:g}"
        return f"and a cell has {noise}. To get the cell's, replace {name} by noise_var, which is a variance"
    if cell.model.params.get(name, default) != default:
        tie = f"'{group}.{name}=${{model.{name}}}'"
        return f"and a cell has model.{name}={show(cell.model.params[name])}. To get the cell's, set {tie}"
    return None


def _as_a_noise_variance(component: Component, name: str, default: float) -> float | None:
    """The variance that a default implies, if its name could mean the noise and no other parameter does."""
    interface = component.interface
    if "noise_var" in (*interface.asks, *interface.aliases.values()):
        return None
    if SD_NAMES.fullmatch(name):
        return default**2
    # λ is the noise variance here, and elsewhere a threshold or a penalty. Only the usual variance is in doubt.
    is_lambda = name in ("lam", "lambda", "lambda_", "λ") and default == 1 and not interface.takes("X")
    if is_lambda or VARIANCE_NAMES.fullmatch(name):
        return default
    return None


def what_each_gets(jobs: Iterable[Job]) -> dict[str, str]:
    """For each of the user's functions, a line that says what every parameter gets over all these jobs."""
    found: dict[tuple[str, str], dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    seen = set()
    for job in jobs:
        for group, component in _users_functions(job):
            if (key := (group, component.identity, *job.offer.entries)) not in seen:
                seen.add(key)
                texts = found[group, component.name]
                for name, text in _in_words(group, component, job).items():
                    texts[name][text] = None
    lines = {}
    for (group, function), texts in found.items():
        parts = [f"{name} = {_either(list(alternatives))}" for name, alternatives in texts.items()]
        lines[f"{group} {function}"] = f"{group} {function} gets {'; '.join(parts) or 'no arguments'}"
    return lines


def _in_words(group: str, component: Component, job: Job) -> dict[str, str]:
    sources, interface = _sources(group, component, job), component.interface
    words = {}
    for name in dict.fromkeys((*interface.parameters, *component.params)):
        is_open = name in interface.asks or (name in interface.nullable and component.params.get(name) is None)
        if name in sources:
            words[name] = _meaning(sources[name], group, component, job)
        elif group in ("loss", "metric") and is_open and component.params.get(name) is None:
            words[name] = f"the estimator's {name}, if it has one"
        elif name in component.params:
            words[name] = _shortened(show_with_point(component.params[name]))
        else:
            words[name] = "its own default"
    if group == "noise":  # These two scale what it returns.
        del words["sigma"], words["n"]
    return words


def _meaning(source: str, group: str, component: Component, job: Job) -> str:
    cell = job.cell
    is_the_models = cell.has_users_model and group != "model" and source in job.offer.entries
    if is_the_models and source not in ("y", "theta", "p"):
        return f"the model's {source}"
    if group == "estimator" and source in ("y", "noise_var") and runs_through_svd(component, cell, job.offer.entries):
        return f"{_MEANINGS[source]}, rotated by the SVD of the design"
    if source == "n" and cell.is_our_regression and group != "signal":
        return "the number of rows"
    if source == "p" and group == "noise":
        return "the length of y"
    return _MEANINGS.get(source, f"the cell's {source}")


def _shortened(text: str, longest: int = 40) -> str:
    return text if len(text) <= longest else f"{text[:longest]}…"


def _either(alternatives: list[str]) -> str:
    if len(alternatives) > _MOST_VALUES_SHOWN:
        return f"one of {len(alternatives):,} values, from {alternatives[0]} to {alternatives[-1]}"
    return " or ".join(alternatives)
