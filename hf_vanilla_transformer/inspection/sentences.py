"""A sentence as the model reads or writes it: its tokens, and the word that each belongs to."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Self

import torch
from torch import Tensor

from ..data.reading.cells import as_text
from ..errors import UserError
from ..text.targets import for_targets
from .spelling import SPACE, spell, visible

SUBSCRIPTS = ["", *"₁₂₃₄₅₆₇₈₉"]  # A syllable has at most three letters of three bytes.


@dataclass(frozen=True)
class Token:
    text: str
    word: int | None  # Its place in `Sentence.words`. `</s>` and its like belong to no word.
    part: int = 0  # From 1, if it holds only a part of a character.


@dataclass(frozen=True)
class Sentence:
    text: str
    tokens: tuple[Token, ...]

    @property
    def words(self) -> list[str]:
        """What stands between spaces, as in the Pharaoh format."""
        return self.text.split()

    @property
    def groups(self) -> list[int]:
        """For each token, its place in `merged()`. A word is one group, and so is a run of padding."""
        groups: list[int] = []
        last = None
        for token in self.tokens:
            owner = token.text if token.word is None else token.word
            groups.append(0 if not groups else groups[-1] + (owner != last))
            last = owner
        return groups

    @property
    def labels(self) -> list[str]:
        """For drawing: a dot marks a token that continues a word, and a subscript a part of a character."""
        labels = []
        for before, token in zip((None, *self.tokens), self.tokens, strict=False):
            continues = before is not None and token.word is not None and before.word == token.word
            continues &= not unicodedata.category(token.text[0]).startswith("P")  # "·." would read as a colon.
            # The subscript stands by the character that is cut.
            cut, mark = (1 if token.part > 1 else len(token.text)), SUBSCRIPTS[token.part]
            labels.append("·" * continues + token.text[:cut] + mark + token.text[cut:])
        return labels

    def merged(self) -> Self:
        """With one token for each word."""
        words, members = self.words, dict(zip(self.groups, self.tokens, strict=True)).values()
        tokens = (token if token.word is None else Token(visible(words[token.word]), token.word) for token in members)
        return type(self)(self.text, tuple(tokens))

    def membership(self) -> Tensor:
        """(tokens, words): 1 where a token is part of a word."""
        owners = torch.tensor([-1 if token.word is None else token.word for token in self.tokens])
        return (owners[:, None] == torch.arange(len(self.words))).float()


def read(tokenizer: Any, text: str, *, target: bool = False) -> tuple[list[int], Sentence]:
    """A given text's ids, and its sentence."""
    name = "target" if target else "text"
    if not isinstance(text, str):
        raise UserError(f"The {name} must be one string, not a {type(text).__name__}. Make one call for each sentence.")
    if not (text := as_text(text)):
        raise UserError(f"The {name} is empty. Give a sentence" + (", or no target to translate." if target else "."))
    if re.search("[\ud800-\udfff]", text):
        raise UserError(f"The {name} is not valid Unicode. Set the terminal's encoding to UTF-8.")
    writer, argument = (for_targets(tokenizer), "text_target") if target else (tokenizer, "text")
    options = dict(return_special_tokens_mask=True, return_offsets_mapping=tokenizer.is_fast, verbose=False)
    encoded = writer(**{argument: text}, **options)
    ids, special = encoded["input_ids"], encoded["special_tokens_mask"]
    if all(special):
        raise UserError(f"This model's tokenizer finds no tokens in {text[:40]!r}. Give a sentence in its language.")
    if tokenizer.is_fast:
        word_ends = [word.end() for word in re.finditer(r"\S+", text)]
        owners = [bisect_right(word_ends, start) for start, _ in encoded["offset_mapping"]]
    else:
        owners = _match_words(ids, writer(**{argument: text.split()}, add_special_tokens=False)["input_ids"])
    return ids, _sentence(text, spell(tokenizer, ids, target=target), owners, special)


def read_pair(tokenizer: Any, texts: Sequence[str]) -> tuple[list[int], Sentence]:
    """Two texts as a classifier reads them, in one sentence."""
    (_, first), (_, second) = (read(tokenizer, text) for text in texts)
    encoded = tokenizer(first.text, second.text, return_special_tokens_mask=True, verbose=False)
    ids, special = encoded["input_ids"], encoded["special_tokens_mask"]
    words = [
        token.word + skip
        for each, skip in ((first, 0), (second, len(first.words)))
        for token in each.tokens
        if token.word is not None
    ]
    owners = [0 if is_special else words.pop(0) for is_special in special]
    return ids, _sentence(f"{first.text} {second.text}", spell(tokenizer, ids, target=False), owners, special)


def written(tokenizer: Any, ids: Sequence[int]) -> Sentence:
    """The model's own output. Encoding its text again might give other tokens than it chose."""
    prefixes = [tokenizer.decode(list(ids[: at + 1]), skip_special_tokens=True) for at in range(len(ids))]
    texts, parts = spell(tokenizer, ids, target=True)
    # A space belongs to the word after it.
    owners = [len(prefix.split()) - (text != SPACE) for prefix, text in zip(prefixes, texts, strict=True)]
    hidden = set(tokenizer.all_special_ids)
    return _sentence(prefixes[-1].strip(), (texts, parts), owners, [token_id in hidden for token_id in ids])


def _sentence(text: str, spelled: tuple[list[str], list[int]], owners: list[int], special: Sequence[int]) -> Sentence:
    last = len(text.split()) - 1
    tokens = (
        Token(name, None if is_special or last < 0 else min(max(owner, 0), last), part)
        for name, part, owner, is_special in zip(*spelled, owners, special, strict=True)
    )
    return Sentence(text, tuple(tokens))


def _match_words(ids: list[int], ids_by_word: list[list[int]]) -> list[int]:
    """Slow tokenizers give no offsets, so the sentence's ids are matched with those of each word taken alone."""
    apart = [token_id for word in ids_by_word for token_id in word]
    words = [at for at, word in enumerate(ids_by_word) for _ in word] or [0]
    owners = []
    for _, start, end, first, stop in SequenceMatcher(None, ids, apart, autojunk=False).get_opcodes():
        places = (first + step * (stop - first) // (end - start) for step in range(end - start))
        owners += [words[min(place, len(words) - 1)] for place in places]
    return owners
