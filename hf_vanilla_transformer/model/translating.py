"""Joins the text layer to a model and its search."""

from collections.abc import Callable
from typing import Any

from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from ..errors import require_count
from ..text.style import SourceStyle
from ..text.translating import BATCH_SIZE, Hypothesis, TextTranslator
from .batching import Sources
from .decoding import BatchSearch, decode_all
from .generation_settings import GenerationSettings

Scoring = Callable[[Sources, Sources], list[float]]  # Sources and their translations → a score for each pair.


def source_style(config: PreTrainedConfig) -> SourceStyle | None:
    """None if the model's folder does not say what it was trained on."""
    if (saved := getattr(config, "source_style", None)) is not None:
        return SourceStyle.from_saved(saved)
    return None


def output_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """The tokenizer that reads a translator's output ids."""
    if (own := getattr(model, "target_tokenizer", None)) is not None:
        return own
    source_size = model.config.vocab_size
    target_size = getattr(model.config, "decoder_vocab_size", None) or source_size
    # Marian's and FSMT's tokenizers hold both vocabularies; a plain tokenizer.json holds one.
    if target_size != source_size and tokenizer.is_fast:
        raise ValueError(
            f"This model reads {source_size} tokens and writes {target_size}, but has no target tokenizer. "
            "Save one in the model's target_tokenizer subfolder, or set model.target_tokenizer."
        )
    return tokenizer


def text_translator(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    search_batch: BatchSearch,
    *,
    split: bool | None = None,
    language: str | None = None,
    prefix: str = "",
    truncation: bool = False,
    scoring: Scoring | None = None,
    batch_size: int = BATCH_SIZE,
    clean_up_tokenization_spaces: bool | None = None,
    **options: Any,
) -> TextTranslator:
    """`options` are those of `generate()`."""
    settings, config = GenerationSettings(model, options.get("generation_config"), options), model.config
    require_count("num_beams", settings.get("num_beams", 1))
    require_count("batch_size", batch_size)
    target_tokenizer = output_tokenizer(model, tokenizer)
    reading: dict[str, Any] = {
        "skip_special_tokens": True,
        "clean_up_tokenization_spaces": clean_up_tokenization_spaces,
    }

    def search(sources: list[list[int]]) -> list[list[Hypothesis]]:
        outputs = decode_all(model, sources, batch_size, search_batch, **options)
        repeated = [source for source, row in zip(sources, outputs, strict=True) for _ in row]
        scores = iter(scoring(repeated, [ids for row in outputs for ids in row]) if scoring else ())
        return [
            [Hypothesis(str(target_tokenizer.decode(ids, **reading)), next(scores, None), ids) for ids in row]
            for row in outputs
        ]

    token_limit = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
    return TextTranslator(
        tokenizer=tokenizer,
        search=search,
        token_limit=min(token_limit, tokenizer.model_max_length) if truncation else token_limit,
        style=source_style(config),
        language=language or (getattr(config, "languages", None) or [None])[0],
        split=split,
        truncation=truncation,
        prefix=prefix,
        hypothesis_count=settings.get("num_return_sequences", 1),
    )
