"""A table's rows → the two sides of each example."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ..errors import UserError
from .columns import Columns
from .reading.cells import Row, as_text, fold, is_blank
from .reading.tables import Table

SHOWN_VALUES = 10
Example: TypeAlias = tuple[str, Any]


@dataclass(frozen=True)
class Fields:
    """What a task calls the two sides of an example. The names are also those of its default columns."""

    task: str
    input: str
    answer: str
    keywords: tuple[str, ...]  # Its own settings in `Columns`. The first two choose the input and the answer.
    answer_is_label: bool  # Then it may be a list of them.

    def columns_in(self, columns: Columns) -> list[str | int]:
        """The columns that make the input, and last the answer's."""
        foreign = [name for other in FIELDS.values() if other is not self for name in other.keywords]
        if given := [name for name in foreign if getattr(columns, name) not in (None, ())]:
            own = ", ".join(f"`{name}`" for name in self.keywords)
            raise UserError(f"`{given[0]}` does not apply to {self.task}, which takes {own}.")
        source, answer = (getattr(columns, name) for name in self.keywords[:2])
        inputs = [self.input] if source in (None, ()) else source if isinstance(source, tuple) else [source]
        return [*inputs, self.answer if answer is None else answer]


PAIRS = Fields("translation", "source", "target", ("source_column", "target_column", "languages"), False)
LABELLED = Fields(
    "classification", "text", "label", ("text_columns", "label_column", "label_separator", "label_map"), True
)
FIELDS = {fields.task: fields for fields in (PAIRS, LABELLED)}


class Selected(NamedTuple):
    cells: Row
    text: str
    answer: Any  # As the table holds it.
    is_header: bool  # It repeats the header, as where files were joined.
    is_shifted: bool  # It has more cells than the table has columns, as when a delimiter was not quoted.
    mismatch: tuple[str, ...]  # Its values in the columns of `Columns.where`, unless they are the ones asked for.

    @property
    def is_unfit(self) -> bool:
        return self.is_header or self.is_shifted or bool(self.mismatch)


def select_rows(table: Table, fields: Fields, columns: Columns, *, with_answer: bool = True) -> Iterator[Selected]:
    """Every row, with the cells that `columns` names. The caller decides what becomes of an unfit one."""
    names, defaults = fields.columns_in(columns), [fields.input, fields.answer]
    if with_answer and table.header == ["1", "2"] and names == defaults:  # Two nameless columns can mean only this.
        names = [1, 2]
    elif not with_answer and table.header == ["1"] and names[:-1] == defaults[:-1]:
        names = [1, fields.answer]
    inputs = [table.index(name, fields.keywords[0]) for name in names[:-1]]
    answer = table.index(names[-1], fields.keywords[1]) if with_answer else None
    if answer in inputs:
        name = table.header[answer]
        raise UserError(f"Column {name!r} is both the {fields.input} and the {fields.answer}. Choose two columns.")
    filtered = [table.index(name, "where") for name in columns.where]
    expected, width = tuple(map(as_text, columns.where.values())), len(table.header)
    header = [*map(fold, table.header)] if table.header_is_row else []
    for row in table.rows:
        values = tuple(as_text(row[index]) for index in filtered) if filtered else ()
        yield Selected(
            row,
            as_text(row[inputs[0]]) if len(inputs) == 1 else join_texts(row, inputs),
            None if answer is None else row[answer],
            bool(header) and fold(row[0]) == header[0] and [*map(fold, row[:width])] == header,
            len(row) > width and not is_blank(row),
            () if values == expected else values,
        )


def usable_examples(table: Table, fields: Fields, columns: Columns, skipped: Counter[str]) -> Iterator[Example]:
    """The rows to learn from or to score, with a reason counted for every one that is left out."""
    unmatched: set[tuple[str, ...]] = set()  # A few, to show if no row matches.
    matched = False
    for cells, text, answer, is_header, is_shifted, mismatch in select_rows(table, fields, columns):
        if not text and is_blank(cells):
            skipped["empty"] += 1
        elif is_shifted:
            skipped["with more cells than the table has columns"] += 1
        elif is_header:
            skipped["repeating the header"] += 1
        elif mismatch:
            skipped["not matching --where"] += 1  # A released key of `Examples.skipped`.
            if len(unmatched) < SHOWN_VALUES:
                unmatched.add(tuple(value[:60] for value in mismatch))
        else:
            matched = True
            if text:
                yield text, answer
            else:
                skipped[f"with no {fields.input}"] += 1
    if unmatched and not matched:
        values = ", ".join(repr(" and ".join(cells)) for cells in sorted(unmatched))
        raise UserError(
            f"No row of {table.name} matches `where={dict(columns.where)!r}`. "
            f"Choose a value that it has, such as {values}."
        )


def join_texts(row: Any, indexes: list[int]) -> str:
    return " ".join(filter(None, (as_text(row[index]) for index in indexes)))
