"""A run's examples: read, checked, split and turned into ids."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ..data.encoding import Encoded, encode_labelled, encode_pairs, label_tensor, texts_at
from ..data.examples import Examples
from ..data.splitting import label_sets, split_rows
from ..errors import UserError
from ..loading import LoadedModel
from ..text.cleaning import clean
from ..text.lexicon import Lexicon, Pair
from ..text.style import SourceStyle
from .evaluation import require_known_labels

MOST_TOKENIZER_ROWS = 500_000  # More would take longer and hardly change the vocabulary.
STYLE_ROWS, LEXICON_ROWS = 2000, 20_000


@dataclass(frozen=True)
class Part:
    """Some rows of a file."""

    examples: Examples
    rows: np.ndarray

    def column(self, index: int) -> list[Any]:
        return [cell for some in texts_at(self.examples.table.column(index), self.rows) for cell in some]

    def pairs(self) -> list[Pair]:
        """Sources and targets, cleaned."""
        return [(clean(source), clean(target)) for source, target in zip(self.column(0), self.column(1), strict=True)]

    def label_sets(self) -> list[list[str]]:
        return self.column(1) if self.examples.multi_label else [[label] for label in self.column(1)]

    def at_most(self, count: int) -> "Part":
        """Evenly spaced rows, because a file may be sorted."""
        places = np.linspace(0, len(self.rows), min(count, len(self.rows)), endpoint=False).astype(int)
        return Part(self.examples, self.rows[places])

    def encode(self, loaded: LoadedModel, max_length: int, cleaned: bool = True) -> Encoded:
        table = self.examples.table
        if loaded.task == "classification":
            labels = label_tensor(label_sets(self.examples), loaded.model.config.label2id, self.examples.multi_label)
            return encode_labelled(table, self.rows, loaded.tokenizer, labels, max_length, cleaned)
        encoded = encode_pairs(table, self.rows, loaded.tokenizer, loaded.target_tokenizer, max_length, cleaned)
        if not len(encoded.rows):
            raise UserError(
                f"Every pair taken from {self.examples.name} is longer than {max_length} tokens. "
                "Raise --max-length, or split the texts into sentences."
            )
        return encoded


class Corpus:
    def __init__(
        self, task: str, train: Examples, valid: Examples | None, seed: int, languages: Sequence[str] | None = None
    ) -> None:
        self.languages = languages
        self.task, self.files = task, {"training": train} | ({"validation": valid} if valid else {})
        self.labels = _class_names(train) if task == "classification" else []
        if valid is None:
            self.training, self.validation = (Part(train, rows) for rows in split_rows(train, seed))
            return
        self.training, self.validation = (Part(file, np.arange(len(file.table))) for file in (train, valid))
        if self.labels:
            if valid.multi_label != train.multi_label:
                raise UserError(f"Only one of {train.name} and {valid.name} has lists of labels. Give both one form.")
            require_known_labels(label_sets(valid), set(self.labels), valid.name)

    def identity(self) -> dict[str, dict[str, Any]]:
        return {
            role: {"name": file.name, "rows": len(file.table), "digest": file.digest}
            for role, file in self.files.items()
        }

    @property
    def text_bytes(self) -> int:
        table = self.training.examples.table
        return sum(column.nbytes for column in table.columns[: self._text_columns])

    @cached_property
    def source_style(self) -> SourceStyle:
        sources = [source for source, _ in self.training.at_most(STYLE_ROWS).pairs()]
        return SourceStyle.of(sources, self.languages[0] if self.languages else None)

    @cached_property
    def lexicon(self) -> Lexicon:
        return Lexicon.of(self.training.at_most(LEXICON_ROWS).pairs())

    def longest_source(self, encoded: Encoded) -> int:
        """In characters, of those that are short enough to train on."""
        lengths = pc.utf8_length(self.training.examples.table.column(0)).to_numpy()
        return int(lengths[self.training.rows[encoded.rows]].max())

    def tokenizer_texts(self) -> Iterator[str]:
        part = self.training.at_most(MOST_TOKENIZER_ROWS)
        for column in part.examples.table.columns[: self._text_columns]:
            for texts in texts_at(column, part.rows):
                yield from texts

    def summary(self, encoded: Encoded, max_length: int) -> list[str]:
        """What became of every row."""
        too_long = f"{'skipped' if self.task == 'translation' else 'shortened'} {encoded.too_long:,}"
        origin = "" if "validation" in self.files else ", split off from the training data"
        return [
            *(file.summary() for file in self.files.values()),
            f"Training rows: {len(encoded.rows):,}; {too_long} longer than {max_length} tokens.",
            f"Validation rows: {len(self.validation.rows):,}{origin}.",
        ]

    @property
    def _text_columns(self) -> int:
        return 2 if self.task == "translation" else 1


def _class_names(examples: Examples) -> list[str]:
    """In natural order, so that a label "10" comes after "9"."""
    names = {label for labels in label_sets(examples) for label in labels}
    if len(names) < 2:
        found = f"only one class, {names.pop()!r}" if names else "no labels"
        raise UserError(f"{examples.name} has {found}. A classifier needs two: check --label-column and --where.")
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name))
