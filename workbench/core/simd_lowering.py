"""Lowers the SIMD operations that `simd` declares to LLVM. Importing this module loads numba.

They are written in LLVM's portable vector form, which each processor splits to its own width.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typing import templates

from workbench.core import simd
from workbench.core.simd import WIDE, WIDTH

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_CACHE_LINE = 64


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(f"Lanes{width}")
        self.width = width


@extending.register_model(LanesType)
class _LanesModel(extending.models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.DoubleType(), kind.width))


_LANES, _WIDE = LanesType(WIDTH), LanesType(WIDE)
_FLOATS, _INT = types.Array(types.float64, 1, "C", readonly=True), types.int64


def _define(function: Any, result: Any, parameters: list[Any], emit: Callable[..., Any]) -> None:
    """`emit(builder, *values)` gets each argument in its parameter's type, arrays as pointers.

    `_LANES` stands for a vector of either width.
    """

    def in_width_of(given: tuple[Any, ...], *kinds: Any) -> list[Any]:
        return [_WIDE if kind is _LANES and _WIDE in given else kind for kind in kinds]

    def fits(given: Any, wanted: Any) -> bool:
        if isinstance(wanted, types.Array):
            shape = (wanted.dtype, 1, "C")
            return (
                isinstance(given, types.Array) and (given.dtype, given.ndim, given.layout) == shape
            )
        number = types.Number if isinstance(wanted, LanesType) else types.Integer
        return isinstance(given, number) or given == wanted

    def convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
        if isinstance(wanted, types.Array):
            return context.make_array(given)(context, builder, value).data
        if isinstance(wanted, LanesType) and given != wanted:
            number = context.cast(builder, value, given, types.float64)
            return _broadcast(builder, number, wanted.width)
        return context.cast(builder, value, given, wanted)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted = in_width_of(signature.args, *parameters)
        arguments = map(partial(convert, context, builder), values, signature.args, wanted)
        return emit(builder, *arguments) or context.get_dummy_value()

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            is_ours = isinstance(given[0], LanesType) or function.__module__ == simd.__name__
            if not is_ours or len(given) != len(parameters):
                return None
            returned, *wanted = in_width_of(given, result, *parameters)
            return returned(*given) if all(map(fits, given, wanted)) else None

    templates.infer_global(function)(Template)
    first = LanesType if function.__module__ != simd.__name__ else types.Any
    extending.lower_builtin(function, first, *[types.Any] * (len(parameters) - 1))(lower)


@extending.type_callable(simd.local_zeros)  # type: ignore[untyped-decorator]
def _type_of_local_zeros(_: Any) -> Any:
    return lambda axes: types.float64[:, ::1]


@extending.lower_builtin(simd.local_zeros, types.BaseTuple)  # type: ignore[untyped-decorator]
def _local_zeros(context: Any, builder: Any, signature: Any, _: Any) -> Any:
    """It lies on the stack, where the compiler sees that no other array overlaps it."""
    count = len(signature.args[0])
    room = cgutils.alloca_once(builder, ir.ArrayType(context.get_value_type(_LANES), count))
    room.align = _CACHE_LINE
    builder.store(room.allocated_type(None), room)
    array = context.make_array(signature.return_type)(context, builder)
    context.populate_array(
        array,
        data=builder.bitcast(room, array.data.type),
        shape=[_INT64(count), _INT64(WIDTH)],
        strides=[_INT64(8 * WIDTH), _INT64(8)],
        itemsize=_INT64(8),
        meminfo=None,
    )
    return array._getvalue()


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _broadcast(builder: Any, value: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT32(0))
    return _shuffle(builder, vector, [0] * width)


def _call(name: str, result: Any, builder: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _math(name: str, builder: Any, *vectors: Any) -> Any:
    kind = vectors[0].type
    return _call(f"llvm.{name}.v{kind.count}f64", kind, builder, *vectors)


def _place(builder: Any, array: Any, start: Any, stop: Any, kind: Any) -> tuple[Any, Any, Any]:
    """The address, alignment and lanes of a masked access."""
    count = _broadcast(builder, builder.sub(stop, start), kind.count)
    wanted = builder.icmp_signed("<", count.type(list(range(kind.count))), count)
    return builder.bitcast(builder.gep(array, [start]), kind.as_pointer()), _INT32(8), wanted


def _load(builder: Any, array: Any, start: Any, stop: Any, otherwise: Any) -> Any:
    kind = otherwise.type
    place = _place(builder, array, start, stop, kind)
    return _call(f"llvm.masked.load.v{kind.count}f64.p0", kind, builder, *place, otherwise)


def _store(builder: Any, array: Any, start: Any, stop: Any, values: Any) -> None:
    place = _place(builder, array, start, stop, values.type)
    _call(f"llvm.masked.store.v{values.type.count}f64.p0", ir.VoidType(), builder, values, *place)


def _select(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    width = chosen.type.count
    bits = builder.trunc(mask, ir.IntType(width))
    return builder.select(
        builder.bitcast(bits, ir.VectorType(ir.IntType(1), width)), chosen, otherwise
    )


def _compare(relation: str, builder: Any, first: Any, second: Any) -> Any:
    bits = builder.fcmp_ordered(relation, first, second)
    return builder.zext(builder.bitcast(bits, ir.IntType(first.type.count)), _INT64)


def _extreme(relation: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(relation, first, second), first, second)


def _reduce(combine: Callable[..., Any], builder: Any, values: Any) -> Any:
    while half := values.type.count // 2:
        lower, upper = (_shuffle(builder, values, [*range(i, i + half)]) for i in (0, half))
        values = combine(builder, lower, upper)
    return builder.extract_element(values, _INT32(0))


def _power_of_two(builder: Any, exponents: Any) -> Any:
    """Adding 2**52 leaves a whole number in the low bits, which a shift makes the exponent."""
    kind = exponents.type
    biased = builder.fadd(exponents, kind([2.0**52 + 1023] * kind.count))
    integers = ir.VectorType(_INT64, kind.count)
    shifted = builder.shl(builder.bitcast(biased, integers), integers([52] * kind.count))
    return builder.bitcast(shifted, kind)


def _prefetch(builder: Any, array: Any, index: Any) -> None:
    for_reading, into_all_levels, as_data = _INT32(0), _INT32(3), _INT32(1)
    place = builder.gep(array, [index]), for_reading, into_all_levels, as_data
    _call("llvm.prefetch.p0", ir.VoidType(), builder, *place)


def _swap(builder: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    outcome = builder.cmpxchg(builder.gep(array, [index]), expected, value, "seq_cst")
    return builder.extract_value(outcome, 1)


_IR, _PAIR = ir.IRBuilder, [_LANES, _LANES]
_define(operator.add, _LANES, _PAIR, _IR.fadd)
_define(operator.iadd, _LANES, _PAIR, _IR.fadd)
_define(operator.sub, _LANES, _PAIR, _IR.fsub)
_define(operator.mul, _LANES, _PAIR, _IR.fmul)
_define(operator.truediv, _LANES, _PAIR, _IR.fdiv)
_define(operator.lt, _INT, _PAIR, partial(_compare, "<"))
_define(operator.le, _INT, _PAIR, partial(_compare, "<="))
_define(operator.eq, _INT, _PAIR, partial(_compare, "=="))
_define(operator.getitem, types.float64, [_LANES, _INT], _IR.extract_element)
_define(simd.broadcast, _LANES, [_LANES], lambda _, values: values)
_define(simd.broadcast_wide, _WIDE, [_WIDE], lambda _, values: values)
_define(simd.load, _LANES, [_FLOATS, _INT, _INT, _LANES], _load)
_define(simd.store, types.none, [_FLOATS, _INT, _INT, _LANES], _store)
_define(simd.select, _LANES, [_INT, *_PAIR], _select)
_define(simd.minimum, _LANES, _PAIR, partial(_extreme, "<"))
_define(simd.maximum, _LANES, _PAIR, partial(_extreme, ">"))
_define(simd.multiply_add, _LANES, [_LANES] * 3, partial(_math, "fmuladd"))
_define(simd.sqrt, _LANES, [_LANES], partial(_math, "sqrt"))
_define(simd.power_of_two, _LANES, [_LANES], _power_of_two)
_define(simd.lane_sum, types.float64, [_LANES], partial(_reduce, _IR.fadd))
_define(simd.lane_min, types.float64, [_LANES], partial(_reduce, partial(_extreme, "<")))
_define(simd.lane_max, types.float64, [_LANES], partial(_reduce, partial(_extreme, ">")))
_define(simd.lane_count, _INT, [_INT], _IR.ctpop)
_define(simd.first_lane, _INT, [_INT], lambda builder, mask: builder.cttz(mask, cgutils.true_bit))
_define(simd.prefetch, types.none, [_FLOATS, _INT], _prefetch)
_define(simd.compare_and_swap, types.boolean, [types.int32[::1], _INT, *[types.int32] * 2], _swap)
