import inspect
from argparse import Namespace
from pathlib import Path

from simstudy.checks import allowed
from simstudy.components.catalogue import Catalogue
from simstudy.config.settings import CLAIMS, experiment_files, read_yaml
from simstudy.engine.plan import RULES, default_settings
from simstudy.results.records import show


def main(arguments: Namespace) -> int:
    print("Keys of every study")
    for key, values in default_settings().items():
        print(f"  {key}={','.join(map(show, values)) or '[]'}".ljust(34), allowed(RULES[key]) if key in RULES else "")

    catalogue = Catalogue(arguments.config_dir)
    groups = {"signal": "signal", "noise": "noise", "estimator": "estimator", "metric": "metrics"}
    catalogue.load([(group, name) for group in groups for name in catalogue.names(group)], [Path()])
    for group, key in groups.items():
        print(f"\n{key}=")
        for name in catalogue.names(group):
            choice = catalogue[group, name]
            summary = (inspect.getdoc(choice.code.function) or "").partition("\n")[0]
            print(f"  {name}: {summary}")
            for option, rule in choice.rules.items():
                default = show(choice.defaults[option]) if option in choice.defaults else "(from the signal)"
                print(f"      {group}.{option}={default}".ljust(42), allowed(rule))
            for option, value in choice.suggested.items():
                print(f"      {option}={value}")

    contents = {name: read_yaml(path) for name, path in experiment_files(arguments.config_dir).items()}
    for heading, figures in (("experiment=", False), ("simstudy figures", True)):
        print(f"\n{heading}")
        for name, content in contents.items():
            if ("_draw_" in content) == figures:
                print(f"  {name}: {content.pop('description', '')}")
                keys = [f"{key}={show(value)}" for key, value in content.items() if _is_plain(key, value)]
                print(f"      {' '.join(keys)}")
    print(f"\nsimstudy check\n  {' '.join(sorted(path.stem for path in CLAIMS.glob('*.yaml')))}")
    return 0


def _is_plain(key: str, value: object) -> bool:
    return not key.startswith("_") and key != "cells" and "{'" not in str(value)
