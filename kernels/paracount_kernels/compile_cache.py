"""Keep compiled code on disk for later runs and other workers, and say so when it must be made."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import event
from numba.core.caching import FunctionCache, IndexDataCacheFile

# A new size of filter compiles one function, which takes too little time to mention.
_FUNCTIONS_WORTH_A_NOTICE = 3


class _SeparateEntries:
    """Numba numbers a function's variants as they come, so two processes can store different code under one number.

    Here each signature, processor and source has files of its own name.
    """

    def __init__(self, folder: str, name: str, source_stamp: object) -> None:
        self.folder, self.name, self.source_stamp = folder, name, source_stamp

    def _entry(self, key: object) -> Any:
        digest = hashlib.sha256(repr((key, self.source_stamp)).encode()).hexdigest()[:16]
        return IndexDataCacheFile(self.folder, f"{self.name}.{digest}", self.source_stamp)

    def load(self, key: object) -> Any:
        with suppress(Exception):  # A damaged file can raise almost anything. The code is then compiled again.
            return self._entry(key).load(key)

    def save(self, key: object, data: object) -> None:
        with suppress(OSError):  # A full disk need not stop the count.
            entry = self._entry(key)
            entry.flush()  # Saving reads the index, which may be what was damaged.
            entry.save(key, data)


def keep_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    """In the first that can be written: NUMBA_CACHE_DIR, the source's folder, or the user's cache folder."""
    try:
        cache = dispatcher._cache = FunctionCache(function)
    except RuntimeError:
        _NOTICE.when = "on every run, as it has nowhere to keep the code. Set NUMBA_CACHE_DIR to a writable folder"
        return
    # Numba watches only the function's own file, though imported numbers and the options are compiled in too.
    numbers = {name: value for name, value in function.__globals__.items() if isinstance(value, int | float)}
    stamp = cache._impl.locator.get_source_stamp(), sorted(numbers.items()), sorted(dispatcher.targetoptions.items())
    cache._cache_file = _SeparateEntries(cache.cache_path, cache._impl.filename_base, repr(stamp))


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
