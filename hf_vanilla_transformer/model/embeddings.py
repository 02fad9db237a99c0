"""Positional encoding (§3.5)."""

import torch
from torch import Tensor, nn


class PositionalEncoding(nn.Module):
    """PE(pos, 2i) = sin(pos / 10000^(2i / d_model)) and PE(pos, 2i + 1) = cos(the same angle).

    The rows are computed when needed. That is cheap, and leaves no table to save, cast or refill.
    For converted checkpoints, `sinusoids` may be "marian" or "fairseq", and the first position `offset`.
    """

    def __init__(self, d_model: int, max_length: int = 5000, *, sinusoids: str = "paper", offset: int = 0) -> None:
        super().__init__()
        self.d_model = d_model
        self.max_length = max_length
        self.sinusoids = sinusoids
        self.offset = offset

    def forward(self, embeddings: Tensor, start: int = 0, real: Tensor | None = None) -> Tensor:
        """Add positions `start`, `start` + 1, … to embeddings of shape (batch, length, d_model).

        real: (batch, start + length), False at padding. Padding takes up no position, wherever it stands.
        """
        end = start + embeddings.shape[-2]
        if end > self.max_length:
            raise ValueError(
                f"The sequence has {end} tokens, but max_position_embeddings is {self.max_length}. "
                "Shorten it, or raise that limit: the sinusoids have no weights to retrain."
            )
        positions = torch.arange(start, end, device=embeddings.device)
        if real is None:
            return embeddings + self.encode(positions).to(embeddings.dtype)
        positions = torch.where(real[:, start:end], real.cumsum(dim=1)[:, start:end] - 1, positions)  # (batch, length)
        table = self.encode(torch.arange(end, device=embeddings.device)).to(embeddings.dtype)
        return embeddings + nn.functional.embedding(positions, table)

    def encode(self, positions: Tensor) -> Tensor:
        """(length,) → (length, d_model), in fp32 because half precision cannot hold a large angle."""
        two_i = torch.arange(0, self.d_model, 2, device=positions.device, dtype=torch.float32)
        span = self.d_model - 2 if self.sinusoids == "fairseq" else self.d_model
        angles = (positions[:, None] + self.offset) / 10000 ** (two_i / span)
        if self.sinusoids == "paper":
            columns = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
        else:
            columns = torch.cat([angles.sin(), angles.cos()], dim=-1)
        return columns[:, : self.d_model]  # An odd d_model has one cosine fewer.
