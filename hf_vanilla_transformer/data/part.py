"""Some rows of a file's examples, such as those held out for validation."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ..text.cleaning import clean
from ..text.lexicon import Pair
from .examples import Examples
from .selection import Text

ROWS_AT_ONCE = 4096


def texts_at(column: pa.ChunkedArray, rows: np.ndarray, cleaned: bool = False) -> Iterator[list[str]]:
    """The texts in the given ascending rows, some thousands at a time."""
    for start in range(0, len(rows), ROWS_AT_ONCE):
        some = rows[start : start + ROWS_AT_ONCE]
        # `take` joins a column's chunks first, so it gets only the slice that it needs.
        texts = column.slice(some[0], some[-1] - some[0] + 1).take(some - some[0]).to_pylist()
        yield [*map(clean, texts)] if cleaned else texts


@dataclass(frozen=True)
class Part:
    examples: Examples
    rows: np.ndarray

    def column(self, index: int) -> list[Any]:
        return [cell for some in texts_at(self.examples.table.column(index), self.rows) for cell in some]

    @classmethod
    def whole(cls, examples: Examples) -> "Part":
        return cls(examples, np.arange(len(examples.table)))

    def inputs(self) -> list[Text]:
        return [*zip(self.column(0), self.column(2), strict=True)] if self.examples.has_pairs else self.column(0)

    def pairs(self) -> list[Pair]:
        """Sources and targets, cleaned."""
        return [(clean(source), clean(target)) for source, target in zip(self.column(0), self.column(1), strict=True)]

    def label_sets(self) -> list[list[str]]:
        return self.column(1) if self.examples.multi_label else [[label] for label in self.column(1)]

    def class_sizes(self) -> Counter[str]:
        return Counter(label for labels in self.label_sets() for label in labels)

    def at_most(self, count: int) -> "Part":
        """Evenly spaced rows, because a file may be sorted."""
        places = np.linspace(0, len(self.rows), min(count, len(self.rows)), endpoint=False).astype(int)
        return Part(self.examples, self.rows[places])
