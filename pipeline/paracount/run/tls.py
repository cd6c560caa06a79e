"""Keep one lost TLS connection from taking the others with it.

Under OpenSSL 3.6, Python leaves a failed write in the thread's queue of errors, and reports it again for every other
connection that the thread reads. Dask would then drop them all as soon as one worker ends.
"""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Security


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


class SeparateConnections(Security):  # type: ignore[misc]
    """Only the connections that Dask makes with this object change."""

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_our_sockets(super().get_listen_args(role))


def _with_our_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    if context := arguments["ssl_context"]:
        context.sslsocket_class = _Socket
    return arguments
