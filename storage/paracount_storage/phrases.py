"""Small pieces of English for messages."""

from collections.abc import Iterable


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few of a list."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
