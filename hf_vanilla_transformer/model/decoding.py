"""Many sources at once: their translations by `generate()`, and the probabilities of given ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedModel

from ..batching import SCORED_TOKENS, Outputs, Sources, length_batches, padded_batches, padded_ids, without_dropout
from .generation import GenerationSettings

Search = Callable[[PreTrainedModel, Sources, int, dict[str, Any]], Outputs]  # As `generate_all` is.


@torch.inference_mode()
def generate_all(model: PreTrainedModel, sources: Sources, batch_size: int, options: dict[str, Any]) -> Outputs:
    """By `generate()`, which takes the `options`."""
    settings = GenerationSettings(model, options.get("generation_config"), options)
    results: Outputs = [[] for _ in sources]
    with without_dropout(model):
        for indexes, ids, mask in padded_batches(sources, batch_size, model.config.pad_token_id, model.device):
            output = model.generate(input_ids=ids, attention_mask=mask, **options)  # type: ignore[operator]
            sequences = output if isinstance(output, Tensor) else output.sequences
            for index, row in zip(indexes, sequences[:, 1:].unflatten(0, (len(ids), -1)).tolist(), strict=True):
                results[index] = [_without_padding(translation, settings) for translation in row]
    return results


def _without_padding(ids: list[int], settings: GenerationSettings) -> list[int]:
    """`generate()` pads what follows the end token, and a sentence that reached its length limit early."""
    eos = settings.get("eos_token_id")
    ends = set(eos if isinstance(eos, list) else [eos])
    ids = ids[: next((at + 1 for at, token_id in enumerate(ids) if token_id in ends), len(ids))]
    while len(ids) > 1 and ids[-1] == settings.get("pad_token_id") and ids[-1] not in ends:
        ids.pop()
    return ids


@torch.inference_mode()
def token_log_probabilities(
    models: Sequence[PreTrainedModel], sources: Sources, targets: Sources, **head_masks: Any
) -> list[list[float]]:
    """log P(token | source, earlier tokens) for each token of each target. Several models make an ensemble."""
    results: list[list[float]] = [[] for _ in sources]
    for rows in length_batches([max(map(len, pair)) for pair in zip(sources, targets, strict=True)], SCORED_TOKENS):
        pairs = [sources[row] for row in rows], [targets[row] for row in rows]
        padded = log_mean([token_log_probs(model, *pairs, **head_masks) for model in models]).tolist()
        for row, values in zip(rows, padded, strict=True):
            results[row] = values[: len(targets[row])]
    return results


def log_probabilities(
    models: Sequence[PreTrainedModel], sources: Sources, targets: Sources, **head_masks: Any
) -> list[float]:
    """log P(target | source) for each pair."""
    return [math.fsum(values) for values in token_log_probabilities(models, sources, targets, **head_masks)]


def log_mean(log_probs: Sequence[Tensor]) -> Tensor:
    """The logarithm of the mean of the probabilities."""
    return torch.stack(tuple(log_probs)).logsumexp(dim=0) - math.log(len(log_probs))


def start_token_id(model: PreTrainedModel) -> int:
    return GenerationSettings(model, None, {}).get("decoder_start_token_id", model.config.decoder_start_token_id)


def token_log_probs(model: PreTrainedModel, sources: Sources, targets: Sources, **head_masks: Any) -> Tensor:
    """(pairs, longest target), with 0 for padding."""
    ids, mask = padded_ids(sources, model.config.pad_token_id, model.device)
    start = start_token_id(model)
    target_ids, target_mask = padded_ids([[start, *target] for target in targets], start, model.device)
    with without_dropout(model):
        logits = model(
            input_ids=ids, attention_mask=mask, decoder_input_ids=target_ids[:, :-1], use_cache=False, **head_masks
        ).logits
    log_probs = logits.float().log_softmax(dim=-1).gather(-1, target_ids[:, 1:, None])[..., 0]
    return log_probs.masked_fill(target_mask[:, 1:] == 0, 0)
