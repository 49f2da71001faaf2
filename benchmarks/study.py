"""`simstudy.run` beside hand-written scripts on the same cores. Times are per replicate."""

import tempfile
from functools import partial

import numpy as np

import simstudy
from benchmarks import scripts
from benchmarks.harness import peak_megabytes, race, row, side_by_side
from benchmarks.users_estimator import positive_part
from simstudy.models import signals

PATH = "`simstudy.run`"


def run(replicates, *overrides, store=False, **options):
    def go():
        with tempfile.TemporaryDirectory() as folder:
            out = folder if store else None
            return simstudy.run(f"replicates={replicates}", *overrides, out=out, **options).summary

    return go


def padded(signal, p):
    return np.pad(signal.amplitudes(), (0, p - signal.support))


def sparse(p, s=10):
    return padded(signals.ordered_sparse(p, 1.0, s=s), p)


def against_script(case, p, overrides, theta, target, script=scripts.isotonic_eb, random=False, work=3e8, **options):
    ours, theirs = max(8, int(work / p)), max(4, 2 * int(work / 10 / (p + 500)))
    return race(
        PATH,
        f"{case}, p = {p:,}",
        run(ours, f"p={p}", *overrides, **options),
        "script",
        lambda: scripts.study(script, theta, theirs, random),
        target,
        per=(ours, theirs),
    )


def rows():
    for p, target in ((100, 25), (3000, 9), (20_000, 9), (200_000, 9), (2_000_000, 9)):
        yield against_script("s = 10", p, [], sparse(p), target, work=5e8)
    for p in (100, 20_000):
        yield against_script("s = 10, store on", p, [], sparse(p), 9, store=True, work=5e8)
    theta = padded(signals.ordered_sparse(3001, 1.0, s=77, R=5.0, shape="linear"), 3001)
    yield against_script("linear, s = 77", 3001, ["signal.s=77", "signal.R=5", "signal.shape=linear"], theta, 9)
    for p in (1000, 20_000, 10**6):
        yield against_script("flat, s = p", p, [f"signal.s={p}"], sparse(p, p), 4, work=2e8)
        theta = padded(signals.sobolev(p, 1e-12, shape="polynomial"), p) * 1e6
        overrides = ["signal=sobolev", "signal.shape=polynomial", "noise.n=1e12"]
        yield against_script("`sobolev`, n = 10¹²", p, overrides, theta, 4, work=2e8)
        theta = signals.xu(p).amplitudes() * p
        yield against_script("`xu`, n = p²", p, ["signal=xu", f"noise.n={p * p}"], theta, 4, random=True, work=2e8)
    for p in (100, 16384):
        yield against_script("`cloned_eb`", p, ["estimator=cloned_eb"], sparse(p), 3, scripts.cloned_eb, work=1e8)
        yield against_script("`crossfit_eb`", p, ["estimator=crossfit_eb"], sparse(p), 3, scripts.crossfit_eb)
        theta = np.pad([2, -1.5, 1, 0.5], (0, p - 4)) * np.sqrt(2 * p)
        overrides = ["signal=deaton", "estimator=deaton", f"noise.n={2 * p}"]
        yield against_script("`deaton`", p, overrides, theta, 3, scripts.deaton)

    two, one = run(60000, "p=16384", jobs=2), run(60000, "p=16384", jobs=1)
    yield race(PATH, "two cores, p = 16,384", two, "one core", one, 1.8, per=(60000, 60000))

    for p, count in ((100, 300000), (10000, 20000)):
        own = partial(scripts.study, lambda y, rng: positive_part(y, 1.0), sparse(p), count)
        ours = run(count, f"p={p}", "estimator=benchmarks/users_estimator.py:positive_part")
        yield race(PATH, f"a user's estimator, p = {p:,}", ours, "own joblib loop", own, 1, per=(count, count))

    small, large = run(300000, "p=1e6", "tail=pooled"), run(300000, "p=1e12", "tail=pooled")
    small_time, large_time, script = side_by_side(
        small, large, lambda: scripts.study(scripts.isotonic_eb, sparse(10**6), 40)
    )
    yield row(PATH, "pooled, p = 10⁶", small_time / 300000, "script", script / 40, 3000, peak_megabytes(small))
    yield row(
        PATH, "pooled, p = 10¹²", large_time / 300000, "p = 10⁶", small_time / 300000, 1 / 3, peak_megabytes(large)
    )

    with tempfile.TemporaryDirectory() as folder:
        simstudy.run("p=range(10,1010)", "estimator=isotonic_eb,mle", out=folder)
        case = "1,000 cells × 2 × 1,000"
        for path, size, call in [
            ("`simstudy.load`", case, lambda: simstudy.load(folder).summary),
            ("`Study.compare`", case, lambda: simstudy.load(folder).compare("mle", "isotonic_eb")),
            ("`Study.replicates`", case, lambda: simstudy.load(folder).replicates),
            ("`simstudy.replicate`", "p = 1,000", lambda: simstudy.replicate(999)),
        ]:
            yield row(path, size, side_by_side(call)[0], peak=peak_megabytes(call))
