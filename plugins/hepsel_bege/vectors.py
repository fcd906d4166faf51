"""Two loops that the compiler does not vectorise well, written with LLVM's portable vectors.

They are for numba kernels alone, take contiguous arrays, and check no bounds.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 8
WIDTH = 64
_FUSED = ("contract",)


def _at(context: Any, builder: Any, kind: Any, array: Any, index: Any, lanes: int) -> Any:
    """A pointer to ``lanes`` numbers, from the flat ``index`` on."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    vector = ir.VectorType(context.get_data_type(kind.dtype), lanes)
    return builder.bitcast(first, vector.as_pointer())


def _order(lanes: Sequence[int]) -> Any:
    return ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))


@intrinsic
def accumulate(_: Any, values: Any, total: Any, blocks: Any) -> Any:
    """Set ``total[i + 1]`` to the sum of ``values`` up to ``i``, in so many blocks of ``LANES``.

    Both hold integers or both hold floats, and those of ``total`` are at least as wide.
    """
    floats = isinstance(values.dtype, types.Float)
    if not values.layout == total.layout == "C" or floats != isinstance(total.dtype, types.Float):
        return None

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        if floats:
            add, widen = builder.fadd, builder.fpext
        else:
            add, widen = (
                builder.add,
                builder.sext if values.dtype in types.signed_domain else builder.zext,
            )
        vector, index = ir.VectorType(context.get_data_type(total.dtype), LANES), arguments[2].type
        earlier = {
            lag: cgutils.alloca_once_value(builder, vector(None)) for lag in (1, 2, 4, LANES)
        }
        with cgutils.for_range(builder, arguments[2]) as loop:
            at = builder.mul(loop.index, index(LANES))
            source = _at(context, builder, values, arguments[0], at, LANES)
            target = _at(context, builder, total, arguments[1], builder.add(at, index(1)), LANES)
            sums = widen(builder.load(source, align=1), vector)
            # Moving sums of 2, 4 and 8 values, and then the total of 8 places before.
            for lag, kept in earlier.items():
                lanes = _order(range(LANES - lag, 2 * LANES - lag))
                longer = add(sums, builder.shuffle_vector(builder.load(kept), sums, lanes))
                builder.store(longer if lag == LANES else sums, kept)
                sums = longer
            builder.store(sums, target, align=1)

    return types.none(values, total, types.intp), build


@intrinsic
def project(_: Any, row: Any, matrix: Any, out: Any) -> Any:
    """``out[:] = row @ matrix`` for float32 and a side of ``WIDTH``, with the sums in registers."""
    if any(array.layout != "C" or array.dtype != types.float32 for array in (row, matrix, out)):
        return None

    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        index = context.get_value_type(types.intp)
        sums = cgutils.alloca_once_value(builder, ir.VectorType(ir.FloatType(), WIDTH)(None))
        with cgutils.for_range(builder, index(WIDTH)) as loop:
            start = builder.mul(loop.index, index(WIDTH))
            value = builder.load(_at(context, builder, row, arguments[0], loop.index, 1), align=1)
            line = builder.load(_at(context, builder, matrix, arguments[1], start, WIDTH), align=1)
            repeated = builder.shuffle_vector(value, value, _order([0] * WIDTH))
            terms = builder.fmul(repeated, line, flags=_FUSED)
            builder.store(builder.fadd(builder.load(sums), terms, flags=_FUSED), sums)
        target = _at(context, builder, out, arguments[2], index(0), WIDTH)
        builder.store(builder.load(sums), target, align=1)

    return types.none(row, matrix, out), build
