"""Functions in R. A worker keeps one R process for each script, and hands it many replicates at once."""

import codecs
import ctypes
import math
import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from simstudy.caching.sources import Source
from simstudy.caching.watched_inputs import Watch, is_data
from simstudy.usercode import worker
from simstudy.usercode.r_columns import Column, from_r, text, to_r
from simstudy.usercode.r_messages import read_message, write_message
from simstudy.usercode.r_objects import RValue, for_python
from simstudy.usercode.signatures import Parameter, Signature, plain_default
from simstudy.validation import Array, InputError

__all__ = ["RError", "RFunction", "RValue", "Script", "for_python", "with_shape"]

_DONE = b"\001simstudy"
_MOST_SESSIONS = 4
_DEFINITION = re.compile(r"(\w+) (?:<-|=) function")
_REFLECTION = re.compile(r"\b(m?get0?|eval|source|match\.fun|do\.call)\(")
# The entries of an answer that simstudy itself reads as numbers in the shape of θ.
_OF_A_MODEL = ("theta",)
_OF_AN_ESTIMATE = ("mean", "estimate", "variance", "weights", "lower", "upper", "selected")


class RError(Exception):
    """An error that R raised, or a value that could not be sent to it."""


@cache
def _watchdog() -> subprocess.Popen[bytes]:
    """A busy R would not notice that its worker was killed. This shell does, and ends the worker's process group."""
    return subprocess.Popen(["/bin/sh", "-c", f"read line; kill -s KILL -- -{os.getpid()}"], stdin=subprocess.PIPE)


def _exit_like(process: subprocess.Popen[bytes]) -> NoReturn:
    """R has died, and the worker follows, so that its parent can name the replicate and the cause."""
    code = process.wait()
    if code < 0:
        os.kill(os.getpid(), -code)
        code = 128 - code  # Python survives some signals that R does not.
    os._exit(ctypes.c_int(code).value)  # Windows reports a crash with a code above 2³¹.


class _Session:
    """One R process. Requests and replies pass through one file, and the pipes say whose turn it is."""

    def __init__(self, process: subprocess.Popen[bytes], mailbox: Path, script: bytes) -> None:
        self.process: Any = process
        self.mailbox, self.script = mailbox, script
        self.holder: Script | None = None

    @classmethod
    def start(cls, script: bytes) -> "_Session":
        program = shutil.which("Rscript")
        if program is None:
            raise InputError(
                "it needs R, and there is no Rscript on the PATH. Install R, or add its folder to the PATH"
            )
        if worker.scratch is None:
            raise InputError("R cannot run beside a function that cannot be sent to a process; put that one in a file")
        if sys.platform != "win32":
            _watchdog()
        mailbox = worker.scratch / uuid.uuid4().hex
        mailbox.touch()
        command: list[Any] = [program, Path(__file__).with_name("bridge.R"), mailbox, worker.scratch / "place"]
        return cls(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE), mailbox, script)

    def end(self) -> None:
        self.process.communicate()
        self.mailbox.unlink()

    def ask(self, watch: Watch, command: str, *arguments: Any) -> Any:
        """The value of a function of bridge.R. What R read on the way is noted in `watch`."""
        with self.mailbox.open("r+b") as file:  # Overwriting is twice as fast as making the file anew.
            write_message(file, arguments)
        self._take_turns(command)
        with self.mailbox.open("rb") as file:
            value, error, packages, files = read_message(file)
        for folder in packages:
            watch.note("file", f"{folder}/DESCRIPTION")
        for path in filter(is_data, files):
            watch.note("file", path)
        if error is not None:
            raise InputError(f"R error: {error[0]}")
        return value

    def _take_turns(self, command: str) -> None:
        """Wait for R to finish the command, and pass on what it prints."""
        try:
            self.process.stdin.write(f"{command}\n".encode())
            self.process.stdin.flush()
        except OSError:
            _exit_like(self.process)
        while not (line := self.process.stdout.readline()).rstrip().endswith(_DONE):
            if not line:
                _exit_like(self.process)
            sys.stderr.write(line.decode(errors="replace"))
        sys.stderr.write(line.rstrip().removesuffix(_DONE).decode(errors="replace"))


_sessions: dict[tuple[str, Path], _Session] = {}  # By script and working folder, the latest used last.


def _session_for(source: Source) -> _Session:
    key = source.path, Path.cwd()
    session = _sessions.pop(key, None)
    if session is not None and session.script != source.text:
        session.end()  # It still has the packages and options of the script before its edit.
        session = None
    session = _sessions[key] = session or _Session.start(source.text)
    if len(_sessions) > _MOST_SESSIONS:
        _sessions.pop(next(iter(_sessions))).end()
    return session


class Script:
    """A file of R code, loaded into its session anew whenever another copy of it was there in between."""

    def __init__(self, source: Source, watch: Watch) -> None:
        self.source, self.watch = source, watch
        self._statements: list[str] | None = None

    @property
    def statements(self) -> list[str]:
        """As R prints them, without comments."""
        if self._statements is None:
            self._loaded_session()
        return self._statements or []

    def _loaded_session(self) -> _Session:
        session = _session_for(self.source)
        if session.holder is not self:
            session.holder = None
            content, name = self.source.text.removeprefix(codecs.BOM_UTF8), Path(self.source.path).name
            self._statements = session.ask(self.watch, "load_script", content, name).tolist()
            session.holder = self
        return session

    def ask(self, command: str, *arguments: Any) -> Any:
        return self._loaded_session().ask(self.watch, command, *arguments)


class RFunction:
    def __init__(self, script: Script, name: str) -> None:
        self.script, self.name = script, name
        script.watch.note_script("\n".join(self.reachable()), str(Path(script.source.path).parent))

    def reachable(self) -> list[str]:
        """The script's statements, without the functions that nothing mentions."""
        kept: list[str] = []
        while True:
            code = " ".join([self.name, *kept])
            if _REFLECTION.search(code):
                return self.script.statements
            words = set(re.findall(r"\w+", code))
            found = [
                statement
                for statement in self.script.statements
                if not (definition := _DEFINITION.match(statement)) or definition[1] in words
            ]
            if found == kept:
                return kept
            kept = found

    def signature(self) -> Signature:
        formals = self.script.ask("describe", self.name)
        if formals is None:
            raise InputError(f"it defines no function {self.name}")
        parameters = tuple(
            Parameter(name, True, kind == "required", _default(value) if kind == "constant" else ...)
            for (name, kind), value in formals
            if name != "..."
        )
        return Signature(parameters, takes_any_key=len(parameters) < len(formals))

    def map(
        self, each: Mapping[str, Any], shared: Mapping[str, Any], replicates: list[int], seeds: list[int], timed: bool
    ) -> tuple[list[Any], Array, dict[int, str]]:
        """Call the function once for each replicate. `each` has a value of an argument for each, and `shared` one.

        Returns the answer or an RError for each, the seconds that each took, and the first warning by position.
        """
        try:
            varying = [_argument(name, values) for name, values in each.items()]
            constant = [_argument(name, [value]) for name, value in shared.items()]
        except RError as error:
            return [error] * len(replicates), np.zeros(len(replicates)), {}
        column, seconds, errors, warnings = self.script.ask(
            "run", self.name, text(each), varying, text(shared), constant, *map(np.array, (replicates, seeds, [timed]))
        )
        outcomes = [] if column is None else list(from_r(column))
        for position, message in _by_position(errors).items():
            outcomes.insert(position, RError(f"R error: {message}"))
        return outcomes, seconds, _by_position(warnings)


def _argument(name: str, values: Sequence[Any]) -> Column:
    try:
        return to_r(values)
    except TypeError as error:
        raise RError(f"{name} holds {error}, which has no counterpart in R") from None


def _by_position(messages: tuple[Array, Array]) -> dict[int, str]:
    positions, texts = messages
    return dict(zip(positions.tolist(), texts))


def _default(vector: Array | None) -> Any:
    """R writes a whole number as a double, and a key shows it without a point."""
    if vector is None:
        return None
    value = vector.item()
    return int(value) if isinstance(value, float) and value.is_integer() else plain_default(value)


def with_shape(answer: Any, shape: tuple[int, ...]) -> Any:
    """An answer of R, with θ or its estimate in `shape`. R has no scalars, so dimensions of length 1 do not count."""
    if isinstance(answer, dict):
        names = _OF_A_MODEL if "theta" in answer and "y" in answer else _OF_AN_ESTIMATE
        return answer | {name: with_shape(answer[name], shape) for name in names if name in answer}
    answer = for_python(answer)
    if not isinstance(answer, np.ndarray | np.generic) or answer.shape == shape:
        return answer
    lengths = tuple(length for length in shape if length != 1)
    return answer.reshape(shape) if answer.size == math.prod(shape) and answer.shape == lengths else answer
