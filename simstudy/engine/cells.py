"""A cell is one data-generating setting. A job is one estimator on one cell, with all that is measured on it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

from simstudy.caching.fingerprints import digest, of_our_code
from simstudy.models.designs import Design
from simstudy.usercode.catalogue import Component


@cache
def engine_fingerprint() -> str:
    """Of the code that stands between a model, an estimator and a stored value."""
    engine = (f"simstudy.engine.{name}" for name in ("sampling", "batches"))
    return of_our_code(*engine, *(f"simstudy.usercode.{name}" for name in ("calling", "answers", "generators")))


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

    @cached_property
    def components(self) -> list[Component]:
        return [each for each in (self.model, self.signal, self.noise) if each is not None]

    @cached_property
    def id(self) -> str:
        identities = [each.identity for each in self.components]
        return digest(identities, self.p, self.seed, self.order, self.tail, self.design_digest)

    def __hash__(self) -> int:
        return hash(self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cell) and self.id == other.id

    @property
    def params(self) -> dict[str, Any]:
        layout = {"order": self.order, "tail": self.tail} if self.signal else {}
        params = named_params("model", self.model) | named_params("signal", self.signal)
        params |= ({"p": self.p} if self.p else {}) | named_params("noise", self.noise)
        return params | layout | {"seed": self.seed}


@dataclass(frozen=True)
class Offer:
    """What the replicates of a cell hold, found before any of them is measured."""

    entries: Mapping[str, Any]  # A number where it is one, and otherwise a shape.
    shape: tuple[int, ...]  # Of θ.
    width: int  # About how many numbers make a replicate.
    block_length: int
    sharing: Hashable  # Cells that have this in common can be drawn together.
    head: int | None = None  # The coordinates drawn one by one, if the rest are pooled.
    unequal: bool = False  # Whether the noise variances differ.
    bounds: Mapping[str, float | None] = field(default_factory=dict)
    sample: str = ""  # A hash of one replicate, if a user's code drew it.
    random: bool = False  # Whether the signal is drawn anew in each replicate.
    heavy: bool = False  # Whether the squares of the noise have no variance.

    def __str__(self) -> str:
        shown = (name + (f" {value}" if isinstance(value, tuple) else "") for name, value in self.entries.items())
        return ", ".join(shown)


@dataclass(frozen=True, eq=False)
class Job:
    """`salts` tell its values from those that the same code gave on other inputs."""

    cell: Cell
    offer: Offer
    estimator: Component
    measures: Mapping[str, Component]  # The loss, under the name `loss`, and the metrics.
    timeout: float | None = None
    salts: Mapping[str, str] = field(default_factory=dict)

    def measure(self, batch: Any) -> Any:
        """Its stretches for a batch of replicates. The jobs of `controls=true` measure other things."""
        return batch.measure(self)

    @cached_property
    def draws(self) -> str:
        return digest(self.cell.id, self.offer.sample, self.measures["loss"].identity)

    @cached_property
    def id(self) -> str:
        return digest(self.draws, self.estimator.identity, engine_fingerprint())

    @cached_property
    def series(self) -> str:
        """The key of its stored values. The letter keeps CSV readers from taking it for a number."""
        return f"s{digest(self.id, salt) if (salt := self.salts.get('loss')) else self.id}"

    @cached_property
    def columns(self) -> dict[str, str]:
        """The stored name of the loss and of each metric."""
        return {
            name: name
            if name == "loss" or (measure.code.trusted and not self.salts.get(name))
            else f"{name}@{digest(measure.identity, self.salts.get(name, ''))}"
            for name, measure in self.measures.items()
        }

    @cached_property
    def components(self) -> list[Component]:
        return [*self.cell.components, self.estimator, *self.measures.values()]

    @cached_property
    def trusted(self) -> bool:
        return all(component.code.trusted for component in self.components)

    @cached_property
    def lineages(self) -> dict[str, list[Component]]:
        """The users' code behind the loss, and behind each metric that is a user's."""
        if self.trusted:
            return {}
        behind = [each for each in (*self.cell.components, self.estimator) if not each.code.trusted]
        own = {name: [*behind, each] for name, each in self.measures.items() if not each.code.trusted}
        return ({"loss": behind} if behind else {}) | own

    @cached_property
    def sites(self) -> dict[int, Component]:
        of_the_cell = {site(self.cell.id, each): each for each in self.cell.components}
        return of_the_cell | {site(self.id, each): each for each in (self.estimator, *self.measures.values())}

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
        versions |= {
            f"part {each.name}": each.code.fingerprint for each in (*self.cell.components, self.measures["loss"])
        }
        versions |= {name: self.columns[name] for name in self.measures if name != "loss"}
        if lineage := self.lineages.get("loss"):
            versions[f"inputs of {[each.name for each in lineage]}"] = self.salts.get("loss") or "first"
        if data := self.offer.sample + self.cell.design_digest:
            versions[f"data of {digest(self.cell.params)}"] = data
        return versions
