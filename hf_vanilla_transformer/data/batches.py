"""Examples → token ids in memory-mapped files → batches of similar length, sized in tokens (§5.1)."""

import math
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..batching import length_batches
from ..paper.loss import IGNORED
from ..text.by_word import WordEncoder
from ..text.words import for_targets
from .selection import PAIR, Text
from .splits import ROWS_AT_ONCE, texts_at

POOL_STEPS = 256  # Sorting so few at a time costs about 1% in padding.


class TokenColumn:
    """Sequences of ids, end to end. `parts` gives them some at a time, with their lengths."""

    def __init__(self, parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        all_lengths = []
        with tempfile.TemporaryFile() as file:
            for ids, lengths in parts:
                file.write(ids.astype(np.int32).tobytes())
                all_lengths.append(lengths.astype(np.int32))
            file.flush()
            self.ids = np.asarray(np.memmap(file, np.int32, mode="r"))
        self.lengths = np.concatenate(all_lengths)
        self.starts = self.lengths.cumsum(dtype=np.int64) - self.lengths

    def parts(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for row in range(0, len(self.lengths), ROWS_AT_ONCE):
            start, lengths = self.starts[row], self.lengths[row : row + ROWS_AT_ONCE]
            yield self.ids[start : start + lengths.sum()], lengths

    def take(self, rows: np.ndarray) -> "TokenColumn":
        lengths = self.lengths[rows]
        shifts = self.starts[rows] - (lengths.cumsum() - lengths)
        return TokenColumn([(self.ids[shifts.repeat(lengths) + np.arange(lengths.sum())], lengths)])

    def replacing(self, rows: np.ndarray, others: "TokenColumn") -> "TokenColumn":
        """A copy in which the given ascending rows hold the sequences of `others`."""
        is_new, lengths = np.zeros(len(self.lengths), bool), self.lengths.copy()
        is_new[rows], lengths[rows] = True, others.lengths

        def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            taken = 0
            for row, (old_ids, old_lengths) in zip(range(0, len(lengths), ROWS_AT_ONCE), self.parts(), strict=True):
                block = slice(row, row + ROWS_AT_ONCE)
                new_places = is_new[block].repeat(lengths[block])
                ids, count = np.empty(len(new_places), np.int32), new_places.sum()
                ids[new_places] = others.ids[taken : taken + count]
                ids[~new_places] = old_ids[~is_new[block].repeat(old_lengths)]
                taken += count
                yield ids, lengths[block]

        return TokenColumn(parts())

    def padded(self, rows: np.ndarray, filler: int) -> tuple[Tensor, Tensor]:
        """Ids and the attention mask, both (rows, longest)."""
        positions = np.arange(self.lengths[rows].max())
        is_token = positions < self.lengths[rows, None]
        ids = self.ids.take(self.starts[rows, None] + positions, mode="clip")
        return torch.from_numpy(np.where(is_token, ids, filler)).long(), torch.from_numpy(is_token).long()


@dataclass(frozen=True)
class Encoded:
    """Inputs with their targets or labels. `rows` are those fit for training."""

    inputs: TokenColumn
    answers: TokenColumn | Tensor
    rows: np.ndarray
    pad_id: int
    too_long: int  # How many were left out or cut.
    origins: np.ndarray  # For each input, its row in the table.

    def take(self, rows: np.ndarray) -> "Encoded":
        answers = self.answers.take(rows) if isinstance(self.answers, TokenColumn) else self.answers[rows]
        return Encoded(self.inputs.take(rows), answers, np.arange(len(rows)), self.pad_id, 0, self.origins[rows])

    @property
    def lengths(self) -> np.ndarray:
        """For each of `rows`, the length of its longer side."""
        other = self.answers.lengths if isinstance(self.answers, TokenColumn) else 0
        return np.maximum(self.inputs.lengths, other)[self.rows]

    def padded_size(self, rows: np.ndarray) -> int:
        """The tokens on the longer side of a batch of these rows."""
        sides = [side for side in (self.inputs, self.answers) if isinstance(side, TokenColumn)]
        return len(rows) * max(int(side.lengths[rows].max()) for side in sides)

    def batch(self, rows: np.ndarray) -> dict[str, Tensor]:
        """The model's arguments. Without rows it gives one that counts for nothing, so that a process can keep step."""
        if not len(rows):
            filler = self.batch(self.rows[:1])
            return filler | {"labels": torch.full_like(filler["labels"], IGNORED)}
        ids, mask = self.inputs.padded(rows, self.pad_id)
        labels = self.answers.padded(rows, IGNORED)[0] if isinstance(self.answers, TokenColumn) else self.answers[rows]
        return {"input_ids": ids, "attention_mask": mask, "labels": labels}


def encode_pairs(
    table: pa.Table, rows: np.ndarray, tokenizer: Any, target_tokenizer: Any, max_length: int, cleaned: bool = True
) -> Encoded:
    """Pairs with a side over `max_length` are left out: once cut, the sides would not say the same."""
    target_tokenizer = for_targets(target_tokenizer)
    sources, long_source = _encode(texts_at(table["source"], rows, cleaned), tokenizer, "text", max_length)
    targets, long_target = _encode(
        texts_at(table["target"], rows, cleaned), target_tokenizer, "text_target", max_length
    )
    fitting = np.flatnonzero(~long_source & ~long_target)
    return Encoded(sources, targets, fitting, tokenizer.pad_token_id or 0, len(rows) - len(fitting), rows)


def encode_labelled(
    table: pa.Table, rows: np.ndarray, tokenizer: Any, labels: Tensor, max_length: int, cleaned: bool = True
) -> Encoded:
    inputs: Iterable[list[Any]] = texts_at(table["text"], rows, cleaned)
    if PAIR in table.column_names:
        seconds = texts_at(table[PAIR], rows, cleaned)
        inputs = ([*zip(*both, strict=True)] for both in zip(inputs, seconds, strict=True))
    texts, is_cut = _encode(inputs, tokenizer, "text", max_length)
    return Encoded(texts, labels[rows], np.arange(len(rows)), tokenizer.pad_token_id or 0, int(is_cut.sum()), rows)


def label_tensor(label_sets: Sequence[Sequence[str]], names: Sequence[str], multi_label: bool) -> Tensor:
    """Class numbers (rows,), or for multi-label data ones and zeros (rows, labels). Other labels are ignored."""
    label2id = {name: index for index, name in enumerate(names)}
    if not multi_label:
        return torch.tensor([label2id.get(label, IGNORED) for (label,) in label_sets])
    flags = np.zeros((len(label_sets), len(label2id)), np.float32)
    for row, labels in enumerate(label_sets):
        flags[row, [label2id[label] for label in labels if label in label2id]] = 1
    return torch.from_numpy(flags)


def fitted_ids(
    tokenizer: Any, texts: Sequence[Text], limit: int, side: str = "text"
) -> tuple[list[list[int]], np.ndarray]:
    """The ids, and which texts were cut to the `limit`. Those keep their special tokens, and some of each half."""
    rows = tokenizer(**{side: texts}, return_attention_mask=False, verbose=False)["input_ids"]
    is_cut = np.fromiter(map(len, rows), np.int32) > limit
    for row in np.flatnonzero(is_cut).tolist():
        rows[row] = tokenizer(**{side: [texts[row]]}, truncation=True, max_length=limit)["input_ids"][0]
    return rows, is_cut


def _encode(column: Iterable[list[Any]], tokenizer: Any, side: str, max_length: int) -> tuple[TokenColumn, np.ndarray]:
    is_cut, encode = [], WordEncoder(tokenizer, side)

    def parts() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for texts in column:
            rows = encode(texts)
            is_cut.append(np.fromiter(map(len, rows), np.int32) > max_length)
            for row in np.flatnonzero(is_cut[-1]).tolist():
                rows[row] = array("i", fitted_ids(tokenizer, [texts[row]], max_length, side)[0][0])
            yield np.frombuffer(b"".join(rows), np.int32), np.fromiter(map(len, rows), np.int32)

    return TokenColumn(parts()), np.concatenate(is_cut)


Change = Callable[[Encoded, np.random.Generator], Encoded]  # Gives the same rows in another form, such as with noise.
Step = tuple[Encoded, np.ndarray]  # The data, and the rows to take from it.


class TokenBatches:
    """The rows of every training step. They depend on the seed and the step alone, so a run can resume anywhere.

    A batch holds at most `batch_tokens` a side, padding included, or else a single row. The changes are drawn
    afresh in each epoch, and then that holds only nearly.

    pooled: whether an epoch is changed and sorted a pool of rows at a time, so that no step waits for all of it.
    """

    def __init__(self, data: Encoded, batch_tokens: int, seed: int, *changes: Change, pooled: bool = False) -> None:
        self.data, self.seed, self.changes = data, seed, changes
        self.pool_count = (
            min(len(data.rows), math.ceil(data.lengths.sum() / batch_tokens / POOL_STEPS)) if pooled else 1
        )
        self.dealt: dict[int, np.ndarray] = {}  # One epoch's rows, longest first, by its number.
        self.current: dict[int, list[Step]] = {}  # One pool's steps, by its number in the run.
        self.first_pool = self._changed(0, 0)
        # Every pool cuts its sorted rows at the same places, and so has as many steps.
        self.bounds = [0, *accumulate(map(len, length_batches(self.first_pool.lengths, batch_tokens)))]

    def __len__(self) -> int:
        """Steps in one epoch."""
        return self.pool_count * (len(self.bounds) - 1)

    def epoch(self, number: int) -> list[Step]:
        return [self.at(number * len(self) + step) for step in range(len(self))]

    def at(self, step: int) -> Step:
        """Steps count from 0."""
        number, place = divmod(step, len(self.bounds) - 1)
        if number not in self.current:
            self.current = {number: self._steps(*divmod(number, self.pool_count))}
        return self.current[number][place]

    def _steps(self, epoch: int, pool: int) -> list[Step]:
        data = self._changed(epoch, pool) if epoch or pool else self.first_pool
        random = np.random.default_rng([self.seed, epoch, 3 * pool])
        rows = _by_length(data, random)
        # A pool may be one row short of the first. It then has its shortest twice.
        rows = np.append(rows[: self.bounds[-1] - len(rows)], rows)
        return [(data, rows[self.bounds[at] : self.bounds[at + 1]]) for at in random.permutation(len(self.bounds) - 1)]

    def _changed(self, epoch: int, pool: int) -> Encoded:
        data, random = self.data, np.random.default_rng([self.seed, epoch, 3 * pool + 1])
        if self.pool_count > 1:  # The rows are dealt out by length, so that all pools are alike.
            if epoch not in self.dealt:
                self.dealt = {epoch: _by_length(data, np.random.default_rng([self.seed, epoch, 2]))[::-1]}
            data = data.take(np.sort(self.dealt[epoch][pool :: self.pool_count]))
        for change in self.changes:
            data = change(data, random)
        return data


def _by_length(data: Encoded, random: np.random.Generator) -> np.ndarray:
    """The rows, shortest first. Those of one length are shuffled."""
    shuffled = random.permutation(len(data.rows))
    return data.rows[shuffled[np.argsort(data.lengths[shuffled], kind="stable")]]
