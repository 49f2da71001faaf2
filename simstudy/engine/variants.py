"""The rows that one estimator gives on a cell: one for each combination of its keys, unless they are tuned."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from simstudy.config import sweeps
from simstudy.config.settings import Settings
from simstudy.engine.cells import Tuning, TuningMethod, named_params
from simstudy.engine.options import Option
from simstudy.results.records import show
from simstudy.usercode.component import Choice, Component
from simstudy.validation import InputError


@dataclass(frozen=True)
class Variant:
    estimator: Component  # Under tuning, the first candidate.
    label: str
    params: dict[str, Any]  # The overrides that select it.
    tuning: Tuning | None = None


def configure(choice: Choice, values: Mapping[str, Any]) -> Component:
    prefix = f"{choice.group}."
    own = {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}
    return choice.configured(own)


def tuned_axes(option: Option, tune: Collection[str]) -> Settings:
    """Those of the keys to `tune` that have several values for this estimator. A list stands for its entries."""
    axes = {}
    for key in (f"estimator.{name}" for name in tune):
        values = option.axes.get(key, [])
        if len(values) == 1 and isinstance(values[0], list):
            values = values[0]
        if len(values) > 1:
            axes[key] = values
    return axes


def variants(option: Option, cell: Mapping[str, Any], tune: Collection[str], method: TuningMethod) -> Iterator[Variant]:
    tuned = tuned_axes(option, tune)
    estimators = (configure(option.choice, values) for values in sweeps.combinations(option.axes | tuned, cell))
    if not tuned:
        for estimator in estimators:
            yield Variant(estimator, _label(option, estimator.params), named_params("estimator", estimator))
        return
    keys = tuple(key.removeprefix("estimator.") for key in tuned)
    groups: dict[str, list[Component]] = defaultdict(list)
    for estimator in estimators:
        groups[repr(_untuned(estimator, keys))].append(estimator)
    for candidates in groups.values():
        yield _tuned_variant(option, candidates, keys, method)


def _untuned(estimator: Component, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in estimator.params.items() if key not in keys}


def _tuned_variant(option: Option, candidates: list[Component], keys: tuple[str, ...], method: TuningMethod) -> Variant:
    grids = {key: list({show(c.params[key]): c.params[key] for c in candidates}.values()) for key in keys}
    chosen = tuple(_chosen_values(candidate, grids) for candidate in candidates)
    first = candidates[0]
    label = _label(option, _untuned(first, keys), f"{' and '.join(keys)} by {method}")
    params = named_params("estimator", first) | {f"estimator.{key}": grid for key, grid in grids.items()}
    params |= {"tune": list(keys), "tune_by": method}
    return Variant(first, label, params, Tuning(method, keys, tuple(candidates), chosen))


def _chosen_values(candidate: Component, grids: Mapping[str, list[Any]]) -> dict[str, float]:
    """A key of numbers has one metric. Any other has one for each value, which is 1 where that was chosen."""
    chosen = {}
    for key, grid in grids.items():
        value = candidate.params[key]
        if all(isinstance(other, int | float) for other in grid):
            chosen[f"chosen_{key}"] = float(value)
        else:
            chosen |= {f"chosen_{key}_{show(other)}": float(show(other) == show(value)) for other in grid}
    return chosen


def require_distinct_numbers(estimators: Iterable[Component]) -> None:
    """A table lists 1 and 1.0 as one value, so an estimator to which they may differ cannot be given both."""
    seen: dict[tuple[str, str, Any], type] = {}
    for estimator in estimators:
        if not estimator.interface.reads_types:
            continue
        for key, value in estimator.params.items():
            if type(value) not in (int, float):
                continue
            if seen.setdefault((estimator.name, key, value), type(value)) is not type(value):
                raise InputError(
                    f"{estimator.name} has both {key}={int(value)} and {key}={float(value)}, which may differ for it "
                    "and are one value in a table. Keep one, or put the other in an object with a name of its own"
                )


def _is_the_default(choice: Choice, key: str, value: Any) -> bool:
    if key not in choice.defaults or value != choice.defaults[key]:
        return False
    return not choice.interface.reads_types or isinstance(value, float) == isinstance(choice.defaults[key], float)


def _label(option: Option, params: Mapping[str, Any], *notes: str) -> str:
    """The name with the keys that were changed. A tied key shows its tie, so that one label names one curve."""
    choice, changed = option.choice, []
    for key, value in params.items():
        swept = option.axes.get(f"estimator.{key}", [])
        if len(swept) == 1 and sweeps.is_tie(swept[0]):
            changed.append(f"{key}={swept[0]}")
        elif not _is_the_default(choice, key, value):
            changed.append(f"{key}={show(value)}")
    changed += notes
    return f"{choice.name}({', '.join(changed)})" if changed else choice.name
