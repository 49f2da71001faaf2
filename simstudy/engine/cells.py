"""A cell is one data-generating setting. A job is one estimator on one cell."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from simstudy.checks import Array, InputError
from simstudy.components.calling import Answers, Call, call_guarded
from simstudy.components.catalogue import Component
from simstudy.engine.provenance import SOURCE_HASH, digest
from simstudy.models.draws import Draw, Model, NoiseKey, StandardNoise, pooled_head
from simstudy.models.noise import Noise
from simstudy.models.signals import Signal

MAX_FULL_P = 10**8
MAX_POOLED_HEAD = 10**7
MAX_DRAWN_RESIDUALS = 10**7
MAX_SIGNAL_TO_NOISE = 1e11  # Here θ + ε still keeps five digits of ε.


@dataclass(frozen=True, eq=False)
class Cell:
    signal: Component
    noise: Component
    p: int
    seed: int
    order: str
    tail: str
    theta_hash: str = ""  # Of a user's fixed θ, which may come from a data file and not from code alone.

    @cached_property
    def id(self) -> str:
        return digest(
            self.signal.identity, self.noise.identity, self.p, self.seed, self.order, self.tail, self.theta_hash
        )

    def __hash__(self) -> int:
        return hash(self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Cell) and self.id == other.id

    @property
    def params(self) -> dict[str, Any]:
        return {
            **named_params("signal", self.signal),
            "p": self.p,
            **named_params("noise", self.noise),
            "order": self.order,
            "tail": self.tail,
            "seed": self.seed,
        }


def named_params(group: str, component: Component) -> dict[str, Any]:
    return {group: component.name, **{f"{group}.{key}": value for key, value in component.params.items()}}


@dataclass(frozen=True)
class Job:
    cell: Cell
    estimator: Component
    metrics: tuple[Component, ...]

    @cached_property
    def series(self) -> str:
        """The key of its stored values. Any edit to the code behind them changes it."""
        # The letter keeps CSV readers from taking it for a number.
        return f"s{digest(self.cell.id, self.estimator.identity, SOURCE_HASH)}"

    @cached_property
    def columns(self) -> dict[str, str]:
        """The stored name of the loss and of each metric."""
        return {"loss": "loss"} | {
            metric.name: metric.name if metric.built_in else f"{metric.name}@{digest(metric.identity)}"
            for metric in self.metrics
        }

    @property
    def components(self) -> tuple[Component, ...]:
        return self.cell.signal, self.estimator, *self.metrics

    @property
    def built_in(self) -> bool:
        """Whether it runs none of a user's code."""
        return all(component.built_in for component in self.components)

    @property
    def needs_whole_blocks(self) -> bool:
        return any(component.needs_whole_blocks for component in (self.estimator, *self.metrics))


def _require_resolvable(theta: Array, noise: Noise) -> None:
    ratio = max(theta.max(initial=0), -theta.min(initial=0)) / np.sqrt(noise.variance)
    if ratio > MAX_SIGNAL_TO_NOISE:
        raise InputError(
            f"the signal reaches {ratio:.3g} times the noise (noise.sigma={noise.sigma:g}, noise.n={noise.n}), "
            f"so rounding would swallow the noise; the limit is {MAX_SIGNAL_TO_NOISE:g}"
        )


class Sampler:
    """Draws the replicates of a cell. Making one checks that the cell can be drawn."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        if cell.tail == "full" and cell.p > MAX_FULL_P:
            raise InputError(
                f"p={cell.p} is too large to draw in full; the limit is {MAX_FULL_P:,}. "
                "Add tail=pooled, which draws the zero tail exactly for p up to 1e15"
            )
        noise = cell.noise.code.function(**cell.noise.params)
        if cell.tail == "pooled":
            self._require_poolable(noise)
        offered = {"p": cell.p, "noise_var": noise.variance, "n": noise.n}
        self._arguments = {name: value for name, value in offered.items() if cell.signal.interface.takes(name)}
        self._arguments |= cell.signal.params
        if missing := cell.signal.interface.required - {*self._arguments, "rng"}:
            raise InputError(f"signal {cell.signal.name} needs a value for signal.{min(missing)}")
        self._drawn_by_user = False
        signal = cell.signal.code.function(**self._arguments) if cell.signal.built_in else self._user_signal()
        if noise.law != "gaussian" and signal.facts.get("residual_df", 0) > MAX_DRAWN_RESIDUALS:
            raise InputError(
                f"noise.n={noise.n} is too large for noise={cell.noise.name}: its residuals are drawn one by one, "
                f"and the limit is {MAX_DRAWN_RESIDUALS:,}"
            )
        head = pooled_head(signal, cell.p) if cell.tail == "pooled" else None
        if head is not None and not signal.zero_tail:
            raise InputError(f"tail=pooled is not exact for signal={cell.signal.name} here: its θ has no zero tail")
        if head is not None and head > MAX_POOLED_HEAD:
            raise InputError(
                f"tail=pooled would draw {head:,} coordinates one by one; the limit is {MAX_POOLED_HEAD:,}"
            )
        self.model = Model(signal, noise, NoiseKey(cell.seed, noise.law, cell.p, head), cell.order == "shuffled")
        _require_resolvable(self.model.amplitudes, noise)
        self._bounds = signal.bounds if noise.iid_gaussian and cell.order == "natural" else {}

    def _require_poolable(self, noise: Noise) -> None:
        cell = self.cell
        for holds, reason in [
            (noise.iid_gaussian, f"noise={cell.noise.name}: the noise must be iid Gaussian"),
            (cell.order == "natural", "order=shuffled: the zeros must come last"),
            (cell.signal.built_in, f"signal={cell.signal.name}: its zero tail is not declared; use signal=fixed"),
        ]:
            if not holds:
                raise InputError(f"tail=pooled is not exact for {reason}")

    def bounds(self) -> dict[str, float | None]:
        oracle_risk = None if self._drawn_by_user else self.model.oracle_risk()
        return {"oracle_risk": oracle_risk, **self._bounds}

    def _call_user(self, first: int, rows: int, seconds: float = np.inf) -> Answers:
        cell = self.cell
        one_by_one = replace(cell.signal, interface=replace(cell.signal.interface, batched=False))
        key = "theta", cell.seed, cell.p
        return call_guarded(Call(one_by_one, {}, self._arguments, first, rows, key, (cell.p,)), seconds)

    def _user_signal(self) -> Signal:
        signal = self.cell.signal
        # Its own keys s and R, if it has them, declare them to the estimators.
        facts: dict[str, Any] = {key: signal.params[key] for key in ("s", "R") if key in signal.params}
        trial = None if signal.interface.takes("rng") else self._call_user(0, 2)
        if trial is None or trial.used_global_generator:
            self._drawn_by_user = True
            return Signal(0, lambda: np.zeros(0), facts=facts)
        if trial.errors:
            raise InputError(f"signal {signal.name} failed at p={self.cell.p}: {next(iter(trial.errors.values()))}")
        if not np.array_equal(*trial.values):
            raise InputError(f"signal {signal.name} gave two different θ; to draw at random, add a parameter `rng`")
        theta_hash = hashlib.sha256(trial.values[0].tobytes()).hexdigest()
        if self.cell.theta_hash not in ("", theta_hash):
            raise InputError(f"signal {signal.name} gave a worker another θ than it gave at the start of the run")
        self.cell = replace(self.cell, theta_hash=theta_hash)
        return Signal(self.cell.p, lambda: trial.values[0], facts=facts)

    def draw(
        self, block: int, start: int, stop: int, noise: StandardNoise | None = None, seconds: float = np.inf
    ) -> Draw:
        """The first `stop` replicates of a block, of which those before `start` will not be used.

        There are fewer if a user's signal takes longer than `seconds`.
        """
        if not self._drawn_by_user:
            return self.model.draw(block, stop, noise)
        answers = self._call_user(block * self.model.key.block_length + start, stop - start, seconds)
        _require_resolvable(answers.values, self.model.noise)
        draw = self.model.draw(block, stop, noise, np.vstack([np.zeros((start, self.cell.p)), answers.values]))
        draw = draw.rows(0, start + answers.done)
        draw.errors = {start + row: f"the signal failed: {error}" for row, error in answers.errors.items()}
        return draw
