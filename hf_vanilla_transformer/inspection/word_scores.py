"""A score for each word of a text."""

from dataclasses import dataclass


@dataclass(frozen=True)
class WordScores:
    text: str
    words: list[str]
    label: str
    probability: float  # Of that label; a regression's output as it is.
    scores: dict[str, list[float]]  # For "gradients" and "rollout", one score for each word.
