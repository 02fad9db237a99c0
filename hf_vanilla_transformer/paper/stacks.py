"""The encoder and the decoder: embeddings, then N identical layers (§3.1)."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from .embeddings import Embeddings
from .layers import DecoderLayer, EncoderLayer, LayerCache

# A list that a stack fills for whoever wants to look inside: each layer's input, followed by its attention weights.
Trace = list[tuple[Tensor, ...]]


class Stack(Embeddings):
    def __init__(
        self, vocab_size: int, d_model: int, dropout: float, layers: Iterable[EncoderLayer | DecoderLayer]
    ) -> None:
        super().__init__(vocab_size, d_model, dropout)
        self.layers = nn.ModuleList(layers)
        self.final_norm: nn.Module = nn.Identity()  # Only pre-norm layers need a LayerNorm here.


class Encoder(Stack):
    def encode(
        self, states: Tensor, mask: Tensor | None, *, need_weights: bool = False, trace: Trace | None = None
    ) -> Tensor:
        """The embedded source → the memory that the decoder attends to. Both are (batch, length, d_model)."""
        for layer in self.layers:
            output, weights = layer(states, mask, need_weights=need_weights)
            if trace is not None:
                trace.append((states, weights))
            states = output
        return self.final_norm(states)


class Decoder(Stack):
    def decode(
        self,
        states: Tensor,
        memory: Tensor,
        mask: Tensor | None,
        memory_mask: Tensor | None,
        *,
        caches: Sequence[LayerCache] = (),
        need_weights: bool = False,
        trace: Trace | None = None,
    ) -> Tensor:
        """The embedded target so far → a state for each position, from which its next token is predicted."""
        for index, layer in enumerate(self.layers):
            cache = caches[index] if caches else None
            output, *weights = layer(states, memory, mask, memory_mask, cache=cache, need_weights=need_weights)
            if trace is not None:
                trace.append((states, *weights))
            states = output
        return self.final_norm(states)
