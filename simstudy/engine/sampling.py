"""Drawing the replicates of a cell. Making a sampler checks that the cell can be drawn."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simstudy.engine.cells import Cell, Offer, site
from simstudy.models.designs import Design, Layout, times
from simstudy.models.draws import Model, NoiseKey, StandardNoise, padded, pooled_head, stream
from simstudy.models.noise import Noise
from simstudy.models.replicate_streams import replicate_streams
from simstudy.models.signals import Signal
from simstudy.usercode.answers import Entries, Numbers
from simstudy.usercode.calling import Call, Context, call
from simstudy.usercode.catalogue import Component
from simstudy.validation import Array, InputError

MAX_FULL_P = 10**8
MAX_POOLED_HEAD = 10**7
MAX_DRAWN_RESIDUALS = 10**7
MAX_DESIGN_ENTRIES = 5 * 10**7
MAX_SIGNAL_TO_NOISE = 1e11  # Here θ + ε still keeps five digits of ε.


@dataclass
class Data:
    """Replicates from `first` on. `head` is θ without its trailing zeros, with one row or one for each replicate.

    Entries are `shared` by all, `stacked` along a first axis, or listed for `each`, as in a Call.
    """

    first: int
    count: int
    shape: tuple[int, ...]
    head: Array
    key: tuple[Any, ...]  # Of the estimators' own random streams.
    shared: dict[str, Any]
    stacked: dict[str, Any]
    each: dict[str, list[Any]] = field(default_factory=dict)
    designs: list[Design] = field(default_factory=list)  # One for all, or one for each.
    errors: dict[int, str] = field(default_factory=dict)  # Rows that could not be drawn.
    clean: bool = True
    needed: range | None = None  # Of a whole block that is drawn for a batched function, the replicates that count.

    @property
    def theta(self) -> Array:
        return np.broadcast_to(padded(self.head, math.prod(self.shape)), (self.count, math.prod(self.shape)))

    def rows(self, start: int, stop: int) -> "Data":
        if (start, stop) == (0, self.count):
            return self
        part = slice(start, stop)
        return replace(
            self,
            first=self.first + start,
            count=stop - start,
            head=self.head[part] if len(self.head) > 1 else self.head,
            stacked={name: values[part] for name, values in self.stacked.items()},
            each={name: values[part] for name, values in self.each.items()},
            designs=self.designs[part] if len(self.designs) > 1 else self.designs,
            errors={row - start: error for row, error in self.errors.items() if start <= row < stop},
        )


def _require_resolvable(theta: Array, noise: Noise) -> None:
    ratio = max(theta.max(initial=0), -theta.min(initial=0)) * math.sqrt(noise.n) / np.min(noise.sigma)
    if ratio > MAX_SIGNAL_TO_NOISE:
        raise InputError(
            f"the signal reaches {ratio:.3g} times the noise (noise.sigma={np.min(noise.sigma):g}, noise.n={noise.n}), "
            f"so rounding would swallow the noise; the limit is {MAX_SIGNAL_TO_NOISE:g}"
        )


def _arguments(group: str, component: Component, offered: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    sources, missing = component.interface.bind(keys, {*offered, "rng"}, any_name=True)
    if missing:
        raise InputError(f"{group} {component.name} needs a value for {group}.{missing[0]}")
    return {**keys, **{name: offered[source] for name, source in sources.items() if source != "rng"}}


class SignalInNoise:
    """y = θ + ε, or y = Xθ + ε. The signal and the noise may be a user's."""

    def __init__(self, cell: Cell, context: Context) -> None:
        assert cell.signal is not None
        assert cell.noise is not None
        self.cell, self.signal, self.law = cell, cell.signal, cell.noise
        self.layout: Layout = cell.model.code.function(**cell.model.params)  # type: ignore[union-attr]
        self.length = self.layout.rows or cell.p  # Of y.
        if cell.tail == "full" and cell.p > MAX_FULL_P:
            raise InputError(
                f"p={cell.p} is too large to draw in full; the limit is {MAX_FULL_P:,}. "
                "Add tail=pooled, which draws the zero tail exactly for p up to 1e15"
            )
        self.noise = noise = self._noise()
        offered = {"p": cell.p, "noise_var": noise.variance, "n": noise.n}
        self._signal_arguments = _arguments("signal", self.signal, offered, self.signal.params)
        self.theta_is_drawn_by_user = False
        code: Any = self.signal.code
        signal = code.function(**self._signal_arguments) if code.trusted else self._users_signal(context)
        head = self._pooled_head(signal) if cell.tail == "pooled" else None
        if "residual_df" in signal.facts and not self.layout.rows:
            if not (self.law.code.trusted and np.ndim(noise.sigma) == 0):
                raise InputError(
                    f"signal={self.signal.name} has residuals, so it needs a built-in noise with one sigma"
                )
            if noise.law != "gaussian" and signal.facts["residual_df"] > MAX_DRAWN_RESIDUALS:
                raise InputError(
                    f"noise.n={noise.n} is too large for noise={self.law.name}: its residuals are drawn one by one, "
                    f"and the limit is {MAX_DRAWN_RESIDUALS:,}"
                )
        key = NoiseKey(cell.seed, noise.law, cell.p, head)
        self.model = Model(signal, Noise(1.0, 1) if self.layout.rows else noise, key, cell.order == "shuffled")
        _require_resolvable(self.model.amplitudes, noise)
        self.bounds = signal.bounds if noise.iid_gaussian and cell.order == "natural" else {}
        self.facts, self.width, self.block_length = {"p": cell.p, **self.model.facts}, key.width, key.block_length
        if self.layout.rows:
            self._observe_through_a_design()

    def _noise(self) -> Noise:
        keys, code = dict(self.law.params), self.law.code
        if code.trusted:
            noise: Noise = code.function(**keys)  # type: ignore[union-attr]
        else:
            noise = Noise(keys.pop("sigma"), keys.pop("n"), f"own {self.law.name}")
            self._noise_arguments = _arguments("noise", self.law, {"p": self.length}, keys)
        if np.ndim(noise.sigma) and np.size(noise.sigma) != self.length:
            raise InputError(f"noise.sigma has {np.size(noise.sigma)} entries, and y has {self.length}")
        return noise

    def _observe_through_a_design(self) -> None:
        cell, rows = self.cell, self.layout.rows
        self.width = rows + cell.p if cell.design else rows * cell.p
        self.block_length = max(1, min(2048, 2**18 // self.width))
        known = {name: self.facts[name] for name in ("p", "s", "R", "beta", "radius") if name in self.facts}
        self.facts = known | {"n": rows, "noise_var": self.noise.variances(rows)}
        if cell.design:
            self.facts["X"] = cell.design.matrix

    def _pooled_head(self, signal: Signal) -> int:
        cell, head = self.cell, pooled_head(signal, self.cell.p)
        for holds, reason in [
            (not self.layout.rows, f"model={cell.model.name}: it has a design"),
            (self.noise.iid_gaussian, f"noise={self.law.name}: the noise must be iid Gaussian"),
            (cell.order == "natural", "order=shuffled: the zeros must come last"),
            (self.signal.code.trusted, f"signal={self.signal.name}: its zero tail is not declared; use signal=fixed"),
            (signal.zero_tail, f"signal={self.signal.name} here: its θ has no zero tail"),
        ]:
            if not holds:
                raise InputError(f"tail=pooled is not exact for {reason}")
        if head > MAX_POOLED_HEAD:
            raise InputError(
                f"tail=pooled would draw {head:,} coordinates one by one; the limit is {MAX_POOLED_HEAD:,}"
            )
        return head

    def users_thetas(self, first: int, count: int, context: Context) -> Numbers:
        cell, answers = self.cell, Numbers(count, (self.cell.p,))
        key = "theta", cell.seed, cell.p
        call(Call(self.signal, site(cell.id, self.signal), first, key, self._signal_arguments), answers, context)
        return answers

    def users_noise(self, first: int, count: int, context: Context) -> Numbers:
        cell, answers = self.cell, Numbers(count, (self.length,))
        key = "noise", cell.seed, self.length
        request = Call(self.law, site(cell.id, self.law), first, key, self._noise_arguments, streams=replicate_streams)
        call(request, answers, context)
        return answers

    def _users_signal(self, context: Context) -> Signal:
        # Its own keys s and R, if it has them, declare them to the estimators.
        facts: dict[str, Any] = {key: self.signal.params[key] for key in ("s", "R") if key in self.signal.params}
        if not self.signal.interface.takes("rng"):
            trial = self.users_thetas(0, 2, context)
            if not (trial.errors or trial.is_random) and np.array_equal(*trial.values):
                return Signal(self.cell.p, lambda: trial.values[0], facts=facts)
        self.theta_is_drawn_by_user = True
        return Signal(0, lambda: np.zeros(0), facts=facts)

    def draw(self, block: int, start: int, stop: int, context: Context, noise: StandardNoise | None = None) -> Data:
        """Rows start:stop of a block. `noise` is that of its first `stop` rows, if another cell has drawn it."""
        cell, offset, head, errors = self.cell, block * self.block_length, None, {}

        def from_the_top(answers: Numbers, who: str) -> Array:
            errors.update({start + row: f"the {who} failed: {error}" for row, error in answers.errors.items()})
            return np.vstack([np.zeros((start, *answers.shape)), answers.values])

        if not self.law.code.trusted:
            noise = StandardNoise(from_the_top(self.users_noise(offset + start, stop - start, context), "noise"), None)
        if self.theta_is_drawn_by_user:
            head = from_the_top(self.users_thetas(offset + start, stop - start, context), "signal")
            _require_resolvable(head, self.noise)
        key = tuple(self.model.key)
        if self.layout.rows:
            rng = stream("errors", cell.seed, self.noise.law, self.length, block)
            standard = self.noise.standardised(rng, (stop, self.length)) if noise is None else noise.values
            data = Data(offset, stop, (cell.p,), self.model.heads(block, stop, head), key, self.facts, {"y": standard})
            return self._through_the_design(replace(data, errors=errors).rows(start, stop))
        draw = self.model.draw(block, stop, noise, head)
        stacked = {name: values for name in ("y", "counts", "rss") if (values := getattr(draw, name)) is not None}
        return Data(offset, stop, draw.y.shape[1:], draw.head, key, self.facts, stacked, errors=errors).rows(
            start, stop
        )

    def _through_the_design(self, data: Data) -> Data:
        cell, layout = self.cell, self.layout
        if cell.design:
            data.designs, betas = [cell.design], [padded(data.head, cell.p)]
        else:
            data.designs = [layout.gaussian_design(cell.p, cell.seed, data.first + row) for row in range(data.count)]
            data.each, betas = {"X": [design.matrix for design in data.designs]}, list(data.theta[:, None])
        if layout.singular_basis:
            betas = [design.along_singular_vectors(beta) for design, beta in zip(data.designs, betas)]
            data.head = np.vstack(betas)
        means = np.vstack([times(beta, design.matrix.T) for design, beta in zip(data.designs, betas)])
        _require_resolvable(means, self.noise)
        data.stacked = {"y": means + data.stacked["y"] * np.sqrt(self.facts["noise_var"])}
        return data


class UsersModel:
    """A function that returns θ, y and anything else."""

    def __init__(self, cell: Cell, offer: Offer | None = None) -> None:
        self.cell, self.offer = cell, offer
        self._arguments = _arguments("model", cell.model, {"p": cell.p}, cell.model.params)
        self._design: Design | None = None

    def answers(self, first: int, count: int, context: Context) -> Entries:
        cell, answers = self.cell, Entries(count, self.offer.shape if self.offer else None)
        key = "model", cell.seed
        request = Call(cell.model, site(cell.id, cell.model), first, key, self._arguments, streams=replicate_streams)
        call(request, answers, context)
        return answers

    def draw(self, block: int, start: int, stop: int, context: Context, noise: None = None) -> Data:
        assert self.offer is not None
        cell, first = self.cell, block * self.offer.block_length + start
        answers = self.answers(first, stop - start, context)
        shared = {"p": cell.p or math.prod(answers.shape)} | {
            k: v for k, v in cell.model.params.items() if k in ("s", "R")
        }
        names = self.offer.entries.keys() - {"theta", *shared}
        for row, entries in enumerate(answers.entries):
            if not names <= entries.keys() and row not in answers.errors:
                answers.errors[row] = f"returned no {min(names - entries.keys())}, which other replicates have"
        # A row that failed is filled from one that did not, so that a batch keeps its shape.
        sound = next((each for row, each in enumerate(answers.entries) if row not in answers.errors), {})
        rows = [sound if row in answers.errors else each for row, each in enumerate(answers.entries)]
        each = {name: [entries.get(name) for entries in rows] for name in sound if name in self.offer.entries}
        stacked: dict[str, Any] = {name: each.pop(name) for name in ("y", "rss") if name in each}
        for name, values in list(each.items()):
            shared.pop(name, None)
            if all(_same(value, values[0]) for value in values[1:]):
                shared[name] = each.pop(name)[0]
        errors = {row: f"the model failed: {error}" for row, error in answers.errors.items()}
        head = answers.values.reshape(answers.count, -1)
        return Data(first, answers.count, answers.shape, head, (cell.seed,), shared, stacked, each, [], errors, False)

    def designs(self, data: Data) -> list[Design]:
        """Those of its X. One that comes again and again is decomposed once."""
        designs = []
        for matrix in data.each.get("X") or [data.shared["X"]]:
            if self._design is None or not np.array_equal(self._design.matrix, matrix):
                self._design = Design(matrix)
            designs.append(self._design)
        return designs


def _same(value: Any, other: Any) -> bool:
    if type(value) is not type(other):
        return False
    if type(value) is np.ndarray:
        return bool(value.dtype == other.dtype and np.array_equal(value, other))
    return isinstance(value, float | int | str | np.generic) and bool(value == other)


Sampler = SignalInNoise | UsersModel


def make_sampler(cell: Cell, offer: Offer, context: Context) -> Sampler:
    return SignalInNoise(cell, context) if cell.signal else UsersModel(cell, offer)
