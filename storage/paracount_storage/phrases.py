"""Small pieces of English for messages."""

from collections.abc import Iterable, Mapping

NOT_A_PICTURE = "not a picture"


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few of a list."""
    distinct = list(dict.fromkeys(names))
    return ", ".join(distinct[:most]) + (f" and {len(distinct) - most:,} more" if len(distinct) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def left_out_phrases(left_out: Iterable[Mapping[str, str]]) -> dict[str, str]:
    """By reason, from entries with a `file` and its `reason`."""
    files: dict[str, list[str]] = {}
    for entry in left_out:
        files.setdefault(entry["reason"], []).append(entry["file"])
    return {reason: f"{some(names, 4)} ({reason})" for reason, names in files.items()}
