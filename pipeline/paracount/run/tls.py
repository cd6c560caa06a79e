"""Keep one lost TLS connection from taking the others with it.

Under OpenSSL 3.6, Python leaves a failed write in the thread's queue of errors, and reports it again for every other
connection that the thread reads. Dask would then drop them all as soon as one worker ends.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def _forgetting_errors() -> Iterator[None]:
    try:
        yield
    except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
        raise
    except OSError:
        with suppress(ssl.SSLError):  # Python empties the queue as it refuses this.
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none such")
        raise


class _Socket(ssl.SSLSocket):
    def send(self, *arguments: Any, **options: Any) -> int:
        with _forgetting_errors():
            return super().send(*arguments, **options)

    def read(self, *arguments: Any, **options: Any) -> Any:
        with _forgetting_errors():  # It may have to write an alert.
            return super().read(*arguments, **options)

    def do_handshake(self, block: bool = False) -> None:
        with _forgetting_errors():
            super().do_handshake(block)


@contextmanager
def separate_connections() -> Iterator[None]:
    """For those that are opened meanwhile."""
    usual, ssl.SSLContext.sslsocket_class = ssl.SSLContext.sslsocket_class, _Socket
    try:
        yield
    finally:
        ssl.SSLContext.sslsocket_class = usual
