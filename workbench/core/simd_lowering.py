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
from workbench.core.simd import WIDTH

_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_VECTOR, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(1), WIDTH)


class LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = LanesType()
extending.register_model(LanesType)(partial(extending.models.PrimitiveModel, be_type=_VECTOR))
_FLOATS, _INT = types.Array(types.float64, 1, "C", readonly=True), types.int64


def _define(function: Any, result: Any, parameters: list[Any], emit: Callable[..., Any]) -> None:
    """`emit(builder, *values)` gets each argument in its parameter's type, arrays as pointers."""

    def fits(given: Any, wanted: Any) -> bool:
        if isinstance(wanted, types.Array):
            shape = (wanted.dtype, 1, "C")
            return (
                isinstance(given, types.Array) and (given.dtype, given.ndim, given.layout) == shape
            )
        is_number = isinstance(given, types.Number if wanted is _LANES else types.Integer)
        return is_number or given == wanted

    def convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
        if isinstance(wanted, types.Array):
            return context.make_array(given)(context, builder, value).data
        if wanted is _LANES and given != _LANES:
            return _broadcast(builder, context.cast(builder, value, given, types.float64))
        return context.cast(builder, value, given, wanted)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = map(partial(convert, context, builder), values, signature.args, parameters)
        return emit(builder, *arguments) or context.get_dummy_value()

    class Template(templates.AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, given: tuple[Any, ...], _: Any) -> Any:
            is_ours = given[0] == _LANES or function.__module__ == simd.__name__
            if is_ours and len(given) == len(parameters) and all(map(fits, given, parameters)):
                return result(*given)
            return None

    templates.infer_global(function)(Template)
    first = LanesType if function.__module__ != simd.__name__ else types.Any
    extending.lower_builtin(function, first, *[types.Any] * (len(parameters) - 1))(lower)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, WIDTH)(order))


def _broadcast(builder: Any, value: Any) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT32(0))
    return _shuffle(builder, vector, [0] * WIDTH)


def _call(name: str, result: Any, builder: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _place(builder: Any, array: Any, start: Any, stop: Any) -> tuple[Any, Any, Any]:
    """The address, alignment and lanes of a masked access."""
    count = _broadcast(builder, builder.sub(stop, start))
    wanted = builder.icmp_signed("<", ir.VectorType(_INT64, WIDTH)(list(range(WIDTH))), count)
    return builder.bitcast(builder.gep(array, [start]), _VECTOR.as_pointer()), _INT32(8), wanted


def _load(builder: Any, array: Any, start: Any, stop: Any, otherwise: Any) -> Any:
    place = _place(builder, array, start, stop)
    return _call("llvm.masked.load.v8f64.p0", _VECTOR, builder, *place, otherwise)


def _store(builder: Any, array: Any, start: Any, stop: Any, values: Any) -> None:
    place = _place(builder, array, start, stop)
    _call("llvm.masked.store.v8f64.p0", ir.VoidType(), builder, values, *place)


def _select(builder: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    bits = builder.bitcast(builder.trunc(mask, ir.IntType(WIDTH)), _BITS)
    return builder.select(bits, chosen, otherwise)


def _compare(relation: str, builder: Any, first: Any, second: Any) -> Any:
    bits = builder.fcmp_ordered(relation, first, second)
    return builder.zext(builder.bitcast(bits, ir.IntType(WIDTH)), _INT64)


def _extreme(relation: str, builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(relation, first, second), first, second)


def _reduce(combine: Callable[..., Any], builder: Any, values: Any) -> Any:
    for half in (4, 2, 1):
        values = combine(
            builder, values, _shuffle(builder, values, [i ^ half for i in range(WIDTH)])
        )
    return builder.extract_element(values, _INT32(0))


def _power_of_two(builder: Any, exponents: Any) -> Any:
    """Adding 2**52 leaves a whole number in the low bits, which a shift makes the exponent."""
    biased = builder.fadd(exponents, _VECTOR([2.0**52 + 1023] * WIDTH))
    integers = ir.VectorType(_INT64, WIDTH)
    shifted = builder.shl(builder.bitcast(biased, integers), integers([52] * WIDTH))
    return builder.bitcast(shifted, _VECTOR)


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
_define(simd.load, _LANES, [_FLOATS, _INT, _INT, _LANES], _load)
_define(simd.store, types.none, [_FLOATS, _INT, _INT, _LANES], _store)
_define(simd.select, _LANES, [_INT, *_PAIR], _select)
_define(simd.minimum, _LANES, _PAIR, partial(_extreme, "<"))
_define(simd.maximum, _LANES, _PAIR, partial(_extreme, ">"))
_define(simd.sqrt, _LANES, [_LANES], partial(_call, "llvm.sqrt.v8f64", _VECTOR))
_define(simd.power_of_two, _LANES, [_LANES], _power_of_two)
_define(simd.lane_sum, types.float64, [_LANES], partial(_reduce, _IR.fadd))
_define(simd.lane_min, types.float64, [_LANES], partial(_reduce, partial(_extreme, "<")))
_define(simd.lane_max, types.float64, [_LANES], partial(_reduce, partial(_extreme, ">")))
_define(simd.lane_count, _INT, [_INT], _IR.ctpop)
_define(simd.first_lane, _INT, [_INT], lambda builder, mask: builder.cttz(mask, cgutils.true_bit))
_define(simd.prefetch, types.none, [_FLOATS, _INT], _prefetch)
_define(simd.compare_and_swap, types.boolean, [types.int32[::1], _INT, *[types.int32] * 2], _swap)
