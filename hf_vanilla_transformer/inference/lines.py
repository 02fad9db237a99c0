"""Answering a stream of lines in groups, one answer for each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..data.inputs import Line
from ..data.reading.files import MAX_LINE_LENGTH
from ..data.streaming import as_they_arrive, in_even_groups
from ..errors import UserError

LINES_AT_ONCE = 2048  # The more there are to sort, the more alike are the lengths in a batch.


@dataclass(frozen=True)
class TooLong:
    """Stands in a stream of answers for a line that the model cannot take."""

    message: str


def numbered_groups(lines: Iterator[Line]) -> Iterator[tuple[int, list[Line]]]:
    """Lines to answer together, with the number of the first."""
    number = 1
    for arrived in as_they_arrive(lines, LINES_AT_ONCE):
        for group in in_even_groups(arrived, lambda line: len(line) if isinstance(line, str) else 0):
            yield number, group
            number += len(group)


def overlong_line(name: str) -> TooLong:
    return TooLong(f"{name} has more than {MAX_LINE_LENGTH:,} characters. Split it.")


def refuse_too_long(answers: Iterable[Any]) -> list[Any]:
    """For the functions that return a list, which has no place for a `TooLong`."""
    for answer in (answers := list(answers)):
        if isinstance(answer, TooLong):
            raise UserError(answer.message)
    return answers
