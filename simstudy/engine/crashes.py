"""What to do when a task's process has died: blame the one call, and run the rest again."""

from collections import Counter
from typing import Any

from simstudy.engine.measure import Task, TaskResult
from simstudy.engine.progress import Progress
from simstudy.usercode.call_request import EVERY_CALL
from simstudy.usercode.failures import Failure, FailureKind
from simstudy.usercode.worker_process import Death, Place

_HOPELESS = 6  # Deaths in a row of a job with no success, after which its other replicates are not tried.


class Crashes:
    def __init__(self) -> None:
        self._deaths: Counter[Any] = Counter()  # By call, or by task where no call was in progress.
        self._series_with_a_success: set[str] = set()

    def note_successes(self, result: TaskResult) -> None:
        successful = (stretch for stretch in result.stretches if len(stretch.errors) < len(stretch.values))
        self._series_with_a_success.update(stretch.series for stretch in successful)

    def again(self, task: Task, death: Death, progress: Progress) -> list[Task]:
        """The same work, with the call that killed the process marked as a failure."""
        is_in_a_call = bool(death.place.site)
        key = death.place if is_in_a_call else (task.start, *(job.id for job in task.all_jobs))
        self._deaths[key] += 1
        if self._deaths[key] == 1 and (death.from_outside or not is_in_a_call):
            progress.say_once("death", "a worker died; its task runs again")
            return [task]
        if is_in_a_call:
            return self._without_the_call(task, death)
        if len(task.all_jobs) > 1:
            return [task._replace(jobs=[[job]]) for job in task.all_jobs]
        if self._deaths[key] > 2:
            raise ChildProcessError(f"workers keep dying outside any function of yours: {death.cause}")
        sites = [site for site, function in task.all_jobs[0].sites.items() if not function.is_ours]
        failure = Failure(death.cause, FailureKind.DIED)
        return [task._replace(fatal={Place(site, EVERY_CALL, 1): failure for site in sites})]

    def _without_the_call(self, task: Task, death: Death) -> list[Task]:
        place = death.place
        jobs = [job for job in task.all_jobs if place.site in job.sites]
        failure = Failure(f"{jobs[0].sites[place.site].name} did not return: {death.cause}", FailureKind.DIED)
        fatal = {**task.fatal, place: failure}
        in_a_row = all(self._deaths[place._replace(first=place.first - back)] for back in range(_HOPELESS))
        if in_a_row and self._series_with_a_success.isdisjoint(job.series for job in jobs):
            text = f"not tried after {_HOPELESS} deaths in a row, such as: {failure}"
            fatal[Place(place.site, EVERY_CALL, 1)] = Failure(text, FailureKind.DIED)
        task = task._replace(fatal=fatal)
        # The part up to it comes back at once, so that its work is not lost to the next crash.
        middle = max(place.first, task.start) + 1
        if jobs[0].needs_whole_blocks or middle >= task.stop:
            return [task]
        return [task._replace(stop=middle), task._replace(start=middle)]
