"""Pairs of estimator and rate whose truth is known by calculation, for calibrating `simstudy check`.

Each estimator comes with the order of its worst case, exact up to constants wherever its pairs' hypotheses hold.
"""

from pathlib import Path
from typing import NamedTuple

RULES = Path(__file__).with_name("known_rules.py")
THEOREM7 = "s*lam*log(e*p/s)*log(1 + R/lam)"
STRONG = ["R >= lam"]


class Pair(NamedTuple):
    claim: dict
    true: bool
    reason: str
    order: str = ""  # Of the worst case, if it is known everywhere.


# The claim's keys, the order of the worst case, and each rate with its hypotheses and its truth.
_KNOWN = [
    (
        {"estimator": f"{RULES}:projection"},
        "s*lam",
        [
            ("s*lam", [], True),
            (THEOREM7, [], False),
            (THEOREM7, STRONG, True),
            ("sqrt(s)*lam", STRONG, False),
            ("s*R", STRONG, True),
            ("s", STRONG, False),
            ("lam*sqrt(p)", ["s <= sqrt(p)", *STRONG], True),
            ("lam*sqrt(p)", ["s <= p**0.75", *STRONG], False),
            ("s*R/log(p)", ["R >= lam*log(p)"], True),
            ("s*lam*log(p/s)", STRONG, False),
        ],
    ),
    (
        {"estimator": f"{RULES}:slip_of_scale"},
        "s*lam + (p - s)*lam*(1 + sqrt(lam*log(p)))*exp(-lam*log(p))",
        [
            (THEOREM7, STRONG, False),
            ("s*lam*log(e*p)", ["lam == 1", *STRONG], True),
            ("lam*(s + sqrt(p))", STRONG, False),
        ],
    ),
    (
        {"estimator": f"{RULES}:leak"},
        "s*lam + 1e-8*(p - s)*lam",
        [(THEOREM7, STRONG, False), ("s*lam", ["p <= 10*s", *STRONG], True), ("p*lam", STRONG, True)],
    ),
    (
        {"estimator": f"{RULES}:clipped"},
        "s*lam + s*max(R - 1e4*lam, 0)",
        [(THEOREM7, STRONG, False), ("s*lam", ["R <= 100*lam"], True), ("s*sqrt(R*lam)", STRONG, False)],
    ),
    (
        {"estimator": "soft_threshold", "class": "sparse"},
        "s*min(R, lam*log(p))",
        [
            ("s*lam*log(e*p)", STRONG, True),
            (THEOREM7, STRONG, False),
            ("s*lam*log(e*p/s)", STRONG, False),
            ("s*lam*sqrt(log(e*p))", STRONG, False),
            ("s*min(R, lam*log(e*p))", STRONG, True),
            ("s*R", STRONG, True),
        ],
    ),
    (
        {"estimator": "hard_threshold", "class": "sparse"},
        "s*min(R, lam*log(p)) + lam*sqrt(log(p))",
        [("s*lam*log(e*p)", STRONG, True), ("s*R + lam*log(e*p)", STRONG, True), ("s*lam", STRONG, False)],
    ),
    (
        {"estimator": "james_stein"},
        "lam + min(p*lam, s*R)",
        [
            ("lam + min(p*lam, s*R)", [], True),
            ("s*lam*(p*R/lam)**0.25", STRONG, False),
            ("min(p*lam, s*R)", [], False),
            (THEOREM7, STRONG, False),
            ("sqrt(p*lam*s*R)", STRONG, True),
            ("s*lam", ["R <= lam"], True),
        ],
    ),
    (
        {"estimator": "isotonic_eb"},
        "lam*(s + log(p))",
        [("lam*(s + log(p))", STRONG, True), ("s*lam", STRONG, False), ("s*lam", ["s >= log(p)", *STRONG], True)],
    ),
    (
        {"estimator": "pinsker", "class": "sobolev"},
        "lam*min(p, sn, sn**(2*beta + 1))",
        [
            ("radius**(2/(2*beta + 1))*lam**(2*beta/(2*beta + 1))", [], True),
            ("radius**0.4*lam**0.8", ["sn >= 1"], False),
            ("lam*sn/log(e*sn)", ["sn >= 1"], False),
            ("lam*min(p, sn)", [], True),
        ],
    ),
    ({"estimator": f"{RULES}:positive_part"}, "s*lam + s*R", [("s*lam", STRONG, False), ("s*R", STRONG, True)]),
    (
        {"estimator": f"{RULES}:creeping"},
        "s*lam",
        [("s*lam", STRONG, True), ("s*lam/log(p)", STRONG, False)],
    ),
    (
        {"estimator": f"{RULES}:root_log"},
        "s*lam*sqrt(log(p))",
        [("s*lam", STRONG, False), ("s*lam*sqrt(log(e*p))", STRONG, True), ("s*lam*log(e*p/s)", STRONG, False)],
    ),
]


CALCULATED = [
    Pair({"class": "ordered_sparse", **keys, "rate": rate, "where": where}, true, f"The worst case is {order}.", order)
    for keys, order, rates in _KNOWN
    for rate, where, true in rates
]
