"""Formulas over columns. They are parsed against a whitelist, and never run as Python."""

import ast
import functools
import itertools
import re
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from hepsel import Columns, HepselError, unknown

from .operations import FUNCTIONS, OPERATORS, index, widened

MAX_CHARACTERS = 10_000
MAX_DEPTH = 100

Term = Callable[[Columns], Any]

_CONSTANTS = {"pi": np.float64(np.pi), "true": np.True_, "false": np.False_}
# Each binds as tightly as its counterpart in C++, so a cut copied from ROOT keeps its meaning.
_FROM_ROOT = {"&&": " and ", "||": " or ", "!": "~"}
_REFUSED = {
    "^": "Write a power as `**`",
    "#": "Comments belong outside the quotes",
    "$": "Write `sum(x)`, `max(x)` or `len(x)`",
    "::": "Write functions in lower case and with no namespace, as in `abs(x)`",
}


class Expression:
    """A formula such as ``count(jet_pt > 30) >= 2 and met > 50``. Call it with a chunk."""

    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self.columns: tuple[str, ...] = ()
        """The columns that it reads."""
        if len(self.text) > MAX_CHARACTERS:
            raise self._error(f"is longer than {MAX_CHARACTERS:,} characters. Split it up")
        for symbol, remedy in _REFUSED.items():
            if symbol in self.text:
                raise self._error(f"has a `{symbol}`. {remedy}")
        self._python = re.sub(r"&&|\|\||!(?!=)", lambda found: _FROM_ROOT[found[0]], self.text)
        try:
            tree = ast.parse(self._python, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            cause = getattr(error, "msg", "") or "it is nested too deeply"
            raise self._error(f"cannot be read: {cause}. It is written as in Python") from None
        self._term = self._compile(tree, 0)
        if not self.columns:
            raise self._error("reads no column. Name at least one")

    def __call__(self, chunk: Columns) -> Any:
        """A NumPy array with a value an event, or an awkward array with a list an event."""
        with np.errstate(all="ignore"):
            return self._term(chunk)

    def numbers(self, chunk: Columns) -> np.ndarray:
        """The same, where it must be one value an event."""
        values = self(chunk)
        if values.ndim != 1:
            raise self._error("gives a list an event. Reduce it with any, count, sum, max or [0]")
        return values

    def block(self, chunk: Columns) -> np.ndarray:
        """The same as float32 of shape (events, values), where all lists have one length."""
        # A plain column is spared the detour through 64 bits and awkward arrays.
        values = chunk[self.text] if self.columns == (self.text,) else None
        if not (isinstance(values, np.ndarray) and values.dtype.kind in "biuf"):
            values = self(chunk)
        try:
            with np.errstate(over="ignore"):
                block = np.asarray(values).astype(np.float32, copy=False)
        except ValueError:
            raise self._error("gives lists of unequal length. Use [0], sum or max") from None
        return block.reshape(len(block), np.prod(block.shape[1:], dtype=int))

    def _error(self, problem: str) -> HepselError:
        shown = self.text if len(self.text) <= 100 else f"{self.text[:97]}..."
        return HepselError(f"The expression `{shown}` {problem.rstrip('.')}.")

    def _compile(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self._error(f"is nested more than {MAX_DEPTH} deep. Split it up with `define`")

        def applied(operation: Callable[..., Any], *arguments: ast.expr) -> Term:
            terms = [self._compile(argument, depth + 1) for argument in arguments]
            return self._guarded(node, lambda chunk: operation(*[term(chunk) for term in terms]))

        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) <= 1e308:
                constant = np.array(number if abs(number) < 2**63 else float(number))[()]
                return lambda chunk: constant
            case ast.Name(id=name) if name in _CONSTANTS:
                return lambda chunk: _CONSTANTS[name]
            case ast.Name() | ast.Attribute() if name := _dotted(node):
                return self._column(node, name)
            case ast.Call(ast.Name("branch"), [ast.Constant(str() as name)], []):
                return self._column(node, name)
            case ast.Call(ast.Name(name), arguments, []):
                return applied(self._function(name, len(arguments)), *arguments)
            case ast.UnaryOp(operator, operand) if type(operator) in OPERATORS:
                return applied(OPERATORS[type(operator)], operand)
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                return applied(OPERATORS[type(operator)], left, right)
            case ast.BoolOp(operator, operands):
                return applied(lambda *v: functools.reduce(OPERATORS[type(operator)], v), *operands)
            case ast.Compare(left, operators, rest) if set(map(type, operators)) <= set(OPERATORS):
                return applied(functools.partial(_chain, operators), left, *rest)
            case ast.Subscript(value, ast.Slice(lower, upper, None)):
                span = slice(self._position(lower), self._position(upper))
                return applied(lambda lists: index(lists, span), value)
            case ast.Subscript(value, which) if not isinstance(which, ast.Slice | ast.Tuple):
                return applied(index, value, which)
        raise self._error(f"may not contain `{self._source(node)}`. See docs/expressions.md")

    def _source(self, node: ast.expr) -> str:
        return (ast.get_source_segment(self._python, node) or "")[:60]

    def _column(self, node: ast.expr, name: str) -> Term:
        self.columns += (name,) if name not in self.columns else ()
        return self._guarded(node, lambda chunk: widened(chunk[name]))

    def _function(self, name: str, count: int) -> Callable[..., Any]:
        if name not in FUNCTIONS:
            raise self._error(f"cannot be read. {unknown('function', name, FUNCTIONS)}")
        function, counts = FUNCTIONS[name]
        if count not in counts:
            expected = " or ".join(map(str, counts))
            raise self._error(f"gives `{name}` {count} arguments, and it takes {expected}")
        return function

    def _position(self, node: ast.expr | None) -> int | None:
        match node:
            case None:
                return None
            case ast.Constant(int() as position) if position < 2**31:
                return position
            case ast.UnaryOp(ast.USub(), ast.Constant(int() as position)) if position < 2**31:
                return -position
        raise self._error("has a slice whose ends are not whole numbers")

    def _guarded(self, node: ast.expr, term: Term) -> Term:
        def guarded(chunk: Columns) -> Any:
            try:
                return term(chunk)
            except (TypeError, ValueError, IndexError) as error:
                cause = str(error).strip().partition("\n")[0]
                cause = "its lists differ in length" if "broadcast" in cause else cause
                raise self._error(f"fails at `{self._source(node)}`: {cause}") from error

        return guarded


def _dotted(node: ast.expr) -> str:
    """A branch's name, such as ``Muon.pt``; empty for an attribute of anything else."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([node.id, *reversed(parts)]) if isinstance(node, ast.Name) else ""


def _chain(operators: list[ast.cmpop], *values: Any) -> Any:
    pairs = zip(operators, itertools.pairwise(values), strict=True)
    return functools.reduce(np.logical_and, [OPERATORS[type(op)](*pair) for op, pair in pairs])


parsed = functools.lru_cache(maxsize=4096)(Expression)
"""An ``Expression``, made once for each text."""


def columns_of(*texts: str | None) -> tuple[str, ...]:
    """The columns that any of the expressions reads."""
    return tuple(dict.fromkeys(name for text in texts if text for name in parsed(text).columns))


Formula = Annotated[str, AfterValidator(lambda text: parsed(text).text)]
"""An option that holds an expression. A faulty one is refused before any event is read."""
