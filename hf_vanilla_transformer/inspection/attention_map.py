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
    is_causal: bool = False  # Row i sees the columns up to i, and the rest are masked.

    def merged(self) -> Self:
        """A word gets the sum of the attention paid to its tokens, and pays the mean of what they pay.

        In the decoder it pays what its first token does. Later ones see the word's own start, which is no earlier word.
        """
        rows, columns = (
            torch.nn.functional.one_hot(torch.tensor(side.groups)).float() for side in (self.queries, self.keys)
        )
        rows = rows * (rows.cumsum(dim=0) == 1) if self.is_causal else rows / rows.sum(dim=0)
        return type(self)(rows.T @ self.weights @ columns, self.queries.merged(), self.keys.merged(), self.is_causal)
