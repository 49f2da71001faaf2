"""The paper's figures. A file in experiments/ names the function that computes one and the function that draws it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from simstudy.config.settings import Settings
from simstudy.config.sweeps import alternatives
from simstudy.config.yaml_files import EXPERIMENTS, read_yaml
from simstudy.outputs import csv_bytes, publish
from simstudy.reporting.plots.style import journal_style, rendered
from simstudy.validation import InputError, checked, unknown


@dataclass
class FigureFile:
    name: str
    compute: Callable[..., Any]
    draw: Callable[..., Any]
    settings: dict[str, Any]

    def arguments(self, overrides: Settings) -> dict[str, Any]:
        arguments = {}
        for key, parameter in inspect.signature(self.compute).parameters.items():
            values = (
                alternatives(key, overrides[key], parameter.annotation) if key in overrides else [self.settings[key]]
            )
            if len(values) > 1:
                raise InputError(f"{key} takes one value in {self.name}; a figure cannot be swept")
            arguments[key] = checked(key, values[0], parameter.annotation)
        return arguments


def _find(name: str) -> FigureFile:
    known = {path.stem: path for path in EXPERIMENTS.glob("*.yaml") if "_draw_:" in path.read_text(encoding="utf-8")}
    stem = f"figure{name}" if name.isdigit() else name
    if stem not in known:
        raise unknown("figure", stem, known)
    content = read_yaml(known[stem])
    compute, draw = (resolve_name(content.pop(key)) for key in ("_target_", "_draw_"))
    content.pop("description")
    return FigureFile(stem, compute, draw, content)


def write_figures(names: list[str], overrides: Settings, out: Path) -> Iterator[Path]:
    """Write each figure as CSV, PNG and PDF. An override applies to the figures that have its key."""
    figures = [_find(name) for name in dict.fromkeys(names or "12345")]
    keys = {key for figure in figures for key in figure.settings}
    for key in overrides.keys() - keys:
        raise unknown(f"key for {', '.join(figure.name for figure in figures)}:", key, keys)
    arguments = [figure.arguments(overrides) for figure in figures]
    tables = [figure.compute(**each) for figure, each in zip(figures, arguments)]
    for figure, table in zip(figures, tables):
        rows = table.astype(object).where(table.notna(), None).to_dict("records")
        # Ten digits, since the last few differ from one BLAS to another.
        rows = [{key: float(f"{x:.10g}") if isinstance(x, float) else x for key, x in row.items()} for row in rows]
        with journal_style():
            files = rendered(figure.draw(table), f"{figure.name}.png", f"{figure.name}.pdf")
        publish(out, figure.name, files | {f"{figure.name}.csv": csv_bytes(rows)})
        yield out / f"{figure.name}.png"
