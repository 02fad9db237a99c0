"""Tokenising a target, with any tokenizer."""

import copy
from typing import Any


def for_targets(tokenizer: Any) -> Any:
    """FSMT's tokenizer encodes even `text_target` in the source's language and vocabulary."""
    if not hasattr(tokenizer, "moses_tokenize"):
        return tokenizer
    turned = copy.copy(tokenizer)
    turned.encoder = {name: token_id for token_id, name in tokenizer.decoder.items()}
    turned.src_lang = tokenizer.tgt_lang
    return turned
