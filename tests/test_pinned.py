"""A seed gives the numbers that version 0.1.0 gave. stored/pinned.json was written by that version."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.study import results_of

PINNED = json.loads((Path(__file__).parent / "stored" / "pinned.json").read_text("utf-8"))
# That version took mean ± 1.96 sd as the horseshoe's interval. tests/estimators checks the equal-tailed one.
SUPERSEDED = {f"ordered_sparse horseshoe {name}" for name in ("coverage", "signal_coverage", "interval_length")}
OWN_CODE = {
    "estimators": {
        "own_stream": lambda y, noise_var, rng: y * rng.random(),
        "own_batch": simstudy.batched(lambda y, noise_var, rng: y * rng.random(y.shape)),
        "global_streams": lambda y, noise_var: y * np.random.rand() * random.random(),  # noqa: NPY002
    },
    "signals": {
        "drawn": lambda p, rng: rng.standard_normal(p),
        "globally_drawn": lambda p: np.random.standard_normal(p),  # noqa: NPY002
        "ramp": lambda p: np.linspace(3, 0, p),
    },
    "metrics": {"jitter": lambda estimate, theta, rng: estimate[0] + rng.random()},
}


def numbers(request):
    """The first and last replicate and the mean, of the loss and each metric of each row."""
    words = request.split()
    options = OWN_CODE if words[0] == "own" else {}
    study = results_of(simstudy.run(*(word for word in words if word != "own"), **options))
    return {
        f"{record.cell['signal']} {record.label} {name}": [values[0], values[-1], values.mean()]
        for record in study.records
        for name in record.columns
        if not np.isnan(values := study.values(record, name)).any()
    }


@pytest.mark.parametrize("request_", PINNED)
def test_the_numbers_of_version_0_1_0(request_):
    found = numbers(request_)
    for row, expected in PINNED[request_].items():
        if row in SUPERSEDED:
            continue
        # Another processor's exp and log may differ in the last bits.
        assert_allclose(found[row], expected, rtol=1e-9, atol=1e-12, err_msg=row)
