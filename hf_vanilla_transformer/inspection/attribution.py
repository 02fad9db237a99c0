"""Two ways to give each token a share in a classifier's answer."""

import logging
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ..model.classifier import pool
from ..model.decoding import without_dropout
from ..tasks.classification import Classifier
from ..tasks.predictions import labels_compete
from .forward import Ids

logger = logging.getLogger(__name__)

STEP_COUNTS = (32, 128, 512)  # Tried in turn, until the integral is close enough.
TOLERANCE = 0.02
BATCH_TOKENS = 2048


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


def integrated_gradients(
    model: Classifier, ids: Ids, in_words: Tensor, label: int, segments: Tensor | None = None
) -> Tensor:
    """(length,) scores that add up to how far the words raise the label's log-odds (Sundararajan et al., 2017).

    The path starts from zero embeddings for the tokens `in_words`. Positions and `</s>` stay as they are.
    """

    def log_odds(embeddings: Tensor) -> Tensor:
        output = model(inputs_embeds=embeddings, token_type_ids=segments, output_attentions=False, return_dict=True)
        logits = output.logits.float()
        if not labels_compete(model.config):
            return logits[:, label]
        return logits[:, label] - torch.cat([logits[:, :label], logits[:, label + 1 :]], dim=1).logsumexp(dim=1)

    with without_dropout(model), torch.inference_mode(False):
        with torch.no_grad():
            embeddings = model.get_input_embeddings()(torch.tensor([ids], device=model.device))
            baseline = embeddings * ~in_words.to(model.device)[:, None]
            rise = float(log_odds(embeddings) - log_odds(baseline))
        batch_size = max(1, BATCH_TOKENS // (model.config.fixed_length or len(ids)))
        for steps in STEP_COUNTS:
            gradient = _mean_gradient(log_odds, baseline, embeddings, steps, batch_size)
            scores = ((embeddings - baseline)[0] * gradient).sum(dim=-1).cpu()
            if abs(float(scores.sum()) - rise) <= TOLERANCE * max(1, abs(rise)):
                return scores
    logger.warning("Integrated gradients add up to %.2f rather than %.2f, so they are rough.", scores.sum(), rise)
    return scores


@torch.enable_grad()
def _mean_gradient(
    function: Callable[[Tensor], Tensor], start: Tensor, end: Tensor, steps: int, batch_size: int
) -> Tensor:
    """Along the straight line from start to end, both (1, length, d_model), by Gauss–Legendre quadrature."""
    nodes, weights = torch.tensor(np.array(np.polynomial.legendre.leggauss(steps)), dtype=torch.float32).to(end.device)
    total = torch.zeros_like(end[0], dtype=torch.float32)
    for batch in torch.arange(steps).split(batch_size):
        shares = (nodes[batch, None, None] + 1) / 2  # The rule is for −1 to 1, and the line runs from 0 to 1.
        points = (start + shares * (end - start)).to(end.dtype).requires_grad_()
        (gradients,) = torch.autograd.grad(function(points).sum(), points)
        total += (weights[batch, None, None] / 2 * gradients).sum(dim=0)
    return total
