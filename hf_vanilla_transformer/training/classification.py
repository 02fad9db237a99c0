"""Training a classifier. Its last steps, balancing and calibration, go into the output layer's weights."""

import math
from typing import Any

import torch
from scipy.optimize import OptimizeResult, minimize_scalar
from torch import Tensor
from torch.nn import functional
from transformers import PreTrainedTokenizerBase

from ..data.batches import Encoded, encode_labelled, label_tensor
from ..data.splits import Split, label_sets
from ..evaluation.baselines import baselines
from ..evaluation.class_scores import check_test_labels, score_logits
from ..evaluation.metrics import Scores
from ..fields import is_multi_label, label_names
from ..inference.classify import logits_of
from ..model.classifier import Classifier
from ..model.configuration import VanillaTransformerConfig
from ..paper.loss import IGNORED
from ..storage.loaded_model import CLASSIFIER, LoadedModel
from ..text.tokenizer import drop_rare_tokens, train_jamo_tokenizer
from .checkpoints import Record
from .classes import Classes
from .corpus import Corpus
from .progress import log
from .settings import Settings
from .task import Task, Validation

BALANCE_POWERS = (0.75, 0.5, 0.25)  # 0 suits accuracy, and 1 the mean recall. Macro-F1 peaks between them.
MOST_TEMPERATURE = 10


class Classification(Task):
    kind = CLASSIFIER
    least_warmup_steps = 0
    least_batch_tokens = 1024  # Many tokens bring only one label.
    quick_rows = 10_000

    def __init__(self, corpus: Corpus) -> None:
        super().__init__(corpus)
        self.classes = Classes(corpus.training)
        check_test_labels(corpus.validation.examples, self.classes.names, corpus.training.examples.multi_label)

    def defaults(self, on_gpu: bool) -> dict[str, Any]:
        regularisers = {"piece_sharing": True, "adversarial_norm": 3.0}
        return {"preset": "compact", "calibrates": True, "balance": self.classes.are_lopsided, **regularisers}

    def usual_steps(self, steps_per_epoch: int) -> int:
        return min(2000, max(500, 15 * steps_per_epoch))

    def new_tokenizer(self, settings: Settings) -> PreTrainedTokenizerBase:
        tokenizer = train_jamo_tokenizer(self.corpus.tokenizer_texts(), settings.vocab_size or 0)
        drop_rare_tokens(tokenizer, self.corpus.distinct_rows())
        return tokenizer

    def new_model(self, config: VanillaTransformerConfig, start: Any = None) -> Classifier:
        self.classes.write_to(config)
        model = Classifier(config)
        if start is not None:  # It may be a translator, or an encoder with no head.
            model.get_encoder().load_state_dict(start.get_encoder().state_dict())
        if isinstance(start, Classifier):
            _copy_head(start, model)
        return model

    def encode(self, loaded: LoadedModel, split: Split, settings: Settings) -> Encoded:
        examples = split.examples
        labels = label_tensor(label_sets(examples), label_names(loaded.config), examples.multi_label)
        return encode_labelled(
            examples.table, split.rows, loaded.tokenizer, labels, settings.max_length, settings.cleaning
        )

    def prepare(self, loaded: LoadedModel, encoded: Encoded, settings: Settings) -> list[str]:
        self.classes.check(settings.balance)
        return [self.classes.describe()]

    def scores(self, loaded: LoadedModel, split: Split, settings: Settings, quick: bool = False) -> Scores:
        """For a multi-label model, at the threshold that suits these rows best."""
        return score_logits(loaded.config, logits_of(loaded, split.inputs())[0], split.label_sets()).scores

    @torch.no_grad()
    def finish(self, validation: Validation, record: Record) -> None:
        loaded, split = validation.loaded, self.corpus.validation
        config, head, labels = loaded.config, loaded.model.classifier, split.label_sets()
        logits = logits_of(loaded, split.inputs())[0]

        if record.settings.balance:
            offsets = self._balancing_offsets(config, logits, record)
            head.bias += offsets.to(head.bias.device)
            logits = logits + offsets
        if record.settings.calibrates:
            truth = label_tensor(labels, label_names(config), is_multi_label(config))
            record.temperature = best_temperature(logits, truth)
            for weight in head.parameters():
                weight /= record.temperature

        record.scores, record.scored_rows = validation.full_scores(), len(split.rows)
        if "threshold" in record.scores:
            config.threshold = record.scores["threshold"]
        log("Fitting the baselines.")
        record.baselines = baselines(self.corpus.training, split, [*record.scores["classes"]])

    def _balancing_offsets(self, config: VanillaTransformerConfig, logits: Tensor, record: Record) -> Tensor:
        """Added to the logits, they divide each probability by a power of its class's share (Menon et al., 2021)."""
        is_demanded = bool((record.options or {}).get("balance"))
        shares, smoothing = torch.tensor(self.classes.shares(with_strays=is_demanded)), config.label_smoothing
        # Smoothing gives every class a floor. Divided by a tiny true share, that alone would win every row.
        log_shares = ((1 - smoothing) * shares + smoothing / len(shares)).log()
        offsets = log_shares.mean() - log_shares

        # Balancing is judged by the validation loss with every class weighing the same. Accuracy is ruled by the large
        # classes, and the recall of a class with five validation rows is mostly luck.
        labels = label_tensor(self.corpus.validation.label_sets(), label_names(config), multi_label=False)
        weights = 1 / labels[labels != IGNORED].bincount(minlength=len(shares)).clamp(min=1).double()

        def loss(power: float) -> float:
            return _fit_temperature(logits + power * offsets, labels, weights).fun

        record.balance_power = next((each for each in BALANCE_POWERS if is_demanded or loss(each) < loss(0)), 0.0)
        if not record.balance_power:
            log("The classes are left unbalanced, because balancing them does worse on the validation rows.")
        return record.balance_power * offsets


@torch.no_grad()
def _copy_head(start: Classifier, model: Classifier) -> None:
    """Labels that both know keep their weights. A new one starts below their mean, so that it wins no row untrained."""
    model.pooler.load_state_dict(start.pooler.state_dict())
    old_names, head = label_names(start.config), model.classifier
    shared = {row: old_names.index(name) for row, name in enumerate(label_names(model.config)) if name in old_names}
    if shared:
        weight, bias = (each[[*shared.values()]].to(head.weight) for each in start.classifier.parameters())
        head.weight[:], head.bias[:] = weight.mean(dim=0), bias.mean() - 1
        head.weight[[*shared]], head.bias[[*shared]] = weight, bias


def best_temperature(logits: Tensor, labels: Tensor) -> float:
    """What to divide the logits by, so that the probabilities fit these rows best (Guo et al., 2017)."""
    return math.exp(_fit_temperature(logits, labels).x)


def _fit_temperature(logits: Tensor, labels: Tensor, class_weights: Tensor | None = None) -> OptimizeResult:
    """The temperature's logarithm as `x`, and the loss there as `fun`."""
    # A few rows that are all right do not prove certainty, so the labels are smoothed a little, as by Platt (1999).
    smoothing, logits = 2 / (labels.numel() + 2), logits.double()

    def loss(log_temperature: float) -> float:
        scaled = logits / math.exp(log_temperature)
        if labels.ndim == 1:
            return float(functional.cross_entropy(scaled, labels, class_weights, label_smoothing=smoothing))
        targets = labels.double() * (1 - smoothing) + smoothing / 2
        return float(functional.binary_cross_entropy_with_logits(scaled, targets))

    return minimize_scalar(loss, bounds=(-math.log(MOST_TEMPERATURE), math.log(MOST_TEMPERATURE)))
