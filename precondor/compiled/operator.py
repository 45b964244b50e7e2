"""Linear operators that kernels call through a pointer.

A Krylov method is compiled once, whatever it is preconditioned with, and operators nest freely. An
operator is a kernel `f(state, x, y)` that writes its result to y, bound to a named tuple of arrays and
numbers. Its *handle* is an int64 array: the address of an entry point, then the bytes of that tuple.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from precondor.compiled.jit import Array, intrinsic, kernel, plain_array

_WORDS_PER_FIELD = 9  # enough for numba's record of a two-dimensional array
_POINTER = ir.IntType(8).as_pointer()
_WORD = ir.IntType(64)
_ENTRY = ir.FunctionType(ir.VoidType(), [_POINTER, _POINTER, _WORD, _POINTER, _WORD])


def _vector_at(context: Any, builder: Any, vector_type: Any, address: Any, length: Any) -> Any:
    vector = context.make_array(vector_type)(context, builder)
    size = _WORD(context.get_abi_sizeof(context.get_data_type(vector_type.dtype)))
    data = builder.bitcast(address, vector.data.type)
    context.populate_array(vector, data=data, shape=[length], strides=[size], itemsize=size, meminfo=None)
    return vector._getvalue()


@intrinsic
def bind(typing: Any, handle: Any, function: Any, state: Any, vector: Any) -> Any:
    """Fills `handle`, so that `apply` calls `function(state, x, y)` on vectors typed like `vector`."""
    signature = typing.resolve_function_type(function, (state, vector, vector), {})

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        if context.get_abi_sizeof(context.get_value_type(state)) > 8 * _WORDS_PER_FIELD * _count_fields(state):
            raise TypeError(f"This version of numba lays {state} out in more room than a handle has.")
        state_pointer = context.get_value_type(state).as_pointer()
        entry = ir.Function(builder.module, _ENTRY, builder.module.get_unique_name("operator_entry"))
        entry.linkage = "internal"
        inner = ir.IRBuilder(entry.append_basic_block())
        stored, x, x_length, y, y_length = entry.args
        compiled = function.dispatcher.overloads[signature.args]
        context.add_linking_libs([compiled.library])
        values = [
            inner.load(inner.bitcast(stored, state_pointer), align=8),
            _vector_at(context, inner, vector, x, x_length),
            _vector_at(context, inner, vector, y, y_length),
        ]
        context.call_internal_no_propagate(inner, compiled.fndesc, signature, values)
        inner.ret_void()

        words = context.make_array(handle)(context, builder, arguments[0]).data
        builder.store(builder.ptrtoint(entry, _WORD), words)
        builder.store(arguments[2], builder.bitcast(cgutils.gep(builder, words, 1), state_pointer), align=8)

    return types.void(handle, function, state, vector), generate


@intrinsic
def apply(typing: Any, handle: Any, x: Any, y: Any) -> Any:
    """y = operator · x, for contiguous vectors that do not overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        words, *vectors = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        values = [builder.bitcast(cgutils.gep(builder, words.data, 1), _POINTER)]
        for vector in vectors:
            values += [builder.bitcast(vector.data, _POINTER), vector.nitems]
        builder.call(builder.inttoptr(builder.load(words.data), _ENTRY.as_pointer()), values)

    return types.void(handle, x, y), generate


@kernel
def apply_into(handle: Array, x: Array, y: Array) -> None:
    apply(handle, x, y)


def _count_fields(state: Any) -> int:
    """Of a tuple, or of numba's type for one."""
    nested = (tuple, types.BaseTuple) if isinstance(state, types.Type) else tuple
    return sum([_count_fields(part) if isinstance(part, nested) else 1 for part in state])


class Operator:
    """Owns a handle and all that it points to. Its scratch space serves one call at a time.

    `binder(handle, state, vector)` is a kernel that calls `bind`. A field of `state` may be another
    Operator, which the kernel sees as its handle. `work` is the cost of one application, in entries read.
    """

    def __init__(self, binder: Callable[..., None], state: Any, dtype: Any, work: float) -> None:
        self.dtype = np.dtype(dtype)
        self.work = work
        self.state = state
        self.keeps: object = None  # whatever else must live as long as the handle
        self.handle = np.empty(1 + _WORDS_PER_FIELD * _count_fields(state), np.int64)
        fields = state._make([part.handle if isinstance(part, Operator) else part for part in state])
        binder(self.handle, fields, np.empty(0, dtype))

    def __call__(self, x: Array, length: int | None = None) -> Array:
        y = np.empty(len(x) if length is None else length, self.dtype)
        apply_into(self.handle, plain_array(x, self.dtype), y)
        return y


class _Chain(NamedTuple):
    second: Any
    first: Any
    between: Array


@kernel
def _apply_chain(chain: _Chain, x: Array, y: Array) -> None:
    apply(chain.first, x, chain.between)
    apply(chain.second, chain.between, y)


@kernel
def _bind_chain(handle: Array, chain: _Chain, vector: Array) -> None:
    bind(handle, _apply_chain, chain, vector)


def chain(second: Operator, first: Operator, n: int) -> Operator:
    """The product second · first, where `first` gives n numbers."""
    state = _Chain(second, first, np.empty(n, first.dtype))
    return Operator(_bind_chain, state, first.dtype, first.work + second.work)
