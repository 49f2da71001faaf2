"""Self-contained HTML pages. Every value is escaped, so text from a results folder stays text."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.engine.files import replacing


def write_page(path: Path, template: str, **content: Any) -> None:
    environment = Environment(
        loader=PackageLoader("simstudy.plots"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    with replacing(path) as file:
        file.write(environment.get_template(template).render(content).encode(errors="replace"))
