from argparse import Namespace

from simstudy.config.experiments import experiment_files
from simstudy.config.settings import CHOOSING
from simstudy.config.yaml_files import CLAIMS, read_yaml
from simstudy.engine.options import RULES, default_settings
from simstudy.results.records import show
from simstudy.usercode.catalogue import Catalogue
from simstudy.validation import allowed


def main(arguments: Namespace) -> int:
    print("Keys of every study")
    for key, values in default_settings().items():
        print(f"  {key}={','.join(map(show, values)) or '[]'}".ljust(34), allowed(RULES[key]) if key in RULES else "")

    catalogue = Catalogue(arguments.config_dir)
    for key, group in CHOOSING.items():
        print(f"\n{key}=")
        for name in catalogue.names(group):
            choice = catalogue.get(group, name)
            print(f"  {name}: {choice.summary}")
            for option, rule in choice.rules.items() if key != "metrics" and key != "loss" else ():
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
