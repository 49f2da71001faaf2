"""`isotonic_eb` on each signal class beside the hand-written script, on one core, with the floor that drawing sets."""

from functools import partial

import numpy as np

from benchmarks import scripts
from benchmarks.harness import row, side_by_side
from benchmarks.study import PATH, padded, run, sparse
from simstudy.models import signals
from simstudy.models.draws import stream
from simstudy.models.ziggurat import normal

COORDINATES = 60_000_000
BLOCK = 2**18


def draw_only(count):
    """The normal numbers alone, into one reused array."""
    out = np.empty(BLOCK)
    for block in range(count // BLOCK):
        normal(stream(block), (), 1.0, out)


def cases(p):
    """The label, the overrides, θ/√λ, whether θ is random, and the target."""
    yield "`sobolev`", ["signal=sobolev", "noise.n=1000"], padded(signals.sobolev(p, 1e-3), p) * 1000**0.5, False, 10
    theta = padded(signals.sobolev(p, 1.0, shape="polynomial"), p)
    yield "`sobolev`, polynomial", ["signal=sobolev", "signal.shape=polynomial"], theta, False, 10
    yield "`xu`", ["signal=xu", "noise.n=10000"], signals.xu(p).amplitudes() * 100, True, 7
    yield "flat, s = p", [f"signal.s={p}"], sparse(p, p), False, 8


def rows():
    for p in (1000, 30_000):
        for label, overrides, theta, random, target in cases(p):
            ours, theirs = COORDINATES // p, COORDINATES // (10 * p)
            our_time, script_time, drawing = side_by_side(
                run(ours, f"p={p}", *overrides, jobs=1),
                partial(scripts._losses, scripts.isotonic_eb, theta, random, theirs, 0),
                partial(draw_only, 2 * COORDINATES if random else COORDINATES),
            )
            line = row(PATH, f"{label}, p = {p:,}", our_time / ours, "script", script_time / theirs, target)
            line[5] += f" (drawing alone: {script_time / theirs / (drawing / ours):.2g})"
            yield line
