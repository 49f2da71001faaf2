"""`simstudy.check`: the paper's claims and a user's own, put before the general checker."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from simstudy.caching.fingerprints import digest
from simstudy.claims import report
from simstudy.claims.checker import Checked, check_claims
from simstudy.claims.classes import listed
from simstudy.claims.measuring import Simulator, open_simulator
from simstudy.claims.statements import Claim, own_claim
from simstudy.config.settings import Settings, parse_overrides
from simstudy.paper.claims import catalogue
from simstudy.validation import InputError, Natural, Range, checked, unknown

if TYPE_CHECKING:
    import pandas as pd

Source = str | PathLike[str] | Mapping[str, Any]
Folder = str | PathLike[str]
Function = Callable[..., Any]
Functions = Function | Sequence[str | Function] | Mapping[str, Function]

_KEYS = {"seed": Natural, "replicates": Annotated[int, Range(1000, 1e6)], "budget": Annotated[float, Range(1, 1e7)]}
_FULL = {"seed": 0, "replicates": 16384, "budget": 600}
_QUICK = {"seed": 0, "replicates": 8192, "budget": 120}
_LONGEST_NAME = 60


def check(
    *claims: Source,
    estimator: str | Functions | None = None,
    quick: bool = False,
    out: Folder | None = None,
    jobs: int | None = None,
    config_dir: Folder | None = None,
    scheduler: str | None = None,
    **keys: float,
) -> "pd.DataFrame":
    """Check claims about an estimator's worst risk over a class.

    Parameters
    ----------
    *claims : str, path or dict
        Names of the paper's claims, YAML files, dictionaries with a file's keys, and overrides such as "seed=1". In a
        dictionary the estimator, the metric and the class's signal may be functions. With no claim, the paper's.
    estimator : str, function, list or dict, optional
        Is judged in place of each claim's own. A dictionary maps names to functions.
    quick : bool
        Use half the replicates.
    out : path, optional
        A folder for claims.csv, report.html and the measurements. Without one, nothing is written.
    jobs : int, optional
        The number of workers.
    config_dir : path, optional
        A folder of your own config groups.
    scheduler : str, optional
        The address of a Dask scheduler.
    **keys : float
        `seed`, `replicates`, and `budget`, the seconds for one rate claim.

    Returns
    -------
    pandas.DataFrame
        The rows of claims.csv: one for each form of each claim and each estimator, with its `verdict` and `evidence`.

    Examples
    --------
    >>> claim = {"estimator": "mle", "class": "sparse", "where": ["p == 8", "s == 2"], "rate": "p*lam", "constant": 1}
    >>> simstudy.check(claim, replicates=1000)["verdict"].item()
    'supported'
    """
    import pandas as pd

    words = [*claims, *(f"{key}={value}" for key, value in keys.items())]
    functions = None
    if isinstance(estimator, str):
        words.append(f"estimator={estimator}")
    else:
        functions = estimator
    out, config_dir = (None if folder is None else Path(folder) for folder in (out, config_dir))
    return pd.DataFrame(map(report.row, check_all(words, quick, out, jobs, config_dir, scheduler, functions)))


def check_all(
    words: Sequence[Source],
    quick: bool = False,
    out: Path | None = None,
    jobs: int | None = None,
    config_dir: Path | None = None,
    scheduler: str | None = None,
    functions: Functions | None = None,
) -> list[Checked]:
    """Check the claims among the words of a command line, and write the report if there is a folder."""
    typed_options, given = _read_overrides(map(str, filter(_is_override, words)))
    sources = list(itertools.filterfalse(_is_override, words))
    claims = _chosen(sources, other_estimator=bool(given) or functions is not None)
    if "budget" in typed_options:
        claims = [replace(claim, is_timed=True) for claim in claims]
    options = (_QUICK if quick else _FULL) | typed_options
    seconds = options.pop("budget")
    if out is not None:
        report.require_room(out, claims)

    with open_simulator(_as_typed(words, quick), out, jobs, config_dir, scheduler, **options) as simulator:
        if functions is not None:
            given["estimator"] = _names(simulator, functions)
        results = check_claims(simulator, claims, given, seconds)
        if out is not None:
            simulator.write_summary()
            report.write(results, out, simulator.provenance, options)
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


def _as_typed(words: Sequence[Source], quick: bool) -> list[str]:
    typed = [str(word) for word in words if not isinstance(word, Mapping)]
    return [*typed, "--quick"] if quick else typed


def _is_override(word: Source) -> bool:
    return isinstance(word, str) and "=" in word and not Path(word[:255]).is_file()


def _read_overrides(overrides: Iterable[str]) -> tuple[dict[str, Any], Settings]:
    """The options of the check, and the keys of the estimator."""
    options, given = {}, {}
    for key, values in parse_overrides(list(overrides)).items():
        if key.partition(".")[0] == "estimator":
            given[key] = values
        elif key not in _KEYS:
            raise unknown("key for check:", key, [*_KEYS, "estimator", "estimator.KEY"])
        elif len(values) != 1:
            raise InputError(f"{key} takes one value in a check")
        else:
            options[key] = checked(key, values[0], _KEYS[key])
    return options, given


def _chosen(sources: Sequence[Source], other_estimator: bool) -> list[Claim]:
    """The paper's claims in its order, then the user's."""
    names, own = [], []
    for source in sources or (catalogue.MAIN_RATES if other_estimator else catalogue.paper_names()):
        if isinstance(source, str) and not source.lower().endswith((".yaml", ".yml")):
            names.append(source.lower())
        elif isinstance(source, str | PathLike | Mapping):
            own.append(own_claim(source))
        else:
            raise InputError(f"a claim is a name, a file or a dictionary, not {source!r}")
    names = catalogue.in_the_papers_order(names)
    if other_estimator:
        return [*map(catalogue.for_another_estimator, names), *own]
    return [*(claim for name in names for claim in catalogue.paper_claims(name)), *own]


def _names(simulator: Simulator, functions: Functions) -> list[str]:
    if isinstance(functions, Mapping):
        return [simulator.named("estimator", function, name) for name, function in functions.items()]
    return [simulator.named("estimator", function) for function in listed(functions)]
