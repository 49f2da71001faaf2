"""A study's table, as LaTeX, Markdown, HTML or CSV."""

import re
from numbers import Real
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.outputs import csv_bytes
from simstudy.reporting.markup import to_latex, to_markdown, to_plain
from simstudy.reporting.pages import page
from simstudy.reporting.shown import Grid, caveat_notes
from simstudy.reporting.tables import page_fit as latex
from simstudy.reporting.tables.layout import Entry, arrange, one_at_a_time
from simstudy.validation import InputError

# Jinja's own braces and per cent signs are TeX's too.
_TEX = Environment(
    "<%",
    "%>",
    "<<",
    ">>",
    "<#",
    "#>",
    loader=PackageLoader("simstudy.reporting"),
    undefined=StrictUndefined,
    trim_blocks=True,
)
_TEX.filters["latex"] = to_latex
_TEX.keep_trailing_newline = True
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Table:
    """Methods by settings. It shows itself in a notebook, and `print` gives it as plain text."""

    def __init__(self, grid: Grid) -> None:
        self._grid, across = grid, grid.choices.columns
        self._bold = {id(point) for leaders in grid.leaders.values() for point in leaders}
        entries = [(point, Entry(point.value, point.se, id(point) in self._bold, point.marks)) for point in grid.points]
        base = one_at_a_time(grid) if across is None else {}
        self.layout = arrange(grid, entries, across, base)
        self.notes = [*self._meaning(), *grid.left_out, *caveat_notes(grid.points)]
        if base:
            self.notes.insert(1, f"Each key moves alone from {grid.labels.settings(base, base)}.")
        self.digits = grid.choices.digits or 2
        # Journals print one digit of a standard error where a second would split the table.
        if not grid.choices.digits and len(self.layout.columns) <= 12 and len(self.layout.rows) <= 30:
            one, two = (latex.whole_style(self.layout, latex.ARTICLE_WIDTH, digits) for digits in (1, 2))
            self.digits = 1 if one and not two else 2

    def _meaning(self) -> list[str]:
        grid = self._grid
        shown = [point for point in grid.points if point.value is not None] or grid.points
        counts = sorted({point.replicates for point in shown})
        replicates = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
        subject = grid.title + f" at {grid.labels.settings(grid.fixed, grid.fixed)}" * bool(grid.fixed)
        replicates += " paired" * bool(grid.baseline) + " replicate" + "s" * (counts != [1])
        notes = [f"{subject}, ± one Monte Carlo standard error, from {replicates}."]
        if self._bold:
            close = "those within two standard errors of it in a paired comparison"
            undivided = grid.baseline is not None and (grid.target is not None or grid.negative_baseline)
            notes.append(f"Bold: the {grid.aim} in each setting{' before dividing' * undivided}, and {close}.")
        if any(entry is None for row in self.layout.rows for entry in row.entries):
            notes.append("Blank: does not apply.")
        return notes

    def _cells(self, bold: str, error: str) -> list[list[str]]:
        """The entries as text, given a format for a bold value and one for a standard error."""

        def cell(entry: Entry | None) -> str:
            if entry is None or entry.value is None:
                return "" if entry is None else f"–{entry.marks}"
            value, se, power = latex.digits_of(entry.value, entry.se, self.digits)
            scale = f"×10{str(power).translate(_SUPERSCRIPTS)}" * bool(power)
            value = value.replace("-", "−") + scale
            return (bold.format(value) if entry.bold else value) + entry.marks + error.format(se + scale) * bool(se)

        return [list(map(cell, row.entries)) for row in self.layout.rows]

    def _flat(self, bold: str, italic: str, text: Any) -> list[list[str]]:
        """The table under a single line of headings."""
        lines = [["", *map(text, self.layout.names)]]
        group = ""
        for row, cells in zip(self.layout.rows, self._cells(bold, " ± {}")):
            if row.group != group:
                lines.append([italic.format(text(group := row.group)), *[""] * len(cells)])
            lines.append([text(row.label), *cells])
        return lines

    def to_markdown(self) -> str:
        header, *rows = self._flat("**{}**", "*{}*", lambda label: to_markdown(label).strip())
        lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_paragraph(self.notes)}\n"

    def to_html(self, style: bool = True) -> str:
        """A fragment of a page, with its style sheet unless `style` is false."""
        rows = zip(self.layout.rows, self._cells("<b>{}</b>", " <span>±&nbsp;{}</span>"))
        return page("table.html", layout=self.layout, rows=rows, notes=self.notes, style=style).decode()

    def to_latex(self, width: float = latex.ARTICLE_WIDTH) -> str:
        r"""Tabulars for `\input`, which need only booktabs. `width` is that of the text, in points."""
        if not isinstance(width, Real) or not 150 <= width <= 2000:
            raise InputError(f"width is in points, from 150 to 2000 (`article` has 345), and {width} was given")
        style, pages = latex.pages(self.layout, self.notes, width, self.digits)
        note_width = min(width, max(0.8 * width, *(block.width for blocks in pages for block in blocks)))
        body = _TEX.get_template("table.tex").render(style=style, pages=pages, notes=self.notes, note_width=note_width)
        stand_ins = [
            f"\\providecommand{{{name}}}{{\\mathbf}}\n" for name in (r"\mathbb", r"\boldsymbol") if name in body
        ]
        return "".join(stand_ins) + body

    def to_csv(self) -> str:
        """One line for each entry, unrounded."""
        grid = self._grid
        return csv_bytes(
            [
                {key: point.at[key] for key in grid.keys}
                | {"label": point.record.label, "method": grid.methods[point.record.label]}
                | {"value": point.value, "se": point.se, "replicates": point.replicates}
                | {"bold": id(point) in self._bold, "caveats": " ".join(caveat_notes([point]))}
                for point in grid.points
            ]
        ).decode()

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        lines = self._flat("*{}*", "{}", to_plain)
        widths = [max(map(len, column)) for column in zip(*lines)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, to_plain(" ".join(self.notes))])


def _paragraph(notes: list[str]) -> str:
    """The note begins with a label, which must not open a list."""
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", to_markdown(" ".join(notes)).strip())
