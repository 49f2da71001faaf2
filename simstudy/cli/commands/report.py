import re
from argparse import Namespace

from simstudy.reporting.names import split_names
from simstudy.study import load
from simstudy.validation import InputError

_LISTS = ("metric", "estimators", "columns", "facet", "bounds")
_SINGLE = ("summary", "baseline", "best", "digits", "kind", "x", "share", "coordinate")
_NAME = r"(?:\([^)]*\)|[^=(])+"  # It may be `ridge(penalty=2)`.
_SETTING = r"(?:signal|noise|model|estimator|loss)\.\w+=[\w.+-]+(?==)"  # As in `signal.shape=flat=Level`.


def _pairs(option: str, words: list[str] | None, name: str) -> list[tuple[str, str]]:
    """Each NAME=TEXT, where NAME matches the pattern `name`."""
    pairs = []
    for word in words or []:
        if not (match := re.fullmatch(f"({name})=(.*)", word, re.DOTALL)):
            raise InputError(f"--{option} takes NAME=VALUE, and {word} was given")
        pairs.append((match[1].strip(), match[2]))
    return pairs


def read_where(words: list[str] | None) -> dict[str, list[str]] | None:
    where: dict[str, list[str]] = {}
    for key, values in _pairs("where", words, _NAME):
        where.setdefault(key, []).extend(split_names(values))
    return where or None


def main(arguments: Namespace) -> int:
    given = vars(arguments)
    choices = {name: given[name] for name in _SINGLE}
    choices |= {name: given[name] and split_names(",".join(given[name])) for name in _LISTS}
    choices["where"] = read_where(arguments.where)
    choices["labels"] = dict(_pairs("labels", arguments.labels, f"{_SETTING}|{_NAME}")) or None
    study = load(arguments.directory, everything=arguments.all)
    print(study.report(arguments.out or arguments.directory, **choices))
    return 0
