"""From a classifier's logits to its answers."""

import torch
from torch import Tensor

from ..errors import UserError
from ..fast.modules import fast_kernels
from ..model.batching import Sources, padded_batches
from ..model.classifier import VanillaTransformerForSequenceClassification
from ..model.configuration import VanillaTransformerConfig
from ..model.decoding import without_dropout
from ..model.embeddings import segment_ids
from .answers import Prediction

CLASSIFIER_BATCH_SIZE = 128


def is_multi_label(config: VanillaTransformerConfig) -> bool:
    return config.problem_type == "multi_label_classification"


def labels_compete(config: VanillaTransformerConfig) -> bool:
    """Whether the logits go through one softmax."""
    return config.num_labels != 1 and config.problem_type in (None, "single_label_classification")


def label_names(config: VanillaTransformerConfig) -> list[str]:
    """In the order of the logits."""
    return [name for _, name in sorted((config.id2label or {}).items())]


def threshold_of(config: VanillaTransformerConfig) -> float:
    """The probability from which a multi-label model gives a label."""
    return getattr(config, "threshold", 0.5)


def as_probabilities(config: VanillaTransformerConfig, logits: Tensor) -> Tensor:
    """(texts, labels). A regression's outputs stay as they are."""
    return logits.softmax(dim=-1) if labels_compete(config) else logits.sigmoid() if is_multi_label(config) else logits


def as_predictions(config: VanillaTransformerConfig, logits: Tensor) -> list[Prediction]:
    names, multi_label, threshold = label_names(config), is_multi_label(config), threshold_of(config)
    predictions = []
    for row in as_probabilities(config, logits).tolist():
        scores = dict(zip(names, row, strict=True))
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        label = [name for name in ranked if scores[name] >= threshold] if multi_label else ranked[0]
        predictions.append(Prediction(label, scores))
    return predictions


@torch.inference_mode()
def class_logits(
    model: VanillaTransformerForSequenceClassification, sources: Sources, are_pairs: bool = False
) -> Tensor:
    """(texts, labels)"""
    config = model.config
    if config.num_labels == 1 or config.problem_type == "regression":
        raise UserError('This model predicts numbers, not classes. Run it with pipeline("text-classification").')
    logits = torch.empty(len(sources), len(label_names(config)))
    with without_dropout(model), fast_kernels(model):
        for indexes, ids, mask in padded_batches(sources, CLASSIFIER_BATCH_SIZE, config.pad_token_id, model.device):
            segments = segment_ids(ids, config) if are_pairs else None
            logits[indexes] = model(ids, mask, token_type_ids=segments).logits.float().cpu()
    return logits
