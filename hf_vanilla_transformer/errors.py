"""The one error type for mistakes that a user can mend."""

from collections.abc import Iterable
from numbers import Integral


class UserError(ValueError):
    """Its message names the cause and the remedy. The command line prints it without a traceback."""


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few, for a message."""
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def require_count(name: str, value: object, advice: str = "") -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise UserError(f"{name} must be a whole number of at least 1, not {value!r}. {advice}".strip())
