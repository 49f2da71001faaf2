from argparse import Namespace
from typing import Any

from simstudy.config.experiments import experiment_files
from simstudy.config.settings import CHOOSING, default_settings
from simstudy.config.yaml_files import CLAIMS, read_yaml
from simstudy.engine.options import RULES
from simstudy.results.records import show
from simstudy.usercode.catalogue import Catalogue
from simstudy.usercode.component import Choice
from simstudy.validation import allowed


def main(arguments: Namespace) -> int:
    _print_common_keys()
    catalogue = Catalogue(arguments.config_dir)
    for key, group in CHOOSING.items():
        print(f"\n{key}=")
        for name in catalogue.names(group):
            _print_choice(catalogue.get(group, name))
    files = {name: read_yaml(path) for name, path in experiment_files(arguments.config_dir).items()}
    _print_files("experiment=", {name: file for name, file in files.items() if "_draw_" not in file})
    _print_files("simstudy figures", {name: file for name, file in files.items() if "_draw_" in file})
    print(f"\nsimstudy check\n  {' '.join(sorted(path.stem for path in CLAIMS.glob('*.yaml')))}")
    return 0


def _print_common_keys() -> None:
    print("Keys of every study")
    for key, values in default_settings().items():
        print(f"  {key}={','.join(map(show, values)) or '[]'}".ljust(34), allowed(RULES[key]) if key in RULES else "")


def _print_choice(choice: Choice) -> None:
    print(f"  {choice.name}: {choice.summary}")
    if choice.group not in ("metric", "loss"):
        for key, rule in choice.rules.items():
            default = show(choice.defaults[key]) if key in choice.defaults else "(from the signal)"
            print(f"      {choice.group}.{key}={default}".ljust(42), allowed(rule))
    for key, value in choice.suggested.items():
        print(f"      {key}={value}")


def _print_files(heading: str, files: dict[str, dict[str, Any]]) -> None:
    print(f"\n{heading}")
    for name, content in files.items():
        print(f"  {name}: {content.pop('description', '')}")
        keys = [f"{key}={show(value)}" for key, value in content.items() if _is_plain(key, value)]
        print(f"      {' '.join(keys)}")


def _is_plain(key: str, value: object) -> bool:
    return not key.startswith("_") and key != "cells" and "{'" not in str(value)
