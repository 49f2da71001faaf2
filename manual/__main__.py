"""`python -m manual docs/PAGE.md …` runs the pages' examples, and writes their real outputs into them."""

import contextlib
import sys
import tempfile
from pathlib import Path

from manual.examples import Reader

for page in [Path(name).resolve() for name in sys.argv[1:]]:
    reader = Reader()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        text = reader.follow(page.read_text("utf-8"))
    if reader.outdated:
        page.write_text(text, "utf-8")
    print(f"{page.name}: {len(reader.outdated)} output(s) rewritten")
