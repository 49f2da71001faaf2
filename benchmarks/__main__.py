import json
import subprocess
import sys
from importlib import import_module

SECTIONS = (
    "kernel",
    "study",
    "signal_classes",
    "own_code",
    "controls",
    "estimators",
    "integrated",
    "rivals",
    "selection",
    "tuning",
    "regression",
    "reports",
    "commands",
    "features",
)
HEADER = ("path", "case", "time", "baseline", "its time", "speed-up", "target", "peak MB")


def main(arguments):
    if arguments[:1] == ["--section"]:
        for row in import_module(f"benchmarks.{arguments[1]}").rows():
            print(json.dumps(row), flush=True)
        return
    if unknown := set(arguments) - set(SECTIONS):
        sys.exit(f"unknown section {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    print("| " + " | ".join(HEADER) + " |\n" + "|---" * len(HEADER) + "|", flush=True)
    for section in arguments or SECTIONS:  # A process each, so that one's memory is not charged to the next.
        command = [sys.executable, "-m", "benchmarks", "--section", section]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            for line in process.stdout:
                print("| " + " | ".join(json.loads(line)) + " |", flush=True)
        if process.returncode:
            sys.exit(process.returncode)


if __name__ == "__main__":
    main(sys.argv[1:])
