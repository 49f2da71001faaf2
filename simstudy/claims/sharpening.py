"""How much sharper a supported rate could be, on the same measurements. It shows whether the check had power."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy.claims.findings import Verdict
from simstudy.claims.judging import judge, verdict_of
from simstudy.claims.search import FollowedRay
from simstudy.claims.wording import listing
from simstudy.formulas import Formula


class Sharpened(NamedTuple):
    rate: Formula  # The sharpest that is supported.
    report: str
    has_power: bool  # Whether any tighter rate is contradicted.


class _Omission(NamedTuple):
    part: str
    rest: Formula
    verdict: Verdict  # On the rate without that part.
    is_tighter: bool


def sharpen(rays: Sequence[FollowedRay], rate: Formula, lower: bool) -> Sharpened:
    """Drop one factor or term at a time, for as long as what is left is supported."""
    spare: list[str] = []
    trials: list[_Omission] = []
    # The θ that is worst for one function of θ says little about another.
    if not (lower or rate.depends_on_theta):
        trials = _trials(rays, rate)
    while sharper := [trial for trial in trials if trial.verdict == "supported" and trial.is_tighter]:
        spare.append(sharper[0].part)
        rate = sharper[0].rest
        trials = _trials(rays, rate)

    sentences = _on_the_parts(trials, spare)
    has_power = any(trial.verdict == "contradicted" and trial.is_tighter for trial in trials)
    if not has_power:
        has_power = verdict_of(judge(rays, rate, lower, logs=1 if lower else -1)) == "contradicted"
        found = "is contradicted" if has_power else "is not contradicted"
        sentences.append(f"A rate that is tighter by a logarithm {found}.")
    if has_power and spare:
        sentences.append(f"The sharpest rate supported is {rate}.")
    return Sharpened(rate, " ".join(sentences), has_power)


def _trials(rays: Sequence[FollowedRay], rate: Formula) -> list[_Omission]:
    return [
        _Omission(part, rest, verdict_of(judge(rays, rest)), _is_tighter(rays, rest, rate))
        for part, rest in rate.without_each_part()
    ]


def _is_tighter(rays: Sequence[FollowedRay], new: Formula, old: Formula) -> bool:
    """Whether new/old grows on no ray. Dropping λ also loosens a rate, as λ → 0, so that shows no power."""
    with np.errstate(all="ignore"):
        near, far = np.array([new(followed.ray.far) / old(followed.ray.far) for followed in rays]).T
        return bool(np.nan_to_num(far / near, nan=1).max() < 1.1)


def _on_the_parts(trials: list[_Omission], spare: list[str]) -> list[str]:
    needed = [trial.part for trial in trials if trial.verdict == "contradicted"]
    unneeded = [f"a second {part}" if part in needed else part for part in spare]
    undecided = [trial.part for trial in trials if trial.verdict == "inconclusive"]
    lists = {
        "The bound fails if the rate loses": needed,
        "The bound still holds if the rate loses": unneeded,
        "The check cannot tell whether the rate needs": undecided,
    }
    return [
        f"{opening} {listing(list(dict.fromkeys(parts)), 'and' if parts is unneeded else 'or')}."
        for opening, parts in lists.items()
        if parts
    ]
