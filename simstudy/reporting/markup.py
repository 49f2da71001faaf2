"""A label in each format. Plain maths between dollar signs is typeset, and all else stays text."""

import html
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

from simstudy.reporting import maths

# As in Pandoc, "$5 to $10" holds no maths. `\$` is a dollar sign.
_DOLLARS = re.compile(r"(?<!\\)\$(?!\s)([^$]+)(?<![\s\\])\$(?!\d)")

# Of pylatexenc's table, what `article` prints with no package: Latin letters, Greek capitals, punctuation and € ™.
_PLAIN_LATEX = re.compile(r"[\x21-\u0148\u014a-\u017f\u0391-\u03a9ο\u2010\u2012-\u2030‹›€™]")
_NEEDS_T1 = re.compile(r"\\(DH|dh|DJ|dj|NG|ng|TH|th|guil[a-z]+|quote[a-z]+base)\b")
_OUR_SPELLINGS = {
    **{letter: f"\\ensuremath{{{name}}}" for letter, name in maths.SYMBOLS.items()},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # After \\ a bracket or star is an option.
    # The default font encoding has other glyphs in the places of these.
    **{"|": r"\textbar{}", "`": r"\textasciigrave{}", '"': "{''}"},
    # As text they would come from a font that some installations have only as a bitmap.
    **{"‡": r"\ensuremath{\ddagger}", "§": r"\ensuremath{\mathsection}", "¶": r"\ensuremath{\mathparagraph}"},
    **{"–": "--", "—": "---", "√": r"\ensuremath{\surd}", "⁻": r"\ensuremath{^-}"},
}
_SIGNS = {name: sign for sign, name in maths.SYMBOLS.items()}
_TEXT_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c", "`'^~=u.\"rHv"))
_TEXT_ACCENTS |= {"\u0323": "d", "\u0326": "textcommabelow", "\u0327": "c", "\u0328": "k", "\u0331": "b"}
_MATHS_ACCENTS = {"\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0308": "ddot"}


def _render(label: str, as_text: Callable[[str], str], as_maths: Callable[[str], str]) -> str:
    label = re.sub(r"[\0-\x20\x7f-\x9f\u2028\u2029\ud800-\udfff]+", " ", label)
    rendered, done = "", 0
    for match in _DOLLARS.finditer(label):
        if formula := maths.plain(match[1]):
            rendered += as_text(label[done : match.start()].replace(r"\$", "$")) + as_maths(formula)
            done = match.end()
    return rendered + as_text(label[done:].replace(r"\$", "$"))


def _in_t1(latex: str) -> str:
    return f"{{\\fontencoding{{T1}}\\selectfont {latex}}}"


def _code_point(character: str) -> str:
    return f"{{[}}U+{ord(character):04X}{{]}}"


@lru_cache(1024)
def _latex_character(character: str) -> str:
    """What pdfLaTeX has no glyph for is printed as its code point."""
    from pylatexenc.latexencode import get_builtin_uni2latex_dict

    if character in _OUR_SPELLINGS:
        return _OUR_SPELLINGS[character]
    latex = get_builtin_uni2latex_dict().get(ord(character))
    if latex and _PLAIN_LATEX.match(character):
        latex = re.sub(r"\\[a-zA-Z]+$", r"\g<0>{}", latex)  # So that the next letter is no part of the command.
        return _in_t1(latex) if _NEEDS_T1.match(latex) else latex
    if character.isascii():
        return character
    if (simpler := unicodedata.normalize("NFKC", character)) == character:
        return _code_point(character)
    position = re.match(r"<(super|sub)>", unicodedata.decomposition(character))
    return f"\\text{position[1]}script{{{_latex_text(simpler)}}}" if position else _latex_text(simpler)


def _latex_letter(match: re.Match[str]) -> str:
    """One character with its accents, which pylatexenc knows only on some letters."""
    base, accents = match[0][0], match[0][1:]
    letter = _latex_character(base)
    for accent in accents:
        if base in maths.SYMBOLS and accent in _MATHS_ACCENTS:
            letter = f"\\ensuremath{{\\{_MATHS_ACCENTS[accent]}{{{letter}}}}}"
        elif base.isascii() and base.isalpha() and accent in _TEXT_ACCENTS:
            letter = f"\\{_TEXT_ACCENTS[accent]}{{{letter}}}"
        else:
            letter += _code_point(accent)
    return _in_t1(letter) if "\u0328" in accents else letter


def _latex_text(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9 =,.()]*", text):
        return text
    text = re.sub(r"-(?=-)", "-\0", unicodedata.normalize("NFD", text).replace("=\u0338", "≠").replace("∈\u0338", "∉"))
    return re.sub(r"[^\0][\u0300-\u036f]{0,3}", _latex_letter, text).replace("\0", "{}")


@lru_cache(1 << 14)
def to_latex(label: str) -> str:
    return _render(label, _latex_text, "${}$".format)


@lru_cache(1024)
def _mathml(formula: str) -> str:
    from latex2mathml.converter import convert

    return convert(re.sub(r"\\arg(?![a-zA-Z])", r"\\operatorname{arg}", formula))  # The one operator that it lacks.


@lru_cache(1 << 14)
def to_html(label: str) -> str:
    # Jupyter looks for maths between any two dollar signs that share an element.
    return _render(label, lambda text: html.escape(text).replace("$", "<span>$</span>"), _mathml)


@lru_cache(1 << 14)
def to_markdown(label: str) -> str:
    return _render(label, lambda text: re.sub(r"[\\`*_\[\]<>|$~&#]|:(?=//)", r"\\\g<0>", text), "${}$".format)


def to_figure(label: str) -> str:
    return _render(label, lambda text: text.replace("$", r"\$"), "${}$".format)


@lru_cache(1 << 14)
def to_plain(label: str) -> str:
    """Roughly what a reader sees, for measuring and for descriptions of images."""

    def unmarked(formula: str) -> str:
        formula = re.sub(rf"\\({'|'.join(maths.OPERATORS)})(?![a-zA-Z])", r"\1", formula)
        return re.sub(r"\\[a-zA-Z]+ ?|[\\{}^_]", lambda command: _SIGNS.get(command[0].strip(), ""), formula)

    return _render(label, str, unmarked)
