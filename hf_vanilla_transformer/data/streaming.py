"""Grouping a stream into batches without making a slow writer wait for one to fill."""

import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
PATIENCE = 0.02  # Seconds to wait for one more item.
LONG_TEXT, MOST_TEXT = 2000, 200_000  # Characters.
_END = object()


def as_they_arrive(items: Iterator[Item], most: int) -> Iterator[list[Item]]:
    """Lists of up to `most` items. An error in reading comes after the items that were read before it."""
    waiting: queue.Queue[Any] = queue.Queue(most)

    def read() -> None:
        try:
            for item in items:
                waiting.put(item)
            waiting.put(_END)
        except Exception as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[Item] = []
    while True:
        try:
            item = waiting.get(timeout=PATIENCE if batch else None)
        except queue.Empty:
            yield batch
            batch = []
            continue
        if item is _END or isinstance(item, Exception):
            break
        batch.append(item)
        if len(batch) == most:
            yield batch
            batch = []
    if batch:
        yield batch
    if isinstance(item, Exception):
        raise item


def in_even_groups(items: list[Item], length: Callable[[Item], int]) -> Iterator[list[Item]]:
    """Cuts the list before a long text, so that the short ones ahead of it are answered first."""
    start = total = 0
    for index, item in enumerate(items):
        is_first_long = length(item) > LONG_TEXT >= length(items[index - 1])
        if index > start and (is_first_long or total + length(item) > MOST_TEXT):
            yield items[start:index]
            start, total = index, 0
        total += length(item)
    yield items[start:]
