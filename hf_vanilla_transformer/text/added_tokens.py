"""Gives a tokenizer tags that it never takes apart."""

from collections.abc import Sequence
from typing import Any

import regex
from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers

from ..errors import UserError


def add_tags(tokenizer: Any, tags: Sequence[str]) -> None:
    """They are no special tokens, so a model can write them too. The spaces around them survive decoding."""
    for tag in tags:
        if tag in tokenizer.all_special_tokens:
            raise UserError(f"{tag} is one of the tokenizer's special tokens. Give `add_token` another tag.")
    backend = tokenizer.backend_tokenizer if tags and tokenizer.is_fast else None
    if backend and type(backend.pre_tokenizer) is pre_tokenizers.ByteLevel and backend.normalizer is not None:
        _prepare_byte_level(backend, tags)
    tokenizer.add_tokens([AddedToken(tag, normalized=True) for tag in tags])


def added_tags(tokenizer: Any) -> list[str]:
    return [token.content for token in tokenizer.added_tokens_decoder.values() if not token.special]


def _prepare_byte_level(backend: Any, tags: Sequence[str]) -> None:
    # A tag is normalised like a text. With the space that a text gets in front, it would be found only after one.
    before_a_tag = Regex(r"\A (?=" + "|".join(regex.escape(tag) for tag in tags) + ")")
    backend.normalizer = normalizers.Sequence([*backend.normalizer, normalizers.Replace(before_a_tag, "")])
    # The decoder takes each letter of a token for a byte, so it gets the bytes of a tag such as «é».
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False).pre_tokenize_str
    spellings = [decoders.Replace(tag, as_bytes(tag)[0][0]) for tag in tags if backend.token_to_id(tag) is None]
    backend.decoder = decoders.Sequence([*spellings, backend.decoder])
