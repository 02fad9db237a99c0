"""Why this label? A starting point and a part for each word, which add up to a classifier's answer for one text."""

import math
from dataclasses import asdict, dataclass
from itertools import accumulate, pairwise
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..data.formats.cells import as_text
from ..errors import UserError
from ..fields import is_fitted, is_multi_label, label_names, labels_compete, token_limit
from ..inference.classify import Prediction
from ..inference.review import LEAST_FAMILIARITY
from ..storage.loaded_model import LoadedModel
from . import forward, output
from .attribution import Attribution, attention_rollout, attribute
from .figures import Figure, shaded_words_figure
from .forward import MAX_TOKENS

METHODS = ("rollout", "gradients", "both")
UNFAMILIAR = "This text is unlike those that the model learnt from, so do not rely on its answer."


class Step(NamedTuple):
    """One line of the sum that leads to the answer."""

    kind: str  # "start", "for", "against", "doubt" or "total".
    name: str
    number: str
    before: float
    after: float


@dataclass(frozen=True)
class Explanation:
    """What `explain` returns for a text. As the last line of a notebook's cell it shows the highlighted words.

    `start + sum(parts) + doubt` is the `probability`. With rollout alone, there is no such sum.
    """

    text: str
    words: list[str]
    label: str
    probability: float  # Of that label; a regression's output as it is.
    scores: dict[str, list[float]]  # For "gradients", in log-odds, and for "rollout": one score for each word.
    prediction: dict[str, float] | None = None  # The labels that the model gives the text, with their probabilities.
    start: float | None = None  # The label's probability before any word is read.
    parts: list[float] | None = None  # What each word adds to that.
    doubt: float = 0.0  # What the model adds because the text is unlike its training texts.
    unfamiliar: bool = False
    is_regression: bool = False

    @property
    def notes(self) -> list[str]:
        """The model's answer, unless that is the explained label alone, and any warning."""
        notes = [UNFAMILIAR] * self.unfamiliar
        if self.prediction is None or list(self.prediction) == [self.label]:
            return notes
        labels = ", ".join(f"{name} ({self.amount(probability)})" for name, probability in self.prediction.items())
        return [f"The model predicts {labels or 'no label: none reaches the threshold'}.", *notes]

    def amount(self, value: float) -> str:
        return f"{value:z.3f}" if self.is_regression else f"{value:z.1%}"

    def changes(self, values: list[float]) -> list[str]:
        """The running total is rounded, and not each value, so that the printed numbers add up too."""
        totals = [round(total, 3) for total in accumulate(values, initial=self.start or 0)]
        changes = [after - before for before, after in pairwise(totals)]
        return [f"{change:+z.3f}" if self.is_regression else f"{100 * change:+z.1f}" for change in changes]

    def steps(self) -> list[Step]:
        if self.start is None or self.parts is None:
            return []
        moves = [
            ("for", "Words for it", sum(part for part in self.parts if part > 0)),
            ("against", "Words against it", sum(part for part in self.parts if part < 0)),
            *[("doubt", "The text is unusual for this model", self.doubt)] * bool(self.doubt),
        ]
        kinds, names, values = map(list, zip(*moves, strict=True))
        totals = [*accumulate(values, initial=self.start)]
        answer = f"{'Value' if self.is_regression else 'Probability'} of “{self.label}”"
        return [
            Step("start", "Starting point, before any word is read", self.amount(self.start), 0, self.start),
            *map(Step, kinds, names, self.changes(values), totals, totals[1:]),
            Step("total", answer, self.amount(self.probability), 0, self.probability),
        ]

    def caption(self, method: str) -> tuple[str, str]:
        if method == "rollout":
            return "Attention rollout", "How much the classifier reads of each word, for any label. 1 is an even share."
        unit = "" if self.is_regression else ", in percentage points"
        return "What each word adds", f"Blue words speak for “{self.label}”, and orange ones against it{unit}."

    def marks(self, method: str) -> list[tuple[str, str, str, float]]:
        """Each word with its number, its colour, and that colour's strength. Rollout knows no label, so it is grey."""
        if method == "rollout":
            scores = self.scores[method]
            shades = [(f"{score:.2f}", "unsigned", score / (max(scores) or 1)) for score in scores]
        else:
            parts = self.parts or []
            largest = max(map(abs, parts)) or 1
            # The words against a label that won are the weaker ones, and the square root keeps them visible.
            shades = [
                (number, "for" if part >= 0 else "against", math.sqrt(abs(part) / largest))
                for number, part in zip(self.changes(parts), parts, strict=True)
            ]
        return [(word, *shade) for word, shade in zip(self.words, shades, strict=True)]

    def figure(self) -> Figure:
        title = f"{self.label}: {self.amount(self.probability)}"
        sections = [(*self.caption(method), self.marks(method)) for method in self.scores]
        return shaded_words_figure(title, self.notes, [(step.number, step.name) for step in self.steps()], sections)

    def html(self) -> str:
        return output.render("explanation.html", explanation=self)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def save(self, path: str | PathLike, *, overwrite: bool = False) -> Path:
        """Writes `html()`, `figure()` or `to_dict()`, as the name ends in .html, .png or .svg, or .json."""
        return output.save(self, path, overwrite)

    def _repr_html_(self) -> str:
        return output.inline(self.html(), "Why this label?")


def explanation_of(
    loaded: LoadedModel,
    text: str,
    pair: str | None = None,
    label: str | None = None,
    method: str | None = None,
    max_tokens: int | None = None,
) -> Explanation:
    if method is not None and method not in METHODS:
        raise UserError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    # Rollout holds every attention weight, which grow with the square of the length.
    config, rollout_limit = loaded.config, max_tokens or MAX_TOKENS
    limit = rollout_limit if method in ("rollout", "both") else max_tokens or token_limit(config)
    sentence, segments = forward.read_input(loaded, text, pair, limit)
    prediction = forward.predict(loaded, sentence, segments)
    label = max(prediction.scores, key=prediction.scores.__getitem__) if label is None else checked_label(loaded, label)
    probability, is_regression = prediction.scores[label], not (labels_compete(config) or is_multi_label(config))

    members, scores, start, parts, doubt = sentence.membership(), {}, None, None, 0.0
    if method != "rollout":
        ids = torch.tensor([sentence.ids], device=loaded.model.device)
        found = attribute(loaded.model, ids, members.any(dim=1), label_names(config).index(label), segments)
        scores["gradients"] = (found.tokens @ members).tolist()
        start, parts, doubt = _as_sum(found, members, probability, is_regression)
    if method != "gradients" and len(sentence.ids) <= rollout_limit:
        # The residual path gives every token some share, so a sum over a word's tokens would favour long words.
        shares = attention_rollout(forward.encoder_map(loaded, sentence, segments).weights, config.classifier_pooling)
        scores["rollout"] = (len(shares) * shares[: len(members)] @ members / members.sum(dim=0).clamp(min=1)).tolist()
    unfamiliar = not is_regression and is_unfamiliar(config, prediction)
    answer = sentence.text, sentence.words, label, probability
    return Explanation(*answer, scores, prediction.chosen, start, parts, doubt, unfamiliar, is_regression)


def is_unfamiliar(config: Any, prediction: Prediction) -> bool:
    return prediction.familiarity < LEAST_FAMILIARITY and (is_fitted(config) or not is_multi_label(config))


def checked_label(loaded: LoadedModel, label: object) -> str:
    if (label := as_text(label)) not in (names := label_names(loaded.config)):
        raise UserError(f"This model has no label {label!r}. Choose from {', '.join(names)}.")
    return label


def _as_sum(
    found: Attribution, members: Tensor, answer: float, is_regression: bool
) -> tuple[float, list[float], float]:
    """The start, the words' parts and the doubt. One factor turns scores into probability, keeping their order."""
    ends = torch.tensor([found.start, found.end], dtype=torch.float64)
    start, end = (ends if is_regression else ends.sigmoid()).tolist()
    if abs(answer - end) < 5e-4:  # No doubt that would show.
        end = answer
    rise, members = found.end - found.start, members.double()
    factor = 1 if is_regression else (end - start) / rise if abs(rise) > 0.01 else start * (1 - start)
    parts = factor * found.tokens.double() @ members
    parts += (end - start - parts.sum()) * members.sum(dim=0) / members.sum()  # The integral's small error.
    return start, parts.tolist(), answer - end
