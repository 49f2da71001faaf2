"""The paper's figures. A file in experiments/ names the function that computes one and the function that draws it."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from simstudy.config.settings import Settings
from simstudy.config.sweeps import alternatives
from simstudy.config.yaml_files import EXPERIMENTS, read_yaml
from simstudy.outputs import csv_bytes, publish
from simstudy.reporting.plots.style import journal_style, rendered
from simstudy.validation import InputError, checked, unknown

_PAPERS_FIGURES = ("1", "2", "3", "4", "5")


@dataclass
class FigureFile:
    name: str
    compute: Callable[..., pd.DataFrame]
    draw: Callable[..., Any]
    settings: dict[str, Any]

    def arguments(self, overrides: Settings) -> dict[str, Any]:
        arguments = {}
        for key, parameter in inspect.signature(self.compute).parameters.items():
            values = [self.settings[key]]
            if key in overrides:
                values = alternatives(key, overrides[key], parameter.annotation)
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
    figures = [_find(name) for name in dict.fromkeys(names or _PAPERS_FIGURES)]
    _require_known_keys(figures, overrides)
    # Everything is checked and computed first, so that bad input writes nothing.
    arguments = [figure.arguments(overrides) for figure in figures]
    tables = [figure.compute(**its_arguments) for figure, its_arguments in zip(figures, arguments)]
    for figure, its_arguments, table in zip(figures, arguments, tables):
        with journal_style():
            files = rendered(figure.draw(table), f"{figure.name}.png", f"{figure.name}.pdf")
        publish(out, figure.name, files | {f"{figure.name}.csv": _as_csv(table)}, source=repr(its_arguments))
        yield out / f"{figure.name}.png"


def _require_known_keys(figures: list[FigureFile], overrides: Settings) -> None:
    known = {key for figure in figures for key in figure.settings}
    for key in overrides:
        if key not in known:
            raise unknown(f"key for {', '.join(figure.name for figure in figures)}:", key, known)


def _as_csv(table: pd.DataFrame) -> bytes:
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return csv_bytes([{key: _to_ten_digits(value) for key, value in row.items()} for row in rows])


def _to_ten_digits(value: Any) -> Any:
    """The last few digits differ from one BLAS to another."""
    return float(f"{value:.10g}") if isinstance(value, float) else value
