"""A progress line on standard error, in a terminal or a notebook. Elsewhere only what is stalled is said."""

import shutil
import sys
import time
from typing import Any

_REDRAW_SECONDS = 0.2
_STALL_SHOWN_SECONDS = 6
_BAR_WIDTH = 20


def say(message: str) -> None:
    """Tell what a run is doing. What may need the user's attention is a warning instead."""
    print(f"simstudy: {message}", file=sys.stderr, flush=True)


def _is_watched() -> bool:
    return sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")


class Progress:
    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._live = total > 0 and _is_watched()
        self._began, self._drawn, self._width = time.monotonic(), -1.0, 0
        self._stall, self._stall_seen = "", 0.0
        self._said: set[str] = set()

    def __enter__(self) -> "Progress":
        self.advance(0)
        return self

    def __exit__(self, *exception: Any) -> None:
        self._write("")

    def _write(self, line: str) -> None:
        if self._live:
            line = line[: shutil.get_terminal_size((120, 24)).columns - 1]
            print(f"\r{line:{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._width = len(line)

    def advance(self, done: int) -> None:
        self._done += done
        now = time.monotonic()
        if not self._live or now - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn, share, note = now, min(self._done / self._total, 1), ""
        if now - self._stall_seen < _STALL_SHOWN_SECONDS:
            note = self._stall
        elif share:
            note = f", {(now - self._began) * (1 / share - 1):.0f} s left"
        self._write(f"{self._title} [{'#' * round(_BAR_WIDTH * share):{_BAR_WIDTH}}] {share:.0%}{note}")

    def say_once(self, topic: str, message: str) -> None:
        if topic not in self._said:
            self._said.add(topic)
            self._write("")
            say(message)

    def stalled(self, name: str, where: str, seconds: float) -> None:
        self._stall, self._stall_seen = f", {name} has spent {seconds:.0f} s on {where}", time.monotonic()
        remedy = "To make that a failure, set timeout=SECONDS"
        self.say_once(name, f"{name} is still in {where} after {seconds:.0f} s. {remedy}")
        self.advance(0)
