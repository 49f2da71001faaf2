"""Rates and hypotheses as users write them. simpleeval walks the syntax tree, so no text is ever run as code."""

import ast
import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from simpleeval import InvalidExpression, NameNotDefined, SimpleEval

from simstudy.validation import Array, InputError, unknown

Symbols = Mapping[str, Any]

_LONGEST = 500
_TYPED_AS = str.maketrans(
    {"λ": "lam", "β": "beta", "θ": "theta", "≥": ">=", "≤": "<=", "^": "**", "·": "*", "−": "-"},
)
_CONSTANTS = {"e": math.e, "pi": math.pi}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
}
_INDICATORS: dict[type, Any] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
}
_RELATIONS = {ast.Lt: "<", ast.Gt: "<", ast.LtE: "<=", ast.GtE: "<=", ast.Eq: "=="}
_OUTGROWS = 1.1  # One term outgrows another if their ratio rises by this factor between two far points.


def _of_one_number(function: Callable[..., Any]) -> Callable[[Any], Any]:
    """NumPy would take a second argument as the place for the result."""
    return lambda number: function(number)


def _snapped(number: Any) -> Any:
    """In floating point 0.29·100 is just under 29, but its floor must be 29."""
    whole = np.round(number)
    return np.where(np.isclose(number, whole, rtol=1e-14, atol=0), whole, number)


_FUNCTIONS: dict[str, Any] = {
    **{name: _of_one_number(getattr(np, name)) for name in ("log", "exp", "sqrt", "round", "abs")},
    "floor": lambda number: np.floor(_snapped(number)),
    "ceil": lambda number: np.ceil(_snapped(number)),
    "min": lambda *terms: functools.reduce(np.minimum, terms),
    "max": lambda *terms: functools.reduce(np.maximum, terms),
}


@dataclass(frozen=True)
class Formula:
    """Call it with a number or an array for each symbol."""

    tree: ast.expr

    def __call__(self, symbols: Symbols) -> Array:
        shape = np.broadcast_shapes(*map(np.shape, symbols.values()))
        return self._value(symbols, _OPERATORS, _FUNCTIONS) + np.zeros(shape)  # type: ignore[no-any-return]

    def at_member(self, point: Symbols, theta: Array) -> float:
        """Its value at one θ. `i` numbers the coordinates, and `sum`, `min` and `max` of one term run over them."""
        functions = _FUNCTIONS | {
            "sum": lambda term: np.sum(np.broadcast_to(term, theta.shape)),
            "min": lambda *terms: np.min(terms[0]) if len(terms) == 1 else _FUNCTIONS["min"](*terms),
            "max": lambda *terms: np.max(terms[0]) if len(terms) == 1 else _FUNCTIONS["max"](*terms),
        }
        indicators = {kind: _as_number(relation) for kind, relation in _INDICATORS.items()}
        vectors = {"theta": theta, "i": np.arange(1.0, len(theta) + 1)} if "i" in self.names else {"theta": theta}
        value = self._value({**vectors, **point}, _OPERATORS | indicators, functions)
        if np.ndim(value):
            raise InputError(f"in `{self}`, theta and i must stand inside sum(…), min(…) or max(…)")
        return float(value)

    def _value(self, symbols: Symbols, operators: dict[type, Any], functions: dict[str, Any]) -> Any:
        evaluator = SimpleEval(operators, functions, {**_CONSTANTS, **symbols})
        kinds = (ast.BinOp, ast.UnaryOp, ast.Call, ast.Name, ast.Compare)
        evaluator.nodes = {kind: evaluator.nodes[kind] for kind in kinds}
        evaluator.nodes[ast.Constant] = lambda node: float(node.value)
        with np.errstate(all="ignore"):
            value = evaluator.eval("", self.tree)
        evaluator.names = evaluator.functions = {}  # It refers to itself, so it would keep θ until the next collection.
        return value

    def __str__(self) -> str:
        return ast.unparse(self.tree).replace(" ** ", "**").replace(" * ", "*").replace(" / ", "/")

    @functools.cached_property
    def names(self) -> set[str]:
        """The symbols, constants and functions that it mentions."""
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    @property
    def depends_on_theta(self) -> bool:
        return not self.names.isdisjoint({"theta", "sum"})

    def times(self, factor: float) -> "Formula":
        return Formula(ast.BinOp(ast.Constant(factor), ast.Mult(), self.tree))

    def without_each_part(self) -> Iterator[tuple[str, "Formula"]]:
        """Each term or factor that has a symbol, with the formula that is left when it is dropped."""
        for part, rest in _drops(self.tree):
            if Formula(part).names - {*_CONSTANTS, *_FUNCTIONS}:
                yield str(Formula(part)), Formula(rest)

    def leading_part(self, far: Symbols) -> "Formula":
        """Without the terms that fade away. `far` gives each symbol at two far points of a path to infinity."""
        return Formula(_leading(self.tree, far))


def _as_number(relation: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: np.where(relation(left, right), 1.0, 0.0)


def _is_operation(node: ast.expr, kind: type) -> bool:
    return isinstance(node, ast.BinOp) and isinstance(node.op, kind)


def _drops(node: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Each part that can be dropped, with what is left. Denominators and the arguments of functions stay."""
    if not isinstance(node, ast.BinOp):
        return
    if isinstance(node.op, ast.Div):
        if not _is_operation(node.left, ast.Mult):
            yield node.left, ast.BinOp(ast.Constant(1), node.op, node.right)
        for part, rest in _drops(node.left):
            yield part, ast.BinOp(rest, node.op, node.right)
    elif isinstance(node.op, ast.Add | ast.Mult):
        if not _is_operation(node.left, type(node.op)):
            yield node.left, node.right
        for part, rest in _drops(node.left):
            yield part, ast.BinOp(rest, node.op, node.right)
        if not _is_operation(node.right, type(node.op)):
            yield node.right, node.left
        for part, rest in _drops(node.right):
            yield part, ast.BinOp(node.left, node.op, rest)


def _leading(node: ast.expr, far: Symbols) -> ast.expr:
    """Only sums that the formula rises with are cut down, so the result is never the larger."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            terms = _dominant([left, right], far)
            return terms[0] if len(terms) == 1 else ast.BinOp(terms[0], node.op, terms[1])
        case ast.BinOp(left, ast.Mult(), right):
            return ast.BinOp(_leading(left, far), node.op, _leading(right, far))
        case ast.BinOp(left, ast.Div(), right):
            return ast.BinOp(_leading(left, far), node.op, right)
        case ast.BinOp(base, ast.Pow(), exponent) if (Formula(exponent)(far) > 0).all():
            return ast.BinOp(_leading(base, far), node.op, exponent)
        case ast.Call(ast.Name("max"), terms):
            return ast.Call(node.func, _dominant(terms, far), [])
        case ast.Call(ast.Name("min" | "sqrt"), terms):
            return ast.Call(node.func, [_leading(term, far) for term in terms], [])
    return node


def _dominant(terms: list[ast.expr], far: Symbols) -> list[ast.expr]:
    """The leading part of each term that no other outgrows. If one overflows or vanishes, all are kept."""
    with np.errstate(all="ignore"):
        rises = np.array([np.divide(*Formula(term)(far)[::-1]) for term in terms])
    kept = _OUTGROWS * rises > rises.max() if (np.isfinite(rises) & (rises > 0)).all() else [True] * len(terms)
    return [_leading(term, far) for term, keep in zip(terms, kept) if keep]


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


def formula(text: str, names: Collection[str], *, of_theta: bool = False) -> Formula:
    """Read a formula in these symbols. With `of_theta` it may also depend on θ, as in sum(min(theta**2, lam))."""
    return _tried(_parsed(text), names, of_theta)


def hypotheses(texts: Collection[str], names: Collection[str]) -> list[Hypothesis]:
    """One for each comparison, so two for 1 <= sn <= p."""
    if not texts:
        return []
    # Joining them mends a YAML list that was cut at the comma of min(a, b).
    return [
        _hypothesis(left, sign, right, names)
        for chain in _comparisons(_parsed(", ".join(texts)))
        for left, sign, right in zip([chain.left, *chain.comparators], chain.ops, chain.comparators)
    ]


def _comparisons(tree: ast.expr) -> list[ast.Compare]:
    match tree:
        case ast.Tuple(parts) | ast.BoolOp(ast.And(), parts):
            return [chain for part in parts for chain in _comparisons(part)]
        case ast.Compare(_, signs) if all(type(sign) in _RELATIONS for sign in signs):
            return [tree]
    raise InputError(f"the hypothesis `{Formula(tree)}` must compare formulas with <, <=, ==, >= or >")


def _hypothesis(left: ast.expr, sign: ast.cmpop, right: ast.expr, names: Collection[str]) -> Hypothesis:
    whole = Formula(ast.Compare(left, [sign], [right]))
    if whole.depends_on_theta and "theta" not in names:
        raise InputError(f"the hypothesis `{whole}` depends on θ, as only the rate may. The class says which θ count")
    small, large = (right, left) if isinstance(sign, ast.Gt | ast.GtE) else (left, right)
    return Hypothesis(str(whole), _tried(small, names), _RELATIONS[type(sign)], _tried(large, names))


def _parsed(text: str) -> ast.expr:
    if len(text) > _LONGEST:
        raise InputError(f"a formula may have {_LONGEST} characters, and `{text[:30]}…` has {len(text):,}")
    try:
        return ast.parse(" ".join(text.translate(_TYPED_AS).split()), mode="eval").body
    except (SyntaxError, ValueError):
        raise InputError(f"cannot read `{text}`. Write as in s*lam*log(e*p/s) or R >= lam, where lam is λ") from None


def _tried(tree: ast.expr, names: Collection[str], of_theta: bool = False) -> Formula:
    """The formula, once it has been evaluated at some point without an error."""
    result, point = Formula(tree), dict.fromkeys(names, 2.0)
    try:
        if of_theta and result.depends_on_theta:
            result.at_member(point, np.ones(2))
        else:
            result(point)
    except InputError:
        raise
    except NameNotDefined as error:
        known = [*names, "theta", "i", *_CONSTANTS] if of_theta else [*names, *_CONSTANTS]
        raise InputError(f"in `{result}`: {unknown('symbol', error.name, known)}") from None
    except (InvalidExpression, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        functions = ", ".join([*_FUNCTIONS, "sum"] if of_theta else _FUNCTIONS)
        allowed = f"numbers, symbols, + - * / ** and the functions {functions}"
        raise InputError(f"cannot evaluate `{result}`: a formula may hold only {allowed}") from None
    return result
