"""Two ways to give each token a share in a classifier's answer."""

import logging

import torch
from torch import Tensor

from ..errors import UserError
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
    try:
        from captum.attr import IntegratedGradients
    except ImportError as error:
        raise UserError(
            'Integrated gradients need Captum. In the project\'s folder, run: pip install ".[explain]". '
            '`method="rollout"` works without it.'
        ) from error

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
            shares = IntegratedGradients(log_odds).attribute(
                embeddings, baseline, n_steps=steps, internal_batch_size=batch_size
            )
            scores = shares[0].detach().cpu().float().sum(dim=-1)
            if abs(float(scores.sum()) - rise) <= TOLERANCE * max(1, abs(rise)):
                return scores
    logger.warning("Integrated gradients add up to %.2f rather than %.2f, so they are rough.", scores.sum(), rise)
    return scores
