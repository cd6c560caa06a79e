"""The one way in which this project compiles with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils

from paracount_kernels.compile_cache import keep_on_disk

Function = TypeVar("Function", bound=Callable[..., Any])
# A loop whose length is a multiple of this has no slow remainder, whatever the width of the processor's vectors.
LANES = 64


def compiled[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, release the GIL and cache on disk.

    Prefer the built-in `min` and `max` to an array's, whose compiled code imports SciPy's linear algebra on each run.
    """
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    keep_on_disk(dispatcher)
    return cast(Function, dispatcher)


def in_place[Function: Callable[..., Any]](function: Function) -> Function:
    """As `compiled`, for code that makes no arrays. It is spared counting references to every row that it takes."""
    # The option is private, and changes only the speed. A Numba without it would refuse it at the first call.
    try:
        numba.njit(function).targetdescr.options._nrt  # noqa: B018
    except AttributeError:
        return compiled(function)
    return compiled(function, _nrt=False)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """A helper that is compiled into each caller, so that loops of a length that the caller fixes are unrolled."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        reading, into_second_cache, of_data = (context.get_constant(numba.int32, flag) for flag in (0, 2, 1))
        operands = [builder.bitcast(address, cgutils.voidptr_t), reading, into_second_cache, of_data]
        kind = ir.FunctionType(ir.VoidType(), [operand.type for operand in operands])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], kind), operands)

    return numba.void(array, index), generate


prefetch: Callable[[Any, Any], None] = numba.extending.intrinsic(_prefetch)
"""In compiled code, start loading `array[index]` from memory without waiting for it."""
