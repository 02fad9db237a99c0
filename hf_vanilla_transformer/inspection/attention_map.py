"""One kind of attention for one sentence."""

from dataclasses import dataclass, field
from typing import Literal, Self, TypeAlias

import torch
from torch import Tensor

from .sentences import Sentence

Head: TypeAlias = int | Literal["mean"] | None


@dataclass(frozen=True, eq=False)
class AttentionMap:
    """One kind of attention. `weights` is (layers, heads, queries, keys), and each row sums to one."""

    weights: Tensor = field(repr=False)
    queries: Sentence
    keys: Sentence

    def merged(self) -> Self:
        """A word gets the sum of the attention paid to its tokens, and pays the mean of what they pay."""
        rows, columns = (
            torch.nn.functional.one_hot(torch.tensor(side.groups)).float() for side in (self.queries, self.keys)
        )
        weights = (rows / rows.sum(dim=0)).T @ self.weights @ columns
        return type(self)(weights, self.queries.merged(), self.keys.merged())
