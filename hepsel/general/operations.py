"""What the operators and functions of an expression do.

A value is a number, a NumPy array with a number an event, or an awkward array with a list an
event. NaN stands for a missing number, and no comparison with it holds.
"""

import ast
import functools
from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np

Operation = Callable[..., Any]


def _kind(value: Any) -> str:
    """NumPy's letter for the type of the innermost values."""
    if not isinstance(value, ak.Array):
        return np.asarray(value).dtype.kind
    inner = value.type
    while hasattr(inner, "content"):
        if inner.content.parameter("__array__"):
            return "U"
        inner = inner.content
    return np.dtype(getattr(inner, "primitive", float)).kind


def _cast(value: Any, dtype: type) -> Any:
    if isinstance(value, ak.Array):
        return ak.values_astype(value, dtype, including_unknown=True)
    return np.asarray(value, dtype)


def _tidy(value: Any) -> Any:
    return ak.to_numpy(value) if isinstance(value, ak.Array) and value.ndim == 1 else value


def widened(column: Any) -> Any:
    """A column in 64 bits, since narrow and unsigned integers would wrap round in arithmetic."""
    kind = _kind(column)
    if kind not in "biuf" or (isinstance(column, ak.Array) and column.fields):
        raise TypeError("it does not hold numbers")
    if column.ndim > 1:
        # Lists of variable length broadcast event by event; regular ones from the right.
        column = ak.from_regular(column, axis=None)
    return _tidy(_cast(column, {"b": np.bool_, "f": np.float64}.get(kind, np.int64)))


def _real(value: Any) -> Any:
    return _cast(value, np.float64)


def _number(value: Any) -> Any:
    return _cast(value, np.int64) if _kind(value) == "b" else value


def truth(value: Any) -> Any:
    """False for zero and for a missing number."""
    return value if _kind(value) == "b" else _differ(value, 0)


def _condition(value: Any) -> Any:
    # `x > 1 & ok` means `x > (1 & ok)`, which would pass other events without a word.
    if _kind(value) != "b":
        raise TypeError(
            "it takes conditions, not numbers. Put each comparison in brackets, "
            "write `and`, `or` and `not`, or test a flag with `bit(flags, n)`"
        )
    return value


def _differ(left: Any, right: Any) -> Any:
    return (left < right) | (left > right)


def _on(convert: Operation, operation: Operation) -> Operation:
    return lambda *values: operation(*map(convert, values))


def _remainder(left: Any, right: Any) -> Any:
    if _kind(left) == _kind(right) == "i" and np.any(right == 0):
        raise ValueError("it takes the remainder of a division by zero")
    return np.remainder(left, right)


def _lists(value: Any) -> Any:
    if not isinstance(value, ak.Array):
        raise TypeError("it needs a list an event, and has a single number")
    return value


def _reduction(reducer: Operation, convert: Operation) -> Operation:
    return lambda value: _tidy(reducer(convert(_lists(value)), axis=-1))


def _or_missing(reducer: Operation) -> Operation:
    """An empty list has no such value."""

    def reduce(value: Any) -> Any:
        found = reducer(_real(_lists(value)), axis=-1, mask_identity=True)
        return _tidy(ak.fill_none(_real(found), np.nan))

    return reduce


def _extreme(reducer: Operation, pairwise: Operation) -> Operation:
    def extreme(*values: Any) -> Any:
        if len(values) == 1:
            return _or_missing(reducer)(*values)
        return functools.reduce(pairwise, map(_number, values))

    return extreme


def _length(value: Any) -> Any:
    return _tidy(ak.num(_lists(value), axis=-1))


_sum = _reduction(ak.sum, _number)


def _mean(value: Any) -> Any:
    return _sum(_real(value)) / _length(value)


def _where(condition: Any, then: Any, otherwise: Any) -> Any:
    values = truth(condition), then, otherwise
    if any(isinstance(value, ak.Array) for value in values):
        return ak.where(*ak.broadcast_arrays(*values))
    return np.where(*values)


def _bit(flags: Any, position: Any) -> Any:
    if _kind(flags) != "i" or _kind(position) != "i":
        raise TypeError("it needs whole numbers")
    return (flags >> position) & 1 == 1


def _delta_phi(first: Any, second: Any) -> Any:
    return (first - second + np.pi) % (2 * np.pi) - np.pi


def index(value: Any, which: Any) -> Any:
    """The items that a slice or a condition chooses, or the one at a position, if there is one."""
    value = _lists(value)
    if isinstance(which, slice):
        return value[:, which]
    if _kind(which) == "b":
        value, mask = ak.broadcast_arrays(value, which)
        return value[mask]
    if isinstance(which, ak.Array) or np.any(which % 1 > 0):
        raise TypeError("an index must be a condition, a slice or one whole number an event")
    position = np.where(which < 0, which + ak.to_numpy(ak.num(value, axis=1)), which)
    found = ak.firsts(_real(value)[ak.local_index(value, axis=1) == position], axis=1)
    return _tidy(ak.fill_none(found, np.nan if value.ndim == 2 else [], axis=0))


OPERATORS: dict[type[ast.AST], Operation] = {
    ast.Add: _on(_number, np.add),
    ast.Sub: _on(_number, np.subtract),
    ast.Mult: _on(_real, np.multiply),
    ast.Div: _on(_real, np.divide),
    ast.Pow: _on(_real, np.power),
    ast.Mod: _on(_number, _remainder),
    ast.UAdd: _number,
    ast.USub: _on(_number, np.negative),
    ast.Not: _on(truth, np.logical_not),
    ast.And: _on(truth, np.logical_and),
    ast.Or: _on(truth, np.logical_or),
    ast.Invert: _on(_condition, np.logical_not),
    ast.BitAnd: _on(_condition, np.logical_and),
    ast.BitOr: _on(_condition, np.logical_or),
    ast.Eq: np.equal,
    ast.NotEq: _differ,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}

_UNARY = "sqrt exp log log10 sin cos tan sinh cosh tanh floor ceil sign isnan isfinite"

FUNCTIONS: dict[str, tuple[Operation, tuple[int, ...]]] = {
    **{name: (_on(_real, getattr(np, name)), (1,)) for name in _UNARY.split()},
    **{f"a{n}": (_on(_real, getattr(np, f"arc{n}")), (1,)) for n in ("sin", "cos", "tan")},
    "abs": (_on(_number, np.abs), (1,)),
    "atan2": (_on(_real, np.arctan2), (2,)),
    "hypot": (_on(_real, np.hypot), (2,)),
    "delta_phi": (_on(_real, _delta_phi), (2,)),
    "bit": (_bit, (2,)),
    "where": (_where, (3,)),
    "sum": (_sum, (1,)),
    "mean": (_mean, (1,)),
    "min": (_extreme(ak.min, np.minimum), (1, 2)),
    "max": (_extreme(ak.max, np.maximum), (1, 2)),
    "argmin": (_or_missing(ak.argmin), (1,)),
    "argmax": (_or_missing(ak.argmax), (1,)),
    "len": (_length, (1,)),
    "count": (lambda value: _sum(value) if _kind(value) == "b" else _length(value), (1,)),
    "any": (_reduction(ak.any, truth), (1,)),
    "all": (_reduction(ak.all, truth), (1,)),
}
"""Each function with the numbers of arguments that it takes."""
