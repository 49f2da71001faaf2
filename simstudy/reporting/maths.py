"""Plain maths: the part of TeX that pdfLaTeX, Matplotlib and a browser all typeset, and that can run nothing."""

import re
import unicodedata
from functools import lru_cache

_GREEK = "αβγδζηθικλμνξπρστυχψωΓΔΘΛΞΠΣΥΦΨΩ"
_SIGNS = """εvarepsilon ϵepsilon φvarphi ϕphi ϑvartheta ϱvarrho ςvarsigma ϖvarpi ℓell ∞infty ∂partial ∇nabla ∑sum ∏prod
    ∫int ±pm ∓mp ×times ÷div ·cdot ∘circ ∗ast ⋆star ≤leq ≥geq ≠neq ≈approx ∼sim ≃simeq ≍asymp ≡equiv ∝propto ≪ll ≫gg
    ∈in ∉notin ⊂subset ⊆subseteq ∪cup ∩cap ∧wedge ∨vee ⊗otimes ⊕oplus ⊥perp ⊤top →rightarrow ←leftarrow ↑uparrow
    ↓downarrow ⇒Rightarrow ‖Vert ∣mid ⟨langle ⟩rangle ⌊lfloor ⌋rfloor ⌈lceil ⌉rceil ′prime …ldots ⋯cdots †dagger
    ⋄diamond ∅emptyset ∀forall"""
SYMBOLS = {
    **{sign[0]: f"\\{sign[1:]}" for sign in _SIGNS.split()},
    **{letter: "\\" + unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda") for letter in _GREEK},
    "−": "-",
}
SYMBOLS |= {letter: SYMBOLS[letter].title() for letter in _GREEK if letter.isupper()}

_ACCENTS = {r"\hat", r"\widehat", r"\bar", r"\tilde", r"\widetilde", r"\dot", r"\ddot", r"\vec"}
_FONTS = {r"\mathrm", r"\mathbf", r"\mathit", r"\mathsf", r"\mathtt", r"\mathcal", r"\mathbb", r"\boldsymbol"}
_ARGUMENTS = dict.fromkeys((*_ACCENTS, *_FONTS, r"\sqrt", r"\overline"), 1) | {r"\frac": 2}
OPERATORS = ("log", "ln", "exp", "min", "max", "sup", "inf", "lim", "sin", "cos", "det", "Pr", "arg")
_ATOMS = {
    *SYMBOLS.values(),
    *(f"\\{name}" for name in OPERATORS),
    *(f"\\{name}" for name in ("vert", "quad", *"{}%,;! ")),
    *"+=<>/()[],.;:!'",
}
# Other spellings, and signs that Markdown would read as its own.
_SAME = {r"\le": r"\leq", r"\ge": r"\geq", r"\ne": r"\neq", r"\to": r"\rightarrow", r"\dots": r"\ldots", "~": r"\ "}
_SAME |= {r"\|": r"\Vert", r"\lVert": r"\Vert", r"\rVert": r"\Vert", r"\lvert": r"\vert", r"\rvert": r"\vert"}
_SAME |= {r"\text": r"\mathrm", r"\textrm": r"\mathrm", r"\operatorname": r"\mathrm", r"\bm": r"\boldsymbol"}
_SAME |= {"|": r"\vert", "*": r"\ast", r"\tfrac": r"\frac", **SYMBOLS}
_LONGEST, _DEEPEST = 200, 6


@lru_cache(1024)
def plain(source: str) -> str | None:
    """`source` in a spelling that all three accept, or None if it is not plain maths."""
    if len(source) > _LONGEST:
        return None
    source = re.sub(r"\\text(?:rm)?\{[^{}\\]*\}", lambda words: words[0].replace(" ", "~"), source)
    source = re.sub(r"\\(?:left|right|[bB]ig)(?![a-zA-Z])", "", source)
    tokens = [_SAME.get(token, token) for token in re.findall(r"\\[a-zA-Z]+|\\.|\S", source)]
    try:
        spelt = _group(["}", *reversed(tokens)], 0)
    except ValueError:
        return None
    # A space is needed only after a command, before a letter. One after < keeps it from opening a tag in Markdown.
    return re.sub(r"(?<=[a-zA-Z])\0(?=[a-zA-Z])", " ", spelt).replace("\0", "").replace("<", "< ")


def _group(stack: list[str], depth: int) -> str:
    """What stands before the closing brace."""
    spelt, scripts = "", ""
    while stack and stack[-1] != "}":
        if stack[-1] in ("^", "_"):
            if stack[-1] in scripts:
                raise ValueError
            scripts += stack[-1]
            spelt = (spelt or "{}") + _script(stack, depth)
        else:
            atom = _atom(stack, depth)
            if atom == "'" and "^" in scripts and not spelt.endswith("'"):
                raise ValueError
            spelt, scripts = spelt + atom, scripts + "^" if atom == "'" else ""
    if not spelt or not stack or (depth == 0) != (len(stack) == 1):
        raise ValueError
    stack.pop()
    return spelt


def _script(stack: list[str], depth: int) -> str:
    """A subscript or superscript, with its sign."""
    sign = stack.pop()
    if stack[-1] == "'":
        raise ValueError
    script = _atom(stack, depth)
    return sign + (script if script.isalnum() else _braced(script))


def _atom(stack: list[str], depth: int) -> str:
    token = stack.pop()
    if depth > _DEEPEST:
        raise ValueError
    if token == "{":
        return f"{{{_group(stack, depth + 1)}}}"
    if token in _ARGUMENTS:
        parts = [_atom(stack, depth + 1) for _ in range(_ARGUMENTS[token])]
        if token == r"\boldsymbol" and "{" in parts[0][1:]:  # Matplotlib nests nothing in it.
            raise ValueError
        bare = token in _ACCENTS and parts[0][:-1] in map(SYMBOLS.get, _GREEK)
        return token + "".join(parts if bare else map(_braced, parts))
    if token in _ATOMS or (token.isascii() and token.isalnum()):
        return token + "\0" if token[1:].isalpha() else token
    raise ValueError


def _braced(atom: str) -> str:
    return atom if atom.startswith("{") else f"{{{atom}}}"
