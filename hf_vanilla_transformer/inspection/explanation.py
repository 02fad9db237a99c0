"""Why this label? A score for each word of a classifier's input."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.reading.cells import as_text
from ..errors import UserError
from ..tasks.predictions import label_names
from . import forward, pages
from .attribution import attention_rollout, integrated_gradients
from .forward import MAX_TOKENS
from .models import Inspectable, open_model
from .saving import format_of, write
from .word_scores import WordScores

if TYPE_CHECKING:
    from .figures import Figure

METHODS = {"rollout": ("rollout",), "gradients": ("gradients",), "both": ("gradients", "rollout")}


@dataclass(frozen=True)
class Explanation(WordScores):
    """What `explain` returns. As the last line of a notebook's cell it shows the highlighted text."""

    def figure(self) -> "Figure":
        from .highlights import explanation_figure

        return explanation_figure(self)

    def html(self) -> str:
        return pages.explanation_page(self)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | os.PathLike) -> Path:
        """Writes `html()`, `figure()` or `to_dict()`, as the name ends in .html, .png or .svg, or .json."""
        if (ending := format_of(path)) == "json":
            return write(path, json.dumps(self.to_dict(), ensure_ascii=False))
        return write(path, self.html() if ending == "html" else self.figure().to_bytes(ending))

    def _repr_html_(self) -> str:
        return pages.inline(self.html(), "Why this label?")


def explain(
    model: Inspectable,
    text: str,
    label: str | None = None,
    *,
    pair: str | None = None,
    method: str | None = None,
    device: str | None = None,
    max_tokens: int = MAX_TOKENS,
) -> Explanation:
    """Scores each word of `text` for its part in `label`, which defaults to the most probable one.

    model: a folder, a Hub id, a pipeline, or `(model, tokenizer)`.
    pair: the second text, for a classifier that takes two.
    method: "gradients" (integrated gradients), "rollout" (attention rollout) or "both", the default.
    """
    if method is not None and method not in METHODS:
        raise UserError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    loaded = open_model(model, "classification", device)
    ids, sentence = forward.read_input(loaded, text, pair, max_tokens)
    segments = forward.segments(loaded, ids, pair)
    prediction, weights, _ = forward.classify(loaded, ids, sentence, segments)
    assert prediction is not None
    label = max(prediction.scores, key=prediction.scores.__getitem__) if label is None else as_text(label)
    if label not in prediction.scores:
        raise UserError(f"This model has no label {label!r}. Choose from {', '.join(prediction.scores)}.")
    methods = METHODS[method or "both"]

    config, members, scores = loaded.model.config, sentence.membership(), {}
    if "gradients" in methods:
        number = label_names(config).index(label)
        by_token = integrated_gradients(loaded.model, ids, members.any(dim=1), number, segments)
        scores["gradients"] = (by_token @ members).tolist()
    if "rollout" in methods:
        # The residual path gives every token some share, so a sum over a word's tokens would favour long words.
        shares = attention_rollout(weights, config.classifier_pooling)
        scores["rollout"] = (len(shares) * shares[: len(ids)] @ members / members.sum(dim=0).clamp(min=1)).tolist()
    return Explanation(sentence.text, sentence.words, label, prediction.scores[label], scores, prediction.chosen)
