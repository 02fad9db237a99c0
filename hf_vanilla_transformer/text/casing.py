"""Gives a shouted or a lower-case sentence the capitals that the model saw in training.

The tokenizer knows them: it spells a word with the fewest tokens in the case that the word usually has.
"""

import functools
from typing import TYPE_CHECKING

import regex

if TYPE_CHECKING:  # Importing transformers registers our pipeline, which imports this module.
    from transformers import PreTrainedTokenizerBase

CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\p{M}]*(?:['’][\p{Lu}\p{Ll}]+)?")
SHORTEST_STRESSED_WORD = 4  # A shorter one in capitals is more often an acronym: US, IT, WHO.


def is_shouted(text: str) -> bool:
    """All capitals. An acronym in a script without case, as in BTS가 좋아요, is not that."""
    capitals = sum(map(str.isupper, text))
    is_upper = text.replace("ß", "").isupper()  # ß has no capital on most keyboards.
    return is_upper and capitals > 1 and capitals >= 0.9 * sum(map(str.isalpha, text.replace("ß", "")))


class Truecaser:
    def __init__(self, tokenizer: "PreTrainedTokenizerBase") -> None:
        self.tokenizer, self.common_ids = tokenizer, len(tokenizer) // 10
        self.cost = functools.lru_cache(100_000)(self._cost)

    def _cost(self, word: str) -> tuple[int, int]:
        """The number of tokens, then their rarity, for which the ids stand.

        Common tokens count as equal, because "The" is common only for starting sentences.
        """
        ids = self.tokenizer.encode(word, add_special_tokens=False, verbose=False)
        return len(ids), max(sum(ids), self.common_ids)

    def restore(self, lower_case: str) -> str:
        first = CASED_WORD.search(lower_case)

        def usual(word: regex.Match) -> str:
            spellings = [word[0], word[0].capitalize()]
            if first and word.start() == first.start() and not any(map(str.isalnum, lower_case[: word.start()])):
                return spellings[1]
            return min([*spellings, word[0].upper()], key=self.cost)

        return CASED_WORD.sub(usual, lower_case)

    def unstress(self, sentence: str) -> str:
        """A familiar word in capitals, as in "a VERY long day", gets its usual case."""

        def usual(word: regex.Match) -> str:
            if len(word[0]) < SHORTEST_STRESSED_WORD or not word[0].isupper():
                return word[0]
            return next(
                (each for each in (word[0], word[0].lower(), word[0].capitalize()) if self.cost(each)[0] == 1), word[0]
            )

        return CASED_WORD.sub(usual, sentence)
