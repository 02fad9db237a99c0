"""A batch for each thread. A small model's operations are too short to be worth sharing between threads."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import torch
from torch import Tensor

from ..batching import MOST_BATCH_TOKENS, Batch, Outputs, Sources, padded_batches

LEAST_ROWS = 32  # With fewer, too much of a step is Python, which runs on one thread at a time.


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
    workers = worker_count(at_once) if on_threads else 1
    batches = padded_batches(sources, math.ceil(at_once / workers), pad_id, device, MOST_BATCH_TOKENS // workers)
    return [outputs for _, outputs in sorted(chain.from_iterable(_map(work, batches, workers)))]


def worker_count(rows: int) -> int:
    """Among how many workers to share so many rows. Each gets an equal share of PyTorch's threads."""
    threads = torch.get_num_threads() if torch.backends.openmp.is_available() else 1
    return max(count for count in range(1, threads + 1) if threads % count == 0 and count <= max(1, rows // LEAST_ROWS))


def _map(work: Callable[[Batch], list], batches: Iterable[Batch], workers: int) -> list[list]:
    if workers == 1:
        return [*map(work, batches)]
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(threads // workers,))
    try:
        return [*pool.map(work, batches)]
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # A worker's setting is its own, but also the default of every later thread.
