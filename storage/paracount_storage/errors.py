"""Errors whose message is meant for the user."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath

# From the start of an absolute path or a URL to the last separator in the line, since folders' names can hold anything.
_FOLDERS = re.compile(r"(?<![\w./\\])(?:[A-Za-z][\w+]*:)?[/\\](?=\S).*[/\\]")


class InputError(Exception):
    """A file, folder or setting cannot be used. The message names the cause."""


class ResultWarning(UserWarning):
    """Something about a result that the report also puts among its warnings or problems."""


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Turn whatever a decoder raises on a damaged file, which can be almost anything, into an `InputError`.

    Its message reaches tables and reports that are shared, so it names no folder above the file.
    """
    if isinstance(name, PurePath) and name.is_absolute():
        name = name.name
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{name} cannot be read: {_cause(error.strerror or error)}") from error
    except Exception as error:
        raise InputError(f"{name} is damaged or of an unknown kind: {_cause(error)}") from error


def _cause(error: object) -> str:
    return _FOLDERS.sub("", str(error)) or type(error).__name__


@contextmanager
def writing(name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{name} cannot be written: {error.strerror or error}") from error
