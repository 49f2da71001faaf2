"""Keys of the user's own, such as `c` in `c=1,2 signal.R=${eval:'c*log(p)'}`. They exist to be read by ties."""

import itertools
from collections.abc import Container

from simstudy.config import ties
from simstudy.config.grammar import MAX_CELLS
from simstudy.config.settings import Settings
from simstudy.config.sweeps import size
from simstudy.validation import InputError


def names_read(settings: Settings) -> set[str]:
    return ties.names_read(list(settings.values()))


def expanded(entry: Settings, variables: Container[str]) -> list[Settings]:
    """An entry for each combination of the variables' values, with those values put in their place."""
    own = {key: values for key, values in entry.items() if key in variables}
    if not own:
        return [entry]
    if not 0 < size(own) <= MAX_CELLS:
        raise InputError(f"{', '.join(own)} must have between 1 and {MAX_CELLS:,} combinations of values")
    entries = []
    for values in itertools.product(*own.values()):
        known, settings = dict(zip(own, values)), {key: entry[key] for key in entry if key not in own}
        for _ in own:  # One variable may be a formula of another.
            settings = ties.filled_in(settings, known)
        entries.append(settings)
    return entries
