"""Gives a vocabulary its special tokens, and makes it a tokenizer of transformers."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tokenizers import Tokenizer, models, processors
from transformers import PreTrainedTokenizerFast

from ...errors import UserError
from .vocabularies import read_vocabulary

# The usual names of each role, which may stand in <…> or […], in either case.
USUAL_NAMES = {
    "pad": ("pad", "blank", "padding"),
    "bos": ("s", "bos", "sos", "start", "go"),
    "eos": ("/s", "eos", "end"),
    "unk": ("unk", "unknown", "oov"),
}
TEMPLATES = {"none": ("$A",), "bos": ("bos", "$A"), "eos": ("$A", "eos"), "both": ("bos", "$A", "eos")}


@dataclass(frozen=True)
class Vocabulary:
    name: str  # For messages.
    backend: Tokenizer
    special: dict[str, str]  # Role: token.

    @property
    def is_bare(self) -> bool:
        return isinstance(self.backend.model, models.WordLevel)

    def token(self, role: str) -> str:
        if role not in self.special:
            raise UserError(f"{self.name} has no {role} token under a usual name. Name it with {_keyword(role)}.")
        return self.special[role]

    def id(self, role: str) -> int:
        return self.backend.get_vocab()[self.token(role)]

    def tokenizer(self, add: str | None, max_length: int) -> Any:
        """`add` is a key of TEMPLATES, or None to keep what a tokenizer.json adds."""
        backend = Tokenizer.from_str(self.backend.to_str())
        pad = self.special.get("pad") or self.token("eos")  # A translator masks its padding, so any token serves.
        if self.is_bare:
            backend.model.unk_token = self.special.get("unk", pad)
        if add is not None:
            # The template's own syntax would misread a token that has a colon or a space, so it names the roles.
            roles = [role for role in TEMPLATES[add] if role != "$A"]
            single = " ".join(TEMPLATES[add])
            backend.post_processor = processors.TemplateProcessing(
                single=single,
                pair=f"{single} $B" + (" eos" if "eos" in roles else ""),
                special_tokens=[{"id": role, "ids": [self.id(role)], "tokens": [self.token(role)]} for role in roles],
            )
        return PreTrainedTokenizerFast(
            tokenizer_object=backend,
            **{f"{role}_token": token for role, token in (self.special | {"pad": pad}).items()},
            model_max_length=max_length,
            model_input_names=["input_ids", "attention_mask"],
            split_special_tokens=True,  # Or a token called PAD would be cut out of PADDLE.
            clean_up_tokenization_spaces=False,
        )


def open_vocabulary(path: str | os.PathLike, rows: int, given: Mapping[str, str], encoding: str) -> Vocabulary:
    """`rows` is the size of the embedding that the file must fit, and `given` the user's special tokens by role."""
    backend, special = read_vocabulary(path, rows, encoding)
    if special and backend.get_vocab_size() == rows - 1 and "pad" in given:
        backend.add_special_tokens([given["pad"]])  # SentencePiece has no padding by default, so people add a row.
    ids = backend.get_vocab()
    if len(ids) != rows:
        raise UserError(
            f"{path} has {len(ids):,} tokens, but its embedding has {rows:,} rows. List every token, special ones too, "
            "in the order of their ids, and check which file is `vocab` and which `target_vocab`."
        )
    for role, names in USUAL_NAMES.items():
        if role in given:
            if given[role] not in ids:
                raise UserError(f"{_keyword(role, given[role])} is not in {path}. Spell it as the file does.")
            special[role] = given[role]
        elif role not in special:
            spellings = {f"{left}{name}{right}" for name in names for left, right in ("<>", "[]")}
            found = sorted(token for token in ids if token.lower() in spellings and token not in given.values())
            if len(found) > 1:
                raise UserError(f"{path} has {' and '.join(found)}. Say which is meant with {_keyword(role)}.")
            if found:
                special[role] = found[0]
    return Vocabulary(str(path), backend, special)


def _keyword(role: str, token: str = "TOKEN") -> str:
    return f"`special_tokens={ ({role: token})!r}`"
