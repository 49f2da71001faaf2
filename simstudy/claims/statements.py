"""Claims as data: reading one from a file or a dictionary, and refusing a bad one before any work."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from simstudy.claims.classes import listed, signal_class
from simstudy.claims.rays import Ray, find_rays
from simstudy.claims.search import Quantity
from simstudy.config.yaml_files import CLAIMS, read_yaml
from simstudy.formulas import formula, hypotheses
from simstudy.validation import InputError, Range, checked, unknown

_FORMS = ("printed", "implication", "repaired", "open")
_KEYS = ("statement", "estimator", "class", "where", "rate", "metric", "quantile", "bound", "noise", "loss")
FOR_ANY_ESTIMATOR = ("theorem7", "theorem23", "corollary26")
_WITH_KEYS = ("estimator", "noise", "loss")


@dataclass
class Claim:
    """One form of one claim. `target` is the function that checks it, unless it is a rate."""

    name: str
    form: str
    statement: str
    keys: dict[str, Any]
    target: str | None = None
    position: float = 0
    checked: str = ""  # A rate claim in symbols.


def paper_claims(name: str) -> list[Claim]:
    """Keys at the top of the file hold for every form, unless a form has its own."""
    if name not in (known := paper_names()):
        raise InputError(f"{unknown('claim', name, known)}. A claim of your own is a file that ends in .yaml")
    content = read_yaml(CLAIMS / f"{name}.yaml")
    position = content.pop("position")
    forms = {form: content.pop(form) or {} for form in _FORMS if form in content} or {"printed": {}}
    merged = {form: content | own for form, own in forms.items()}
    return [
        Claim(name, form, keys.pop("statement"), keys, keys.pop("_target_", None), position)
        for form, keys in merged.items()
    ]


def paper_names() -> list[str]:
    return sorted(path.stem for path in CLAIMS.glob("*.yaml"))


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
        return {_beside(key, folder): _beside(each, folder) for key, each in value.items()}
    if isinstance(value, list):
        return [_beside(each, folder) for each in value]
    if isinstance(value, str) and (file := value.rpartition(":")[0] or value).endswith((".py", ".R", ".yaml", ".yml")):
        return str(folder / value) if (folder / file).is_file() else value
    return value


class Bound:
    """A rate claim, parsed: over `kind`, wherever `where` holds, the supremum of `quantity` is at most C·`rate`."""

    def __init__(self, keys: Mapping[str, Any]) -> None:
        for key in map(str, keys):
            if key not in _KEYS and not key.startswith(tuple(f"{group}." for group in _WITH_KEYS)):
                raise unknown("key of a claim:", key, _KEYS)
        for key in ("class", "rate"):
            if keys.get(key) is None:
                raise InputError(f"a claim needs `{key}`")
        self.kind = signal_class(keys["class"])
        names = self.kind.symbols(*np.ones(len(self.kind.axes)))
        self.rate = formula(str(keys["rate"]), names)
        self.where = hypotheses([str(each) for each in listed(keys.get("where"))], names)
        self.lower = checked("bound", keys.get("bound", "upper"), Literal["upper", "lower"]) == "lower"
        quantile = checked("quantile", keys.get("quantile"), Annotated[float, Range(0.01, 0.99)] | None)
        self.quantity = Quantity([str(each) for each in listed(keys.get("metric")) or ["risk"]], quantile)
        self.estimator = {key: value for key, value in keys.items() if key.partition(".")[0] == "estimator"}
        self.settings = {key: value for key, value in keys.items() if key.partition(".")[0] in ("noise", "loss")}
        if {"noise.n", "noise.sigma"} & self.settings.keys():
            raise InputError("a claim sets the noise level through its hypotheses, as in `where: [lam == 1]`")
        self.rays = self.find_rays()
        within = [ray for ray in self.rays if ray.usable.any()]
        if not within:
            raise InputError(f"the hypotheses hold only beyond the limits {', '.join(self.kind.limits)}")
        for ray in within:
            if len(undefined := np.flatnonzero(np.isnan(self.rate(ray.symbols)) & ray.usable)):
                point = ", ".join(f"{name} = {value:g}" for name, value in ray.point(undefined[0]).items())
                raise InputError(f"the rate {self.rate} is undefined at {point}; exclude that under `where`")
        # A modest point, on which to try whether the estimator applies.
        ray = next((ray for ray in within if not ray.corner), within[0])
        self.start = ray.point(int(np.argmax(ray.usable)))

    def find_rays(self, joint_noise: bool = False) -> list[Ray]:
        return find_rays(self.kind, tuple(each.text for each in self.where), joint_noise)

    def __str__(self) -> str:
        where = f" where {', '.join(each.text for each in self.where)}" * bool(self.where)
        return f"sup {self.quantity} {'≥ c' if self.lower else '≤ C'}·({self.rate}){where}"
