"""Hints to the compiler and the processor. None changes a result beyond rounding."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from precondor.compiled.jit import intrinsic


@intrinsic
def opaque(typing: Any, counter: Any) -> Any:
    """The same integer. A loop that counts with it is not unrolled again, which on short rows costs a quarter."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        kind = arguments[0].type
        return builder.asm(ir.FunctionType(kind, [kind]), "", "=r,0", arguments, False)

    return counter(counter), generate


@intrinsic
def prefetch(typing: Any, array: Any, place: Any) -> Any:
    """Starts to load array[place], which may lie beyond the end. A pointer serves too."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        number, pointer = ir.IntType(32), ir.IntType(8).as_pointer()
        start = arguments[0]
        if isinstance(array, types.Array):
            start = context.make_array(array)(context, builder, start).data
        address = builder.gep(start, [arguments[1]])
        kind = ir.FunctionType(ir.VoidType(), [pointer, number, number, number])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.bitcast(address, pointer), number(0), number(3), number(1)])

    return types.void(array, place), generate


@intrinsic
def wide_vectors(typing: Any) -> Any:
    """Lets the calling kernel use 512-bit vectors where there are any; on Intel processors LLVM stops at 256."""

    def generate(context: Any, builder: Any, *_: Any) -> None:
        # llvmlite's own `add` knows no attribute that has a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')

    return types.void(), generate
