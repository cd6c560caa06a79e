"""Keep compiled code on disk for later runs and other workers, and say so when it must be made."""

import hashlib
import logging
import sys
from contextlib import suppress
from enum import EnumType
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

# A new size of filter compiles one function, which takes too little time to mention.
_FUNCTIONS_WORTH_A_NOTICE = 3


def keep_on_disk(dispatcher: Any) -> None:
    """In the first that can be written: NUMBA_CACHE_DIR, the source's folder, or the user's cache folder."""
    # `cache=True` returns stale code after an imported constant changes, raises on a damaged file, and numbers a
    # function's variants as they come, so that two processes can store different code under one number. A cache
    # locator is not told the variant, so it cannot mend that. Without the private `_cache`, every run compiles.
    try:
        dispatcher._cache = _DiskCache(dispatcher, dispatcher._cache)
    except (AttributeError, OSError):
        _NOTICE.when = "on every run, as it cannot keep the code in this installation"


class _DiskCache:
    """One of Numba's caches for each variant of a function, named by a digest of what is compiled into it."""

    def __init__(self, dispatcher: Any, null_cache: Any) -> None:
        self.dispatcher, self.null_cache = dispatcher, null_cache
        # Read on import, since the file may be edited before the first call.
        function = dispatcher.py_func
        helpers = {getattr(value, "__module__", "") for value in function.__globals__.values() if callable(value)}
        files = {str(sys.modules[name].__file__) for name in helpers if str(name).startswith("paracount")}
        self.source = b"".join(Path(file).read_bytes() for file in sorted({function.__code__.co_filename, *files}))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.null_cache, name)

    def load_overload(self, signature: Any, context: Any, *arguments: Any, **options: Any) -> Any:
        with suppress(Exception):
            # Numba's own way first imports all that a compiler needs, which is a sixth of a short run.
            from numba.core.runtime import rtsys

            rtsys.initialize(context)
            return self._variant(signature)._load_overload(signature, context)
        with suppress(Exception):  # A damaged file can raise almost anything. The code is then compiled again.
            return self._variant(signature).load_overload(signature, context, *arguments, **options)

    def save_overload(self, signature: Any, *arguments: Any, **options: Any) -> None:
        with suppress(Exception):  # Neither a full disk nor a change in Numba need stop the count.
            cache = self._variant(signature)
            cache.flush()  # Saving reads the index, which may be what was damaged.
            cache.save_overload(signature, *arguments, **options)

    def _variant(self, signature: Any) -> Any:
        from numba.core.caching import FunctionCache  # Undocumented, so imported where a failure is caught.

        function, options = self.dispatcher.py_func, sorted(self.dispatcher.targetoptions.items())
        constants = [(name, text) for name, value in sorted(function.__globals__.items()) if (text := _constant(value))]
        processor = self.dispatcher.targetctx.codegen().magic_tuple()
        inputs = function.__code__.co_firstlineno, constants, options, signature, processor, numba.__version__
        digest = hashlib.sha256(self.source + repr(inputs).encode()).hexdigest()[:16]

        # Numba takes the folder from a function's file, the file names from its name, and the key from its closure.
        def variant() -> str:
            return digest

        variant.__code__ = variant.__code__.replace(co_filename=function.__code__.co_filename)
        variant.__qualname__ = f"{function.__qualname__}.{digest}"
        try:
            return FunctionCache(variant)
        except RuntimeError:
            _NOTICE.when = "on every run, as it has nowhere to keep the code. Set NUMBA_CACHE_DIR to a writable folder"
            raise


def _constant(value: object) -> str:
    """The text of a global that Numba would compile in, or nothing for any other."""
    if isinstance(value, tuple | EnumType):
        return repr([_constant(item) for item in value])
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return repr((value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest()))
    return repr(value) if isinstance(value, int | float | np.generic) else ""


class _Notice(event.Listener):  # type: ignore[misc]
    compiled = 0
    when = "the first time"

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("paracount"):
            self.compiled += 1
            if self.compiled == _FUNCTIONS_WORTH_A_NOTICE:
                logging.getLogger("paracount").warning(
                    "paracount is compiling for this processor, which takes up to half a minute %s.", self.when
                )

    def on_end(self, ended: Any) -> None:
        pass


_NOTICE = _Notice()
event.register("numba:compile", _NOTICE)
