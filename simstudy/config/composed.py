"""A config from `hydra.compose` or `@hydra.main`, as the content of an experiment."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simstudy.config import ties
from simstudy.config.settings import CHOOSING, default_settings
from simstudy.config.yaml_files import CONF, Unquoted, follows_a_choice
from simstudy.validation import InputError

_KEY_IN_TEXT = re.compile(r"\$\{(?:\s*[\w.]+:)?[\s'\"]*\.*(\w+)")


def content_of(config: Mapping[str, Any]) -> dict[str, Any]:
    """Plain values. Ties, formulas and environment variables stay as text, to be read as on a command line."""
    if not isinstance(config, DictConfig):
        return {key: value for key, value in config.items() if key != "hydra"}
    raw: Any = OmegaConf.to_container(config)
    raw.pop("hydra", None)
    content = _resolved(raw, config, OmegaConf.create(raw), "")
    # A key of the user's own that OmegaConf has put into others has done its work.
    spent = set(_KEY_IN_TEXT.findall(str(raw))) - default_settings().keys() - ties.names_read(content)
    return {
        key: Unquoted(value) if isinstance(value, str) and key in default_settings() else value
        for key, value in content.items()
        if key not in spent
    }


def _resolved(raw: Any, node: Any, alone: DictConfig, path: str) -> Any:
    """`raw` is `node` with nothing resolved. `alone` is the study without whatever config it is a part of."""
    resolved = raw.copy()
    for key, value in raw.items() if isinstance(raw, dict) else enumerate(raw):
        if isinstance(value, dict | list):
            resolved[key] = _resolved(value, node[key], alone, f"{path}{key}.")
        elif value == "???":
            raise InputError(f"{path}{key} is ???, and needs a value")
        elif ties.is_tie(value) and not _is_ours_to_read(value, node, key, alone):
            try:
                resolved[key] = _plain(node[key])
            except OmegaConfBaseException as error:
                raise InputError(f"cannot read {path}{key}={value}: {str(error).splitlines()[0]}") from None
    return resolved


def _is_ours_to_read(value: str, node: Any, key: Any, alone: DictConfig) -> bool:
    if follows_a_choice(value) or ties.formula_text(value) is not None or re.fullmatch(r"\$\{oc\.env:[^{}]*\}", value):
        return True
    tied = ties.tied_key(value)
    if tied is None or tied.partition(".")[0] not in default_settings():
        return False
    try:  # Where the study is a part of a larger config, ${p} may mean the p of the whole.
        return bool(node[key] == OmegaConf.select(alone, tied))
    except OmegaConfBaseException:
        return True


def _plain(value: Any) -> Any:
    return OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value


def hydras_config_dir() -> Path | None:
    """The folder of the user's own choices, if a Hydra application that has one is running."""
    hydra = GlobalHydra.instance()
    if not hydra.is_initialized():
        return None
    folders = (Path(source.path) for source in hydra.config_loader().get_sources() if source.scheme() == "file")
    for folder in folders:
        if folder != CONF and any((folder / group).is_dir() for group in CHOOSING.values()):
            return folder
    return None


def register_formulas() -> None:
    """Let a user's own code read a key that is `${eval:…}`. A resolver of that name that is there already stays."""
    if not OmegaConf.has_resolver("eval"):
        OmegaConf.register_new_resolver("eval", _formula_in_config)


def _formula_in_config(*parts: Any, _root_: DictConfig) -> int | float:
    root: Any = OmegaConf.to_container(_root_)
    nested = (key for key, value in root.items() if isinstance(value, dict) and "replicates" in value)
    study = _root_ if "replicates" in root else _root_.get(next(nested, ""), _root_)
    raw: Any = OmegaConf.to_container(study)
    keys = [*raw, *(f"{group}.{key}" for group, node in raw.items() if isinstance(node, dict) for key in node)]
    return ties.evaluate(",".join(map(str, parts)), keys, lambda key: OmegaConf.select(study, key))
