"""Finds the names that a model has never learnt. Left to itself, it may misspell or translate them."""

import base64
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import regex

_CASED = r"(?<![\p{Lu}\p{Ll}])[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\p{M}]+"
# In a script without case a word changes its ending, so its first two letters stand for it.
_UNCASED_START = r"(?<!\p{L})\p{Lo}[\p{Lo}\p{M}]"
_WORD = regex.compile(f"{_CASED}|{_UNCASED_START}")
_WORD_BEFORE = regex.compile(f"(?r)({_CASED}) ")  # (?r) matches from the right.
LEAST_SIGHTINGS = 3
DIGEST_LENGTH = 4  # Characters of Base64.


def familiar_digests(sources: Iterable[str]) -> set[str]:
    """Of each word in lower case and as it was written. The words themselves would be the user's data."""
    counts = Counter(form for source in sources for word in _WORD.findall(source) for form in {word, word.casefold()})
    return as_digests(word for word, count in counts.items() if count >= LEAST_SIGHTINGS)


def as_digests(words: Iterable[str]) -> set[str]:
    return set(map(_digest, words))


def _digest(word: str) -> str:
    return base64.urlsafe_b64encode(zlib.crc32(word.encode()).to_bytes(4)[1:]).decode()


def _apart(digests: str) -> set[str]:
    return {digests[start : start + DIGEST_LENGTH] for start in range(0, len(digests), DIGEST_LENGTH)}


class NameFinder:
    """familiar: `familiar_digests`, end to end.

    endings: what follows a name in a script without capitals, such as 은, 를 and 에게.
    before_nouns: digests of the words after which a capital marks no name, such as German's articles.
    """

    def __init__(self, familiar: str, endings: Sequence[str], before_nouns: str) -> None:
        self.digests, self.before_nouns = _apart(familiar), _apart(before_nouns)
        capitalised = rf"(?=\p{{Lu}})(?P<key>{_CASED})"
        before_ending = rf"(?P<key>{_UNCASED_START})[\p{{Lo}}\p{{M}}]{{0,3}}?(?=\L<endings>(?!\p{{L}}))"
        # A greeting or a signature: a name, perhaps a title, and no final mark. 민준 씨에게, or 박지훈 드림.
        alone = rf"\A(?P<key>{_UNCASED_START})\p{{Lo}}?(?=(?: \p{{Lo}}{{1,5}})?(?:,|\Z))"
        self.candidates = regex.compile(f"{capitalised}|{before_ending}|{alone}", endings=[*endings, "\0"])

    def finditer(self, sentence: str) -> Iterator[regex.Match]:
        end = None
        for found in self.candidates.finditer(sentence):
            # After a first name, Park is a surname, however familiar parks are.
            is_surname = end == found.start() - 1 and not found[0].isupper()
            before = _WORD_BEFORE.match(sentence, endpos=found.start())
            if before and not is_surname and _digest(before[1].casefold()) in self.before_nouns:
                continue
            if _digest(found["key"] if is_surname else found["key"].casefold()) not in self.digests:
                end = found.end()
                yield found
