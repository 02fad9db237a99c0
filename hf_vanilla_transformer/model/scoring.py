"""How likely a model finds a given translation."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from transformers import PreTrainedModel

from .batching import Sources, length_batches, padded_ids
from .decoding import without_dropout
from .generation_settings import GenerationSettings

BATCH_TOKENS = 1024  # Each has a logit for every token of the vocabulary.


@torch.inference_mode()
def log_probabilities(models: Sequence[PreTrainedModel], sources: Sources, targets: Sources) -> list[float]:
    """log P(target | source) for each pair, with no label smoothing. Several models make an ensemble."""
    results = [0.0] * len(sources)
    for rows in length_batches([max(map(len, pair)) for pair in zip(sources, targets, strict=True)], BATCH_TOKENS):
        pairs = [sources[row] for row in rows], [targets[row] for row in rows]
        totals = log_mean([_token_log_probs(model, *pairs) for model in models]).cpu().double().sum(dim=1)
        for row, total in zip(rows, totals.tolist(), strict=True):
            results[row] = total
    return results


def log_mean(log_probs: Sequence[Tensor]) -> Tensor:
    """The logarithm of the mean of the probabilities."""
    return torch.stack(tuple(log_probs)).logsumexp(dim=0) - math.log(len(log_probs))


def start_token_id(model: PreTrainedModel) -> int:
    return GenerationSettings(model, None, {}).get("decoder_start_token_id", model.config.decoder_start_token_id)


def _token_log_probs(model: PreTrainedModel, sources: Sources, targets: Sources) -> Tensor:
    """(pairs, longest target), with 0 for padding."""
    ids, mask = padded_ids(sources, model.config.pad_token_id, model.device)
    start = start_token_id(model)
    target_ids, real = padded_ids([[start, *target] for target in targets], start, model.device)
    with without_dropout(model):
        logits = model(input_ids=ids, attention_mask=mask, decoder_input_ids=target_ids[:, :-1], use_cache=False).logits
    log_probs = logits.float().log_softmax(dim=-1).gather(-1, target_ids[:, 1:, None])[..., 0]
    return log_probs.masked_fill(real[:, 1:] == 0, 0)
