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
        return self._entry(key).load(key)

    def save(self, key: object, data: object) -> None:
        with suppress(OSError):  # A full disk need not stop the count.
            self._entry(key).save(key, data)


def keep_on_disk(dispatcher: Any, function: Callable[..., Any]) -> None:
    """Beside the source, or else in the user's cache folder. If neither can be written, each run compiles."""
    with suppress(RuntimeError):
        cache = dispatcher._cache = FunctionCache(function)
        stamp = cache._impl.locator.get_source_stamp()
        cache._cache_file = _SeparateEntries(cache.cache_path, cache._impl.filename_base, stamp)


class _Notice(event.Listener):  # type: ignore[misc]
    compiled = 0

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("paracount"):
            self.compiled += 1
            if self.compiled == _FUNCTIONS_WORTH_A_NOTICE:
                logging.getLogger("paracount").warning(
                    "paracount is compiling for this processor, which takes up to half a minute the first time."
                )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
