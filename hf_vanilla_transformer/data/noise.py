"""Random changes to the token ids of the inputs, so that a small corpus is harder to learn by heart."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from ..text.added_tokens import added_tags
from .tokenizing import Encoded, TokenColumn


class Noise:
    """Splits tokens into the two that BPE merged, and drops tokens.

    The splitting stands in for BPE-dropout (Provilkov et al., 2020). That of `tokenizers` cannot be seeded.
    """

    def __init__(self, tokenizer: Any, subword_dropout: float, token_dropout: float, most_tokens: int) -> None:
        self.subword_dropout, self.token_dropout, self.most_tokens = subword_dropout, token_dropout, most_tokens
        self.halves = np.full((len(tokenizer), 2), -1)
        marks = {*tokenizer.all_special_ids} - {tokenizer.unk_token_id}  # Such as the one between two texts.
        self.is_tag = np.isin(
            np.arange(len(tokenizer)), [*marks, *tokenizer.convert_tokens_to_ids(added_tags(tokenizer))]
        )
        model = json.loads(tokenizer.backend_tokenizer.to_str())["model"] if tokenizer.is_fast else {}
        for left, right in reversed(model.get("merges", [])):  # The earliest merge of a token is the usual one.
            if (whole := model["vocab"].get(left + right)) is not None:
                self.halves[whole] = model["vocab"][left], model["vocab"][right]
        self.halves[self.is_tag] = -1

    def __call__(self, data: Encoded, random: np.random.Generator) -> Encoded:
        if not (self.subword_dropout or self.token_dropout):
            return data
        return replace(data, inputs=TokenColumn(self._change(*part, random) for part in data.inputs.parts()))

    def _change(
        self, ids: np.ndarray, lengths: np.ndarray, random: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Texts end to end, and their lengths. A text keeps its tags, and its last token, which is EOS."""
        rows = np.repeat(np.arange(len(lengths)), lengths)
        may_split = self.halves[ids, 0] >= 0
        while (splits := may_split & (random.random(len(ids)) < self.subword_dropout)).any():
            halves = self.halves[ids[splits]]
            ids, rows, is_half = (np.repeat(array, 1 + splits) for array in (ids, rows, splits))
            ids[is_half] = halves.flatten()
            may_split = is_half & (self.halves[ids, 0] >= 0)
        fits = np.arange(len(ids)) - np.searchsorted(rows, rows) < self.most_tokens - 1
        is_last = np.diff(rows, append=-1) != 0
        kept = is_last | (fits & (self.is_tag[ids] | (random.random(len(ids)) >= self.token_dropout)))
        return ids[kept], np.bincount(rows[kept], minlength=len(lengths))
