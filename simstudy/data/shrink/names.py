"""What the names of columns say about them. A name that contradicts the column's use is refused."""

import re
from collections.abc import Mapping
from typing import Any

from simstudy.data.shrink.limits import Scale
from simstudy.validation import InputError

_VARIANCE_WORDS = {"v", "vi", "var", "vars", "variance", "variances", "varianz", "varianza", "se2", "sigma2", "squared"}
_ERROR_WORDS = {"se", "sei", "sem", "sd", "stderr", "std", "sqrt", "root"}
_TEST = r"[tzp](?: ?(?:val|value|stat|statistic|score))?|stat|statistic"
_LOGARITHM = r"(?:.* )?(?:log|ln)(?:2|10)?(?:or|hr|rr|irr|fc|odds)?(?: .*)?"
_RATIO = r"(?:(?:adj|adjusted|crude|a) ?)?(?:or|hr|rr|irr|(?:odds|hazard|haz|risk|rate) ?ratio|relative risk)|exp .*"


def _words(name: Any) -> list[str]:
    """In lower case. `lfcSE` has two, and the second of `se^2` is "squared"."""
    spaced = re.sub(r"(?<=[a-z\d])(?=[A-Z])", " ", str(name)).lower()
    return re.findall(r"[^\W_]+", re.sub(r"²|(?:\^|\*\*)2", " squared", spaced))


def require_fitting_errors(columns: Mapping[str, Any]) -> None:
    """As `vi`, `var_d` and `se^2` are variances, and `sei`, `lfcSE` and `sqrt(vi)` are standard errors."""
    role = "se" if "se" in columns else "variance"
    if role not in columns:
        return
    name, words = columns[role], _words(columns[role])
    is_error = "squared" not in words and not _ERROR_WORDS.isdisjoint(words)
    if re.fullmatch(_TEST, " ".join(words)):
        holds = "a test's statistic or p-value, and no standard error"
    elif role == "se" and not is_error and not _VARIANCE_WORDS.isdisjoint(words):
        holds = f"variances, so give --variance {name}"
    elif role == "variance" and is_error:
        holds = f"standard errors, so give --se {name}"
    else:
        return
    raise InputError(f"by its name, the column {name} holds {holds}. If the name misleads, rename it")


def require_fitting_scale(name: Any, scale: Scale | None, all_positive: bool) -> None:
    """`name` is that of the estimates, and `scale` is None if the user gave none."""
    text = " ".join(_words(name))
    if scale == "log" and re.fullmatch(_LOGARITHM, text) and not text.startswith("exp "):
        raise InputError(
            f"by its name, the column {name} holds logarithms already, so leave out --scale log. "
            "If the name misleads, rename it"
        )
    if scale is None and all_positive and re.fullmatch(_RATIO, text):
        raise InputError(
            f"by its name, the column {name} holds ratios, so give --scale log. "
            "To shrink the values as they are, with 0 as no effect, give --scale linear"
        )


def require_fitting_level(lower: Any, upper: Any, level: float) -> None:
    """As `lower .95` and `upper .95`, `2.5 %` and `97.5 %`, or `[0.025` and `0.975]`."""
    numbers = [re.findall(r"(?<!\d)\.\d\d+|\d+(?:\.\d+)?", str(name)) for name in (lower, upper)]
    if [len(found) for found in numbers] != [1, 1]:
        return
    first, second = float(numbers[0][0]), float(numbers[1][0])
    if second > 1:  # They are percentages.
        first, second = first / 100, second / 100
    if first == second:
        stated = first
    elif abs(first + second - 1) < 1e-9:
        stated = second - first
    else:
        return
    if 0.5 <= stated < 1 and abs(stated - level) > 1e-9:
        raise InputError(
            f"by their names, {lower} and {upper} have the level {stated:g}, and not {level:g}. "
            f"Give their level as --input-level {stated:g}"
        )
