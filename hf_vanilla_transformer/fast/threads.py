"""A batch for each thread. A small model's operations are too short to be worth sharing between threads."""

import math
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..batching import MOST_BATCH_TOKENS, Batch, Outputs, Sources, padded_batches
from .stock import suits_threads

# For each worker, in search and elsewhere. With fewer, too much is Python, which runs on one thread at a time.
LEAST_ROWS, LEAST_TOKENS = 32, 256
WIDEST_SMALL_MODEL = 256
ENCODED_ROWS = 128
WIDE_MODEL_TOKENS = 1024  # To encode at once on a CPU. More have more padding, and fall out of the cache.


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

    def map_once(self, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """No thread is left running, not even after an error or Ctrl-C."""
        try:
            return [*self.map(work, items)]
        finally:
            self.pool.shutdown(cancel_futures=True)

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
    found = workers.map_once(work, padded_batches(sources, rows, pad_id, device, tokens))
    return [outputs for _, outputs in sorted(chain.from_iterable(found))]


def encode_in_batches(model: Any, encode: Callable[[list[int], Tensor, Tensor], None], sources: Sources) -> None:
    """encode: takes a batch's indexes, ids and mask, runs this model's encoder, and stores the result."""
    is_wide = model.device.type == "cpu" and model.config.d_model > WIDEST_SMALL_MODEL
    tokens = WIDE_MODEL_TOKENS if is_wide else MOST_BATCH_TOKENS
    at_once = min(tokens, sum(map(len, sources)))
    workers = Workers(at_once // LEAST_TOKENS if at_once >= 2 * LEAST_TOKENS and suits_threads(model) else 1)
    tokens = tokens if workers.count == 1 else at_once // workers.count
    batches = padded_batches(sources, ENCODED_ROWS, model.config.pad_token_id, model.device, tokens)
    workers.map_once(torch.inference_mode()(lambda batch: encode(*batch)), batches)
