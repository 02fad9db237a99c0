"""Batches of similar length, which waste little on padding (§5.1)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

MOST_BATCH_TOKENS = 16384  # Very long texts go in smaller batches, to bound the memory.
Sources = Sequence[Sequence[int]]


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
    sources: Sources, batch_size: int, pad_id: int | None, device: torch.device
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Each batch's indexes in `sources`, ids and mask. The longest is first, so the others reuse its memory."""
    for indexes in reversed(length_batches([len(ids) for ids in sources], MOST_BATCH_TOKENS, batch_size)):
        yield indexes.tolist(), *padded_ids([sources[index] for index in indexes], pad_id, device)
