"""Many sources in, their translations out: by our beam search where the settings allow, or else by `generate()`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from transformers import GenerationConfig

from .generation import GenerationSettings
from .search import BeamSearch
from .translator import VanillaTransformerForConditionalGeneration

BATCH_SIZE = 32
MOST_BATCH_TOKENS = 16384  # Very long texts go in smaller batches, to bound the memory.
SEARCH_SETTINGS = {
    *("num_beams", "length_penalty", "length_penalty_form", "max_length", "max_new_tokens", "max_extra_length"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "transformers_version"),
}
# Any other setting must have the value at which it does nothing.
NEUTRAL = GenerationConfig._get_default_generation_params() | dict.fromkeys(
    ("output_attentions", "output_hidden_states", "output_logits", "renormalize_logits"), False
)


def sorted_batches(
    texts: Sequence[Sequence[int]], batch_size: int, pad_id: int | None, device: torch.device
) -> Iterator[tuple[list[int], Tensor, Tensor]]:
    """Batches of similar length, longest first: their indexes in `texts`, padded ids and attention mask."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be at least 1, not {batch_size}.")
    order = sorted(range(len(texts)), key=lambda index: -len(texts[index]))
    start = 0
    while start < len(order):
        width = max(1, len(texts[order[start]]))
        indexes = order[start : start + min(batch_size, max(1, MOST_BATCH_TOKENS // width))]
        start += len(indexes)
        ids = torch.tensor([[*texts[i], *[pad_id or 0] * (width - len(texts[i]))] for i in indexes], device=device)
        lengths = torch.tensor([len(texts[i]) for i in indexes], device=device)
        yield indexes, ids, (torch.arange(width, device=device) < lengths[:, None]).long()


@contextmanager
def without_dropout(model: torch.nn.Module) -> Iterator[None]:
    """Evaluation mode for a while, so that a model in the middle of training can answer and then go on."""
    training = [module for module in model.modules() if module.training]
    if training:
        model.eval()
    try:
        yield
    finally:
        for module in training:
            module.training = True


@torch.inference_mode()
def decode(
    model: Any, sources: Sequence[Sequence[int]], batch_size: int = BATCH_SIZE, **options: Any
) -> list[list[list[int]]]:
    """For each source, the ids of its translations: one, unless `num_return_sequences` asks for more."""
    results: list[list[list[int]]] = [[] for _ in sources]
    with without_dropout(model):
        for indexes, ids, mask in sorted_batches(sources, batch_size, model.config.pad_token_id, model.device):
            for index, translations in zip(indexes, _decode_batch(model, ids, mask, options), strict=True):
                results[index] = translations
    return results


def _decode_batch(model: Any, ids: Tensor, mask: Tensor, options: dict[str, Any]) -> list[list[list[int]]]:
    if (settings := _settings_for_search(model, options)) is None:
        output = model.generate(input_ids=ids, attention_mask=mask, **options)
        sequences = output if isinstance(output, Tensor) else output.sequences
        settings = GenerationSettings(model, options.get("generation_config"), options)
        rows = sequences[:, 1:].unflatten(0, (len(ids), -1)).tolist()
        return [[_without_padding(translation, settings) for translation in row] for row in rows]

    lengths = mask.sum(dim=1)
    if settings.fixes_length:
        limits = torch.full_like(lengths, settings.get("max_new_tokens") or settings.get("max_length") - 1)
    else:
        limits = settings.length_limits(lengths, 1, model.config.max_position_embeddings) - 1
    search = BeamSearch(
        model,
        ids,
        mask,
        beams=settings.get("num_beams", 1),
        limits=limits.clamp(min=1, max=model.config.max_position_embeddings),
        length_penalty=settings.length_penalty,
        start_id=settings.get("decoder_start_token_id"),
        eos_id=settings.get("eos_token_id", -1),
    )
    return [[translation] for translation in search.run()]


def _without_padding(ids: list[int], settings: GenerationSettings) -> list[int]:
    """`generate()` pads what follows the end token, and a sentence that reached its length limit early."""
    eos = settings.get("eos_token_id")
    ends = set(eos if isinstance(eos, list) else [eos])
    ids = ids[: next((at + 1 for at, token_id in enumerate(ids) if token_id in ends), len(ids))]
    while len(ids) > 1 and ids[-1] == settings.get("pad_token_id") and ids[-1] not in ends:
        ids.pop()
    return ids


def _settings_for_search(model: Any, options: dict[str, Any]) -> GenerationSettings | None:
    """None if there is anything that `BeamSearch` would not honour, a subclass's own `forward` included."""
    if type(model) is not VanillaTransformerForConditionalGeneration:
        return None
    arguments = {name: value for name, value in options.items() if name != "generation_config"}
    settings = GenerationSettings(model, options.get("generation_config"), arguments)
    others = {name for source in settings.sources for name in source if not name.startswith("_")} - SEARCH_SETTINGS
    values = {name: value for name in others if (value := settings.get(name)) is not None}
    suits = (
        all(value is not None for value in arguments.values())  # Passing None switches a saved setting off.
        and all(isinstance(value, int | float | str) and value == NEUTRAL.get(name) for name, value in values.items())
        and isinstance(settings.get("eos_token_id", -1), int)
        and isinstance(settings.get("decoder_start_token_id"), int)
        and 1 <= settings.get("num_beams", 1) <= model.config.target_vocab_size // 2
        and settings.get("max_new_tokens", 1) >= 1
        and settings.get("max_length", 2) >= 2
    )
    return settings if suits else None
