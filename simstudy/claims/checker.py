"""Choosing the claims, and checking each."""

import functools
import math
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from simstudy.caching.fingerprints import digest
from simstudy.claims import report
from simstudy.claims.bounds import check_bound
from simstudy.claims.budget import Budget
from simstudy.claims.classes import listed
from simstudy.claims.findings import Finding
from simstudy.claims.measuring import Lab, UnmeasuredError, open_lab
from simstudy.claims.statements import FOR_ANY_ESTIMATOR, Bound, Claim, own_claim, paper_claims, paper_names
from simstudy.config.settings import Settings, parse_overrides
from simstudy.validation import InputError, Natural, Range, checked, unknown

if TYPE_CHECKING:
    import pandas as pd

Source = str | PathLike[str] | Mapping[str, Any]
Folder = str | PathLike[str]

_LONGEST_NAME = 60
_KEYS = {"seed": Natural, "replicates": Annotated[int, Range(1000, 1e6)], "budget": Annotated[float, Range(1, 1e7)]}


def check(
    *claims: Source,
    estimator: Any = None,
    quick: bool = False,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    scheduler: str | None = None,
    **keys: Any,
) -> "pd.DataFrame":
    """Check claims, and return the rows of claims.csv.

    Parameters
    ----------
    claims : names of the paper's claims, YAML files, dictionaries with a file's keys, and overrides such as "seed=1".
        In a dictionary the estimator, the metric and the class's signal may be functions. With no claim, the paper's.
    estimator : a name, a function, or a dictionary from names to functions, to judge in place of each claim's own.
    quick : use half the replicates.
    out : a folder for claims.csv, report.html and the measurements. Without one, nothing is written.
    jobs, config_dir, scheduler : as in `simstudy.run`.
    keys : `seed`, `replicates`, and `budget`, the seconds for one rate claim.
    """
    import pandas as pd

    folders = [None if folder is None else Path(folder) for folder in (out, config_dir)]
    words = [*claims, *(f"{key}={value}" for key, value in keys.items())]
    words += [f"estimator={estimator}"] * isinstance(estimator, str)
    functions = None if isinstance(estimator, str) else estimator
    return pd.DataFrame(report.rows(check_all(words, quick, folders[0], jobs, folders[1], scheduler, functions)))


def check_all(
    words: Sequence[Source],
    quick: bool = False,
    out: Path | None = None,
    jobs: int | None = None,
    config_dir: Path | None = None,
    scheduler: str | None = None,
    functions: Any = None,
) -> list[tuple[Claim, Finding]]:
    overrides = [word for word in words if isinstance(word, str) and "=" in word and not Path(word[:255]).is_file()]
    settings = parse_overrides(overrides)
    given = {key: settings.pop(key) for key in list(settings) if key.partition(".")[0] == "estimator"}
    options: dict[str, Any] = {"seed": 0, "replicates": 8192 if quick else 16384}
    for key, values in settings.items():
        if key not in _KEYS:
            raise unknown("key for check:", key, [*_KEYS, "estimator", "estimator.KEY"])
        if len(values) != 1:
            raise InputError(f"{key} takes one value in a check")
        options[key] = checked(key, values[0], _KEYS[key])
    other_estimator = bool(given) or functions is not None
    claims = _chosen([word for word in words if word not in overrides], other_estimator)
    typed_budget = options.pop("budget", None)

    def seconds(claim: Claim) -> float:
        """The paper's own verdicts must not depend on the machine or its load, so no clock runs for them."""
        return typed_budget or ((120 if quick else 600) if other_estimator or claim.form == "stated" else math.inf)

    if out is not None:
        report.require_room(out, claims)

    typed = [str(word) for word in words if not isinstance(word, Mapping)] + ["--quick"] * quick
    with open_lab(typed, out, jobs, config_dir, scheduler, **options) as lab:
        if functions is not None:
            named = (
                functions.items() if isinstance(functions, Mapping) else [(None, each) for each in listed(functions)]
            )
            given["estimator"] = [lab.named("estimator", function, name) for name, function in named]
        checks = [each for claim in claims for each in _prepared(lab, claim, given, seconds(claim))]
        results = []
        for number, (claim, label, run) in enumerate(checks, 1):
            title = f"{claim.name}, {claim.form}" + f", {label}" * bool(label)
            _say(f"checking {title} ({number} of {len(checks)})")
            try:
                finding = run()
            except UnmeasuredError as error:
                finding = Finding("inconclusive", str(error))
            results.append((claim, replace(finding, estimator=label)))
            lab.release()
        if out is not None:
            lab.write_summary()
            report.write(results, out, lab.provenance)
    return results


def default_folder(words: Sequence[str]) -> Path:
    """results/claims for the whole paper, and otherwise a folder that is named for the claims and the estimator."""
    naming = [word for word in words if word.partition("=")[0] not in _KEYS]
    if not naming:
        return Path("results", "claims")
    parts = [re.sub(r"^estimator[=.]|\.(ya?ml|py|r)\b", "", word, flags=re.IGNORECASE) for word in naming]
    name = re.sub(r"\W+", "-", " ".join(parts)).strip("-")
    if len(name) > _LONGEST_NAME:
        name = f"{name[-_LONGEST_NAME:].strip('-')}-{digest(naming)[:6]}"
    return Path("results", f"check-{name}")


def _say(text: str) -> None:
    print(f"simstudy: {text}", file=sys.stderr, flush=True)


def _chosen(sources: Sequence[Source], other_estimator: bool) -> list[Claim]:
    """The paper's claims in its order, then the user's. Another estimator is judged on a claim's last form."""
    names, own = {}, []
    for source in sources or (FOR_ANY_ESTIMATOR if other_estimator else paper_names()):
        if isinstance(source, str) and not source.lower().endswith((".yaml", ".yml")):
            names[source.lower()] = paper_claims(source.lower())
        elif isinstance(source, str | PathLike | Mapping):
            own.append(own_claim(source))
        else:
            raise InputError(f"a claim is a name, a file or a dictionary, not {source!r}")
    for name, (*_, last) in names.items() if other_estimator else ():
        if last.target:
            raise InputError(f"{name} cannot judge another estimator, since it is not a rate")
        form = "repaired" if last.form == "repaired" else "stated"
        names[name] = [replace(last, form=form, statement=f"The estimator meets the rate of {name}.")]
    return [*sorted((claim for forms in names.values() for claim in forms), key=lambda claim: claim.position), *own]


def _prepared(
    lab: Lab, claim: Claim, given: Settings, seconds: float
) -> list[tuple[Claim, str, Callable[[], Finding]]]:
    """For each estimator, the claim, its label and its check. Every input error is raised here."""
    if claim.target:
        return [(claim, "", functools.partial(pkgutil.resolve_name(claim.target), lab, **claim.keys))]
    keys = claim.keys | {
        key: [lab.named(key, each) for each in listed(claim.keys[key])]
        for key in {"estimator", "metric"} & {*claim.keys}
    }
    if isinstance(own := keys.get("class"), Mapping):
        keys["class"] = {**own, "signal": lab.named("signal", own.get("signal"))}
    try:
        bound = Bound(keys)
        if not (keys.get("estimator") or "estimator" in given):
            raise InputError("a claim needs `estimator`")
        cell = bound.kind.cell(bound.start, bound.kind.shapes[0]) | bound.settings
        estimators = lab.estimators(cell | {"metrics": bound.quantity.metrics}, bound.estimator, given)
    except InputError as error:
        raise InputError(f"{claim.name}: {error}") from None

    def run(estimator: dict[str, Any]) -> Finding:
        return check_bound(lab, bound, estimator, Budget(lab.replicates, seconds, lambda text: _say(f"  {text}")))

    stated = replace(claim, checked=str(bound))
    return [(stated, label, functools.partial(run, estimator)) for label, estimator in estimators.items()]
