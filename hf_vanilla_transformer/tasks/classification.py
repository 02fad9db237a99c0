"""Classification: a text in, one label or several out."""

import logging
import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase

from ..data.examples import Examples
from ..data.part import Part
from ..data.selection import LABELLED, Text, clean_texts
from ..data.splitting import label_sets
from ..data.tokenizing import Encoded, encode_labelled, fitted_ids, label_tensor
from ..errors import UserError, some
from ..model.classifier import VanillaTransformerForSequenceClassification
from ..model.configuration import VanillaTransformerConfig
from ..model.pretrained import VanillaTransformerPreTrainedModel
from ..text.jamo_tokenizer import train_jamo_tokenizer
from ..text.tags import Tags
from .loaded_model import LoadedModel
from .metrics import Evaluation, Scores, best_threshold, multi_label_scores, single_label_scores
from .predictions import as_predictions, as_probabilities, class_logits, is_multi_label, label_names, threshold_of
from .task import Task, token_limit, warn_of_shortened

logger = logging.getLogger(__name__)

MOST_GRADES = 9  # As of stars or of agreement. People mean so few numbers as classes.
Classifier = VanillaTransformerForSequenceClassification
MOST_CLASSES = 10_000  # The confusion matrix grows with their square.


class Classification(Task[Classifier]):
    name, noun, fields = "classification", "classifier", LABELLED
    model_class, has_decoder = Classifier, False
    pipeline, auto_class = "text-classification", "AutoModelForSequenceClassification"

    regularises, least_batch_tokens = True, 1024  # Many tokens bring only one label.
    quick_rows, quick_search = 10_000, ""
    long_rows_are = "shortened"
    loss_options = {}  # noqa: RUF012

    def default_preset(self, rows: int, on_gpu: bool) -> str:
        return "compact"

    def default_steps(self, steps_per_epoch: int) -> int:
        return min(2000, max(500, 15 * steps_per_epoch))

    def least_vocabulary(self, piece_sharing: bool) -> int:
        return 16_000 if piece_sharing else 1000  # A rare token that learns from its pieces does no harm.

    def check_examples(self, training: Examples, validation: Examples | None) -> None:
        names = _class_names(training)
        _require_classes(training, len(names))
        _warn_of_a_scale(training, names)
        if validation is None:
            return
        if validation.multi_label != training.multi_label:
            raise UserError(
                f"Only one of {training.name} and {validation.name} has lists of labels. Give both one form."
            )
        _require_known_labels(validation, names)

    def describe(self, training: Part) -> list[str]:
        counts = training.class_sizes().most_common()
        shown = [f"{' '.join(label.split())[:40]} {count:,}" for label, count in counts]
        shown = shown if len(shown) <= 20 else [*shown[:15], "…", *shown[-5:]]
        return [f"Training rows in each of the {len(counts):,} classes: {', '.join(shown)}."]

    def style_of(self, training: Part, language: str | None, tags: Tags) -> None:
        return None

    def new_tokenizer(self, texts: Iterable[str], vocab_size: int, placeholder_count: int) -> PreTrainedTokenizerBase:
        return train_jamo_tokenizer(texts, vocab_size)

    def new_model(self, config: VanillaTransformerConfig, examples: Examples) -> Classifier:
        names, multi_label = _class_names(examples), examples.multi_label
        config.id2label, config.label2id = dict(enumerate(names)), {name: index for index, name in enumerate(names)}
        config.problem_type = "multi_label_classification" if multi_label else "single_label_classification"
        config.text_pairs = examples.has_pairs
        return Classifier(config)

    @torch.no_grad()
    def take_over(self, model: Classifier, trained: VanillaTransformerPreTrainedModel) -> None:
        """The encoder, which may be a translator's, and the output weights of the labels that both know."""
        model.get_encoder().load_state_dict(trained.get_encoder().state_dict())
        if not isinstance(trained, Classifier):
            return
        model.pooler.load_state_dict(trained.pooler.state_dict())
        names = label_names(model.config)
        for old_row, name in enumerate(label_names(trained.config)):
            if name in names:
                model.classifier.weight[names.index(name)] = trained.classifier.weight[old_row]
                model.classifier.bias[names.index(name)] = trained.classifier.bias[old_row]

    def encode(self, loaded: LoadedModel[Classifier], part: Part, max_length: int, cleaned: bool = True) -> Encoded:
        labels = label_tensor(label_sets(part.examples), label_names(loaded.model.config), part.examples.multi_label)
        return encode_labelled(part.examples.table, part.rows, loaded.tokenizer, labels, max_length, cleaned)

    def validation_scores(
        self, loaded: LoadedModel[Classifier], part: Part, *, quick: bool, tokenize: str | None
    ) -> Scores:
        """For a multi-label model, at the threshold that suits these rows best."""
        return _evaluation(loaded, part, threshold=None)[0].scores

    def evaluate(self, loaded: LoadedModel[Classifier], examples: Examples, **options: Any) -> Evaluation:
        config = loaded.model.config
        if examples.multi_label != is_multi_label(config):
            raise UserError(
                "This model gives one label a text. Leave out `label_separator`."
                if examples.multi_label
                else "This model is multi-label. Give the character between two labels with `label_separator`."
            )
        _require_known_labels(examples, label_names(config))
        evaluation, shortened = _evaluation(loaded, Part.whole(examples), threshold_of(config))
        warn_of_shortened(config, shortened)
        return evaluation

    def example_call(self, config: VanillaTransformerConfig) -> str:
        if config.text_pairs:
            pair = '{"text": "One text", "text_pair": "The other"}'
            return f'classifier = pipeline("text-classification", model=model, top_k=None)\nprint(classifier({pair}))'
        if not hasattr(config, "threshold"):
            return 'classifier = pipeline("text-classification", model=model)\nprint(classifier("Your text"))'
        return (
            'classifier = pipeline("text-classification", model=model, top_k=None)\n'
            'scores = classifier("Your text")[0]\n'
            'print([each["label"] for each in scores if each["score"] >= classifier.model.config.threshold])'
        )

    def outputs(self, config: VanillaTransformerConfig) -> tuple[str, object]:
        return "labels", ", ".join(label_names(config))


CLASSIFICATION = Classification()


def logits_of(loaded: LoadedModel[Classifier], texts: Sequence[Text]) -> tuple[Tensor, int]:
    """And how many texts had to be shortened for the model. Leaving those out would flatter it."""
    sources, is_cut = fitted_ids(loaded.tokenizer, [*map(clean_texts, texts)], token_limit(loaded.model.config))
    return class_logits(loaded.model, sources, are_pairs=isinstance(texts[0], tuple)), int(is_cut.sum())


def _evaluation(loaded: LoadedModel[Classifier], part: Part, threshold: float | None) -> tuple[Evaluation, int]:
    config, names, labels = loaded.model.config, label_names(loaded.model.config), part.label_sets()
    logits, shortened = logits_of(loaded, part.inputs())
    truth = label_tensor(labels, names, is_multi_label(config)).numpy()
    probabilities = as_probabilities(config, logits).double().numpy()
    if is_multi_label(config):
        threshold = best_threshold(probabilities, truth) if threshold is None else threshold
        scores = multi_label_scores(probabilities, truth, names, threshold)
        chosen = [list(compress(names, row)) for row in probabilities >= threshold]
    else:
        scores = single_label_scores(probabilities, truth, names)
        chosen = [[names[index]] for index in probabilities.argmax(axis=1)]
    return Evaluation(scores, chosen, labels, lambda: as_predictions(config, logits)), shortened


def _class_names(examples: Examples) -> list[str]:
    """In natural order, so that a label "10" comes after "9"."""
    names = {label for labels in label_sets(examples) for label in labels}
    if len(names) < 2:
        found = f"only one class, {names.pop()!r}" if names else "no labels"
        raise UserError(f"{examples.name} has {found}. A classifier needs two: check `label_column` and `where`.")
    return sorted(names, key=lambda name: (re.sub("[0-9]+", lambda digits: digits[0].zfill(20), name), name))


def _require_classes(examples: Examples, count: int) -> None:
    """A column of texts or of ids would make a class of every row."""
    rows, texts = len(examples.table), len(examples.folded_inputs().unique())
    found = f"{examples.name} has {count:,} different labels in {rows:,} rows"
    if not examples.multi_label and count >= max(2 * texts, rows / 10, 5):
        raise UserError(
            f"{found}, and only {texts:,} different texts. The columns seem swapped: "
            "check `text_columns` and `label_column`."
        )
    if not examples.multi_label and count >= max(0.9 * rows, 20):
        raise UserError(f"{found}, so nearly every row would be a class of its own. Check `label_column`.")
    if count > MOST_CLASSES:
        raise UserError(f"{found}, and the limit is {MOST_CLASSES:,}. Check `label_column`, or merge with `label_map`.")


def _warn_of_a_scale(examples: Examples, names: Sequence[str]) -> None:
    if examples.multi_label or not all(re.fullmatch(r"[-+]?(\d+[.,]?\d*|\.\d+)%?", name) for name in names):
        return
    if len(names) > MOST_GRADES or (len(names) > 2 and any(re.search(r"[.,]\d*[1-9]", name) for name in names)):
        logger.warning(
            "The labels of %s are %d different numbers, such as %s, and each becomes a class. If they are a numeric "
            "scale, the model will not know their order: merge them into a few classes with `label_map`.",
            *(examples.name, len(names), ", ".join(names[:3])),
        )


def _require_known_labels(examples: Examples, known: Sequence[str]) -> None:
    if unknown := sorted({label for labels in label_sets(examples) for label in labels} - set(known)):
        raise UserError(
            f"{examples.name} has labels that training never saw: {some(map(repr, unknown))}. "
            f"The known ones are {some(map(repr, sorted(known)), 12)}. Rename them with `label_map`, or remove them."
        )
