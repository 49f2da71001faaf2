"""What must not go to a blind review: secrets, and the names of the author's account, machine and folders."""

import getpass
import os
import platform
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_SECRET_NAME = re.compile(
    r"(^|/)\.(ssh|aws|gnupg|git|kube|docker)/|(^|/)(\.env|\.netrc|\.pgpass|\.renviron|\.pypirc|id_[a-z0-9]*sa|id_ed25519)\b"
    r"|\.(env|pem|key|p12|pfx)$|(^|[\W_])(secrets?|credentials?|passwords?|token|api_?keys?)([\W_][^/]*)?$",
    re.IGNORECASE,
)
_SECRET_CONTENT = re.compile(
    rb"PRIVATE KEY-----|\bAKIA[0-9A-Z]{16}\b|\b(gh[pousr]_|sk-|xox[abp]-|hf_)[\w-]{24,}|://[^/\s:@]+:[^/\s:@]+@"
    rb"|(?i:(api_?key|secret|passw(or)?d|token)\w*[\"']? *(=|:|<-) *([\"'][^\"'\s]{8,}[\"']|(?=\w*\d)\w{8,}\r?$))",
    re.MULTILINE,
)
_SEARCHED_FOR_SECRETS = 2**20  # Bytes at the start of a file.
_NAMES_OF_NOBODY = {"root", "user", "admin", "guest", "ubuntu", "runner", "jovyan", "rstudio", "localhost"}
_PROJECT = "the path of the project's folder"
_SHORTEST_NAME = 4  # A shorter name, or value of a variable, turns up anywhere by chance.
_ABSOLUTE_PATH = re.compile(r"""(?<![\w.:/)\]~])(?:[A-Za-z]:)?(?:[/\\]+[^\s/\\'"]+)+[/\\]+(?=[^\s/\\'"])""")


@dataclass(frozen=True)
class Identity:
    """Each text that would give the author away, by what it is."""

    folders: dict[str, str]
    names: dict[str, str]

    def found_in(self, content: bytes) -> str | None:
        for what, folder in self.folders.items():
            spellings = {folder, folder.replace("\\", "/"), folder.replace("\\", "\\\\")}
            if any(_holds(content, spelling) for spelling in spellings):
                return what
        long_names = {what: name for what, name in self.names.items() if len(name) >= _SHORTEST_NAME}
        return next((what for what, name in long_names.items() if _holds(content, name)), None)

    def removed_from(self, message: str, variables: Iterable[str]) -> str:
        """A failure or a warning, without folders, names or the values of these environment variables."""
        for variable in variables:
            if len(value := os.environ.get(variable, "")) >= _SHORTEST_NAME:
                message = message.replace(value, f"${variable}")
        for what, folder in self.folders.items():
            message = re.sub(rf"{re.escape(folder)}\b", "." if what == _PROJECT else "~", message)
        message = _ABSOLUTE_PATH.sub("…/", message)
        for name in self.names.values():
            message = re.sub(rf"\b{re.escape(name)}\b", "…", message)
        return message


def _holds(content: bytes, word: str) -> bool:
    encoded = word.encode(errors="replace")
    return encoded in content and bool(re.search(rb"(?<![A-Za-z0-9.])%b(?![A-Za-z0-9])" % re.escape(encoded), content))


def this_identity() -> Identity:
    folders = {_PROJECT: Path.cwd(), "the path of your home folder": Path.home()}
    names = {"the name of this machine": platform.node().partition(".")[0]}
    with suppress(OSError, KeyError):  # A container's user may have no name.
        names["your user name"] = getpass.getuser()
    return Identity(
        {what: str(folder) for what, folder in folders.items() if folder.name},
        {what: name for what, name in names.items() if name and name not in _NAMES_OF_NOBODY},
    )


def looks_like_a_secret(path: Path, content: bytes) -> bool:
    return bool(_SECRET_NAME.search(path.as_posix()) or _SECRET_CONTENT.search(content, 0, _SEARCHED_FOR_SECRETS))
