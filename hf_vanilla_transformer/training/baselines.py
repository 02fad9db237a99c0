"""What simpler methods score on the same validation rows. A classifier is worth its cost only above them."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_union

from ..data.part import Part
from ..data.selection import texts_in
from ..data.tokenizing import label_tensor
from ..model.configuration import VanillaTransformerConfig
from ..tasks.metrics import best_threshold, micro_f1
from ..text.cleaning import clean
from .record import Record

STRENGTHS = (10, 3, 30, 1)  # Logistic regression's C, the usual best first.
# Characters of text × regressions, one for each class and each C. It bounds the time.
MOST_WORK = 300_000_000
MOST_CHARACTERS = 30_000_000  # The features of more would take gigabytes.
NAMES = {"majority": "the commonest answer", "tfidf": "TF-IDF with logistic regression"}
SUGGESTED = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
Baselines = dict[str, float | None]


def baselines(training: Part, validation: Part, names: list[str]) -> Baselines:
    """Accuracy, or for multi-label data micro-F1. `tfidf` is None if the corpus is too large for it."""
    is_multi_label = training.examples.multi_label
    known, truth = (label_tensor(part.label_sets(), names, is_multi_label).numpy() for part in (training, validation))

    def score(probabilities: np.ndarray) -> float:
        if is_multi_label:
            return micro_f1(probabilities >= best_threshold(probabilities, truth), truth > 0)
        return 100 * float((probabilities.argmax(axis=1) == truth).mean())

    shares = known.mean(axis=0) if is_multi_label else np.bincount(known, minlength=len(names)) / len(known)
    return {
        "majority": score(np.tile(shares, (len(truth), 1))),
        "tfidf": max(map(score, _tfidf_probabilities(training, validation, known, len(names))), default=None),
    }


def describe_baselines(record: Record) -> str:
    found = (record.baselines or {}).items()
    figures = [
        f"{NAMES[name]} {'skipped for the size of the data' if at is None else f'{at:.2f}'}" for name, at in found
    ]
    return f"Baselines on the same rows, by {_metric(record).replace('_f1', '-F1')}: {', '.join(figures)}."


def advice_on_losing(record: Record, config: VanillaTransformerConfig) -> str | None:
    found = {name: score for name, score in (record.baselines or {}).items() if score is not None}
    if not found or not record.scores or max(found.values()) <= record.scores[_metric(record)]:
        return None
    trade = " Balancing gave up some accuracy for the rare classes." if record.settings.balance else ""
    advice = f'A pretrained encoder usually does better. Try `init_from="{SUGGESTED}"`.'
    if config.pretrained_from:
        advice = "More `epochs` may help, or another encoder for `init_from`."
    return f"This model loses to {NAMES[max(found, key=found.__getitem__)]}.{trade} {advice}"


def _metric(record: Record) -> str:
    return "micro_f1" if "micro_f1" in (record.scores or {}) else "accuracy"


def _tfidf_probabilities(training: Part, validation: Part, known: np.ndarray, classes: int) -> Iterator[np.ndarray]:
    """(validation rows, classes), for as many values of C as there is time for."""
    texts, asked = ([clean(" ".join(texts_in(row))) for row in part.inputs()] for part in (training, validation))
    size = sum(map(len, texts))
    if not (tries := MOST_WORK // (size * classes or 1)) or not 0 < size <= MOST_CHARACTERS:
        return
    # Punctuation as words would cost the baseline up to a point. Texts with no word at all, such as emoji, stay whole.
    words = TfidfVectorizer(ngram_range=(1, 2), token_pattern=r"\w+|^\W+$", sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True)
    features = make_union(words, characters)
    rows, asked_rows = features.fit_transform(texts), features.transform(asked)
    for strength in STRENGTHS[:tries]:
        regression = LogisticRegression(C=strength, solver="liblinear", dual=True, random_state=0)
        with warnings.catch_warnings(action="ignore"):  # Of slow convergence, and of a label that every row has.
            probabilities = OneVsRestClassifier(regression).fit(rows, known).predict_proba(asked_rows)
        yield probabilities
