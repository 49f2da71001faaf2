"""Each estimator beside a plain NumPy version of itself: in a study on one core, and called on a batch."""

import inspect
from functools import partial

import numpy as np

import simstudy
from benchmarks import scripts
from benchmarks.harness import peak_megabytes, race, row, seconds, side_by_side
from benchmarks.plain import PLAIN
from benchmarks.study import against_script, run, sparse

BATCH = 200_000  # Coordinates.
SECONDS = 0.15


def plain_study(plain, theta, rows, replicates):
    rng = np.random.default_rng(0)
    for _ in range(replicates // rows):
        np.sum((plain(theta + rng.standard_normal((rows, len(theta))), 1.0, theta) - theta) ** 2, axis=1)


def rows():
    vectors = sparse(100) + np.random.default_rng(0).standard_normal((2000, 100))
    yield race(
        "`isotonic_eb`",
        "called on one vector of 100",
        lambda: [simstudy.estimators.isotonic_eb(y, 1.0).mean for y in vectors],
        "NumPy",
        lambda: [scripts.isotonic_eb(y, None) for y in vectors],
        per=(2000, 2000),
    )
    for label, plain in PLAIN.items():
        name, _, option = label.removesuffix(")").partition("(")
        function = getattr(simstudy.estimators, name)
        for p in (100, 100_000):
            theta, batch = sparse(p), min(BATCH // p, 20 if name == "global_local" else BATCH)  # Its baseline is slow.
            y = theta + np.random.default_rng(1).standard_normal((batch, p))
            known = {"s": 10, "R": 16, "theta": theta, "beta": 1, "radius": 10}
            known |= {"rss": p, "residual_df": p, "n": 1} if name == "deaton" else {}
            options = {key: value for key, value in known.items() if key in inspect.signature(function).parameters}
            options |= dict([option.split("=")] if option else [])
            our_call, their_call = side_by_side(
                partial(function, y, 1.0, **options),
                partial(plain, y, 1.0, theta),
                rounds=3 if name == "horseshoe" else 9,
            )

            overrides = [f"p={p}", f"estimator={name}", *([f"estimator.{option}"] if option else [])]
            overrides += {"deaton": ["signal=deaton", f"noise.n={2 * p}"], "pinsker": ["signal=sobolev"]}.get(name, [])
            count = batch * int(SECONDS / (our_call + 1e-3))
            theirs = batch * max(1, int(SECONDS / seconds(partial(plain_study, plain, theta, batch, batch))))
            study = run(count, *overrides, jobs=1)
            ours, script = side_by_side(study, partial(plain_study, plain, theta, batch, theirs), rounds=1)
            line = row(f"`{label}`", f"p = {p:,}", ours / count, "NumPy", script / theirs, 1, peak_megabytes(study))
            line[5] += f" (call alone: {their_call / our_call:.2g})"
            yield line
    yield against_script(
        "`horseshoe`", 1000, ["estimator=horseshoe"], sparse(1000), 1 / 30, scripts.isotonic_eb, work=5e7
    )
