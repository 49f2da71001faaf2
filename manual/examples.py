"""Running the examples of a page from top to bottom, in the current folder. CONTRIBUTING.md has the conventions."""

import contextlib
import doctest
import io
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from simstudy.cli import main

FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
_BLOCK = re.compile(
    r"^(?:<!-- (?P<note>(?:file|not run): [^\n]+?) -->\n+)?```(?P<language>\w*)\n(?P<code>.*?)^```$", re.DOTALL | re.M
)
_FILE_NAME = re.compile(r"# (\S+\.\w+)\n")
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.M)
_SETS_UP = ("make", "source", "pip", "git")  # These build the environment in which the examples already run.


class ExampleError(AssertionError):
    pass


def matches(shown, printed):
    """White space does not count, and `...` stands for anything."""
    return doctest.OutputChecker().check_output(shown, printed, FLAGS)


def _needs_a_shell(command):
    return not command.startswith("simstudy ") or re.search(r"[|&;<>()$*`{~\\]", re.sub(r"'[^']*'", "", command))


def _in_this_process(command):
    """Starting Python for each command would take most of the time."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            code = main(shlex.split(command, comments=True)[1:])
        except SystemExit as stop:
            code = stop.code
    return code, out.getvalue(), err.getvalue()


def _in_a_shell(command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, shell=True, env=environment, capture_output=True, encoding="utf-8")
    return done.returncode, done.stdout, done.stderr


def run_command(command):
    """What it prints: its results, or its messages if it is meant to be refused."""
    command = command.replace("\\\n", " ").strip()
    if not command or command.split()[0] in _SETS_UP:
        return ""
    expected = int(match[1]) if (match := re.search(r"# exits with (\d+)", command)) else 0
    code, out, err = _in_a_shell(command) if _needs_a_shell(command) else _in_this_process(command)
    if code != expected:
        raise ExampleError(f"{command}\nexited with {code}:\n{err}")
    return err if code == 2 else out


class Reader:
    """Follows one page. `printed` gathers all that its commands print, and `outdated` what it shows wrongly."""

    def __init__(self):
        self.namespace, self.printed, self.outdated = {"__name__": "__main__"}, "", []

    def follow(self, text):
        """The page, with each outdated output replaced by the real one."""
        return _BLOCK.sub(self._block, text)

    def _block(self, block):
        note, language, code = block["note"] or "", block["language"], block["code"]
        if note.startswith("not run: "):
            return block[0]
        if note:
            self._save(note.removeprefix("file: "), code)
        elif heading := _FILE_NAME.match(code):
            self._save(heading[1], code)
        elif language == "python":
            exec(code, self.namespace)
        elif language == "sh":
            self.printed += "".join(map(run_command, code.replace("\\\n", " ").splitlines()))
        elif language == "console":
            code = _COMMAND.sub(self._command, code)
        elif language == "pycon":
            code = self._session(code)
        return block[0][: block.start("code") - block.start()] + code + "```"

    def _save(self, name, content):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, "utf-8")

    def _current(self, source, shown, printed):
        if matches(shown, printed):
            return shown
        self.outdated.append(f"{source.strip()}\nThe page shows:\n{shown}It prints:\n{printed}")
        return printed

    def _command(self, example):
        printed = run_command(example[1])
        self.printed += printed
        return f"$ {example[1]}\n{self._current(example[1], example[2], printed)}"

    def _session(self, code):
        parts = []
        for example in doctest.DocTestParser().get_examples(code):
            with contextlib.redirect_stdout(io.StringIO()) as out:
                exec(compile(example.source, "<example>", "single"), self.namespace)
            printed = re.sub(r"(?m)^ *\n", "", out.getvalue())  # A blank line would end the output.
            first, *rest = example.source.splitlines(keepends=True)
            parts += [f">>> {first}", *(f"... {line}" for line in rest)]
            parts.append(self._current(example.source, example.want, printed))
        return "".join(parts)
