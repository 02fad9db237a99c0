"""Translates a batch by our own search where the settings allow, or else by `generate()`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..model.checks import check_ids
from ..model.decoding import Outputs, generate_batch
from ..model.generation_settings import STOCK_DEFAULTS, GenerationSettings
from ..model.translator import VanillaTransformerForConditionalGeneration
from ..paper.search import beam_search
from ..paper.transformer import Transformer
from .modules import fast_kernels
from .scorer import CachedScorer, Scorer
from .search import BatchedBeamSearch

SEARCH_SETTINGS = {
    *("num_beams", "length_penalty", "length_penalty_form", "max_length", "max_new_tokens", "max_extra_length"),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "transformers_version"),
}
# Any other setting must have the value at which it does nothing.
NEUTRAL = STOCK_DEFAULTS | dict.fromkeys(
    ("output_attentions", "output_hidden_states", "output_logits", "renormalize_logits"), False
)


def search_batch(model: PreTrainedModel, ids: Tensor, mask: Tensor, options: dict[str, Any]) -> Outputs:
    """What `generate_batch` returns, sooner."""
    is_plain = type(model) is VanillaTransformerForConditionalGeneration  # A subclass may have its own `forward`.
    if not is_plain or (settings := _settings_for_search(model, options)) is None:
        return generate_batch(model, ids, mask, options)
    check_ids(ids, model.config.vocab_size, "input_ids")
    beams, end_id = settings.get("num_beams", 1), settings.get("eos_token_id", -1)
    start = ids.new_full((1, 1), settings.get("decoder_start_token_id"))
    limits = _most_new_tokens(settings, mask.sum(dim=1), model.config.max_position_embeddings)
    longest = int(limits.max())

    with fast_kernels(model):
        transformer = Transformer(model.get_encoder(), model.get_decoder(), model.get_output_embeddings())
        scorer = CachedScorer(transformer, ids, mask.bool(), beams, longest)
        if len(ids) == 1:  # With nothing to batch, the plain search has less to keep track of.
            return [[beam_search(_for_one_sentence(scorer), start, end_id, longest, beams, settings.penalty)]]
        return [[best] for best in BatchedBeamSearch(scorer, start, end_id, limits, beams, settings.penalty).run()]


def _most_new_tokens(settings: GenerationSettings, source_lengths: Tensor, most_positions: int) -> Tensor:
    if settings.fixes_length:
        limits = torch.full_like(source_lengths, settings.get("max_new_tokens") or settings.get("max_length") - 1)
    else:
        limits = settings.length_limits(source_lengths, 1, most_positions) - 1
    return limits.clamp(min=1, max=most_positions)


def _for_one_sentence(scorer: Scorer) -> Callable[[Tensor], Tensor]:
    """The plain search passes only its prefixes, so each one's parent is found by comparing them with the last."""
    last: Tensor | None = None

    def next_log_probs(prefixes: Tensor) -> Tensor:
        nonlocal last
        if last is not None:
            scorer.follow((prefixes[:, None, :-1] == last).all(dim=-1).int().argmax(dim=-1)[None])
        last = prefixes
        return scorer.next_log_probs(prefixes[None])[0]

    return next_log_probs


def _settings_for_search(model: PreTrainedModel, options: dict[str, Any]) -> GenerationSettings | None:
    """None if there is any setting that our search would not honour."""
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
