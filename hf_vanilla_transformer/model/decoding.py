"""Many sources in, the ids of their translations out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..text.translating import BATCH_SIZE
from .batching import Sources, padded_batches
from .generation_settings import GenerationSettings

Outputs = list[list[list[int]]]  # For each source, its translations: one, unless `num_return_sequences` asks for more.
BatchSearch = Callable[[PreTrainedModel, Tensor, Tensor, dict[str, Any]], Outputs]


@contextmanager
def without_dropout(model: nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that a model in the middle of training can answer and then go on."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


def generate_batch(model: PreTrainedModel, ids: Tensor, mask: Tensor, options: dict[str, Any]) -> Outputs:
    """By `generate()`, which takes the `options`."""
    output = model.generate(input_ids=ids, attention_mask=mask, **options)  # type: ignore[operator]
    sequences = output if isinstance(output, Tensor) else output.sequences
    settings = GenerationSettings(model, options.get("generation_config"), options)
    rows = sequences[:, 1:].unflatten(0, (len(ids), -1)).tolist()
    return [[_without_padding(translation, settings) for translation in row] for row in rows]


@torch.inference_mode()
def decode_all(
    model: PreTrainedModel,
    sources: Sources,
    batch_size: int = BATCH_SIZE,
    search: BatchSearch = generate_batch,
    **options: Any,
) -> Outputs:
    results: Outputs = [[] for _ in sources]
    with without_dropout(model):
        for indexes, ids, mask in padded_batches(sources, batch_size, model.config.pad_token_id, model.device):
            for index, translations in zip(indexes, search(model, ids, mask, options), strict=True):
                results[index] = translations
    return results


def _without_padding(ids: list[int], settings: GenerationSettings) -> list[int]:
    """`generate()` pads what follows the end token, and a sentence that reached its length limit early."""
    eos = settings.get("eos_token_id")
    ends = set(eos if isinstance(eos, list) else [eos])
    ids = ids[: next((at + 1 for at, token_id in enumerate(ids) if token_id in ends), len(ids))]
    while len(ids) > 1 and ids[-1] == settings.get("pad_token_id") and ids[-1] not in ends:
        ids.pop()
    return ids
