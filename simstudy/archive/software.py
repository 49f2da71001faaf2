"""The packages behind a study, pinned for pip, and simstudy itself as a wheel."""

import base64
import hashlib
import io
import platform
import tomllib
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import simstudy
from simstudy.archive.zips import files_below, write_zip
from simstudy.config.yaml_files import CONF, EXPERIMENTS

WHEEL = f"software/simstudy-{simstudy.__version__}-py3-none-any.whl"
R_PACKAGE = "R package "


def python_packages(modules: Iterable[str]) -> dict[str, str]:
    """The versions of Python, of simstudy, of the packages that hold these modules, and of all that they require."""
    modules = set(modules) - {"simstudy"}
    owners = metadata.packages_distributions() if modules else {}
    pending = ["simstudy", *(name for module in modules for name in owners.get(module, []))]
    versions: dict[str, str] = {}
    while pending:
        name = canonicalize_name(pending.pop())
        if name not in versions and (version := _installed(name)):
            versions[name] = version
            pending += [requirement.name for requirement in _requirements(name)]
    return {"python": platform.python_version(), **dict(sorted(versions.items()))}


def _installed(name: str) -> str | None:
    if name == "python":
        return platform.python_version()
    if name == "simstudy":  # The metadata of a checkout may be out of date.
        return simstudy.__version__
    try:
        return metadata.version(name)
    except (metadata.PackageNotFoundError, ValueError):
        return None


def _requirements(name: str) -> list[Requirement]:
    """Those that apply on this machine, without any extra."""
    stated = map(Requirement, _our_requirements() if name == "simstudy" else metadata.requires(name) or [])
    return [needed for needed in stated if not needed.marker or needed.marker.evaluate({"extra": ""})]


def _our_requirements() -> list[str]:
    """The metadata of a checkout are those of the day on which it was installed."""
    project = Path(simstudy.__file__).parents[1] / "pyproject.toml"
    if CONF.parent == project.parent and project.is_file():
        return list(tomllib.loads(project.read_text("utf-8"))["project"]["dependencies"])
    return [needed for needed in metadata.requires("simstudy") or [] if "extra ==" not in needed]


def is_of_r(name: str) -> bool:
    return name == "R" or name.startswith(R_PACKAGE)


def requirements_file(packages: Mapping[str, str]) -> bytes:
    """simstudy comes from the archive, so that it is the very code that ran."""
    pins = [
        f"{name}=={packages[name]}" for name in packages if name not in ("python", "simstudy") and not is_of_r(name)
    ]
    return "\n".join([f"# Python {packages['python']}", f"./{WHEEL}", *pins, ""]).encode()


def other_versions(packages: Mapping[str, str], of_r: Mapping[str, str]) -> list[str]:
    """A phrase for each package whose version here is not the archive's. `of_r` has those that R was seen to load."""
    phrases = []
    for name, version in packages.items():
        here = of_r.get(name, version) if is_of_r(name) else _installed(name)
        if here != version:
            phrases.append(f"{name} {version} (here {here or 'not installed'})")
    return phrases


def wheel() -> bytes:
    """Of the files that are installed. They are all source, so this is all that building would do."""
    folders = {"simstudy": Path(simstudy.__file__).parent, "simstudy/conf": CONF, "simstudy/experiments": EXPERIMENTS}
    members = {
        f"{prefix}/{name}": path.read_bytes()
        for prefix, folder in folders.items()
        for name, path in files_below(folder).items()
        if "__pycache__" not in name and not path.name.startswith(".")
    }
    info = f"simstudy-{simstudy.__version__}.dist-info"
    fields = ["Metadata-Version: 2.1", "Name: simstudy", f"Version: {simstudy.__version__}"]
    fields += [f"Requires-Dist: {needed}" for needed in _our_requirements()]
    members[f"{info}/METADATA"] = "\n".join([*fields, ""]).encode()
    members[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: simstudy\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    members[f"{info}/entry_points.txt"] = b"[console_scripts]\nsimstudy = simstudy.cli:main\n"
    lines = [f"{name},sha256={_encoded_hash(content)},{len(content)}\n" for name, content in sorted(members.items())]
    members[f"{info}/RECORD"] = "".join([*lines, f"{info}/RECORD,,\n"]).encode()
    file = io.BytesIO()
    write_zip(file, members)
    return file.getvalue()


def _encoded_hash(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
