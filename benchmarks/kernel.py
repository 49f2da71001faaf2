"""`antitonic` beside SciPy's isotonic regression."""

import numpy as np

from benchmarks.harness import race
from benchmarks.scripts import falling
from simstudy.isotonic import antitonic


def rows():
    rng = np.random.default_rng(1)
    million = 10**6
    third = np.arange(million // 4)
    vectors = {
        "noise, 10⁶": (rng.standard_normal(million), None, 2),
        "noisy trend, 10⁶": (rng.standard_normal(million) - np.linspace(0, 300, million), None, 2),
        "weighted, 10⁶": (rng.standard_normal(million), rng.uniform(0.5, 2, million), 2),
        "ramps that defeat naive pooling, 10⁶": (-1.0 * np.r_[third, -third[::-1], third, -third[::-1]], None, None),
        "noise, 10⁷": (rng.standard_normal(10 * million), None, 2),
    }
    for case, (x, w, target) in vectors.items():
        yield race(
            "`antitonic`", case, lambda x=x, w=w: antitonic(x, w), "SciPy", lambda x=x, w=w: falling(x, w), target, 9
        )
    batch = rng.standard_normal((5000, 128))
    yield race(
        "`antitonic`", "5,000 × 128", lambda: antitonic(batch), "SciPy", lambda: [falling(x) for x in batch], 8, 9
    )
    yield race(
        "`antitonic`",
        "one vector of 128",
        lambda: [antitonic(x) for x in batch],
        "SciPy",
        lambda: [falling(x) for x in batch],
        per=(5000, 5000),
    )
