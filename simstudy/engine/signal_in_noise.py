"""Drawing y = θ + ε, or y = Xθ + ε. The signal and the noise may be a user's."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simstudy.engine.cells import Cell, site
from simstudy.engine.drawn import Drawn
from simstudy.engine.scope import cell_arguments
from simstudy.models.designs import Design, Layout, decompose, times
from simstudy.models.draws import Model, NoiseKey, StandardNoise, padded, pooled_head, stream
from simstudy.models.noise import Noise
from simstudy.models.replicate_streams import replicate_streams
from simstudy.models.signals import Signal
from simstudy.usercode.answers import Answers, add_warnings
from simstudy.usercode.call_request import Call, Context
from simstudy.usercode.calling import call
from simstudy.validation import Array, InputError

MAX_FULL_P = 10**8
MAX_POOLED_HEAD = 10**7
MAX_DRAWN_RESIDUALS = 10**7
MAX_SIGNAL_TO_NOISE = 1e11  # Here θ + ε still keeps five digits of ε.
_BLOCK_ENTRIES = 2**18
_LONGEST_BLOCK = 2048


@dataclass(frozen=True)
class UsersVectors:
    """A user's signal or noise law, which gives a vector of `length` for each replicate."""

    request: Call
    length: int

    def draw(self, first: int, count: int, context: Context) -> Answers:
        answers = Answers(count, (self.length,))
        call(replace(self.request, first=first), answers, context)
        return answers


@dataclass(frozen=True)
class SignalInNoise:
    cell: Cell
    layout: Layout
    noise: Noise
    model: Model
    facts: dict[str, Any]  # What every replicate offers.
    bounds: Mapping[str, float | None]
    users_noise: UsersVectors | None
    users_thetas: UsersVectors | None  # If a user's signal differs between replicates.

    @property
    def length(self) -> int:
        """Of y."""
        return self.layout.rows or self.cell.p

    @property
    def width(self) -> int:
        if not self.layout.rows:
            return self.model.key.width
        if self.cell.design:
            return self.layout.rows + self.cell.p
        return self.layout.rows * self.cell.p

    @property
    def block_length(self) -> int:
        if not self.layout.rows:
            return self.model.key.block_length
        return max(1, min(_LONGEST_BLOCK, _BLOCK_ENTRIES // self.width))

    def draw(self, block: int, start: int, stop: int, context: Context, noise: StandardNoise | None = None) -> Drawn:
        """Rows start:stop of a block. `noise` is that of its first `stop` rows, if another cell has drawn it."""
        first, head = block * self.block_length, None
        errors: dict[int, str] = {}
        warnings: dict[int, str] = {}

        def from_the_top(vectors: UsersVectors, who: str) -> Array:
            answers = vectors.draw(first + start, stop - start, context)
            errors.update({start + row: f"the {who} failed: {error}" for row, error in answers.errors.items()})
            add_warnings(warnings, answers.warnings, start)
            return np.vstack([np.zeros((start, vectors.length)), answers.values])

        if self.users_noise:
            noise = StandardNoise(from_the_top(self.users_noise, "noise"), None)
        if self.users_thetas:
            head = from_the_top(self.users_thetas, "signal")
            _require_resolvable(head, self.noise)
        if self.layout.rows:
            shape, stacked = (self.cell.p,), {"y": noise.values if noise else self._standard_errors(block, stop)}
            head = self.model.heads(block, stop, head)
        else:
            draw = self.model.draw(block, stop, noise, head)
            shape, head = draw.y.shape[1:], draw.head
            stacked = {name: values for name in ("y", "counts", "rss") if (values := getattr(draw, name)) is not None}
        key = tuple(self.model.key)
        drawn = Drawn(first, stop, shape, head, key, self.facts, stacked, errors=errors, warnings=warnings)
        drawn = drawn.rows(start, stop)
        return self._through_the_design(drawn) if self.layout.rows else drawn

    def _standard_errors(self, block: int, rows: int) -> Array:
        rng = stream("errors", self.cell.seed, self.noise.law, self.length, block)
        return self.noise.standardised(rng, (rows, self.length))

    def _through_the_design(self, drawn: Drawn) -> Drawn:
        """`drawn` holds the signal, and standardised noise as y. Both are replaced by those of the regression."""
        cell, layout = self.cell, self.layout
        if cell.design:
            drawn.designs, betas = [cell.design], [padded(drawn.head, cell.p)]
        else:
            drawn.designs = [layout.random_design(cell.p, cell.seed, drawn.first + row) for row in range(drawn.count)]
            drawn.listed, betas = {"X": [design.matrix for design in drawn.designs]}, list(drawn.theta[:, None])
        if layout.singular_basis:
            decompose(drawn.designs)
            betas = [design.along_singular_vectors(beta) for design, beta in zip(drawn.designs, betas)]
        if layout.snr is not None:
            betas = [self._at_the_snr(beta) for beta in betas]
        if layout.singular_basis or layout.snr is not None:
            drawn.head = np.vstack(betas)
        means = np.vstack([times(beta, design.matrix.T) for design, beta in zip(drawn.designs, betas)])
        _require_resolvable(means, self.noise)
        drawn.stacked = {"y": means + drawn.stacked["y"] * np.sqrt(self.facts["noise_var"])}
        return drawn

    def _at_the_snr(self, betas: Array) -> Array:
        """Each β scaled so that E(xᵀβ)² is `snr` times the noise variance. A β of zeros stays."""
        assert self.layout.snr is not None
        sizes = self.layout.mean_square(betas, np.zeros(len(betas)), self.cell.design)
        wanted = self.layout.snr * np.mean(self.facts["noise_var"])
        return betas * np.sqrt(wanted / np.where(sizes > 0, sizes, 1))[:, None]  # type: ignore[no-any-return]

    def designs(self, drawn: Drawn) -> list[Design]:
        return drawn.designs


def signal_in_noise(cell: Cell, context: Context) -> SignalInNoise:
    """The sampler of a cell, which is refused here if it cannot be drawn."""
    if cell.tail == "full" and cell.p > MAX_FULL_P:
        raise InputError(
            f"p={cell.p} is too large to draw in full; the limit is {MAX_FULL_P:,}. "
            "Add tail=pooled, which draws the zero tail exactly for p up to 1e15"
        )
    layout: Layout = cell.model.our_function(**cell.model.params)
    noise, users_noise = _noise(cell, layout.rows or cell.p)
    signal, users_thetas = _signal(cell, noise, context)
    head = _pooled_head(cell, layout, noise, signal) if cell.tail == "pooled" else None
    if "residual_df" in signal.facts and not layout.rows:
        _require_residuals_can_be_drawn(cell, noise, signal)
    key = NoiseKey(cell.seed, noise.law, cell.p, head)
    model = Model(signal, Noise(1.0, 1) if layout.rows else noise, key, cell.order == "shuffled")
    _require_resolvable(model.amplitudes, noise)
    facts = {"p": cell.p, **model.facts}
    if layout.rows:
        facts = _facts_of_a_regression(cell, layout, noise, facts)
    if layout.snr is not None and not (users_thetas or model.amplitudes.any()):
        raise InputError("model.snr needs a signal that is not zero")
    bounds = signal.bounds if noise.iid_gaussian and cell.order == "natural" else {}
    return SignalInNoise(cell, layout, noise, model, facts, bounds, users_noise, users_thetas)


def _noise(cell: Cell, length: int) -> tuple[Noise, UsersVectors | None]:
    law = cell.noise
    assert law is not None
    keys, users_noise = dict(law.params), None
    if law.is_ours:
        noise: Noise = law.our_function(**keys)
    else:
        noise = Noise(keys.pop("sigma"), keys.pop("n"), f"own {law.name}")
        arguments = cell_arguments("noise", law, {"p": length}, keys)
        request = Call(law, site(cell.id, law), 0, ("noise", cell.seed, length), arguments, streams=replicate_streams)
        users_noise = UsersVectors(request, length)
    if np.ndim(noise.sigma) and np.size(noise.sigma) != length:
        raise InputError(f"noise.sigma has {np.size(noise.sigma)} entries, and y has {length}")
    return noise, users_noise


def _signal(cell: Cell, noise: Noise, context: Context) -> tuple[Signal, UsersVectors | None]:
    component = cell.signal
    assert component is not None
    offered = {"p": cell.p, "noise_var": noise.variance, "n": noise.n}
    arguments = cell_arguments("signal", component, offered, component.params)
    if component.is_ours:
        return component.our_function(**arguments), None
    thetas = UsersVectors(Call(component, site(cell.id, component), 0, ("theta", cell.seed, cell.p), arguments), cell.p)
    # Its own keys s and R, if it has them, declare them to the estimators.
    facts: dict[str, Any] = {key: component.params[key] for key in ("s", "R") if key in component.params}
    if not component.interface.takes("rng"):
        trial = thetas.draw(0, 2, context)
        if not (trial.errors or trial.warnings or trial.is_random) and np.array_equal(*trial.values):
            return Signal(cell.p, lambda: trial.values[0], facts=facts), None
    return Signal(0, lambda: np.zeros(0), facts=facts), thetas


def _facts_of_a_regression(cell: Cell, layout: Layout, noise: Noise, of_the_signal: dict[str, Any]) -> dict[str, Any]:
    # Under `snr` the signal is rescaled, so its own bounds no longer hold.
    kept = ("p", "s", "R", "beta", "radius") if layout.snr is None else ("p", "s", "beta")
    facts = {name: of_the_signal[name] for name in kept if name in of_the_signal}
    facts |= {"n": layout.rows, "noise_var": noise.variances(layout.rows)}
    if cell.design:
        facts["X"] = cell.design.matrix
    return facts


def _pooled_head(cell: Cell, layout: Layout, noise: Noise, signal: Signal) -> int:
    assert cell.signal is not None
    assert cell.noise is not None
    for holds, reason in [
        (not layout.rows, f"model={cell.model.name}: it has a design"),
        (noise.iid_gaussian, f"noise={cell.noise.name}: the noise must be iid Gaussian"),
        (cell.order == "natural", "order=shuffled: the zeros must come last"),
        (cell.signal.is_ours, f"signal={cell.signal.name}: its zero tail is not declared; use signal=fixed"),
        (signal.zero_tail, f"signal={cell.signal.name} here: its θ has no zero tail"),
    ]:
        if not holds:
            raise InputError(f"tail=pooled is not exact for {reason}")
    head = pooled_head(signal, cell.p)
    if head > MAX_POOLED_HEAD:
        raise InputError(f"tail=pooled would draw {head:,} coordinates one by one; the limit is {MAX_POOLED_HEAD:,}")
    return head


def _require_residuals_can_be_drawn(cell: Cell, noise: Noise, signal: Signal) -> None:
    assert cell.signal is not None
    assert cell.noise is not None
    if not cell.noise.is_ours or np.ndim(noise.sigma):
        raise InputError(f"signal={cell.signal.name} has residuals, so it needs a built-in noise with one sigma")
    if noise.law != "gaussian" and signal.facts["residual_df"] > MAX_DRAWN_RESIDUALS:
        raise InputError(
            f"noise.n={noise.n} is too large for noise={cell.noise.name}: its residuals are drawn one by one, "
            f"and the limit is {MAX_DRAWN_RESIDUALS:,}"
        )


def _require_resolvable(theta: Array, noise: Noise) -> None:
    ratio = max(theta.max(initial=0), -theta.min(initial=0)) * math.sqrt(noise.n) / np.min(noise.sigma)
    if ratio > MAX_SIGNAL_TO_NOISE:
        raise InputError(
            f"the signal reaches {ratio:.3g} times the noise (noise.sigma={np.min(noise.sigma):g}, noise.n={noise.n}), "
            f"so rounding would swallow the noise; the limit is {MAX_SIGNAL_TO_NOISE:g}"
        )
