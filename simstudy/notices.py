"""What simstudy tells a user without stopping. Python shows each as a warning, and the command prints it."""

import inspect
import warnings


class SimstudyWarning(UserWarning):
    """The base of all our warnings."""


class FailedReplicatesWarning(SimstudyWarning):
    """A function raised an error, crashed or timed out in some replicates."""


class SkippedWarning(SimstudyWarning):
    """Something that was asked for does not apply, and was left out."""


class StandardErrorWarning(SimstudyWarning):
    """A standard error is not usable, or a precision was not reached."""


class RepeatabilityWarning(SimstudyWarning):
    """A function gave other values when it was run again."""


class UserCodeWarning(SimstudyWarning):
    """A user's function gave a warning."""


class OutputWarning(SimstudyWarning):
    """Files in an output folder were moved, or are out of date."""


class DataWarning(SimstudyWarning):
    """Rows or columns of a user's table were left out or recoded."""


def warn(message: str, category: type[SimstudyWarning]) -> None:
    """The warning points at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "simstudy":
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)
