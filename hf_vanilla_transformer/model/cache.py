"""transformers' cache, in the form that the paper's attention reads."""

from typing import Any

from torch import Tensor
from transformers import EncoderDecoderCache

from ..paper.layers import LayerCache


class _Slot:
    """One attention module's part of a transformers cache."""

    def __init__(self, cache: EncoderDecoderCache, layer: int, holds_source: bool) -> None:
        self.store = cache.cross_attention_cache if holds_source else cache.self_attention_cache
        self.completed = cache.is_updated
        self.layer = layer
        self.holds_source = holds_source

    @property
    def is_complete(self) -> bool:
        return self.holds_source and self.completed.get(self.layer, False)

    def read(self) -> tuple[Tensor, Tensor]:
        stored: Any = self.store.layers[self.layer]
        return stored.keys, stored.values

    def extend(self, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        if self.holds_source:
            self.completed[self.layer] = True
        return self.store.update(keys, values, self.layer)


def layer_caches(cache: EncoderDecoderCache | None, depth: int) -> list[LayerCache]:
    if cache is None:
        return []
    return [LayerCache(_Slot(cache, layer, False), _Slot(cache, layer, True)) for layer in range(depth)]
