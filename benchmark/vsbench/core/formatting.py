"""Formatting counts, lists and exceptions for messages."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def format_list(items: Iterable[object], max_items: int = 8, separator: str = ", ") -> str:
    """Join the first `max_items` of `items`, followed by the number of omitted items."""
    names = [str(item) for item in items]
    suffix = f" and {len(names) - max_items} more" if len(names) > max_items else ""
    return separator.join(names[:max_items]) + suffix


def get_first_line(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type name if it has no message."""
    return (str(error).strip() or type(error).__name__).splitlines()[0]
