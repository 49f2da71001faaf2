"""Drawing from a user's model: a function that returns θ, y and anything else."""

import math
from typing import Any

import numpy as np

from simstudy.engine.cells import Cell, Offer, site
from simstudy.engine.drawn import Drawn
from simstudy.engine.scope import cell_arguments
from simstudy.models.designs import Design
from simstudy.models.replicate_streams import replicate_streams
from simstudy.usercode import r
from simstudy.usercode.answers import Entries
from simstudy.usercode.call_request import Call, Context
from simstudy.usercode.calling import call

_ALWAYS_STACKED = ("y", "rss")


def model_answers(cell: Cell, first: int, count: int, shape: tuple[int, ...] | None, context: Context) -> Entries:
    """What the model returns for these replicates. `shape` is that of θ, once it is known."""
    model, answers = cell.model, Entries(count, shape)
    arguments = cell_arguments("model", model, {"p": cell.p}, model.params)
    request = Call(model, site(cell.id, model), first, ("model", cell.seed), arguments, streams=replicate_streams)
    call(request, answers, context)
    return answers


def declared_entries(cell: Cell, shape: tuple[int, ...]) -> dict[str, Any]:
    """What every replicate offers without the model's returning it: p, and the model's keys s and R."""
    keys = {name: value for name, value in cell.model.params.items() if name in ("s", "R")}
    return {"p": cell.p or math.prod(shape)} | keys


class UsersModel:
    def __init__(self, cell: Cell, offer: Offer) -> None:
        self.cell, self.offer = cell, offer
        self._latest_design: Design | None = None

    def draw(self, block: int, start: int, stop: int, context: Context, noise: None = None) -> Drawn:
        """Rows start:stop of a block."""
        cell, first = self.cell, block * self.offer.block_length + start
        answers = model_answers(cell, first, stop - start, self.offer.shape, context)
        shared = declared_entries(cell, answers.shape)
        listed = self._entries_by_name(answers, optional=set(shared))
        stacked = {name: listed.pop(name) for name in _ALWAYS_STACKED if name in listed}
        for name, values in list(listed.items()):
            if all(_same(value, values[0]) for value in values[1:]):
                shared[name] = listed.pop(name)[0]
            else:
                shared.pop(name, None)
        return Drawn(
            first,
            answers.count,
            answers.shape,
            head=answers.values.reshape(answers.count, -1),
            key=(cell.seed,),
            shared=shared,
            stacked=stacked,
            listed=listed,
            errors={row: f"the model failed: {error}" for row, error in answers.errors.items()},
            warnings=answers.warnings,
            labels=answers.labels,
            from_our_model=False,
        )

    def _entries_by_name(self, answers: Entries, optional: set[str]) -> dict[str, list[Any]]:
        """A replicate that lacks an entry fails. A failed one is filled from a sound one, to keep the shape."""
        needed = self.offer.entries.keys() - {"theta", *optional}
        for row, entries in enumerate(answers.entries):
            if not needed <= entries.keys() and row not in answers.errors:
                answers.errors[row] = f"returned no {min(needed - entries.keys())}, which other replicates have"
        sound = next((entries for row, entries in enumerate(answers.entries) if row not in answers.errors), {})
        rows = [sound if row in answers.errors else entries for row, entries in enumerate(answers.entries)]
        return {name: [entries.get(name) for entries in rows] for name in sound if name in self.offer.entries}

    def designs(self, drawn: Drawn) -> list[Design]:
        """Those of its X. One that comes again and again is decomposed once."""
        designs = []
        for matrix in drawn.listed.get("X") or [drawn.shared["X"]]:
            if self._latest_design is None or not np.array_equal(self._latest_design.matrix, matrix):
                self._latest_design = Design(matrix)
            designs.append(self._latest_design)
        return designs


def _same(value: Any, other: Any) -> bool:
    if type(value) is not type(other):
        return False
    if type(value) is np.ndarray:
        return bool(value.dtype == other.dtype and np.array_equal(value, other))
    return isinstance(value, float | int | str | np.generic | r.RValue) and bool(value == other)
