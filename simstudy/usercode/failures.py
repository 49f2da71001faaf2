"""Why a replicate has no value."""

import traceback
from enum import Enum, auto
from pathlib import Path

from simstudy.caching.sources import owner
from simstudy.usercode.r import RError

USER_ERRORS = (Exception, SystemExit)
_LONGEST_TEXT = 300


class FailureKind(Enum):
    RAISED = auto()
    WRONG_SHAPE = auto()
    NOT_FINITE = auto()
    DIED = auto()  # Its process crashed, exited or ran out of time.


class Failure(str):
    """The text that is stored for a failed replicate, with the kind that the engine acts on."""

    kind: FailureKind

    def __new__(cls, text: str, kind: FailureKind = FailureKind.RAISED) -> "Failure":
        failure = super().__new__(cls, text)
        failure.kind = kind
        return failure


class WrongShapeError(ValueError):
    pass


def one_line(text: object) -> str:
    return " ".join(str(text).split())[:_LONGEST_TEXT]


def failure_from(error: BaseException) -> Failure:
    """One line: what was raised, and where in the user's own files."""
    if isinstance(error, WrongShapeError):
        return Failure(one_line(error), FailureKind.WRONG_SHAPE)
    text = one_line(error)
    if not isinstance(error, RError):
        text = f"{type(error).__name__}: {text}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if Path(frame.filename).is_absolute() and owner(frame.filename) == "user":
            return Failure(f"{text} ({Path(frame.filename).name}, line {frame.lineno})")
    return Failure(text)
