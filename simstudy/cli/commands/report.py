import re
from argparse import Namespace

from simstudy.study import load
from simstudy.validation import InputError

_LISTS = ("estimators", "columns", "facet", "bounds")
_SINGLE = ("metric", "baseline", "best", "digits", "kind", "x", "share", "coordinate")


def _items(text: str) -> list[str]:
    """Split at commas, but not at those inside `ridge(a=1, b=2)` or `[1,2]`."""
    return [item.strip() for item in re.findall(r"(?:\([^)]*\)|\[[^\]]*\]|[^,])+", text)]


def _pairs(option: str, words: list[str] | None) -> list[tuple[str, str]]:
    """NAME=TEXT. The name may be `ridge(penalty=2)`, or `KEY=VALUE` in `signal.shape=flat=Level`."""
    pairs = []
    for word in words or []:
        valued = r"(?:signal|noise|model|estimator|loss)\.\w+=[\w.+-]+(?==)|" * (option == "labels")
        if not (match := re.fullmatch(rf"({valued}(?:\([^)]*\)|[^=(])+)=(.*)", word, re.DOTALL)):
            raise InputError(f"--{option} takes NAME=VALUE, and {word} was given")
        pairs.append((match[1].strip(), match[2]))
    return pairs


def main(arguments: Namespace) -> int:
    given = vars(arguments)
    choices = {name: given[name] for name in _SINGLE}
    choices |= {name: given[name] and _items(",".join(given[name])) for name in _LISTS}
    where: dict[str, list[str]] = {}
    for key, values in _pairs("where", arguments.where):
        where.setdefault(key, []).extend(_items(values))
    choices |= {"where": where or None, "labels": dict(_pairs("labels", arguments.labels))}
    study = load(arguments.directory, everything=arguments.all)
    print(study.report(arguments.out or arguments.directory, **choices))
    return 0
