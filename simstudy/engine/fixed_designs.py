"""Completing a regression's cell. A fixed design is read and decomposed here, once for all cells."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from simstudy._numerics.blas import one_blas_thread
from simstudy.config import sweeps
from simstudy.engine.cells import Cell
from simstudy.models.designs import RANDOM_DESIGNS, Design, Layout
from simstudy.usercode.describing import find_file
from simstudy.validation import InputError, finite_array

MAX_DESIGN_ENTRIES = 5 * 10**7
_BUILT_IN = (*RANDOM_DESIGNS, "spectral")
# The keys of the model that only some designs have.
_DESIGNS_WITH = {"rho": RANDOM_DESIGNS, "block_size": ("block",), "decay": ("spectral",)}
_SIZES_OF_THE_SIGNAL = ("signal.R", "signal.amplitude", "signal.radius")


class _Fixed(NamedTuple):
    design: Design
    digest: str  # Of a user's own matrix.


class Designs:
    """A design file is looked for in `folders`."""

    def __init__(self, folders: list[Path]) -> None:
        self._folders = folders
        self._known: dict[Any, _Fixed] = {}

    def completed(self, cell: Cell, stated: Mapping[str, list[Any]]) -> Cell:
        """The cell with its design if that is fixed, and without the keys that do not apply."""
        if not cell.is_our_regression:
            return cell
        cell = replace(cell, model=replace(cell.model, params=_keys_that_apply(cell.model.params, stated)))
        params = cell.model.params
        source, rows = params["design"], params["rows"]
        if not (isinstance(source, str) and source in _BUILT_IN):
            return self._with_own_design(cell, source, stated)
        if rows * cell.p > MAX_DESIGN_ENTRIES:
            raise InputError(
                f"a design of {rows:,} × {cell.p:,} is too large; the limit is {MAX_DESIGN_ENTRIES:,} entries"
            )
        layout: Layout = cell.model.our_function(**params)
        if source in RANDOM_DESIGNS:
            layout.require_valid_correlation(cell.p)
            return cell
        key = rows, cell.p, layout.decay
        if key not in self._known:
            with one_blas_thread():
                self._known[key] = _Fixed(_decomposed(layout.spectral_design(cell.p)), "")
        return replace(cell, design=self._known[key].design)

    def _with_own_design(self, cell: Cell, source: Any, stated: Mapping[str, list[Any]]) -> Cell:
        """A user's own design sets p and the rows."""
        key = source if isinstance(source, str) else id(source)
        if key not in self._known:
            with one_blas_thread():
                design = _decomposed(Design(self._matrix(source)))
            self._known[key] = _Fixed(design, hashlib.sha256(design.matrix.data).hexdigest()[:20])
        design, digest = self._known[key]
        rows, p = shape = design.matrix.shape
        tied_to = {key for values in stated.values() for value in values for key in sweeps.keys_read(value)}
        for name, asked, found in (("model.rows", cell.model.params["rows"], rows), ("p", cell.p, p)):
            if name in tied_to and asked != found:  # Ties are followed before the design is read.
                raise InputError(f"a key is tied to {name}, which model.design sets; add {name}={found}")
            if name in stated and asked != found:
                raise InputError(f"{name}={asked} does not fit model.design, which is {shape}; leave it out")
        shown = {"rows": rows, "design": source if isinstance(source, str) else f"array_{digest[:6]}"}
        model = replace(cell.model, params=cell.model.params | shown)
        return replace(cell, model=model, p=p, design=design, design_digest=digest)

    def _matrix(self, source: Any) -> Any:
        if isinstance(source, str):
            from simstudy.data.reading import read_matrix

            try:
                path = find_file(source, self._folders)
            except InputError as error:
                raise InputError(f"model.design must be {', '.join(_BUILT_IN)} or a file, and {error}") from None
            source = np.load(path) if path.suffix == ".npy" else read_matrix(path)
        matrix = finite_array("model.design", source)
        if matrix.ndim != 2 or matrix.size > MAX_DESIGN_ENTRIES:
            raise InputError(
                f"model.design must be a matrix of at most {MAX_DESIGN_ENTRIES:,} entries, not {matrix.shape}"
            )
        return matrix


def _decomposed(design: Design) -> Design:
    _, singular_values, _ = design.svd
    if not len(singular_values):
        raise InputError("model.design holds nothing but zeros")
    return design


def _keys_that_apply(params: dict[str, Any], stated: Mapping[str, list[Any]]) -> dict[str, Any]:
    """A key that was set must apply to some design of the sweep."""
    params, swept = dict(params), {str(design) for design in stated.get("model.design", [params["design"]])}
    for key, designs in _DESIGNS_WITH.items():
        if f"model.{key}" in stated and swept.isdisjoint(designs):
            raise InputError(f"model.{key} applies only to model.design={' or '.join(designs)}")
        if str(params["design"]) not in designs:
            del params[key]
    if params["snr"] is None:
        del params["snr"]
    elif sizes := [key for key in _SIZES_OF_THE_SIGNAL if key in stated]:
        raise InputError(f"model.snr sets the size of β, so {sizes[0]} would have no effect; leave one of them out")
    return params
