"""What a model's config says. These take anything that has its fields, and import neither torch nor transformers."""

from typing import Any

from .text.locales import LanguagePair
from .text.style import SourceStyle


def token_limit(config: Any) -> int:
    return config.fixed_length or config.max_position_embeddings


def source_style(config: Any) -> SourceStyle | None:
    """None if the model's folder does not say what it was trained on."""
    saved = getattr(config, "source_style", None)
    return None if saved is None else SourceStyle.from_saved(saved)


def has_both_directions(config: Any) -> bool:
    return bool((style := source_style(config)) and style.reverse)


def language_pair(config: Any) -> LanguagePair:
    source, target = getattr(config, "languages", None) or (None, None)
    return LanguagePair(source, target, style.separators if (style := source_style(config)) else {})


def goes_back_to(config: Any, language: str) -> bool:
    """Whether a translation into it is the model's second direction. One that the model cannot write is refused."""
    return language_pair(config).is_source(language, has_both_directions(config))


def is_fitted(config: Any) -> bool:
    """Whether a classifier's head was fitted on a frozen encoder."""
    return config.ngrams is not None


def is_multi_label(config: Any) -> bool:
    return config.problem_type == "multi_label_classification"


def labels_compete(config: Any) -> bool:
    """Whether the logits go through one softmax."""
    return len(config.id2label) != 1 and config.problem_type in (None, "single_label_classification")


def label_names(config: Any) -> list[str]:
    """In the order of the logits."""
    return [name for _, name in sorted((config.id2label or {}).items())]


def threshold_of(config: Any) -> float:
    """The probability from which a multi-label model gives a label."""
    return getattr(config, "threshold", 0.5)


def as_probabilities(config: Any, logits: Any) -> Any:
    """A tensor of (texts, labels). A regression's outputs stay as they are."""
    return logits.softmax(dim=-1) if labels_compete(config) else logits.sigmoid() if is_multi_label(config) else logits
