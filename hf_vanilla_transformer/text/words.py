"""What a tokenizer tells about words: it spells those that the model knows with few tokens, in their usual case."""

import copy
import functools
import unicodedata
from collections import Counter
from typing import Any

import regex

CASED_WORD = regex.compile(r"[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\p{M}]*(?:['’][\p{Lu}\p{Ll}]+)?")
SHORTEST_STRESSED_WORD = 4  # A shorter one in capitals is more often an acronym: US, IT, WHO.
LEAST_LETTERS = 3000  # In all the tokens of a vocabulary for prose. One for dates or digits has a few hundred.


def for_targets(tokenizer: Any) -> Any:
    """FSMT's tokenizer encodes even `text_target` in the source's language and vocabulary."""
    if not hasattr(tokenizer, "moses_tokenize"):
        return tokenizer
    turned = copy.copy(tokenizer)
    turned.encoder = {name: token_id for token_id, name in tokenizer.decoder.items()}
    turned.src_lang = tokenizer.tgt_lang
    return turned


def is_shouted(text: str) -> bool:
    """All capitals. An acronym in a script without case, as in BTS가 좋아요, is not that."""
    capitals = sum(map(str.isupper, text))
    is_upper = text.replace("ß", "").isupper()  # ß has no capital on most keyboards.
    return is_upper and capitals > 1 and capitals >= 0.9 * sum(map(str.isalpha, text.replace("ß", "")))


class Words:
    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer, self.common_ids = tokenizer, len(tokenizer) // 10
        self.cost = functools.lru_cache(100_000)(self._cost)
        self.can_read = functools.cache(self._can_read)

    def _cost(self, word: str) -> tuple[int, int]:
        """The number of tokens, then their rarity, for which the ids stand.

        Common tokens count as equal, because "The" is common only for starting sentences.
        """
        ids = self.tokenizer.encode(word, add_special_tokens=False, verbose=False)
        return len(ids), max(sum(ids), self.common_ids)

    def is_rare(self, *spellings: str) -> bool:
        return all(self.cost(word)[0] > 1 for word in spellings)

    def is_spelt_out(self, word: str, least_tokens: int = 3) -> bool:
        """Almost letter by letter."""
        tokens = min(self.cost(each)[0] for each in (word.lower(), word.capitalize()))
        return len(word) >= 3 and 2 * tokens > len(word) and tokens >= least_tokens

    def is_common(self, word: str) -> bool:
        """As articles and pronouns are."""
        return self.cost(word) == (1, self.common_ids)

    def usual_case(self, word: str) -> str:
        return min([word.lower(), word.capitalize(), word.upper()], key=self.cost)

    def restore_case(self, lower_case: str) -> str:
        first = CASED_WORD.search(lower_case)

        def usual(word: regex.Match) -> str:
            starts_sentence = word.start() == first.start() and not any(map(str.isalnum, lower_case[: word.start()]))
            return word[0].capitalize() if starts_sentence else self.usual_case(word[0])

        return CASED_WORD.sub(usual, lower_case)

    def in_familiar_case(self, sentence: str, training_case: str | None) -> str:
        """A shouted or a lower-case sentence gets the capitals that the model saw, and so does "a VERY long day"."""

        def unstressed(word: regex.Match) -> str:
            if len(word[0]) < SHORTEST_STRESSED_WORD or not word[0].isupper():
                return word[0]
            spellings = (word[0], word[0].lower(), word[0].capitalize())
            return next((each for each in spellings if not self.is_rare(each)), word[0])

        if training_case in ("upper", "lower"):
            return sentence.upper() if training_case == "upper" else sentence.lower()
        if is_shouted(sentence) or (training_case and sentence.islower() and not regex.match(r"\p{Co}", sentence)):
            return self.restore_case(sentence.lower())
        return CASED_WORD.sub(unstressed, sentence) if training_case else sentence

    @functools.cached_property
    def _tokens(self) -> str:
        """The text of every token, end to end."""
        if self.tokenizer.is_fast:
            return self.tokenizer.decode(list(range(len(self.tokenizer))))
        return " ".join(self.tokenizer.get_vocab())

    @functools.cached_property
    def word_starts(self) -> set[str]:
        """The first two letters of every token that starts a word."""
        return set(regex.findall(r"(?<=[ ▁])\p{L}{2}", self._tokens))

    @functools.cached_property
    def _letters_by_script(self) -> Counter[str]:
        scripts = Counter[str]()
        for letter, count in Counter(filter(str.isalpha, self._tokens)).items():
            scripts[script_of(letter)] += count
        return scripts

    @property
    def suits_prose(self) -> bool:
        return self._letters_by_script.total() >= LEAST_LETTERS

    def _can_read(self, letter: str) -> bool:
        """False for a script that the vocabulary hardly has. A tiny vocabulary spells every script in bytes."""
        counts = self._letters_by_script
        return not self.suits_prose or counts[script_of(letter)] >= counts.total() / 200


@functools.cache
def script_of(letter: str) -> str:
    """The first word of its Unicode name: LATIN, HANGUL, CJK."""
    return regex.split("[ -]", unicodedata.name(unicodedata.normalize("NFKC", letter)[0], ""))[0]


words_of = functools.lru_cache(4)(Words)  # A pipeline makes a new text layer for each call.
