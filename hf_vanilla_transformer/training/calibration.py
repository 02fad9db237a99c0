"""Makes a trained classifier's probabilities mean what they say. It all goes into the output layer's weights."""

import math

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from ..data.part import Part
from ..data.tokenizing import label_tensor
from ..tasks.classification import Classifier, logits_of
from ..tasks.loaded_model import LoadedModel
from ..tasks.predictions import is_multi_label, label_names

LOPSIDED = 3  # The largest class, over the smallest.
BALANCE_POWER = 0.75  # 0 suits accuracy, and 1 the mean recall. Macro-F1 peaks between them.
MOST_SCALING = 10


def is_lopsided(training: Part) -> bool:
    if "label" not in training.examples.table.column_names or training.examples.multi_label:
        return False
    sizes = training.class_sizes().values()
    return max(sizes) >= LOPSIDED * min(sizes)


@torch.no_grad()
def calibrate(loaded: LoadedModel[Classifier], validation: Part) -> float:
    """Divides the logits by the temperature that suits the validation rows best (Guo et al., 2017), and returns it."""
    config = loaded.model.config
    labels = label_tensor(validation.label_sets(), label_names(config), is_multi_label(config))
    temperature = best_temperature(logits_of(loaded, validation.inputs())[0], labels)
    for weight in loaded.model.classifier.parameters():
        weight.div_(temperature)
    return temperature


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    # A few rows that are all right do not prove certainty, so each label is doubted a little, as Platt (1999) does.
    doubt, logits = 2 / (labels.numel() + 2), logits.double()

    def loss(log_temperature: float) -> float:
        scaled = logits / math.exp(log_temperature)
        if labels.ndim == 1:
            return float(functional.cross_entropy(scaled, labels, label_smoothing=doubt))
        return float(functional.binary_cross_entropy_with_logits(scaled, labels.double() * (1 - doubt) + doubt / 2))

    return math.exp(minimize_scalar(loss, bounds=(-math.log(MOST_SCALING), math.log(MOST_SCALING))).x)


@torch.no_grad()
def balance(model: Classifier, training: Part) -> None:
    """Divides each probability by a power of its class's share (Menon et al., 2021)."""
    sizes, smoothing = training.class_sizes(), model.config.label_smoothing
    shares = model.classifier.bias.new_tensor([sizes[name] / sizes.total() for name in label_names(model.config)])
    # Smoothing gives every class a floor. Divided by a tiny true share, that alone would win every row.
    log_shares = ((1 - smoothing) * shares + smoothing / len(shares)).log()
    model.classifier.bias.sub_(BALANCE_POWER * (log_shares - log_shares.mean()))
