"""Scoring a model on examples."""

import logging
from collections.abc import Collection, Iterable, Sequence

from ..data.columns import Columns
from ..data.encoding import label_tensor
from ..data.examples import Data, read_examples
from ..errors import UserError
from ..inference import class_probabilities, is_multi_label, threshold_of, token_limit, translator_for
from ..loading import LoadedModel, ModelSource, load
from ..text.cleaning import clean
from ..text.translating import Answer, TextTranslator
from .metrics import Scores, best_threshold, bleu_metric, multi_label_scores, single_label_scores, translation_scores

logger = logging.getLogger(__name__)


def evaluate(
    model: ModelSource,
    data: Data,
    columns: Columns | None = None,
    *,
    beams: int | None = None,
    tokenize: str | None = None,
    split: bool | None = None,
    device: str | None = None,
) -> Scores:
    """Scores from 0 to 100.

    A translator gets `bleu`, `chrf` and sacreBLEU's `signature`. A classifier gets `accuracy` (or, if multi-label,
    `micro_f1`), `macro_f1` and the figures of each of its `classes`.
    """
    loaded = load(model, device=device)
    if loaded.task == "classification" and (beams is not None or tokenize or split is not None):
        raise UserError(
            "--beams, --tokenize and --split are for translators, and this model is a classifier. Leave them out."
        )
    bleu = bleu_metric(tokenize)
    examples = read_examples(loaded.task, data, columns)
    logger.info("%s", examples.summary())
    texts, answers = (column.to_pylist() for column in examples.table.columns)
    if loaded.task == "translation":
        language = columns.languages[0] if columns and columns.languages else None
        found = answer_all(translator_for(loaded, beams, split=split, language=language, truncation=True), texts)
        _warn_of_shortened(loaded, sum(answer.too_long is not None for answer in found))
        if warned := [(number, answer) for number, answer in enumerate(found, 1) if answer.warnings]:
            logger.warning(
                "Examples with a warning: %d. The first, number %d, %s",
                len(warned),
                warned[0][0],
                warned[0][1].warnings[0],
            )
        return translation_scores([answer.hypotheses[0].text for answer in found], answers, bleu)
    sources, shortened = fitted_ids(loaded, texts)
    _warn_of_shortened(loaded, shortened)
    if examples.multi_label != is_multi_label(loaded.model.config):
        raise UserError(
            "This model gives one label a text. Leave out --label-separator."
            if examples.multi_label
            else "This model is multi-label. Give the character between two labels with --label-separator."
        )
    label_sets = answers if examples.multi_label else [[label] for label in answers]
    require_known_labels(label_sets, set(loaded.model.config.id2label.values()), examples.name)
    return score_classifier(loaded, sources, label_sets)


def answer_all(translator: TextTranslator, texts: Iterable[str]) -> list[Answer]:
    """Without logging each one's warnings."""
    return translator.complete([translator.read(text) for text in texts])


def translations(loaded: LoadedModel, texts: Iterable[str], beams: int | None) -> list[str]:
    return [answer.hypotheses[0].text for answer in answer_all(translator_for(loaded, beams, truncation=True), texts)]


def _warn_of_shortened(loaded: LoadedModel, count: int) -> None:
    if count:
        logger.warning("Rows shortened to the model's %d tokens: %d.", token_limit(loaded.model.config), count)


def fitted_ids(loaded: LoadedModel, texts: list[str]) -> tuple[list[list[int]], int]:
    """Token ids, and how many texts had to be shortened for the model. Leaving those out would flatter it."""
    limit, texts = token_limit(loaded.model.config), [*map(clean, texts)]
    sources = loaded.tokenizer(texts, return_attention_mask=False, verbose=False)["input_ids"]
    long = [index for index, ids in enumerate(sources) if len(ids) > limit]
    for index in long:
        sources[index] = loaded.tokenizer(texts[index], truncation=True, max_length=limit)["input_ids"]
    return sources, len(long)


def require_known_labels(label_sets: Iterable[Sequence[str]], known: Collection[str], name: str) -> None:
    if unknown := sorted({label for labels in label_sets for label in labels if label not in known}):
        raise UserError(
            f"{name} has labels that training never saw: {_some(unknown)}. The known ones are {_some(sorted(known))}. "
            "Rename them with --label-map, or remove those rows."
        )


def score_classifier(
    loaded: LoadedModel, sources: list[list[int]], label_sets: list[list[str]], *, choose_threshold: bool = False
) -> Scores:
    config = loaded.model.config
    names = [config.id2label[index] for index in range(config.num_labels)]
    truth = label_tensor(label_sets, {name: index for index, name in enumerate(names)}, is_multi_label(config)).numpy()
    probabilities = class_probabilities(loaded.model, sources).double().numpy()
    if not is_multi_label(config):
        return single_label_scores(probabilities, truth, names)
    threshold = best_threshold(probabilities, truth) if choose_threshold else threshold_of(config)
    return multi_label_scores(probabilities, truth, names, threshold)


def _some(labels: Sequence[str], most: int = 12) -> str:
    return ", ".join(map(repr, labels[:most])) + (f" and {len(labels) - most} more" if len(labels) > most else "")
