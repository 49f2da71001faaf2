"""Self-contained HTML pages. Every value is escaped, so text from a results folder stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from simstudy.reporting.markup import to_html, to_plain

_PAGES = Environment(
    loader=PackageLoader("simstudy.reporting"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)
_PAGES.filters["html"] = lambda label: Markup(to_html(label))
_PAGES.filters["plain"] = to_plain


def page(template: str, **content: Any) -> bytes:
    return _PAGES.get_template(template).render(content).encode(errors="replace")
