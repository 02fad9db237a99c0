"""A batch for each thread. A small model's operations are too short to be worth sharing between threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..batching import MOST_BATCH_TOKENS, Batch, Outputs, Sources, padded_batches

# For each worker, in search and in training. With fewer, too much is Python, which runs on one thread at a time.
LEAST_ROWS, LEAST_TOKENS = 32, 256


class Workers:
    """At most so many threads, each with an equal share of PyTorch's. They stay, because a new one starts slowly."""

    def __init__(self, most: int) -> None:
        self.threads = torch.get_num_threads() if torch.backends.openmp.is_available() else 1
        self.count = max(count for count in range(1, max(1, min(most, self.threads)) + 1) if self.threads % count == 0)
        self.pool = ThreadPoolExecutor(self.count, initializer=self._take_share)

    def map(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """The results, in the items' order. A single worker is the calling thread."""
        if self.count == 1:
            yield from map(work, items)
            return
        try:
            yield from self.pool.map(work, items)
        finally:
            torch.set_num_threads(self.threads)  # A worker's setting is also the default of every later thread.

    def _take_share(self) -> None:
        torch.get_num_threads()  # A thread's first call takes the default, and would undo the next line.
        torch.set_num_threads(self.threads // self.count)


def search_in_batches(
    search: Callable[[Tensor, Tensor], Outputs],
    sources: Sources,
    batch_size: int,
    pad_id: int | None,
    device: torch.device,
    on_threads: bool,
) -> Outputs:
    """search: a batch's ids and mask → its outputs. The threads share `batch_size` between them."""

    @torch.inference_mode()
    def work(batch: Batch) -> list[tuple[int, list[list[int]]]]:
        return [*zip(batch[0], search(*batch[1:]), strict=True)]

    at_once = min(batch_size, len(sources))
    workers = Workers(at_once // LEAST_ROWS if on_threads else 1)
    rows, tokens = math.ceil(at_once / workers.count), MOST_BATCH_TOKENS // workers.count
    with workers.pool:
        found = workers.map(work, padded_batches(sources, rows, pad_id, device, tokens))
        return [outputs for _, outputs in sorted(chain.from_iterable(found))]
