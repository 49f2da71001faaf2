"""A study's table, as LaTeX, Markdown, HTML or CSV."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from simstudy.outputs import csv_bytes
from simstudy.reporting.markup import to_latex, to_markdown, to_plain
from simstudy.reporting.pages import page
from simstudy.reporting.points import SIGNS, Point, caveat_notes
from simstudy.reporting.tables import page_fit
from simstudy.reporting.tables.layout import Entry, Placed, TableLayout, arrange, one_at_a_time
from simstudy.reporting.tables.notes import table_notes
from simstudy.reporting.views import Place, View
from simstudy.results.text import shared_decimals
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


class StudyTable:
    """Methods by settings. It shows itself in a notebook, and `print` gives it as plain text.

    Examples
    --------
    >>> table = simstudy.run("estimator=mle,james_stein", "p=20", "replicates=100").table()
    >>> table.to_csv().splitlines()[0]
    'label,method,value,se,replicates,bold,caveats'
    >>> "toprule" in table.to_latex(width=400)
    True
    """

    def __init__(self, views: Sequence[View]) -> None:
        self._views = views

    @cached_property
    def _bold(self) -> set[int]:
        return {id(point) for view in self._views for leaders in view.leaders.values() for point in leaders}

    @cached_property
    def _base(self) -> Place:
        return one_at_a_time(self._views) if self._views[0].choices.columns is None else {}

    @cached_property
    def layout(self) -> TableLayout:
        """Internal: the rows and columns."""
        views, placed = self._views, Placed()
        # A metric that does not apply somewhere is a blank beside the others.
        if len(views) > 1:
            rank = {label: index for index, label in enumerate(views[0].methods)}
            places = sorted((point.at for view in views for point in view.points), key=lambda at: rank[at["estimator"]])
            placed += [(at | {"metric": view.statistic.metric}, None) for at in places for view in views]
        for view in views:
            placed += [(point.at | {"metric": view.statistic.metric}, self._entry(point)) for point in view.points]
        worst = {label: self._entry(point)._replace(bold=False) for label, point in views[0].worst.items()}
        return _with_shared_decimals(arrange(views, placed, self._base, worst))

    def _entry(self, point: Point) -> Entry:
        return Entry(point.value, point.se, id(point) in self._bold, point.marks)

    @cached_property
    def notes(self) -> list[str]:
        """The sentences below the table, which say what its numbers, bold and signs mean."""
        return table_notes(self._views, self._base, self.layout)

    @cached_property
    def digits(self) -> int:
        """Internal: the digits of a standard error. Journals print one where a second would split the table."""
        if chosen := self._views[0].choices.digits:
            return chosen
        if len(self.layout.columns) > 12 or len(self.layout.rows) > 30:
            return 2
        one, two = (page_fit.whole_style(self.layout, page_fit.ARTICLE_WIDTH, digits) for digits in (1, 2))
        return 1 if one and not two else 2

    def _cells(self, bold: str, error: str) -> list[list[str]]:
        """The entries as text, given a format for a bold value and one for a standard error."""

        def cell(entry: Entry | None) -> str:
            if entry is None:
                return ""
            if entry.value is None:
                return f"–{entry.marks}"
            value, se, power = page_fit.digits_of(entry, self.digits)
            scale = f"×10{str(power).translate(_SUPERSCRIPTS)}" if power else ""
            value = value.replace("-", "−").replace("inf", "∞") + scale
            text = (bold.format(value) if entry.bold else value) + entry.marks
            return text + error.format(se + scale) if se else text

        return [list(map(cell, row.entries)) for row in self.layout.rows]

    def _flat(self, bold: str, italic: str, text: Callable[[str], str]) -> list[list[str]]:
        """The table under a single line of headings."""
        lines = [["", *map(text, self.layout.names)]]
        group = ""
        for row, cells in zip(self.layout.rows, self._cells(bold, " ± {}")):
            if row.group != group:
                lines.append([italic.format(text(group := row.group)), *[""] * len(cells)])
            lines.append([text(row.label), *cells])
        return lines

    def to_markdown(self) -> str:
        """The table in GitHub's Markdown.

        Returns
        -------
        str
            The table, with its notes below.
        """
        header, *rows = self._flat("**{}**", "*{}*", lambda label: to_markdown(label).strip())
        lines = [header, [":--", *["--:"] * (len(header) - 1)], *rows]
        return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{_paragraph(self.notes)}\n"

    def to_html(self, style: bool = True) -> str:
        """The table in HTML.

        Parameters
        ----------
        style : bool
            Whether to include its style sheet.

        Returns
        -------
        str
            A fragment of a page, with the notes.
        """
        rows = zip(self.layout.rows, self._cells("<b>{}</b>", " <span>±&nbsp;{}</span>"))
        return page("table.html", layout=self.layout, rows=rows, notes=self.notes, style=style).decode()

    def to_latex(self, width: float = page_fit.ARTICLE_WIDTH) -> str:
        r"""The table in LaTeX, fitted to the page.

        Parameters
        ----------
        width : float
            The width of the text in points, from 150 to 2000. The default is the 345 of `article`.

        Returns
        -------
        str
            Tabulars and notes for `\input`. They need only the package booktabs.
        """
        if not isinstance(width, Real) or not 150 <= width <= 2000:
            raise InputError(f"width is in points, from 150 to 2000 (`article` has 345), and {width} was given")
        style, pages = page_fit.pages(self.layout, self.notes, width, self.digits)
        note_width = min(width, max(0.8 * width, *(block.width for blocks in pages for block in blocks)))
        body = _TEX.get_template("table.tex").render(style=style, pages=pages, notes=self.notes, note_width=note_width)
        stand_ins = [
            f"\\providecommand{{{name}}}{{\\mathbf}}\n" for name in (r"\mathbb", r"\boldsymbol") if name in body
        ]
        return "".join(stand_ins) + body

    def to_csv(self) -> str:
        """The numbers of the table, unrounded.

        Returns
        -------
        str
            A line of headings, and one line for each entry.
        """
        return csv_bytes([self._csv_line(view, point) for view in self._views for point in view.points]).decode()

    def _csv_line(self, view: View, point: Point) -> dict[str, Any]:
        label = point.record.label
        line = {key: point.at[key] for key in view.keys} | {"label": label, "method": view.methods[label]}
        if len(self._views) > 1:
            line["metric"] = view.statistic.metric
        line |= {"value": point.value, "se": point.se, "replicates": point.replicates, "bold": id(point) in self._bold}
        if self._views[0].worst:
            worst = view.worst.get(label)
            line |= {"worst": worst and worst.value, "worst_se": worst and worst.se}
        return line | {"caveats": " ".join(caveat_notes([point]))}

    def _repr_html_(self) -> str:
        return self.to_html()

    def __repr__(self) -> str:
        lines = self._flat("*{}*", "{}", to_plain)
        widths = [max(map(len, column)) for column in zip(*lines)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, to_plain(" ".join(self.notes))])


def _decimals(column: Sequence[Entry | None]) -> tuple[int | None, ...]:
    entries = list(filter(None, column))
    usable = [entry for entry in entries if entry.se and SIGNS["unusable_se"] not in entry.marks]
    numbers = [(entry.value, entry.se) for entry in usable or entries]
    return tuple(shared_decimals(numbers, digits) for digits in (1, 2, 3))


def _with_shared_decimals(layout: TableLayout) -> TableLayout:
    decimals = list(map(_decimals, zip(*(row.entries for row in layout.rows))))
    rows = []
    for row in layout.rows:
        aligned = [entry and entry._replace(shared_decimals=its) for entry, its in zip(row.entries, decimals)]
        rows.append(row._replace(entries=aligned))
    return layout._replace(rows=rows)


def _paragraph(notes: list[str]) -> str:
    """The note begins with a label, which must not open a list."""
    return re.sub(r"^(\d*)([-+.)])", r"\1\\\2", to_markdown(" ".join(notes)).strip())
