"""Rates and hypotheses as users write them. simpleeval walks the syntax tree, so no text is ever run as code."""

import ast
import functools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from simpleeval import InvalidExpression, NameNotDefined, SimpleEval

from simstudy.validation import Array, InputError, unknown

Symbols = Mapping[str, Any]

_LONGEST = 500
_TYPED_AS = str.maketrans({"λ": "lam", "β": "beta", "≥": ">=", "≤": "<=", "^": "**", "·": "*", "−": "-"})
_CONSTANTS = {"e": math.e, "pi": math.pi}
_OPERATORS: dict[type, Any] = {ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide}
_OPERATORS |= {ast.Pow: np.float_power, ast.USub: np.negative}
_FUNCTIONS: dict[str, Any] = {
    **{
        name: lambda x, name=name: getattr(np, name)(x)
        for name in ("log", "exp", "sqrt", "floor", "ceil", "round", "abs")
    },
    "min": lambda *terms: functools.reduce(np.minimum, terms),
    "max": lambda *terms: functools.reduce(np.maximum, terms),
}
_RELATIONS = {ast.Lt: "<", ast.Gt: "<", ast.LtE: "<=", ast.GtE: "<=", ast.Eq: "=="}


class Formula:
    """Call it with a number or an array for each symbol."""

    def __init__(self, tree: ast.expr) -> None:
        self.tree, self._evaluator = tree, SimpleEval(_OPERATORS, _FUNCTIONS)
        kinds = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name)
        self._evaluator.nodes = {kind: self._evaluator.nodes[kind] for kind in kinds}
        self._evaluator.nodes[ast.Constant] = lambda node: float(node.value)

    def __call__(self, symbols: Symbols) -> Array:
        self._evaluator.names = {**_CONSTANTS, **symbols}
        with np.errstate(all="ignore"):
            return self._evaluator.eval("", self.tree) + np.zeros(np.broadcast_shapes(*map(np.shape, symbols.values())))

    def __str__(self) -> str:
        return ast.unparse(self.tree).replace(" ** ", "**").replace(" * ", "*").replace(" / ", "/")

    def without_each_part(self) -> Iterator[tuple[str, "Formula"]]:
        """Each term or factor that has a symbol, with the formula that is left when it is dropped."""
        for part, rest in _drops(self.tree):
            if {node.id for node in ast.walk(part) if isinstance(node, ast.Name)} - {*_CONSTANTS, *_FUNCTIONS}:
                yield str(Formula(part)), Formula(rest)


def _drops(node: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        if not (isinstance(node.left, ast.BinOp) and isinstance(node.left.op, ast.Mult)):
            yield node.left, ast.BinOp(ast.Constant(1), node.op, node.right)
        yield from ((part, ast.BinOp(rest, node.op, node.right)) for part, rest in _drops(node.left))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        for own, other, order in ((node.left, node.right, 1), (node.right, node.left, -1)):
            if not (isinstance(own, ast.BinOp) and type(own.op) is type(node.op)):
                yield own, other
            for part, rest in _drops(own):
                left, right = (rest, other)[::order]
                yield part, ast.BinOp(left, node.op, right)


class Hypothesis(NamedTuple):
    text: str
    left: Formula
    relation: str
    right: Formula

    def below(self, symbols: Symbols) -> Array:
        """Whether the left side is the smaller. The edge of the hypothesis is where this changes."""
        left, right = self.left(symbols), self.right(symbols)
        return left < right if self.relation == "<" else left <= right * (1 + 1e-12 * np.sign(right))

    def holds(self, symbols: Symbols) -> Array:
        if self.relation == "==":  # Whole numbers can only come close to a curve such as p == s*log(s).
            return np.isclose(self.left(symbols), self.right(symbols), rtol=0.01, atol=0)
        return self.below(symbols)


def _parsed(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise InputError(f"a formula may have {_LONGEST} characters, and `{text[:30]}…` has {len(text):,}")
    try:
        return ast.parse(" ".join(text.translate(_TYPED_AS).split()), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"cannot read `{text}`. Write as in s*lam*log(e*p/s) or R >= lam, where lam is λ") from None


def _tried(tree: ast.expr, names: Collection[str]) -> Formula:
    result = Formula(tree)
    try:
        result(dict.fromkeys(names, 2.0))
    except NameNotDefined as error:
        raise InputError(f"in `{result}`: {unknown('symbol', error.name, [*names, *_CONSTANTS])}") from None
    except (InvalidExpression, TypeError, ValueError, OverflowError, RecursionError):
        allowed = f"numbers, symbols, + - * / ** and the functions {', '.join(_FUNCTIONS)}"
        raise InputError(f"cannot evaluate `{result}`: a formula may hold only {allowed}") from None
    return result


def formula(text: str, names: Collection[str]) -> Formula:
    return _tried(_parsed(text), names)


def hypotheses(texts: Collection[str], names: Collection[str]) -> list[Hypothesis]:
    """One for each comparison, so two for 1 <= sn <= p."""
    # Joining them mends a YAML list that was cut at the comma of min(a, b).
    whole = _parsed(", ".join(texts)) if texts else ast.Tuple([])
    found, waiting = [], list(whole.elts) if isinstance(whole, ast.Tuple) else [whole]
    for tree in waiting:
        if isinstance(tree, ast.BoolOp) and isinstance(tree.op, ast.And):
            waiting += tree.values
            continue
        if not (isinstance(tree, ast.Compare) and all(type(each) in _RELATIONS for each in tree.ops)):
            raise InputError(f"the hypothesis `{Formula(tree)}` must compare formulas with <, <=, ==, >= or >")
        for left, sign, right in zip([tree.left, *tree.comparators], tree.ops, tree.comparators):
            sides = (right, left) if isinstance(sign, ast.Gt | ast.GtE) else (left, right)
            small, large = (_tried(side, names) for side in sides)
            text = str(Formula(ast.Compare(left, [sign], [right])))
            found.append(Hypothesis(text, small, _RELATIONS[type(sign)], large))
    return found
