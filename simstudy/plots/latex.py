"""A study's summary as a booktabs table."""

import unicodedata

from simstudy.results.records import display_label
from simstudy.results.results import Results
from simstudy.results.text import cell_text, rounded

_SPECIAL = {
    **{sign: f"\\{sign}" for sign in "#$%&_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*-"},  # After \\ a bracket or star is an option, and -- is a dash.
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}


def escape(text: str) -> str:
    """Text that pdfLaTeX prints and never runs."""

    def one(character: str) -> str:
        name = unicodedata.name(character, "").split()
        if character.isascii():
            return _SPECIAL.get(character, character if character.isprintable() else " ")
        if name[:2] == ["GREEK", "SMALL"] and len(name) == 4 and name[3] != "OMICRON":
            return f"$\\{name[3].lower().replace('lamda', 'lambda')}$"
        accented = "À" <= character <= "ÿ" and character not in "ÐÞðþ"
        return character if accented else f"{{[}}U+{ord(character):04X}{{]}}"

    return "".join(map(one, text))


def _measured(value: float | None, se: float | None) -> str:
    if value is None:
        return "--"
    shown, error, power = rounded(value, se)
    return f"${shown}" + f"\\ ({error})" * bool(error) + f" \\times 10^{{{power}}}" * bool(power) + "$"


def table(study: Results) -> str:
    bounds = [name for name in ("oracle_risk", "rate") if any(row[name] is not None for row in study.rows)]
    measured = ["risk", *study.metrics]
    header = [*study.swept, "estimator", "replicates", *(name.replace("_", " ") for name in (*measured, *bounds))]
    lines = []
    for row in study.rows:
        cells = [escape(cell_text(row[key])) for key in study.swept]
        cells += [escape(display_label(row["label"], row["form"])), str(row["replicates"])]
        for name in measured:
            failures = row["failures"] * (name == "risk" or row[name] is not None) + row.get(f"{name}_failures", 0)
            cells.append(_measured(row[name], row[f"{name}_se"]) + f" [{failures} failed]" * bool(failures))
        lines.append([*cells, *(_measured(row[name], None) for name in bounds)])
    notes = ["Standard errors are in parentheses."]
    if study.failure_rows:
        notes.append("Where replicates failed, a mean covers only the successes.")
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            rf"\begin{{tabular}}{{{'l' * (len(study.swept) + 1)}{'r' * (len(header) - len(study.swept) - 1)}}}",
            r"\toprule",
            " & ".join(map(escape, header)) + r" \\",
            r"\midrule",
            *(" & ".join(line) + r" \\" for line in lines),
            r"\bottomrule",
            *(rf"\multicolumn{{{len(header)}}}{{l}}{{\footnotesize {note}}} \\" for note in notes),
            r"\end{tabular}",
            "",
        ]
    )
