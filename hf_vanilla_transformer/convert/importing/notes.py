"""What a converted model's user must know: whatever was taken on trust, and how to prepare text."""

import itertools
from typing import Any

from ...model.configuration import VanillaTransformerConfig
from .sources import Source
from .tokenizing import Vocabulary


def notes_on(
    source: Source, config: VanillaTransformerConfig, tokenizer: Any, vocabulary: Vocabulary | None, is_joint: bool
) -> list[str]:
    notes = []
    if not source.settings:
        notes.append(
            f"Weights cannot confirm these settings: {config.num_attention_heads} heads, "
            f"{'pre' if config.norm_first else 'post'}-norm, {config.activation_function}, and embeddings "
            f"{'' if config.scale_embedding else 'not '}multiplied by √d_model. They must be those of training."
        )
    if config.fixed_length:
        notes.append(
            f"As in its original, every text is padded to {config.fixed_length} tokens with id {config.pad_token_id}, "
            f"the model attends to that padding, and it pools there ({config.classifier_pooling}). It pads by itself "
            "and ignores attention_mask. Cut a longer text with truncation=True."
        )
    if tokenizer is None:
        notes.append("There is no tokenizer, so the model takes ids. To get one, convert again with `vocab`.")
        if not source.settings and config.decoder_layers:
            notes.append(
                f"generate() starts from id {config.decoder_start_token_id}, ends at id {config.eos_token_id} and pads "
                f"with id {config.pad_token_id}. No vocabulary has confirmed these."
            )
    if vocabulary is not None:
        if vocabulary.is_bare:
            unknown = tokenizer.backend_tokenizer.model.unk_token
            notes.append(
                "The tokenizer only splits at spaces. Prepare text as in training, with the same case, "
                f"punctuation and word or subword splitting. An unknown word becomes {unknown}."
            )
        if is_joint and not config.share_encoder_decoder_embeddings:
            notes.append("One vocabulary serves both languages. If the target had its own, pass `target_vocab`.")
        notes.append(
            f"With its special tokens, a text reads: {_framed(tokenizer)}. "
            "If training differed, convert again with `add_to_source`."
        )
    return notes


def _framed(tokenizer: Any) -> str:
    """Such as `<s> TEXT </s>`."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    tokens = tokenizer.convert_ids_to_tokens(encoded["input_ids"])
    parts = [token if added else "TEXT" for token, added in zip(tokens, encoded["special_tokens_mask"], strict=True)]
    return " ".join(part for part, _ in itertools.groupby(parts))
