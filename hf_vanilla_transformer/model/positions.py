"""Where a token stands: the positional encodings that a config can choose."""

import torch
from torch import Tensor, nn

from ..paper.embeddings import Sinusoids
from .configuration import VanillaTransformerConfig
from .windows import within_window


class PositionalEncoding(Sinusoids):
    """Adds the sinusoids to embeddings (§3.5).

    sinusoids: "paper", or "marian" or "fairseq", which put all the sines before the cosines.
    offset: the number of the first position.
    """

    remedy = "Shorten it, or raise that limit: the sinusoids have no weights to retrain."

    def __init__(self, d_model: int, max_length: int = 5000, *, sinusoids: str = "paper", offset: int = 0) -> None:
        super().__init__(d_model)
        self.max_length = max_length
        self.sinusoids = sinusoids
        self.offset = offset

    def forward(self, embeddings: Tensor, start: int = 0, mask: Tensor | None = None) -> Tensor:
        if (end := start + embeddings.shape[-2]) > self.max_length:
            raise ValueError(
                f"The sequence has {end} tokens, but max_position_embeddings is {self.max_length}. {self.remedy}"
            )
        return super().forward(embeddings, start, mask)

    def encode(self, positions: Tensor) -> Tensor:
        positions = positions + self.offset
        if self.sinusoids == "paper":
            return super().encode(positions)
        two_i = torch.arange(0, self.d_model, 2, device=positions.device, dtype=torch.float32)
        span = self.d_model - 2 if self.sinusoids == "fairseq" else self.d_model
        angles = positions[:, None] / 10000 ** (two_i / span)
        return torch.cat([angles.sin(), angles.cos()], dim=-1)[:, : self.d_model]


class LearnedPositions(PositionalEncoding):
    """A trained vector for each position (Table 3, row E)."""

    remedy = "Shorten it: the model has learnt no later position."

    def __init__(self, d_model: int, max_length: int, window: int | None = None, opening: int = 0) -> None:
        super().__init__(d_model, max_length)
        self.window, self.opening = window, opening
        self.table = nn.Embedding(window or max_length, d_model)

    def encode(self, positions: Tensor) -> Tensor:
        return self.table(within_window(positions, self.window, self.opening) if self.window else positions)


class NoPositions(PositionalEncoding):
    """The encoder then sees a bag of words. The decoder can still infer an order, from its causal mask."""

    remedy = "Shorten it, or raise that limit."

    def encode(self, positions: Tensor) -> Tensor:
        return torch.zeros(len(positions), self.d_model, device=positions.device)


def positional_encoding(config: VanillaTransformerConfig) -> PositionalEncoding:
    sizes = config.d_model, config.max_position_embeddings
    if config.positions == "sinusoidal":
        return PositionalEncoding(*sizes, sinusoids=config.sinusoids, offset=config.position_offset)
    if config.positions == "learned":
        return LearnedPositions(*sizes, config.attention_window, config.opening_tokens)
    return NoPositions(*sizes)
