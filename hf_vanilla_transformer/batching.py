"""Many sources at once, in padded batches of similar length. This file imports no transformers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

MOST_BATCH_TOKENS = 16384  # Very long texts go in smaller batches, to bound the memory.
SCORED_TOKENS = 512  # Of a batch of given translations. Each has a logit for every token of the vocabulary.
Sources = Sequence[Sequence[int]]
Outputs = list[list[list[int]]]  # For each source, its translations: one, unless `num_return_sequences` asks for more.
Batch = tuple[list[int], Tensor, Tensor]  # Its indexes among the sources, its ids and its mask.


def length_batches(lengths: Sequence[int] | np.ndarray, budget: int, most_rows: int | None = None) -> list[np.ndarray]:
    """The indexes of each batch, shortest first. Its rows × its longest length fit the budget, or it is one row."""
    order = np.argsort(lengths, kind="stable")
    ascending, bounds = np.asarray(lengths)[order], [0]
    while (start := bounds[-1]) < len(order):
        widths = ascending[start : start + (most_rows or budget)]
        fitting = np.searchsorted(widths * np.arange(1, len(widths) + 1), budget, side="right")
        bounds.append(start + max(1, int(fitting)))
    return [order[start:end] for start, end in pairwise(bounds)]


def padded_ids(rows: Sources, pad_id: int | None, device: torch.device) -> tuple[Tensor, Tensor]:
    """The ids and the attention mask, both (rows, longest)."""
    width = max(1, *map(len, rows))
    ids = torch.tensor([[*row, *[pad_id or 0] * (width - len(row))] for row in rows], device=device)
    lengths = torch.tensor([len(row) for row in rows], device=device)
    return ids, (torch.arange(width, device=device) < lengths[:, None]).long()


def padded_batches(
    sources: Sources, batch_size: int, pad_id: int | None, device: torch.device, most_tokens: int = MOST_BATCH_TOKENS
) -> Iterator[Batch]:
    """The longest is first, so the others reuse its memory."""
    for indexes in reversed(length_batches([len(ids) for ids in sources], most_tokens, batch_size)):
        yield indexes.tolist(), *padded_ids([sources[index] for index in indexes], pad_id, device)


def segment_ids(input_ids: Tensor, config: Any) -> Tensor:
    """For a pair of texts: 0 up to and with the first separator, and then 1. Padding is 0."""
    if config.sep_token_id is None or config.type_vocab_size < 2:
        return torch.zeros_like(input_ids)
    is_separator = (input_ids == config.sep_token_id).long()
    return ((is_separator.cumsum(dim=1) > is_separator) & (input_ids != config.pad_token_id)).long()


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that a model in the middle of training can answer and then go on."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True
