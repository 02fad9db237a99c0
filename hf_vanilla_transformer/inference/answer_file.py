"""`out`: the user's own rows and columns, with the answers beside them."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..data.inputs import Line
from ..data.reading.arrow_tables import kind_in_memory
from ..data.reading.cells import Row, is_blank
from ..data.selection import PAIR, PAIRS, Fields, texts_in
from ..data.writing.staging import new_file, require_new_file
from ..data.writing.tables import WRITERS, Several, require_room, unused_name
from ..errors import UserError
from ..tasks.answers import Prediction

logger = logging.getLogger(__name__)

DIGITS = 4  # Of a probability.


class AnswerFile:
    """Whatever can go wrong with it does so when it is made, before the model's work."""

    def __init__(
        self, out: str | os.PathLike, overwrite: bool, fields: Fields, rows: Iterator[tuple[Row, Line]], source: Any
    ) -> None:
        """rows: as `read_rows` gives them. source: the file or files that they come from."""
        self.out, self.overwrite, self.ending = out, overwrite, Path(out).suffix.lower()
        endings = [*WRITERS, *([".txt"] if fields is PAIRS else [])]
        if self.ending not in endings:
            raise UserError(f"The ending of `out` gives its format. Choose from {', '.join(endings)}.")
        path = Path(out).expanduser()
        for each in source if isinstance(source, list | tuple) else [source]:
            if isinstance(each, str | os.PathLike) and path.resolve() == Path(each).expanduser().resolve():
                raise UserError(
                    f"{out} is the input, whose formatting and other sheets would be lost. Choose another `out`."
                )
        require_new_file(out, overwrite)

        (header, _), *body = rows
        self.lines = [line for _, line in body]
        # A row may have more cells than the header. They are the user's too.
        width = max([len(header), *(len(cells) for cells, _ in body if not is_blank(cells[len(header) :]))])
        self.header, *self.rows = ([*cells, *[""] * width][:width] for cells in [header, *(row for row, _ in body)])
        self.names = ["translation"] if fields is PAIRS else ["prediction", "probability"]
        require_room(self.ending, self.header + self.names, self.rows)

    def write(self, answers: Iterable[Any]) -> list[Any]:
        """Takes one answer for each of `lines`, and returns them."""
        answers = list(answers)
        added = [_cells(answer) or [None] * len(self.names) for answer in answers]
        names = [unused_name(name, self.header) for name in self.names]
        with new_file(self.out, self.overwrite) as path:
            if self.ending == ".txt":
                path.write_text("".join(" ".join((text or "").splitlines()) + "\n" for (text,) in added), "utf-8")
            else:
                require_room(self.ending, names, added)
                rows = [row + cells for row, cells in zip(self.rows, added, strict=True)]
                WRITERS[self.ending](path, self.header + names, rows)
        where = "" if self.ending == ".txt" else f", with the answers in {' and '.join(names)}"
        logger.info("Wrote %s rows to %s%s.", f"{len(answers):,}", self.out, where)
        return answers


def _cells(answer: Any) -> list[Any] | None:
    if not isinstance(answer, Prediction):
        return [answer] if isinstance(answer, str) else None
    if isinstance(answer.label, str):
        return [answer.label, round(answer.scores[answer.label], DIGITS)]
    return [Several(answer.label), Several(round(answer.scores[label], DIGITS) for label in answer.label)]


def is_table(texts: object, out: object) -> bool:
    """Whether what stands in the place of a list of texts is a table. A lone string is one only with an `out`."""
    return bool(kind_in_memory(texts)) or isinstance(texts, os.PathLike) or (isinstance(texts, str) and out is not None)


def rows_of(texts: Sequence[Any], fields: Fields) -> Iterator[tuple[Row, Line]]:
    """Texts in memory, as `read_rows` would give them."""
    are_pairs = any(isinstance(text, tuple) for text in texts)
    yield [fields.input, *([PAIR] if are_pairs else [])], ""
    yield from ((texts_in(text), text) for text in texts)
