"""What a translation must carry over: links, mail addresses and emoji unchanged, and numbers."""

import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import regex

# Private-use characters, which a robust model has learnt to copy. Each stands in for one span.
PLACEHOLDERS = "\ue000\ue001\ue002\ue003\ue004\ue005"
PLACEHOLDER = regex.compile(f"[{PLACEHOLDERS}]")

# A text's own private-use characters count as emoji, so that none is ever taken for a placeholder.
PICTURE = r"(?!°)[\p{Extended_Pictographic}\p{So}\p{Emoji_Modifier}\p{Co}]"
EMOJI = rf"(?:(?={PICTURE}|[#*0-9]\ufe0f?\u20e3)\X)+"
_NAME = r"[\p{Latin}0-9_-]"
_IN_PATH = r"[^\s<>\"“”„«»‘’()\[\]\u3000-\u303f\uff01-\uff1f\p{Extended_Pictographic}\p{Co}]"
# A link gives up the sentence's punctuation at its end, and a particle that is written against it: a.com에서.
_PATH = rf"(?:{_IN_PATH}|\({_IN_PATH}*\)|\[{_IN_PATH}*\])*(?<![.,;:!?…'*]|[A-Za-z0-9][\p{{Lo}}\p{{Lm}}]{{1,40}})"
_MAIL = rf"(?<![\p{{Latin}}0-9])(?:mailto:)?{_NAME}(?:{_NAME}|[.+%']){{0,63}}@{_NAME}+(?:\.{_NAME}+)+"
_HANDLE = r"(?<![\p{Latin}0-9])@[A-Za-z0-9_]+"
_LINK = rf"(?<![A-Za-z0-9])(?i:[a-z][a-z0-9+]{{1,15}}://|www\.)(?={_IN_PATH}){_PATH}"
_ENDINGS = "com|org|net|edu|gov|info|app|dev|shop|[a-z]{2}"
_BARE_LINK = rf"(?<!{_NAME}|\.){_NAME}{{3,63}}(?:\.{_NAME}{{2,63}}){{0,4}}\.(?:{_ENDINGS})(?!{_NAME})(?:/{_PATH})?"
_VERBATIM = regex.compile(f"{_LINK}|{_MAIL}|{_BARE_LINK}|{_HANDLE}|(?P<emoji>{EMOJI})")
_SIGN_OF_VERBATIM = regex.compile(rf"@|://|\.\w|\u20e3|{PICTURE}")  # Most text has none, and this search is quicker.
_MARKED = regex.compile(r"\0+(?:[ ,;/–-]{1,3}\0+)*")

# 7, -3, 1.299,50, 14:30, 010-1234-5678 and A380, with any currency or percent sign.
_DIGITS = r"(?:(?<!\S)[+−-])?(?:(?<!\p{Latin})[A-Z]{1,4}-?)?\d+(?:[.,:/-]\d+| \d{3}(?!\d))*"
NUMBER = regex.compile(rf"(?P<unit>\p{{Sc}}) ?(?P<digits>{_DIGITS})|(?P<digits>{_DIGITS})(?: ?(?P<unit>[\p{{Sc}}%]))?")


def verbatim_spans(text: str) -> list[regex.Match]:
    return [*_VERBATIM.finditer(text)] if _SIGN_OF_VERBATIM.search(text) else []


def cover_spans(text: str, filler: str, emoji_filler: str | None = None) -> str:
    """A text of the same length, in which that character takes the place of each link, address and emoji."""
    if not _SIGN_OF_VERBATIM.search(text):
        return text
    return _VERBATIM.sub(lambda span: (emoji_filler or filler if span["emoji"] else filler) * len(span[0]), text)


def has_words(text: str) -> bool:
    """False for a number, a row of dashes or a link alone."""
    return any(map(str.isalpha, cover_spans(text, " ")))


def missing_spans(source: str, translation: str) -> list[str]:
    kept = Counter(found[0] for found in verbatim_spans(translation))
    return [*(Counter(found[0] for found in verbatim_spans(source)) - kept).elements()]


def missing_numbers(source: str, translation: str, *, with_units: bool = False) -> list[str]:
    """Languages differ in their separators, so 1.000,5 is found in 1,000.5 and in 1000.5 too."""

    def numbers(text: str) -> list[tuple[str, str]]:
        found = NUMBER.finditer(cover_spans(text, "_"))
        return [(each[0], _value(each["digits"]) + ((each["unit"] or "") if with_units else "")) for each in found]

    if not any(map(str.isdecimal, source)):
        return []
    kept, missing = Counter(value for _, value in numbers(translation)), []
    for written, value in numbers(source):
        kept[value] -= 1
        if kept[value] < 0:
            missing.append(written)
    return missing


def _value(digits: str) -> str:
    digits = regex.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0], 0)), digits)
    return regex.sub(r"(?<=\d)[.,:/-]", ".", regex.sub(r"[., ](?=\d{3}(?!\d))", "", digits))


@dataclass(frozen=True)
class Masked:
    """A sentence with placeholders, and the spans that they stand for, in order."""

    text: str
    spans: tuple[str, ...] = ()

    @classmethod
    def of(cls, sentence: str, *finders: Callable[[str], Iterator[regex.Match]]) -> "Masked":
        """Masks links, addresses and emoji, and what the finders find. Neighbours share one placeholder."""
        marks = cover_spans(sentence, "\0")
        for find in finders:
            covered = {place for found in find(marks) for place in range(*found.span())}
            marks = (
                "".join("\0" if place in covered else mark for place, mark in enumerate(marks)) if covered else marks
            )
        if "\0" not in marks:
            return cls(sentence)
        places = [found.span() for found in _MARKED.finditer(marks)]
        edges = [0, *(edge for place in places for edge in place), len(sentence)]
        between = [sentence[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        text = "".join(part + _placeholder(index) for index, part in enumerate(between[:-1])) + between[-1]
        return cls(text, tuple(sentence[start:end] for start, end in places))

    def restore(self, translation: str) -> tuple[str, list[str]]:
        """The translation with the spans in place of their placeholders, and the spans that it had no place for."""
        if not self.spans:
            return translation, []
        waiting, places = dict(enumerate(self.spans)), [*PLACEHOLDER.finditer(translation)]
        filled = {}
        for place in places:
            if (index := next((index for index in waiting if _placeholder(index) == place[0]), None)) is not None:
                filled[place.start()] = waiting.pop(index)
        # With one span left, a wrong placeholder can mean only that one.
        if len(waiting) == 1 and (free := [place.start() for place in places if place.start() not in filled]):
            filled[free[0]] = waiting.popitem()[1]
        restored = PLACEHOLDER.sub(lambda place: filled.get(place.start(), ""), translation)
        return " ".join(restored.split()), list(waiting.values())


def _placeholder(index: int) -> str:
    return PLACEHOLDERS[index % len(PLACEHOLDERS)]
