"""Tells a name from a word, with no dictionary: a name is a rare word that the model has no sure translation of."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import regex

from .locales import AFTER_ARTICLE, KOREAN_NAME, NOUNS_HAVE_CAPITALS, PARTICLES, LanguagePair
from .sentences import ENDS_SENTENCE
from .spans import PLACEHOLDERS
from .stand_ins import Sentence
from .words import Words, is_shouted

SURE = -1.5  # The log-probability from which a rare word's translation is believed.
MARGIN = 1.0  # Of log-probability. Copying a placeholder is always easier than translating a word.
LONGEST_PHRASE = 3  # Words.
_CAPITALISED = r"(?<![\p{Lu}\p{Ll}])\p{Ll}?\p{Lu}[\p{Lu}\p{Ll}\p{M}]+"
# In Korean a name stands before a particle or a title, or starts a signature: 민준은, 민준 씨, 박지훈 드림.
_HANGUL_STEM = r"(?<!\p{L})[가-힣]{2,3}?(?=\L<particles>(?!\p{L})| ?[씨님])|\A[가-힣]{2,3}(?=(?: [가-힣]{1,3})?,?\Z)"
_CASED_RUN = regex.compile(r"[\p{Lu}\p{Ll}\p{M}]+")
_MAY_BE_NAME = regex.compile(f"{_CAPITALISED}|{_HANGUL_STEM}", particles=PARTICLES)


@dataclass
class NameFinder:
    """learnt: the `learnt_words` of the model's style.

    encode: translations → their tokens.
    score: sentences, each with a skeleton to read, and tokens for each → the log-probability of every token.
    """

    words: Words
    languages: LanguagePair
    learnt: Collection[str]
    encode: Callable[[list[str]], list[list[Any]]]
    score: Callable[[list[tuple[Sentence, str]], list[list[Any]]], list[list[float]]]

    def lost_names(self, sentences: list[Sentence]) -> list[list[tuple[int, int]]]:
        """For each translated sentence, the places in its skeleton of the names that the model did not copy."""
        doubts = [(at, name) for at, sentence in enumerate(sentences) for name in self._uncopied(sentence)]
        confidences = self._confidences([(sentences[at], name) for at, name in doubts])
        lost: list[list[tuple[int, int]]] = [[] for _ in sentences]
        for (at, name), confidence in zip(doubts, confidences, strict=True):
            if confidence < SURE or self.is_foreign(name[0]) or self._is_misspelt(name[0], sentences[at]):
                lost[at].append(name.span())
        return lost

    def copied_names(self, sentence: Sentence) -> list[tuple[int, int]]:
        """A second translation may garble what the first one copied."""
        rare = self._rare_words(sentence.skeleton) if sentence.has_placeholders else ()
        return [name.span() for name in rare if _is_copied(name[0], sentence.outputs[0].text)]

    def is_foreign(self, word: str) -> bool:
        """Spelt out, and never learnt. A small model may still be sure that it means Tom."""
        if _is_hangul(word):  # Any rare word takes many tokens, so it needs a name's form, and a syllable in bytes.
            return bool(KOREAN_NAME.fullmatch(word)) and self.words.cost(word)[0] > len(word)
        least = 3 if word.isascii() and not self.languages.source_is_in(NOUNS_HAVE_CAPITALS) else 4
        return word.capitalize() not in self.learnt and self.words.is_spelt_out(word, least)

    def reads_better(self, tries: list[tuple[Sentence, Sentence]]) -> list[bool]:
        """Whether the model is surer of the second of each pair, with names hidden. It is not if it misses a verb."""
        sentences = [sentence for pair in tries for sentence in pair]
        scores = self._score_outputs([(sentence, sentence.skeleton) for sentence in sentences])
        return [sum(hidden) > sum(shown) + MARGIN for shown, hidden in zip(scores[::2], scores[1::2], strict=True)]

    def is_noun_phrase(self, sentence: Sentence, word: str) -> bool:
        """Such as a German greeting or heading, of which too little is left without this word."""
        skeleton = sentence.skeleton
        is_short = len(skeleton.split()) <= LONGEST_PHRASE and not ENDS_SENTENCE.search(skeleton)
        return is_short and self._is_noun(skeleton, skeleton.index(word)) and not self.is_foreign(word)

    def _is_noun(self, skeleton: str, start: int) -> bool:
        return self.languages.source_is_in(NOUNS_HAVE_CAPITALS) and bool(AFTER_ARTICLE.match(skeleton, start))

    def _uncopied(self, sentence: Sentence) -> Iterator[regex.Match]:
        """A capital marks no name on a noun, or among capitals. Such a word counts only if it came out garbled."""
        output, skeleton = sentence.outputs[0].text, sentence.skeleton
        for name in self._rare_words(skeleton) if sentence.has_placeholders else ():
            if _is_copied(name[0], output):
                continue
            if is_shouted(skeleton):
                is_doubtful = self._is_misspelt(name[0], sentence)
            elif self._is_noun(skeleton, name.start()):
                is_odd = self.is_foreign(name[0]) or self._is_misspelt(name[0], sentence)
                is_doubtful = is_odd or self.is_noun_phrase(sentence, name[0])
            else:
                is_doubtful = True
            if is_doubtful:
                yield name

    def _rare_words(self, skeleton: str) -> Iterator[regex.Match]:
        """After a first name, Park counts, however common parks are."""
        end = None
        for found in _MAY_BE_NAME.finditer(skeleton):
            word = found[0]
            if _is_hangul(word):  # A Korean word changes its ending, so its start must tell.
                has_title = skeleton[found.end() :].lstrip()[:1] in ("씨", "님")
                may_be_name = has_title or KOREAN_NAME.fullmatch(word) or self.words.is_spelt_out(word, 4)
                is_rare = bool(may_be_name) and word[:2] not in self.words.word_starts
            elif end == found.start() - 1 and not word.isupper():
                is_rare = self.words.is_rare(word)
            else:
                is_rare = self.words.is_rare(word, word.lower(), word.capitalize())
            if is_rare:
                end = found.end()
                yield found

    def _is_misspelt(self, name: str, sentence: Sentence) -> bool:
        """Whether the model tried to copy it, and wrote a word that is none: Kowalczy."""
        alike = get_close_matches(name.capitalize(), regex.findall(_CAPITALISED, sentence.outputs[0].text))
        return any(self.words.cost(word)[0] > 2 and word not in sentence.skeleton.split() for word in alike)

    def _confidences(self, doubts: list[tuple[Sentence, regex.Match]]) -> list[float]:
        """The log-probability of each word's translation: of the tokens that become unlikely when it is hidden."""
        shown = [(sentence, sentence.skeleton) for sentence, _ in doubts]
        hidden = [
            (sentence, sentence.skeleton[: name.start()] + PLACEHOLDERS[0] + sentence.skeleton[name.end() :])
            for sentence, name in doubts
        ]
        scores = self._score_outputs(shown + hidden)
        confidences = []
        for with_word, without in zip(scores, scores[len(doubts) :], strict=False):
            own = [score for score, other in zip(with_word[:-1], without, strict=False) if score - other > 1]
            confidences.append(sum(own) if own else -math.inf)
        return confidences

    def _score_outputs(self, sources: list[tuple[Sentence, str]]) -> list[list[float]]:
        outputs = [sentence.outputs[0].text for sentence, _ in sources]
        return self.score(sources, self.encode(outputs)) if sources else []


def learnt_words(sources: Iterable[str], words: Words, least_rows: int) -> set[str]:
    """Those with a capital that a small vocabulary spells out like a name, although the sources often have them."""
    rows = Counter(
        word for source in {*sources} for word in {*map(str.capitalize, regex.findall(_CAPITALISED, source))}
    )
    return {word for word, count in rows.items() if count >= least_rows and words.is_spelt_out(word)}


def _is_hangul(word: str) -> bool:
    return "가" <= word[0] <= "힣"


def _is_copied(name: str, output: str) -> bool:
    if not _CASED_RUN.match(name):
        return name in output
    written = _CASED_RUN.findall(output) + _CASED_RUN.findall(output.replace("'s", "s"))  # Annas is Anna's.
    return name in written or (name.isupper() and name.capitalize() in written)
