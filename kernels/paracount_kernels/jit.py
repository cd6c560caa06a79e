"""The one way in which this project compiles with Numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile on first use, release the GIL and cache on disk.

    Numba's cache misses edits to a helper in another file, so keep compiled helpers beside their callers.
    """
    return cast(Function, numba.njit(nogil=True, cache=True, error_model="numpy")(function))
