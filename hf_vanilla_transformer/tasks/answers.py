"""A classifier's answer, and what it takes. This file imports no torch."""

from dataclasses import dataclass
from typing import Any

from ..errors import UserError


@dataclass(frozen=True)
class Prediction:
    label: str | list[str]  # A list for a multi-label model.
    scores: dict[str, float]  # The probability of every label.

    @property
    def chosen(self) -> dict[str, float]:
        """The probability of the label that was given, or of each of them."""
        return {name: self.scores[name] for name in ([self.label] if isinstance(self.label, str) else self.label)}


def require_input_form(config: Any, are_pairs: bool, remedy: str) -> None:
    """A converted model does not say which it learnt, and gets either."""
    if config.text_pairs and not are_pairs:
        raise UserError(f"This model takes two texts. {remedy}")
    if config.text_pairs is False and are_pairs:
        raise UserError("This model learnt single texts, and cannot take two.")
