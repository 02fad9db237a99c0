"""Translates by the search of `paper/search.py` where the settings allow, or else by `generate()`."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..batching import Outputs, Sources, without_dropout
from ..errors import UserError, option
from ..model.checks import check_ids
from ..model.decoding import generate_all
from ..model.generation import HEAD_MASKS, STOCK_DEFAULTS, GenerationSettings
from ..model.translator import VanillaTransformerForConditionalGeneration
from .beams import BatchedBeamSearch, Scorer
from .cached_scorer import CachedScorer
from .known_modules import decoder_is_stock
from .processors import PROCESSOR_SETTINGS, RAISING_SETTINGS, Endings, Processed, end_ids
from .scorer import Ensemble, ModelScorer, Sampled, Sampling
from .stock import suits_threads
from .threads import search_in_batches

SEARCH_SETTINGS = PROCESSOR_SETTINGS | {
    *("num_beams", "length_penalty", "length_penalty_form", "max_length", "max_new_tokens", "max_extra_length"),
    *("num_return_sequences", "early_stopping", "compile", *HEAD_MASKS),
    *("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id", "transformers_version"),
}
ON_ONE_THREAD = "logits_processor", "prefix_allowed_tokens_fn", "stopping_criteria", "compile"
# Any other setting must have the value at which it does nothing.
NEUTRAL = STOCK_DEFAULTS | dict.fromkeys(("output_attentions", "output_hidden_states", "output_logits"), False)


def search_all(
    model: PreTrainedModel,
    sources: Sources,
    batch_size: int,
    options: dict[str, Any],
    ensemble: Sequence[PreTrainedModel] = (),
    sampling: Sampling | None = None,
) -> Outputs:
    """What `generate_all` returns, sooner. Further models in an `ensemble`, and `sampling`, are ours alone."""
    models, options = [model, *ensemble], dict(options)
    arguments = {name: value for name, value in options.items() if name != "generation_config"}
    settings = GenerationSettings(model, options.get("generation_config"), arguments)
    if obstacle := _obstacle(models, settings, draws_samples=sampling is not None):
        if ensemble or sampling or options.pop("compile", False):
            ours = f"{option('ensemble')}, {option('sample')} and {option('compile')}"
            raise UserError(f"{ours} cannot be used with this model's {obstacle}.")
        return generate_all(model, sources, batch_size, options)
    count = settings.get("num_return_sequences", 1)

    def search(ids: Tensor, mask: Tensor) -> Outputs:
        check_ids(ids, model.config.vocab_size, "input_ids")
        if sampling is None:
            return _search(models, ids, mask, settings, count)
        rounds = [_search(models, ids, mask, settings, 1, sampling) for _ in range(count)]
        return [[each[row][0] for each in rounds] for row in range(len(ids))]

    # Sampling counts how often a sentence has come before, so it takes its batches in order.
    on_threads = sampling is None and not any(map(settings.get, ON_ONE_THREAD)) and all(map(suits_threads, models))
    with ExitStack() as stack:
        for each in models:
            stack.enter_context(without_dropout(each))
        return search_in_batches(search, sources, batch_size, model.config.pad_token_id, model.device, on_threads)


def _search(
    models: Sequence[PreTrainedModel],
    ids: Tensor,
    mask: Tensor,
    settings: GenerationSettings,
    n_best: int,
    sampling: Sampling | None = None,
) -> Outputs:
    get, beams = settings.get, settings.get("num_beams", 1)
    limits = _most_new_tokens(settings, mask.sum(dim=1), min(each.config.max_position_embeddings for each in models))
    scorers: list[Scorer] = []
    head_masks = {name: get(name) for name in HEAD_MASKS if get(name) is not None}
    for model in models:
        if decoder_is_stock(model) and not head_masks:
            memory = model.get_encoder()(ids, mask.bool(), return_dict=True).last_hidden_state
            parts = model.get_decoder(), model.lm_head, memory, mask.bool()
            scorers.append(CachedScorer(*parts, beams, int(limits.max()), get("compile", False)))
        elif get("compile"):
            raise UserError(f"{option('compile')} needs an unchanged decoder: no hook, adapter or head mask.")
        else:
            use_cache = model.get_decoder().suits_a_cache()
            scorers.append(ModelScorer(model, ids, mask, beams, use_cache, head_masks))
    scorer: Scorer = Ensemble(scorers) if len(scorers) > 1 else scorers[0]
    scorer = Processed(scorer, settings, ids, mask.bool(), limits)
    if sampling:
        scorer = Sampled(scorer, sampling, sampling.draws(ids, mask, limits.max()))
    return BatchedBeamSearch(
        scorer,
        get("decoder_start_token_id"),
        Endings(settings, ids),
        limits,
        beams,
        _width(settings),
        settings.penalty,
        n_best,
        stops_early=get("early_stopping", False),
        scores_may_rise=any(map(get, RAISING_SETTINGS)),
    ).run()


def _width(settings: GenerationSettings) -> int:
    """Each beam can end with each end token, and must have one more candidate."""
    return settings.get("num_beams", 1) * max(2, 1 + len(end_ids(settings)))


def _most_new_tokens(settings: GenerationSettings, source_lengths: Tensor, most_positions: int) -> np.ndarray:
    if settings.fixes_length:
        limits = torch.full_like(source_lengths, settings.get("max_new_tokens") or settings.get("max_length") - 1)
    else:
        limits = settings.length_limits(source_lengths, 1, most_positions) - 1
    return limits.clamp(min=1, max=most_positions).cpu().numpy()


def _obstacle(models: Sequence[PreTrainedModel], settings: GenerationSettings, draws_samples: bool) -> str | None:
    """Names the first thing that our search would not honour."""
    for model in models:
        if type(model) is not VanillaTransformerForConditionalGeneration:  # It may have its own `forward`.
            return f"class {type(model).__name__}"
    get, beams = settings.get, settings.get("num_beams", 1)
    given = {name for source in settings.sources for name in source if not name.startswith("_")}
    others = {name: value for name in sorted(given - SEARCH_SETTINGS) if (value := get(name)) is not None}
    suits = {
        **{name: isinstance(value, int | float | str) and value == NEUTRAL.get(name) for name, value in others.items()},
        "eos_token_id": isinstance(get("eos_token_id", -1), int | list),
        "decoder_start_token_id": isinstance(get("decoder_start_token_id"), int),
        "num_beams": beams >= 1 and _width(settings) <= models[0].config.target_vocab_size,
        "num_return_sequences": draws_samples or 1 <= get("num_return_sequences", 1) <= beams,
        "early_stopping": isinstance(get("early_stopping", False), bool),
        "max_new_tokens": get("max_new_tokens", 1) >= 1,
        "max_length": get("max_length", 2) >= 2,
        # Passing None switches a saved setting off.
        **{name: False for name, value in settings.sources[0].items() if value is None},
    }
    return next((f"generation setting {name}={get(name)}" for name, fits in suits.items() if not fits), None)
