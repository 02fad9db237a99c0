"""Shares out a classifier's answer among the tokens of its input."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..batching import without_dropout
from ..fields import is_fitted, labels_compete
from ..model.classifier import Classifier, pool
from ..model.configuration import VanillaTransformerConfig
from ..model.frozen import layer_means
from ..model.windows import hide_other_windows

logger = logging.getLogger(__name__)

STEP_COUNTS = (32, 128, 512)  # Tried in turn, until the integral is close enough.
TOLERANCE = 0.02
BATCH_TOKENS, MOST_TOKENS = 2048, 512 * 256  # Over the steps of a batch, and over those of a second or third try.
SMALL_MODEL = 2**19  # Layers × d_model². BERT has 13 times that.


@dataclass(frozen=True)
class Attribution:
    """In a label's log-odds, or a regression's output. The `tokens` (length,) add up to about `end - start`."""

    start: float
    end: float
    tokens: Tensor


def attribute(model: Classifier, ids: Tensor, in_words: Tensor, label: int, segments: Tensor | None) -> Attribution:
    """ids: (1, length). in_words: (length,), False for `</s>` and its like, which get nothing."""
    method = _through_frozen_encoder if is_fitted(model.config) else _integrated_gradients
    with without_dropout(model), torch.inference_mode(False), torch.no_grad():
        return method(model, ids.clone(), in_words.to(model.device), partial(_log_odds, model.config, label), segments)


def is_quick(config: VanillaTransformerConfig) -> bool:
    """Whether `attribute` takes a moment. Integrated gradients read a text dozens of times."""
    return is_fitted(config) or config.encoder_layers * config.d_model**2 <= SMALL_MODEL


def _log_odds(config: VanillaTransformerConfig, label: int, logits: Tensor) -> Tensor:
    logits = logits.float()
    if not labels_compete(config):
        return logits[:, label]
    return logits[:, label] - torch.cat([logits[:, :label], logits[:, label + 1 :]], dim=1).logsumexp(dim=1)


def _integrated_gradients(
    model: Classifier, ids: Tensor, in_words: Tensor, log_odds: Callable, segments: Tensor | None
) -> Attribution:
    """Sundararajan et al. (2017). The path starts from zero embeddings for the words. Positions and `</s>` stay."""

    def function(embeddings: Tensor) -> Tensor:
        found = model(inputs_embeds=embeddings, token_type_ids=segments, output_attentions=False, return_dict=True)
        return log_odds(found.logits)

    embeddings, length = model.get_input_embeddings()(ids), model.config.fixed_length or ids.shape[1]
    baseline = embeddings * ~in_words[:, None]
    start, end = float(function(baseline)), float(function(embeddings))
    for steps in [count for count in STEP_COUNTS if count * length <= MOST_TOKENS] or STEP_COUNTS[:1]:
        gradient = _mean_gradient(function, baseline, embeddings, steps, max(1, BATCH_TOKENS // length))
        scores = ((embeddings - baseline)[0] * gradient).sum(dim=-1).cpu()
        if abs(float(scores.sum()) - (end - start)) <= TOLERANCE * max(1, abs(end - start)):
            break
    else:
        logger.warning("The words' scores are rough: they add up to %.2f rather than %.2f.", scores.sum(), end - start)
    return Attribution(start, end, scores)


@torch.enable_grad()
def _mean_gradient(function: Callable, start: Tensor, end: Tensor, steps: int, batch_size: int) -> Tensor:
    """Along the straight line from start to end, both (1, ...), by Gauss–Legendre quadrature."""
    rule = torch.tensor(np.array(np.polynomial.legendre.leggauss(steps)), dtype=torch.float32).to(end.device)
    nodes, weights = rule.view(2, steps, *[1] * (end.dim() - 1))
    total = torch.zeros_like(end[0], dtype=torch.float32)
    for batch in torch.arange(steps).split(batch_size):
        shares = (nodes[batch] + 1) / 2  # The rule is for −1 to 1, and the line runs from 0 to 1.
        points = (start + shares * (end - start)).to(end.dtype).requires_grad_()
        (gradients,) = torch.autograd.grad(function(points).sum(), points)
        total += (weights[batch] / 2 * gradients).sum(dim=0)
    return total


def _through_frozen_encoder(
    model: Classifier, ids: Tensor, in_words: Tensor, log_odds: Callable, segments: Tensor | None
) -> Attribution:
    """Gradient × input through the linearised encoder, plus each token's n-grams. It starts from the average text.

    One backward pass takes the place of the dozens that integrated gradients need.
    """
    encoder, config, average = model.model.encoder, model.config, model.familiarity.mean
    states = encoder(ids, token_type_ids=segments, output_hidden_states=True, return_dict=True).hidden_states
    is_token = torch.ones_like(ids, dtype=torch.bool)
    spelling = model.ngrams(ids, is_token)[0]
    start = model.classifier(average.flatten()[None])
    end = model.classifier(layer_means(states, is_token).flatten(1)) + spelling.sum(dim=0)

    # What a unit of each logit is worth to the label, and so what a unit of each layer's states is.
    worth = _mean_gradient(log_odds, start, end, STEP_COUNTS[0], STEP_COUNTS[0]).to(end.dtype)
    direct = (worth @ model.classifier.weight).view_as(average) / ids.shape[1]
    mask = hide_other_windows(None, states[0], config.attention_window, config.opening_tokens)
    gradient = direct[-1].expand_as(states[-1])
    with _linearised(encoder), torch.enable_grad():
        # One layer at a time, so that a long text fits in memory.
        for depth, layer in reversed([*enumerate(encoder.layers)]):
            outputs, _ = layer(inputs := states[depth].detach().requires_grad_(), mask, need_weights=False)
            outputs = encoder.final_norm(outputs) if layer is encoder.layers[-1] else outputs
            gradient = torch.autograd.grad(outputs, inputs, gradient)[0] + direct[depth]
        tokens = encoder.look_up(ids, None).detach().requires_grad_()
        (gradient,) = torch.autograd.grad(encoder.embed(encoder.add_segments(tokens, ids, segments)), tokens, gradient)
    scores = ((gradient * tokens)[0].sum(dim=1) + spelling @ worth).float() * in_words

    # Biases, positions and special tokens belong to no word, so every token of a word gets an equal share of them.
    first, last = float(log_odds(start)), float(log_odds(end))
    return Attribution(first, last, (scores + in_words * (last - first - scores.sum()) / in_words.sum()).cpu())


@contextmanager
def _linearised(encoder: nn.Module) -> Iterator[None]:
    """The same outputs, with the attention weights, the norms' divisors and the activations' gates held constant."""

    def constant(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return output.detach()

    def with_constant_divisor(norm: Any, inputs: Any, output: Tensor) -> Tensor:
        centred = inputs[0] - inputs[0].mean(dim=-1, keepdim=True)
        variance = centred.detach().square().mean(dim=-1, keepdim=True)
        return centred / (variance + norm.eps).sqrt() * norm.weight + norm.bias

    def with_constant_gate(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        return inputs[0] * (output / inputs[0]).detach().nan_to_num()

    rules = {"q_proj": constant, "k_proj": constant, "activation": with_constant_gate}
    with ExitStack() as hooks:
        for name, module in encoder.named_modules():
            rule = with_constant_divisor if isinstance(module, nn.LayerNorm) else rules.get(name.rpartition(".")[2])
            if rule:
                hooks.callback(module.register_forward_hook(rule).remove)
        yield


def attention_rollout(weights: Tensor, pooling: str) -> Tensor:
    """(layers, heads, length, length) → (length,) shares that sum to one (Abnar and Zuidema, 2020).

    A layer mixes positions by ½ attention + ½ identity, the residual connection. The product over the layers says
    how much of each input is in each final state, and the classifier's pooling picks among those states.
    """
    flow = identity = torch.eye(weights.shape[-1])
    for layer in weights:
        flow = (layer.mean(dim=0) + identity) / 2 @ flow
    everywhere = torch.ones(1, len(flow), dtype=torch.bool)
    return pool(flow[None], everywhere, "mean" if pooling == "max" else pooling)[0]  # Max reads every position.
