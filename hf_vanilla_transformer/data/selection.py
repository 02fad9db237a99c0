"""A table's rows → the two sides of each example, with a reason counted for every row left out."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, TypeAlias

from ..errors import UserError
from .cells import as_text, fold, is_blank
from .columns import Columns
from .files import MAX_LINE_LENGTH, too_long
from .tables import Table

FIELDS = {"translation": ("source", "target"), "classification": ("text", "label")}
LIST_SEARCH_ROWS = 1000
SHOWN_VALUES = 10
Pair: TypeAlias = tuple[str, Any]


@dataclass(frozen=True)
class Sides:
    """The columns that make a task's input and its answer."""

    inputs: tuple[str | int, ...]
    answer: str | int

    @classmethod
    def of(cls, task: str, columns: Columns) -> "Sides":
        if task not in FIELDS:
            raise UserError(f"Unknown task {task!r}. Choose translation or classification.")
        flags: dict[str, dict[str, object]] = {
            "translation": {
                "--source-column": columns.source_column,
                "--target-column": columns.target_column,
                "--languages": columns.languages,
            },
            "classification": {
                "--text-column": columns.text_columns or None,
                "--label-column": columns.label_column,
                "--label-separator": columns.label_separator,
                "--label-map": columns.label_map,
            },
        }
        own = flags.pop(task)
        if foreign := [flag for other in flags.values() for flag, value in other.items() if value is not None]:
            raise UserError(f"{foreign[0]} does not apply to {task}, which takes {', '.join(own)}.")
        first, second = FIELDS[task]
        source = first if columns.source_column is None else columns.source_column
        answer = next((c for c in (columns.target_column, columns.label_column) if c is not None), second)
        return cls(tuple(columns.text_columns) or (source,), answer)


def select(task: str, table: Table, columns: Columns, skipped: Counter[str]) -> Iterator[Pair]:
    """Each wanted row's input text, and its answer as the table holds it."""
    sides, (first, second) = Sides.of(task, columns), FIELDS[task]
    if table.header == ["1", "2"] and sides == Sides((first,), second):  # Two nameless columns can mean only this.
        sides = Sides((1,), 2)
    inputs = [table.index(column, f"--{first}-column") for column in sides.inputs]
    answer = table.index(sides.answer, f"--{second}-column")
    if answer in inputs:
        raise UserError(f"Column {table.header[answer]!r} is both the {first} and the {second}. Choose two columns.")
    conditions, width = table.conditions(columns), len(table.header)
    header_text = fold(join_texts(table.header, inputs)) if table.header_is_row else None
    unmatched: set[tuple[str, ...]] = set()  # A few, to show if no row matches.
    matched = False
    for row in table.rows:
        text = as_text(row[inputs[0]]) if len(inputs) == 1 else join_texts(row, inputs)
        if not text and is_blank(row):
            skipped["empty"] += 1
        elif len(row) > width and not is_blank(row[width:]):  # An unquoted delimiter has moved its cells along.
            skipped["with more cells than the table has columns"] += 1
        elif text.casefold() == header_text and list(map(fold, row[:width])) == list(map(fold, table.header)):
            skipped["repeating the header"] += 1
        elif conditions and any(as_text(row[index]) != value for index, value in conditions):
            skipped["not matching --where"] += 1
            if len(unmatched) < SHOWN_VALUES:
                unmatched.add(tuple(as_text(row[index])[:60] for index, _ in conditions))
        else:
            matched = True
            if text:
                yield text, row[answer]
            else:
                skipped[f"with no {first}"] += 1
    if unmatched and not matched:
        wanted = " ".join(f"--where {column}={value}" for column, value in columns.where.items())
        values = ", ".join(repr(" and ".join(cells)) for cells in sorted(unmatched))
        raise UserError(f"No row of {table.name} matches {wanted}. Choose a value that it has, such as {values}.")


def join_texts(row: Any, indexes: list[int]) -> str:
    return " ".join(filter(None, (as_text(row[index]) for index in indexes)))


def read_answers(
    task: str, pairs: Iterator[Pair], columns: Columns, skipped: Counter[str]
) -> tuple[Iterator[Pair], bool]:
    """The pairs with each answer as text, or as a list of labels, and whether it is the latter."""
    renames, separator = columns.read_label_map(), columns.label_separator
    top = list(islice(pairs, LIST_SEARCH_ROWS))
    multi_label = task == "classification" and (bool(separator) or any(isinstance(cell, list) for _, cell in top))

    def labels(cell: Any) -> list[str]:
        parts = cell if isinstance(cell, list) else as_text(cell).split(separator) if separator else [cell]
        return list(dict.fromkeys(filter(None, (renames.get(label, label) for label in map(as_text, parts)))))

    def answered() -> Iterator[Pair]:
        for text, cell in chain(top, pairs):
            answer = labels(cell) if multi_label else as_text(cell)
            if len(text) > MAX_LINE_LENGTH or len(answer) > MAX_LINE_LENGTH:
                raise too_long(f"The example that starts with {text[:40]!r}")
            if renames and isinstance(answer, str):
                answer = renames.get(answer, answer)
            if answer or (multi_label and (separator or isinstance(cell, list))):  # An empty list is an answer.
                yield text, answer
            else:
                skipped[f"with no {FIELDS[task][1]}"] += 1

    return answered(), multi_label
