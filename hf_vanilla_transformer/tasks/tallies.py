"""A score as counts for each row, so that it can be worked out again at once for any choice of rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sacrebleu import CHRF
from scipy import sparse
from sklearn.preprocessing import MultiLabelBinarizer

from ..errors import UserError
from .metrics import Evaluation, as_streams, bleu_for, edit_counts, error_rate


@dataclass(frozen=True)
class Tallies:
    counts: list[Any]  # For each model, an array or a sparse matrix of shape (rows, counts).
    score: Callable[[np.ndarray], float]  # From the counts, summed over the rows.
    is_share: bool = False  # Each row is right or wrong, and its counts are (1 if right, 1).


def tallies(metric: str, evaluations: Sequence[Evaluation], tokenize: str | None = None) -> Tallies:
    """The evaluations are of the same rows."""
    references, outputs = evaluations[0].references, [each.outputs for each in evaluations]
    if metric in ("bleu", "chrf"):
        # sacreBLEU's own tests go through these two methods.
        sacre, streams = bleu_for(references, tokenize) if metric == "bleu" else CHRF(), as_streams(references)
        counts = [np.array(sacre._extract_corpus_statistics(texts, streams)) for texts in outputs]
        return Tallies(counts, lambda sums: sacre._compute_score_from_stats(sums.tolist()).score)
    if metric == "cer":
        return Tallies([edit_counts(texts, references) for texts in outputs], error_rate)
    if metric == "exact_match":
        return _shares([edit_counts(texts, references)[:, 0] == 0 for texts in outputs])
    if metric == "accuracy":
        return _shares([[ours == right for ours, right in zip(rows, references, strict=True)] for rows in outputs])
    return _f1(metric, evaluations)


def _shares(rights: Sequence[Any]) -> Tallies:
    counts = [np.column_stack([right, np.ones(len(right))]) for right in rights]
    return Tallies(counts, lambda sums: 100 * sums[0] / sums[1], is_share=True)


def _f1(metric: str, evaluations: Sequence[Evaluation]) -> Tallies:
    """A label's F1 is twice its hits, over how often it was given plus how often it was right."""
    label_sets = {frozenset(each.scores["classes"]) for each in evaluations}
    is_multi_label = "micro_f1" in evaluations[0].scores
    if metric == "macro_f1" and is_multi_label and len(label_sets) > 1:
        raise UserError('These models average their macro-F1 over different labels. Use `metric="micro_f1"`.')
    marks = MultiLabelBinarizer(classes=sorted(frozenset().union(*label_sets)), sparse_output=True).fit_transform
    truth, counts = marks(evaluations[0].references), []
    for chosen in (marks(each.outputs) for each in evaluations):
        counts.append(sparse.csr_array(sparse.hstack([2 * chosen.multiply(truth), chosen + truth])))

    def score(sums: np.ndarray) -> float:
        hits, totals = sums.reshape(2, -1)
        if metric == "micro_f1":
            return 100 * hits.sum() / (totals.sum() or 1)
        seen = totals > 0
        return 100 * (hits[seen] / totals[seen]).sum() / (len(totals) if is_multi_label else seen.sum())

    return Tallies(counts, score)
