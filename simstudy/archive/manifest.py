"""archive.json: what `verify` needs to know beside the results. It is plain data."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from simstudy.validation import InputError

MANIFEST = "archive.json"
RESULTS = "results"
FORMAT = 1
_OUR_TARGET = re.compile(r"simstudy(\.[a-z][a-z0-9_]*)+")


def member_of(name: str) -> str:
    """Where a file of a results folder is in an archive."""
    return name if name.startswith("methods.") else f"{RESULTS}/{name}"


@dataclass
class Definition:
    """What the name of a choice stands for."""

    config: dict[str, Any]  # `_target_` and the defaults of its keys.
    folders: list[str]  # Where to look for the target, from the working folder.

    @property
    def is_ours(self) -> bool:
        return bool(_OUR_TARGET.fullmatch(str(self.config.get("_target_"))))


Definitions = dict[str, dict[str, Definition]]  # By group and name.


@dataclass
class Manifest:
    study: str  # A hash of its rows.
    workdir: str  # The folder of the archive in which the study runs.
    experiment_folder: str  # From the working folder.
    definitions: Definitions
    packages: dict[str, str]  # Their versions, with those of Python and R.
    with_arrays: list[int] = field(default_factory=list)  # The rows whose keys were given as arrays, not lists.
    variables: list[str] = field(default_factory=list)  # The environment variables that the code read.
    folders: list[str] = field(default_factory=list)  # Those that the code listed, which may be empty.
    left_out: list[str] = field(default_factory=list)  # The files that the code read and that are not packed.
    programs: list[str] = field(default_factory=list)  # Those of the author's machine that the code started.
    experiment: str = ""  # The experiment file in the archive. A check has none.

    @property
    def is_check(self) -> bool:
        return not self.experiment

    def as_json(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1, ensure_ascii=False).encode()


def read_manifest(path: Path) -> Manifest:
    try:
        content = json.loads(path.read_bytes())
        if (version := content.pop("format")) != FORMAT:
            raise InputError(f"this archive has format {version}, and this simstudy reads {FORMAT}; upgrade it")
        content["definitions"] = {
            group: {name: Definition(dict(entry["config"]), list(entry["folders"])) for name, entry in names.items()}
            for group, names in content["definitions"].items()
        }
        return Manifest(**content)
    except InputError:
        raise
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(f"{MANIFEST} is damaged ({error!r})") from None
