"""Batches of similar length, sized in tokens (§5.1)."""

from collections.abc import Callable, Iterator
from itertools import accumulate, count

import numpy as np

from ..model.batching import length_batches
from .tokenizing import Encoded

Change = Callable[[Encoded, np.random.Generator], Encoded]  # Gives the same rows in another form, such as with noise.


class TokenBatches:
    """The rows of every training step. They depend on the seed and the step alone, so a run can resume anywhere.

    A batch holds at most `batch_tokens` a side, padding included, or else a single row. The changes are drawn
    afresh in each epoch, and then that holds only nearly.
    """

    def __init__(self, data: Encoded, batch_tokens: int, seed: int, *changes: Change) -> None:
        self.data, self.seed, self.changes = data, seed, changes
        self.first_epoch = self._changed(0)
        # Every epoch cuts its sorted rows at the same places, and so has as many steps.
        self.bounds = [0, *accumulate(map(len, length_batches(self.first_epoch.lengths, batch_tokens)))]

    def __len__(self) -> int:
        """Steps in one epoch."""
        return len(self.bounds) - 1

    def epoch(self, number: int) -> list[tuple[Encoded, np.ndarray]]:
        """For each step, the epoch's data and the rows to take from it."""
        data = self._changed(number) if number else self.first_epoch
        random = np.random.default_rng([self.seed, number, 0])
        shuffled = random.permutation(len(data.rows))
        rows = data.rows[shuffled[np.argsort(data.lengths[shuffled], kind="stable")]]
        return [(data, rows[self.bounds[index] : self.bounds[index + 1]]) for index in random.permutation(len(self))]

    def starting_at(self, step: int) -> Iterator[tuple[Encoded, np.ndarray]]:
        """Yields batches forever: the caller counts the steps."""
        first_epoch, done = divmod(step, len(self))
        for number in count(first_epoch):
            yield from self.epoch(number)[done if number == first_epoch else 0 :]

    def _changed(self, epoch: int) -> Encoded:
        data, random = self.data, np.random.default_rng([self.seed, epoch, 1])
        for change in self.changes:
            data = change(data, random)
        return data
