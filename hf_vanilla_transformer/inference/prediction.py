"""A classifier's answer for one text."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ..fields import is_multi_label, label_names, threshold_of


@dataclass(frozen=True)
class Prediction:
    """A classifier's answer for one text."""

    label: str | list[str]  # A list for a multi-label model.
    scores: dict[str, float]  # The probability of every label.
    familiarity: float = 1.0  # From 0 to 1: how like the training texts this one is.

    @classmethod
    def of(cls, config: Any, probabilities: Sequence[float], familiarity: float) -> Self:
        scores, threshold = dict(zip(label_names(config), probabilities, strict=True)), threshold_of(config)
        ranked = sorted(scores, key=scores.__getitem__, reverse=True)
        label = [name for name in ranked if scores[name] >= threshold] if is_multi_label(config) else ranked[0]
        return cls(label, scores, familiarity)

    @property
    def chosen(self) -> dict[str, float]:
        """The probability of the label that was given, or of each of them."""
        return {name: self.scores[name] for name in ([self.label] if isinstance(self.label, str) else self.label)}
