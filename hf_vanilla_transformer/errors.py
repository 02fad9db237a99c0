"""The one error type for mistakes that a user can mend."""

from collections.abc import Iterable


class UserError(ValueError):
    """Its message names the cause and the remedy. The command line prints it without a traceback."""


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few, for a message."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
