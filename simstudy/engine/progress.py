"""A progress line on standard error, in a terminal or a notebook. Elsewhere only what is stalled is said."""

import shutil
import sys
import time
from typing import Any


class Progress:
    def __init__(self, title: str, total: int) -> None:
        self._title, self._total, self._done = title, total, 0
        self._live = total > 0 and (sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel"))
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
        if self._live and (now := time.monotonic()) - self._drawn > 0.2:
            share, self._drawn = min(self._done / self._total, 1), now
            left = f", {(now - self._began) * (1 / share - 1):.0f} s left" if share else ""
            note = self._stall if now - self._stall_seen < 2 else left
            self._write(f"{self._title} [{'#' * round(20 * share):20}] {share:.0%}{note}")

    def say(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self._write("")
            print(f"simstudy: {message}", file=sys.stderr, flush=True)

    def stalled(self, name: str, where: str, seconds: float) -> None:
        self._stall, self._stall_seen = f", {name} has spent {seconds:.0f} s on {where}", time.monotonic()
        if name not in self._said:
            self._said.add(name)
            self.say(f"{name} is still in {where} after {seconds:.0f} s. To make that a failure, set timeout=SECONDS")
        self.advance(0)
