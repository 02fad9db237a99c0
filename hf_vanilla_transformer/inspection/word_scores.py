"""A score for each word of a text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WordScores:
    text: str
    words: list[str]
    label: str
    probability: float  # Of that label; a regression's output as it is.
    scores: dict[str, list[float]]  # For "gradients" and "rollout", one score for each word.
    prediction: dict[str, float] | None = None  # The labels that the model gives the text, with their probabilities.

    @property
    def other_prediction(self) -> str | None:
        """A sentence that names the model's answer, unless that is the explained label alone."""
        if self.prediction is None or list(self.prediction) == [self.label]:
            return None
        labels = ", ".join(f"{name} ({probability:.3f})" for name, probability in self.prediction.items())
        return f"The model predicts {labels or 'no label: none reaches the threshold'}."
