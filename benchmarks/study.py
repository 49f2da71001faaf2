"""`simstudy.run` beside hand-written scripts on the same cores. Times are per replicate."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from joblib import cpu_count

import simstudy
from benchmarks import scripts
from benchmarks.harness import peak_megabytes, race, row, side_by_side
from benchmarks.users_estimator import positive_part
from simstudy.models import noise, signals
from simstudy.models.draws import stream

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


def draw_noise(count):
    def part(core):
        rng = stream("floor", core)
        for _ in range(count // 2**16 // cpu_count()):
            noise.normal(rng, (2**16,))

    with ThreadPoolExecutor(cpu_count()) as pool:
        list(pool.map(part, range(cpu_count())))


def rows():
    for p, target in ((128, 15), (1024, 6), (16384, 6), (10**6, 6)):
        yield against_script("s = 10", p, [], sparse(p), target)
        yield against_script("s = 10, store on", p, [], sparse(p), target, store=True)
    theta = padded(signals.ordered_sparse(3001, 1.0, s=77, R=5.0, shape="linear"), 3001)
    yield against_script("linear, s = 77", 3001, ["signal.s=77", "signal.R=5", "signal.shape=linear"], theta, 6)
    for p in (1024, 16384, 10**6):
        yield against_script("flat, s = p", p, [f"signal.s={p}"], sparse(p, p), 2.5, work=2e8)
        theta = padded(signals.sobolev(p, 1e-12, shape="polynomial"), p) * 1e6
        overrides = ["signal=sobolev", "signal.shape=polynomial", "noise.n=1e12"]
        yield against_script("`sobolev`, n = 10¹²", p, overrides, theta, 2.5, work=2e8)
        theta = signals.xu(p).amplitudes() * p
        yield against_script("`xu`, n = p²", p, ["signal=xu", f"noise.n={p * p}"], theta, 2.5, random=True, work=2e8)
    for p in (100, 16384):
        yield against_script("`cloned_eb`", p, ["estimator=cloned_eb"], sparse(p), 3, scripts.cloned_eb, work=1e8)
        yield against_script("`crossfit_eb`", p, ["estimator=crossfit_eb"], sparse(p), 3, scripts.crossfit_eb)
        theta = np.pad([2, -1.5, 1, 0.5], (0, p - 4)) * np.sqrt(2 * p)
        overrides = ["signal=deaton", "estimator=deaton", f"noise.n={2 * p}"]
        yield against_script("`deaton`", p, overrides, theta, 3, scripts.deaton)

    for p in (16384, 10**6):
        count = 10**9 // p
        floor = partial(draw_noise, count * p)
        yield race(PATH, f"s = 10, p = {p:,}", run(count, f"p={p}"), "noise alone", floor, 1 / 1.5, per=(count, count))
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
