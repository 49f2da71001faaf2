"""A cell is one data-generating setting. A job is one estimator on one cell, with all that is measured on it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from simstudy.caching.fingerprints import digest, of_our_code
from simstudy.engine.venues import Venue, venue_of
from simstudy.models.designs import Design
from simstudy.results.records import Stretch
from simstudy.usercode.arguments import DEFAULT_LEVEL
from simstudy.usercode.component import Component

TuningMethod = Literal["thinning", "cv", "oracle"]
# The code that stands between a model, an estimator and a stored value.
_BEHIND_A_VALUE = {
    "engine": ("batches", "canonical", "drawn", "estimating", "scope", "signal_in_noise", "tuning", "users_model"),
    "usercode": (
        "aligning",
        "answers",
        "arguments",
        "call_request",
        "calling",
        "estimates",
        "generators",
        "regressors",
        "stated_marginals",
    ),
}


@cache
def engine_fingerprint() -> str:
    return of_our_code(*(f"simstudy.{folder}.{name}" for folder, names in _BEHIND_A_VALUE.items() for name in names))


def site(owner: str, component: Component) -> int:
    """The number by which a worker tells its parent which function it is in, and for which cell or job."""
    return (int(owner, 16) ^ int(component.identity, 16)) % 2**62 + 1


def named_params(group: str, component: Component | None) -> dict[str, Any]:
    if component is None:
        return {}
    return {group: component.name, **{f"{group}.{key}": value for key, value in component.params.items()}}


@dataclass(frozen=True, eq=False)
class Cell:
    """A user's model has no signal or noise, and has p only if it asks for it."""

    model: Component
    signal: Component | None
    noise: Component | None
    p: Any
    seed: int
    order: str = "natural"
    tail: str = "full"
    design: Design | None = None  # If it is fixed.
    design_digest: str = ""

    @property
    def has_users_model(self) -> bool:
        return self.signal is None

    @property
    def is_our_regression(self) -> bool:
        return not self.has_users_model and "design" in self.model.params

    @cached_property
    def components(self) -> list[Component]:
        return [component for component in (self.model, self.signal, self.noise) if component is not None]

    @cached_property
    def venue(self) -> Venue:
        return venue_of(self.components)

    @cached_property
    def id(self) -> str:
        identities = [component.identity for component in self.components]
        return digest(identities, self.p, self.seed, self.order, self.tail, self.design_digest)

    def __hash__(self) -> int:
        return hash(self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cell) and self.id == other.id

    @property
    def params(self) -> dict[str, Any]:
        params = named_params("model", self.model) | named_params("signal", self.signal)
        if self.p:
            params["p"] = self.p
        params |= named_params("noise", self.noise)
        if not self.has_users_model:
            params |= {"order": self.order, "tail": self.tail}
        return params | {"seed": self.seed}


@dataclass(frozen=True)
class Offer:
    """What the replicates of a cell hold, found before any of them is measured."""

    entries: Mapping[str, Any]  # A number where it is one, and otherwise a shape.
    shape: tuple[int, ...]  # Of θ.
    width: int  # About how many numbers make a replicate.
    block_length: int
    sharing: Hashable  # Cells that have this in common can be drawn together.
    noise_var: float | None = None  # If all coordinates have the same.
    head: int | None = None  # The coordinates drawn one by one, if the rest are pooled.
    unequal: bool = False  # Whether the noise variances differ.
    bounds: Mapping[str, float | None] = field(default_factory=dict)
    sample: str = ""  # A hash of one replicate, if a user's code drew it.
    random: bool = False  # Whether the signal is drawn anew in each replicate.
    heavy: bool = False  # Whether the squares of the noise have no variance.
    independent_gaussian: bool = False  # Whether the noise is known to be.

    def shape_of(self, name: str) -> tuple[int, ...]:
        """It is empty for a number, and for an entry that is not there."""
        entry = self.entries.get(name)
        return entry if isinstance(entry, tuple) else ()

    def __str__(self) -> str:
        shown = (f"{name} {value}" if isinstance(value, tuple) else name for name, value in self.entries.items())
        return ", ".join(shown)


@dataclass(frozen=True)
class Tuning:
    """Each replicate picks one of the `candidates`, which differ in the values of `keys`."""

    method: TuningMethod
    keys: tuple[str, ...]
    candidates: tuple[Component, ...]
    chosen: tuple[dict[str, float], ...]  # For each candidate, the values of the metrics that record the choice.


@dataclass(frozen=True, eq=False)
class Job:
    """`salts` tell its values from those that the same code gave on other inputs."""

    cell: Cell
    offer: Offer
    estimator: Component  # Under tuning, the first candidate.
    measures: Mapping[str, Component]  # The loss, under the name `loss`, and the metrics.
    timeout: float | None = None
    level: float = DEFAULT_LEVEL
    tuning: Tuning | None = None
    salts: Mapping[str, str] = field(default_factory=dict)

    def measure(self, batch: Any) -> list[Stretch]:
        """Its stretches for a batch of replicates. The jobs of `controls=true` measure other things."""
        return batch.measure(self)  # type: ignore[no-any-return]

    @property
    def candidates(self) -> tuple[Component, ...]:
        return self.tuning.candidates if self.tuning else (self.estimator,)

    @cached_property
    def draws(self) -> str:
        return digest(self.cell.id, self.offer.sample, self.measures["loss"].identity, self.level)

    @cached_property
    def id(self) -> str:
        identities = [candidate.identity for candidate in self.candidates]
        return digest(self.draws, identities, self.tuning and self.tuning.method, engine_fingerprint())

    @cached_property
    def series(self) -> str:
        """The key of its stored values. The letter keeps CSV readers from taking it for a number."""
        salt = self.salts.get("loss")
        return f"s{digest(self.id, salt) if salt else self.id}"

    @cached_property
    def columns(self) -> dict[str, str]:
        """The stored name of the loss and of each metric."""
        columns = {}
        for name, measure in self.measures.items():
            salt = self.salts.get(name, "")
            if name == "loss" or (measure.is_ours and not salt):
                columns[name] = name
            else:
                columns[name] = f"{name}@{digest(measure.identity, salt)}"
        return columns

    @cached_property
    def components(self) -> list[Component]:
        return [*self.cell.components, self.estimator, *self.measures.values()]

    @cached_property
    def venue(self) -> Venue:
        return venue_of(self.components)

    @cached_property
    def users_functions(self) -> list[Component]:
        return [component for component in self.components if not component.is_ours]

    @cached_property
    def lineages(self) -> dict[str, list[Component]]:
        """The users' code behind the loss, and behind each metric that is a user's."""
        behind = [component for component in (*self.cell.components, self.estimator) if not component.is_ours]
        lineages = {"loss": behind} if behind else {}
        return lineages | {name: [*behind, measure] for name, measure in self.measures.items() if not measure.is_ours}

    @cached_property
    def sites(self) -> dict[int, Component]:
        of_the_cell = {site(self.cell.id, component): component for component in self.cell.components}
        own = (*self.candidates, *self.measures.values())
        return of_the_cell | {site(self.id, component): component for component in own}

    @cached_property
    def needs_whole_blocks(self) -> bool:
        return any(component.needs_whole_blocks for component in (self.estimator, *self.measures.values()))

    @cached_property
    def versions(self) -> dict[str, str]:
        """A hash for each thing behind its values, by name, so that a folder can tell which rows are superseded."""
        versions = {
            "simstudy": engine_fingerprint(),
            f"estimator {self.estimator.name}": self.estimator.code.fingerprint,
        }
        for part in (*self.cell.components, self.measures["loss"]):
            versions[f"part {part.name}"] = part.code.fingerprint
        versions |= {name: self.columns[name] for name in self.measures if name != "loss"}
        if lineage := self.lineages.get("loss"):
            versions[f"inputs of {[component.name for component in lineage]}"] = self.salts.get("loss") or "first"
        if data := self.offer.sample + self.cell.design_digest:
            versions[f"data of {digest(self.cell.params)}"] = data
        return versions
