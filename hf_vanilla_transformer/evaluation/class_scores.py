"""A classifier's scores on examples."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
from torch import Tensor

from ..data.batches import label_tensor
from ..data.examples import Examples
from ..data.splits import Split, label_sets
from ..errors import UserError, first_few, option
from ..fields import as_probabilities, is_multi_label, label_names, threshold_of, token_limit
from ..inference.classify import as_predictions, logits_of
from ..model.configuration import VanillaTransformerConfig
from ..storage.loaded_model import LoadedModel
from .metrics import Evaluation, best_threshold, multi_label_scores, single_label_scores

logger = logging.getLogger(__name__)


def evaluate_classifier(loaded: LoadedModel, examples: Examples) -> Evaluation:
    config, names = loaded.config, label_names(loaded.config)
    examples = examples.respelt(names)
    check_test_labels(examples, names, is_multi_label(config))
    rows = Split.whole(examples)
    logits, shortened = logits_of(loaded, rows.inputs())
    if shortened:
        logger.warning("Rows shortened to the model's %d tokens: %d.", token_limit(config), shortened)
    return score_logits(config, logits, rows.label_sets(), threshold_of(config))


def check_test_labels(examples: Examples, known: Sequence[str], multi_label: bool) -> None:
    """Names the labels that the model cannot give. Refuses examples that have no others."""
    if examples.multi_label != multi_label:
        raise UserError(
            f"{examples.name} has lists of labels, and the model gives one label a text. "
            f"Leave out {option('label_separator')}."
            if examples.multi_label
            else f"The model is multi-label. Give the character between two labels with {option('label_separator')}."
        )
    sizes = Counter(label for labels in label_sets(examples) for label in labels)
    if unknown := sorted(sizes.keys() - set(known)):
        found = first_few(f"{label!r} ({sizes[label]:,})" for label in unknown)
        found = f"{examples.name} has labels that training never saw: {found}."
        remedy = f"The known ones are {first_few(map(repr, known), 12)}. Rename others with {option('label_map')}."
        if len(unknown) == len(sizes):
            raise UserError(f"{found} {remedy}")
        logger.warning(f"{found} They count as wrong answers. {remedy}")


def score_logits(
    config: VanillaTransformerConfig, logits: Tensor, labels: Sequence[Sequence[str]], threshold: float | None = None
) -> Evaluation:
    """Without a `threshold`, a multi-label model gets the one that suits these rows best."""
    known, multi_label = label_names(config), is_multi_label(config)
    # A label that the model lacks is a class whose probability is 0.
    names = known + sorted({label for row in labels for label in row} - set(known))
    probabilities = np.pad(as_probabilities(config, logits).double().numpy(), [(0, 0), (0, len(names) - len(known))])
    truth = label_tensor(labels, names, multi_label).numpy()

    if multi_label:
        threshold = best_threshold(probabilities, truth) if threshold is None else threshold
        chosen = [list(compress(names, row)) for row in probabilities >= threshold]
    else:
        chosen = [[names[index]] for index in probabilities.argmax(axis=1)]

    def score(rows: np.ndarray | slice) -> dict:
        if threshold is None or not multi_label:
            return single_label_scores(probabilities[rows], truth[rows], names)
        return multi_label_scores(probabilities[rows], truth[rows], names, threshold)

    return Evaluation(score(slice(None)), chosen, labels, lambda: as_predictions(config, logits), score)
