"""Timing two things side by side, and one row of the table."""

import contextlib
import statistics
import threading
import time

import psutil


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def side_by_side(*functions, rounds=3):
    """The median time of each, over rounds that alternate between them, after one round to warm up."""
    times = [[seconds(function) for function in functions] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*times)]


def peak_megabytes(function, own=True):
    """The largest resident memory while `function` runs: of this process, or else of the children it starts."""
    me, peak, finished = psutil.Process(), [0], threading.Event()
    earlier = set(me.children(recursive=True))

    def sample():
        while True:
            with contextlib.suppress(psutil.Error):
                processes = [me] if own else set(me.children(recursive=True)) - earlier
                peak[0] = max(peak[0], sum(process.memory_info().rss for process in processes))
            if finished.wait(0.004):
                return

    sampler = threading.Thread(target=sample)
    sampler.start()
    function()
    finished.set()
    sampler.join()
    return peak[0] / 1e6


def duration(time_taken):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if time_taken >= size or unit == "µs":
            return f"{float(f'{time_taken / size:.3g}'):g} {unit}"


def row(path, case, ours, baseline=None, theirs=None, target=None, peak=None, most_megabytes=None):
    """`target` is the least speed-up, or without a baseline the most seconds."""
    ratio = theirs / ours if theirs else None
    goals = []
    if target:
        goals.append(
            (f"≥ {float(f'{target:.3g}'):g}", ratio >= target) if ratio else (f"≤ {target:g} s", ours <= target)
        )
    if most_megabytes:
        goals.append((f"≤ {most_megabytes} MB", peak <= most_megabytes))
    return [
        path,
        case,
        duration(ours),
        baseline or "",
        duration(theirs) if theirs else "",
        f"{float(f'{ratio:.3g}'):g}" if ratio else "",
        ", ".join(goal + ("" if met else " MISSED") for goal, met in goals),
        f"{peak:.0f}" if peak else "",
    ]


def race(path, case, ours, baseline, theirs, target=None, rounds=3, per=(1, 1)):
    """`per` is how many replicates or calls each side does."""
    our_time, their_time = side_by_side(ours, theirs, rounds=rounds)
    return row(path, case, our_time / per[0], baseline, their_time / per[1], target, peak_megabytes(ours))
