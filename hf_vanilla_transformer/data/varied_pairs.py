"""Applies `text.variation` to a whole corpus, once an epoch. Only the pairs that change are tokenised again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from random import Random

import numpy as np
import pyarrow as pa
from transformers import PreTrainedTokenizerBase

from ..text.lexicon import Pair
from ..text.variation import Variation
from .examples import store_pairs
from .part import texts_at
from .tokenizing import Encoded, TokenColumn, encode_pairs


@dataclass(frozen=True)
class VariedPairs:
    table: pa.Table
    rows: np.ndarray  # Those that were encoded.
    variation: Variation
    tokenizer: PreTrainedTokenizerBase
    target_tokenizer: PreTrainedTokenizerBase
    token_limit: int

    def __call__(self, data: Encoded, random: np.random.Generator) -> Encoded:
        draw, is_changed = Random(int(random.integers(2**63))), np.zeros(len(self.rows), bool)

        def changed_pairs() -> Iterator[Pair]:
            sources, targets = (chain.from_iterable(texts_at(side, self.rows, True)) for side in self.table.columns)
            for row, pair in enumerate(zip(sources, targets, strict=True)):
                if (varied := self.variation(pair, draw)) != pair:
                    is_changed[row] = True
                    yield varied

        table, _ = store_pairs(changed_pairs(), self.table.schema)
        if not len(table):
            return data
        new = encode_pairs(table, np.arange(len(table)), self.tokenizer, self.target_tokenizer, self.token_limit, False)
        assert isinstance(data.answers, TokenColumn)
        assert isinstance(new.answers, TokenColumn)
        rows = np.flatnonzero(is_changed)
        return replace(
            data, inputs=data.inputs.replacing(rows, new.inputs), answers=data.answers.replacing(rows, new.answers)
        )
