"""Where some functions run together. It is decided once for a cell or a job, and passed on."""

from collections.abc import Iterable
from enum import Enum, auto

from simstudy.usercode.code import UserCode
from simstudy.usercode.component import Component


class Venue(Enum):
    JOBLIB_WORKER = auto()  # All are ours. The kernels release the GIL, so a thread will do.
    OWN_PROCESS = auto()  # Some are a user's, and may crash or hang.
    CALLERS_THREAD = auto()  # One holds something that cannot be sent to a process, such as a lock.


def venue_of(components: Iterable[Component]) -> Venue:
    users_code = [component.code for component in components if isinstance(component.code, UserCode)]
    if not users_code:
        return Venue.JOBLIB_WORKER
    if any(code.live is not None for code in users_code):
        return Venue.CALLERS_THREAD
    return Venue.OWN_PROCESS
