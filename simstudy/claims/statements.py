"""Claims as data: reading one from a file or a dictionary, and refusing a bad one before any work."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from simstudy.claims.classes import listed, signal_class
from simstudy.claims.quantities import BoundedQuantity
from simstudy.claims.rays import Ray, find_rays
from simstudy.claims.signal_class import CellSettings, SignalClass, in_words
from simstudy.config.yaml_files import read_yaml
from simstudy.formulas import Formula, Hypothesis, Symbols, formula, hypotheses
from simstudy.validation import InputError, Range, checked, unknown

_KEYS = ("statement", "estimator", "class", "where", "rate", "constant", "metric", "quantile", "bound", "noise", "loss")
_GROUPS = ("estimator.", "noise.", "loss.")


@dataclass
class Claim:
    """One form of one claim. `target` is the function that checks it, unless it is a rate."""

    name: str
    form: str
    statement: str
    keys: dict[str, Any]
    target: str | None = None
    repair_of: str = ""  # The statement that this one mends.
    is_timed: bool = True  # Whether it has a budget of seconds by default.
    has_plot_files: bool = True  # If not, its plot is in the report alone.


@dataclass(frozen=True)
class Bound:
    """A rate claim, parsed: over `kind`, wherever `where` holds, the supremum of `quantity` is at most C·`rate`."""

    kind: SignalClass
    quantity: BoundedQuantity
    rate: Formula
    constant: float | None  # C, unless it is free.
    lower: bool  # Whether the supremum is at least C·rate instead.
    where: list[Hypothesis]
    estimator: CellSettings
    settings: CellSettings  # Of the noise and the loss.

    @property
    def right_side(self) -> Formula:
        """The rate, with its constant if that is stated."""
        return self.rate if self.constant in (None, 1) else self.rate.times(self.constant)  # type: ignore[arg-type]

    def rays(self, joint_noise: bool = False) -> list[Ray]:
        return find_rays(self.kind, tuple(hypothesis.text for hypothesis in self.where), joint_noise)

    @property
    def start(self) -> Symbols:
        """A modest point, on which to try whether the estimator applies."""
        within = [ray for ray in self.rays() if ray.usable.any()]
        ray = next((ray for ray in within if not ray.corner), within[0])
        return ray.point(int(np.argmax(ray.usable)))


def own_claim(source: str | os.PathLike[str] | Mapping[str, Any]) -> Claim:
    if isinstance(source, Mapping):
        name, keys = "claim", dict(source)
    elif (path := Path(source).expanduser()).is_file():
        name, keys = path.stem, _beside(read_yaml(path), path.parent)
    else:
        raise InputError(f"there is no file {source}")
    return Claim(name, "stated", str(keys.pop("statement", None) or ""), keys)


def _beside(value: Any, folder: Path) -> Any:
    """Files that a claim names are looked for beside it first."""
    if isinstance(value, dict):
        return {_beside(key, folder): _beside(entry, folder) for key, entry in value.items()}
    if isinstance(value, list):
        return [_beside(entry, folder) for entry in value]
    if not isinstance(value, str):
        return value
    file = value.rpartition(":")[0] or value
    if file.endswith((".py", ".R", ".yaml", ".yml")) and (folder / file).is_file():
        return str(folder / value)
    return value


def read_bound(keys: Mapping[str, Any]) -> Bound:
    _require_known_keys(keys)
    kind = signal_class(keys["class"])
    names = kind.symbols(*np.ones(len(kind.axes)))
    quantile = checked("quantile", keys.get("quantile"), Annotated[float, Range(0.01, 0.99)] | None)
    bound = Bound(
        kind,
        quantity=BoundedQuantity([str(name) for name in listed(keys.get("metric")) or ["risk"]], quantile),
        rate=formula(str(keys["rate"]), names, of_theta=True),
        constant=_read_constant(keys.get("constant"), names),
        lower=checked("bound", keys.get("bound", "upper"), Literal["upper", "lower"]) == "lower",
        where=hypotheses([str(text) for text in listed(keys.get("where"))], names),
        estimator=_of_groups(keys, "estimator"),
        settings=_of_groups(keys, "noise", "loss"),
    )
    _require_rate_defined(bound)
    return bound


def _require_known_keys(keys: Mapping[str, Any]) -> None:
    for key in map(str, keys):
        if key in ("noise.n", "noise.sigma"):
            raise InputError("a claim sets the noise level through its hypotheses, as in `where: [lam == 1]`")
        if key not in _KEYS and not key.startswith(_GROUPS):
            raise unknown("key of a claim:", key, _KEYS)
    for key in ("class", "rate"):
        if keys.get(key) is None:
            raise InputError(f"a claim needs `{key}`")


def _of_groups(keys: Mapping[str, Any], *groups: str) -> CellSettings:
    return {key: value for key, value in keys.items() if key.partition(".")[0] in groups}


def _read_constant(given: Any, names: Symbols) -> float | None:
    """A number, or a formula of numbers such as 2*sqrt(2)."""
    if given is None:
        return None
    read = formula(str(given), names)
    if symbols := sorted(read.names & names.keys()):
        raise InputError(f"the constant `{read}` depends on {' and '.join(symbols)}. Put that part in the rate")
    value = float(read({}))
    if not 0 < value < np.inf:
        raise InputError(f"the constant must be a positive number, and `{given}` is not")
    return value


def _require_rate_defined(bound: Bound) -> None:
    """A rate that depends on θ is tried at each θ as it is measured."""
    if not any(ray.usable.any() for ray in bound.rays()):
        raise InputError(f"the hypotheses hold only beyond the limits {', '.join(bound.kind.limits)}")
    if bound.rate.depends_on_theta:
        return
    for ray in bound.rays():
        undefined = np.flatnonzero(np.isnan(bound.rate(ray.symbols)) & ray.usable)
        if len(undefined):
            point = in_words(ray.point(undefined[0]))
            raise InputError(f"the rate {bound.rate} is undefined at {point}; exclude that under `where`")
