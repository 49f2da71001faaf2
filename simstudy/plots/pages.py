"""Self-contained HTML pages. Every value is escaped, so text from a results folder stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def page(template: str, **content: Any) -> bytes:
    environment = Environment(
        loader=PackageLoader("simstudy.plots"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    return environment.get_template(template).render(content).encode(errors="replace")
