"""Functions in R. A worker keeps one R process for each script, and hands it many replicates at once."""

import io
import os
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simstudy.caching.sources import Source
from simstudy.caching.watched_inputs import Watch, is_data
from simstudy.usercode import worker
from simstudy.usercode.signatures import Parameter, Signature, plain_default
from simstudy.validation import InputError

_NULL, _NUMBERS, _TEXTS, _LIST, _LOGICALS, _FRAME = range(6)
_DONE = b"\001simstudy"
_MOST_SESSIONS = 4
_DEFINITION = re.compile(r"(\w+) (?:<-|=) function")
_REFLECTION = re.compile(r"\b(m?get0?|eval|source|match\.fun|do\.call)\(")


class RError(Exception):
    pass


def _integers(*values: int) -> bytes:
    return np.array(values, np.int32).tobytes()


def _texts(values: Sequence[Any]) -> bytes:
    return _integers(len(values)) + b"".join(str(each).encode(errors="replace") + b"\0" for each in values)


def _write(file: Any, value: Any) -> None:
    if value is None:
        file.write(_integers(_NULL))
    elif isinstance(value, Mapping) or hasattr(value, "columns"):
        file.write(_integers(_LIST if isinstance(value, Mapping) else _FRAME) + _texts(keys := list(value.keys())))
        file.write(_integers(len(keys)))
        for key in keys:
            _write(file, value[key])
    elif isinstance(value, tuple):
        file.write(_integers(_LIST, 0, len(value)))
        for each in value:
            _write(file, each)
    elif (array := np.atleast_1d(value)).dtype.kind in "fiub":
        file.write(_integers(_LOGICALS if array.dtype.kind == "b" else _NUMBERS, array.ndim, *array.shape))
        file.write(np.ascontiguousarray(array.T, np.float64))
    else:
        file.write(_integers(_TEXTS) + _texts(array.ravel().tolist()))


def _read(file: io.BufferedReader) -> Any:
    def integers(count: int = 1) -> list[int]:
        return np.frombuffer(file.read(4 * count), np.int32).tolist()  # type: ignore[no-any-return]

    (kind,) = integers()
    if kind == _NULL:
        return None
    if kind == _NUMBERS:
        shape = integers(*integers())
        return np.frombuffer(file.read(8 * int(np.prod(shape)))).reshape(shape, order="F")
    words = [b"".join(iter(lambda: file.read(1), b"\0")).decode(errors="replace") for _ in range(*integers())]
    if kind == _TEXTS:
        return words[0] if len(words) == 1 else words
    values = [_read(file) for _ in range(*integers())]
    return dict(zip(words, values)) if words else values


class _Session:
    def __init__(self) -> None:
        program = shutil.which("Rscript")
        if program is None:
            raise InputError(
                "it needs R, and there is no Rscript on the PATH. Install R, or add its folder to the PATH"
            )
        if worker.scratch is None:
            raise InputError("R cannot run beside a function that cannot be sent to a process; put that one in a file")
        self.files = [worker.scratch / uuid.uuid4().hex for _ in range(2)]
        command: list[Any] = [program, Path(__file__).with_name("bridge.R"), *self.files, worker.scratch / "place"]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=-1)
        self.holder: object = None

    def ask(self, command: str, watch: Watch, **request: Any) -> Any:
        with self.files[0].open("wb") as file:
            _write(file, request)
        self.process.stdin.write(f"{command}\n".encode())
        self.process.stdin.flush()
        while not (line := self.process.stdout.readline()).rstrip().endswith(_DONE):
            if not line:  # R has died, and the worker follows, so that its parent can name the replicate.
                code = self.process.wait()
                os.kill(os.getpid(), -code) if code < 0 else os._exit(code)
            sys.stderr.write(line.decode(errors="replace"))
        sys.stderr.write(line.rstrip().removesuffix(_DONE).decode(errors="replace"))
        with self.files[1].open("rb") as file:
            answer = _read(file)
        for folder in answer["packages"]:
            watch.note("file", f"{folder}/DESCRIPTION")
        for path in filter(is_data, answer["files"]):
            watch.note("file", path)
        if "error" in answer:
            raise InputError(f"R error: {answer['error']}")
        return answer["value"]


_sessions: dict[tuple[str, Path], _Session] = {}


class Script:
    """A file of R code, loaded into its session anew whenever another copy of it was there in between."""

    def __init__(self, source: Source, watch: Watch) -> None:
        self.source, self.watch = source, watch
        self._session()

    def _session(self) -> _Session:
        key = self.source.path, Path.cwd()
        session = _sessions[key] = _sessions.pop(key) if key in _sessions else _Session()
        if len(_sessions) > _MOST_SESSIONS:
            _sessions.pop(next(iter(_sessions))).process.communicate()
        if session.holder is not self:
            session.holder, text = None, self.source.text.decode("utf-8-sig", "replace")
            (self.statements,) = session.ask("load_script", self.watch, text="\n".join(text.splitlines()))
            session.holder = self
        return session

    def ask(self, command: str, **request: Any) -> Any:
        return self._session().ask(command, self.watch, **request)


class RFunction:
    def __init__(self, script: Script, name: str) -> None:
        self.script, self.name = script, name
        script.watch.note_script("\n".join(self.reachable()), str(Path(script.source.path).parent))

    def reachable(self) -> list[str]:
        """The script's statements, without comments and without the functions that nothing mentions."""
        kept: list[str] = []
        while True:
            text = " ".join([self.name, *kept])
            words, everything = set(re.findall(r"\w+", text)), _REFLECTION.search(text)
            found = [
                each
                for each in self.script.statements
                if everything or not (defined := _DEFINITION.match(each)) or defined[1] in words
            ]
            if found == kept:
                return kept
            kept = found

    def signature(self) -> Signature:
        described = self.script.ask("describe", name=self.name)
        if not described:
            raise InputError(f"it defines no function {self.name}")
        formals, parameters = dict(described[0]), []
        for name, formal in formals.items():
            kind, default = formal if isinstance(formal, list) else (formal, ...)
            if isinstance(default, np.ndarray):
                number = default.item()
                default = bool(number) if kind == "logical" else int(number) if number.is_integer() else number
            parameters += [Parameter(name, True, kind == "required", plain_default(default))] * (name != "...")
        return Signature(tuple(parameters), takes_any_key="..." in formals)

    def map(
        self, each: Mapping[str, Any], shared: Mapping[str, Any], replicates: list[int], seeds: list[int], timed: bool
    ) -> tuple[list[Any], Any]:
        """The answer or an RError for each replicate, and the seconds that each took."""
        columns = {
            name: values.T if isinstance(values, np.ndarray) and values.ndim == 2 else tuple(values)
            for name, values in each.items()
        }
        answers, errors, seconds = self.script.ask(
            "run", name=self.name, each=columns, shared=shared, replicates=replicates, seeds=seeds, timed=timed
        )
        answers = answers.T if isinstance(answers, np.ndarray) else answers
        return [RError(error) if error else answer for answer, error in zip(answers, errors)], seconds


def with_shape(value: Any, shape: tuple[int, ...]) -> Any:
    """R has no scalar, and its products are one-column matrices, so dimensions of length 1 count for nothing."""
    if isinstance(value, dict):
        return {name: with_shape(each, () if name in ("y", "noise_var") else shape) for name, each in value.items()}
    if not isinstance(value, np.ndarray) or value.shape == shape:
        return value
    return value.reshape(shape) if value.size == 1 == np.prod(shape) else value.squeeze()[()]
