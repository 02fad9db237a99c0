"""A translator's answers to many texts, and their scores, whichever engine searches. This file imports no torch."""

import logging
from collections.abc import Iterable, Sequence

from ..data.examples import Examples
from ..text.translating import Answer, TextTranslator
from .metrics import Evaluation, bleu_metric, edit_scores, translation_scores

logger = logging.getLogger(__name__)


def answer_all(translator: TextTranslator, texts: Iterable[str]) -> list[Answer]:
    """Without logging each one's warnings."""
    return translator.complete([translator.read(text) for text in texts])


def best_texts(translator: TextTranslator, texts: Iterable[str]) -> list[str]:
    return [answer.hypotheses[0].text for answer in answer_all(translator, texts)]


def evaluate_translator(
    translator: TextTranslator, examples: Examples, reference: Sequence[Sequence[str]], tokenize: str | None
) -> Evaluation:
    """reference: further translations, each with a line for every example, which may be empty."""
    bleu_metric(tokenize)  # Refuses a wrong name before any work.
    sources, targets = (column.to_pylist() for column in examples.table.columns)
    answers = answer_all(translator, sources)
    if shortened := sum(answer.too_long is not None for answer in answers):
        logger.warning("Rows shortened to the model's %d tokens: %d.", translator.token_limit, shortened)
    if warned := [(number, answer.warnings[0]) for number, answer in enumerate(answers, 1) if answer.warnings]:
        logger.warning("Examples with a warning: %d. The first, number %d, %s", len(warned), *warned[0])
    outputs = [answer.hypotheses[0].text for answer in answers]
    references = [[text for text in row if text] for row in zip(targets, *reference, strict=True)]
    scores = translation_scores(outputs, references, tokenize) | edit_scores(outputs, references)
    return Evaluation(scores, outputs, references, lambda: outputs)
