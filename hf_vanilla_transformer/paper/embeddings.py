"""From tokens to the first layer's input: embeddings (§3.4) and positional encoding (§3.5)."""

import math

import torch
from torch import Tensor, nn


class Sinusoids(nn.Module):
    """The positional encoding of §3.5. It has no weights, and its rows are cheap enough to compute when needed."""

    def __init__(self, d_model: int) -> None:
        super().__init__()
        self.d_model = d_model

    def encode(self, positions: Tensor) -> Tensor:
        """PE(pos, 2i) = sin(pos / 10000^(2i / d_model)) and PE(pos, 2i + 1) = cos(the same angle).

        (length,) → (length, d_model), in fp32 because half precision cannot hold a large angle.
        """
        two_i = torch.arange(0, self.d_model, 2, device=positions.device, dtype=torch.float32)
        angles = positions[:, None] / 10000 ** (two_i / self.d_model)
        interleaved = torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(-2)
        return interleaved[:, : self.d_model]  # An odd d_model has one cosine fewer.

    def forward(self, embeddings: Tensor, start: int = 0, real: Tensor | None = None) -> Tensor:
        """Adds positions `start`, `start` + 1, … to embeddings of shape (batch, length, d_model).

        real: (batch, start + length), False at padding. Padding takes up no position, wherever it stands.
        """
        end = start + embeddings.shape[-2]
        positions = torch.arange(start, end, device=embeddings.device)
        if real is None:
            return embeddings + self.encode(positions).to(embeddings.dtype)
        positions = torch.where(real[:, start:end], real.cumsum(dim=1)[:, start:end] - 1, positions)  # (batch, length)
        table = self.encode(torch.arange(end, device=embeddings.device)).to(embeddings.dtype)
        return embeddings + nn.functional.embedding(positions, table)


class Embeddings(nn.Module):
    """The bottom of either stack."""

    def __init__(self, vocab_size: int, d_model: int, dropout: float) -> None:
        nn.Module.__init__(self)  # By name, because a subclass may have a second base that needs arguments.
        self.embed_tokens = nn.Embedding(vocab_size, d_model)
        self.embed_scale = math.sqrt(d_model)
        self.embed_positions = Sinusoids(d_model)
        self.dropout = nn.Dropout(dropout)

    def embed(self, tokens: Tensor, start: int = 0, real: Tensor | None = None) -> Tensor:
        """Dropout(embedding × √d_model + position) (§3.4, §5.4). tokens: rows of `embed_tokens`, (..., d_model)."""
        return self.dropout(self.embed_positions(tokens * self.embed_scale, start, real))


def share_embeddings(source: nn.Embedding, target: nn.Embedding, projection: nn.Linear) -> None:
    """One matrix serves both embeddings and the projection before the softmax (§3.4)."""
    target.weight = projection.weight = source.weight
