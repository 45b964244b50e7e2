"""Pointers, and vectors of a cache line's worth of numbers, for dense loops too short for LLVM to vectorise well.

LLVM maps such a vector to whatever registers there are. Complex entries lie in it as pairs of real ones.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from precondor.compiled.jit import intrinsic

LINE_BYTES = 64
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"Lanes({dtype})")
        self.dtype, self.count = dtype, 8 * LINE_BYTES // dtype.bitwidth


def _vector(dtype: Any, count: int) -> Any:
    parts = 2 if isinstance(dtype, types.Complex) else 1
    return ir.VectorType(ir.FloatType() if dtype.bitwidth == 32 * parts else ir.DoubleType(), parts * count)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _vector(kind.dtype, kind.count))


def _picked(builder: Any, vector: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(places)), places))


def _spread(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INDEX(0))
    return _picked(builder, single, [0] * count)


def _mask(builder: Any, kind: _Lanes, count: Any) -> Any:
    size = _vector(kind.dtype, kind.count).count
    places = ir.Constant(ir.VectorType(_INDEX, size), [k * kind.count // size for k in range(size)])
    return builder.icmp_signed("<", places, _spread(builder, builder.trunc(count, _INDEX), size))


def _call(builder: Any, name: str, vector: Any, result: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = name.format(f"v{vector.count}{vector.element.intrinsic_name}")
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def at(typing: Any, base: Any, offset: Any) -> Any:
    """A pointer, from an array or another pointer. It costs less than a slice to compile and to pass."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = context.make_array(base)(context, builder, values[0]).data if hasattr(base, "ndim") else values[0]
        return builder.gep(start, [values[1]])

    return types.CPointer(base.dtype)(base, types.int64), generate


@intrinsic
def as_entry(typing: Any, like: Any, number: Any) -> Any:
    """Keeps a double-precision constant from widening a loop over single-precision entries."""
    return like.dtype(like, like.dtype), lambda context, builder, _, values: values[1]


@intrinsic
def lane_count(typing: Any, like: Any) -> Any:
    return types.int64(like), lambda *_: ir.IntType(64)(_Lanes(like.dtype).count)


@intrinsic
def zero_lanes(typing: Any, like: Any) -> Any:
    kind = _Lanes(like.dtype)
    return kind(like), lambda *_: ir.Constant(_vector(kind.dtype, kind.count), None)


@intrinsic
def load(typing: Any, pointer: Any, offset: Any, like: Any) -> Any:
    """In the precision of `like`'s entries, which may be the higher one."""
    kind = _Lanes(like.dtype)

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        stored, wanted = _vector(pointer.dtype, kind.count), _vector(kind.dtype, kind.count)
        loaded = builder.load(builder.bitcast(builder.gep(values[0], [values[1]]), stored.as_pointer()), align=4)
        return loaded if stored == wanted else builder.fpext(loaded, wanted)

    return kind(pointer, types.int64, like), generate


@intrinsic
def store(typing: Any, pointer: Any, offset: Any, lanes: Any, count: Any) -> Any:
    """The first `count` entries at most."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> None:
        vector, size = values[2], values[3]
        address = builder.bitcast(builder.gep(values[0], [values[1]]), vector.type.as_pointer())
        with builder.if_else(builder.icmp_signed(">=", size, size.type(lanes.count)), likely=True) as (whole, part):
            with whole:
                builder.store(vector, address, align=4)
            with part:
                arguments = [vector, address, _INDEX(4), _mask(builder, lanes, size)]
                _call(builder, "llvm.masked.store.{}.p0", vector.type, ir.VoidType(), arguments)

    return types.void(pointer, types.int64, lanes, types.int64), generate


@intrinsic
def minus_product(typing: Any, total: Any, lanes: Any, factor: Any) -> Any:
    """total - lanes·factor, where the factor is a number, or lanes too."""
    factor = factor if isinstance(factor, _Lanes) else total.dtype

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        result, a, b = values
        size, is_number = a.type.count, not isinstance(factor, _Lanes)
        terms = [(a, _spread(builder, b, size) if is_number else b)] if size == total.count else []
        for part in range(0 if terms else 2):
            places = [k & ~1 | part for k in range(size)]
            spread = (
                _spread(builder, builder.extract_value(b, part), size) if is_number else _picked(builder, b, places)
            )
            terms.append((_times_i(builder, a) if part else a, spread))
        for left, right in terms:
            result = _call(builder, "llvm.fmuladd.{}", a.type, a.type, [builder.fneg(left), right, result])
        return result

    return total(total, lanes, factor), generate


def _times_i(builder: Any, vector: Any) -> Any:
    size = vector.type.count
    places = [k - 1 if k % 2 else size + k + 1 for k in range(size)]
    return builder.shuffle_vector(vector, builder.fneg(vector), ir.Constant(ir.VectorType(_INDEX, size), places))


@intrinsic
def plus(typing: Any, first: Any, second: Any) -> Any:
    return first(first, second), lambda context, builder, _, values: builder.fadd(*values)


@intrinsic
def lane_sum(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        vector, count = values[0], lanes.count
        while count > 1:
            half, count = vector.type.count // 2, count // 2
            vector = builder.fadd(*(_picked(builder, vector, [*range(k, k + half)]) for k in (0, half)))
        parts = [builder.extract_element(vector, _INDEX(k)) for k in range(vector.type.count)]
        return cgutils.make_anonymous_struct(builder, parts) if parts[1:] else parts[0]

    return lanes.dtype(lanes), generate
