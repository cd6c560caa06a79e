"""Errors whose message is meant for the user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A file, folder or setting cannot be used. The message names the cause."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file, which can be almost anything, into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}") from error
    except Exception as error:
        raise InputError(f"{name} is damaged or of an unknown kind: {error or type(error).__name__}") from error


@contextmanager
def writing(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name} cannot be written: {error.strerror or error}") from error


def some_of(names: Iterable[object], most: int = 5) -> str:
    listed = list(map(str, names))
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
