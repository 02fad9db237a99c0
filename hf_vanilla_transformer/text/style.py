"""What kind of text a translator was trained on. That decides what the text layer may do to its input."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, Self

import regex

from .sentences import FINAL_MARK, has_several_sentences
from .spans import QUOTE, cover_spans, has_words
from .words import script_of

LANGUAGE_TAG = r">>\w+<<|<2\w+>"  # As Marian's and Google's multilingual models have.


class Tags:
    """Language tags, and the tokens that were added to a model's vocabulary. They are for the model to read."""

    def __init__(self, own: Sequence[str] = ()) -> None:
        spellings = [regex.escape(tag) for tag in sorted(own, key=len, reverse=True)]
        self.own = regex.compile("|".join(spellings) or "(*FAIL)")
        self.leading = regex.compile(rf"(?:\s*(?:{'|'.join([*spellings, LANGUAGE_TAG])}))+\s*")

    def split_off(self, text: str) -> tuple[str, str]:
        """The tags at the start, which hold for every sentence of the text, and the rest."""
        found = self.leading.match(text)
        return (found[0].lstrip(), text[found.end() :]) if found else ("", text)

    def are_in(self, text: str) -> bool:
        return self.own.search(text) is not None

    def removed_from(self, text: str) -> str:
        return self.own.sub(" ", text).strip() if self.are_in(text) else text


@dataclass(frozen=True, kw_only=True)
class SourceStyle:
    """Saved as `source_style` in a model's config."""

    prose: bool = False  # Running text, as opposed to digits, dates, codes or single words.
    single_sentences: bool = False
    case: str | None = None  # "mixed", "lower" or "upper". None if it is unknown, or the script has no case.
    usual_length: int = 300  # Characters. 99 sources in 100 were no longer.
    longest: int = 600
    placeholders: bool = False  # Whether the model has learnt to copy them.
    learnt_words: str = ""  # Such as "Friday Hello", which the vocabulary spells out as it does an unknown name.
    added_tokens: list[str] = field(default_factory=list)
    separators: dict[str, str] = field(default_factory=dict)  # Of numbers, by language, for use without Babel.
    scripts: list[str] = field(default_factory=list)  # Such as LATIN or HANGUL.
    # A model of both directions has the style of its other sources here, which it reads after their `tag`.
    reverse: "SourceStyle | None" = None
    tag: str | None = None

    @cached_property
    def tags(self) -> Tags:
        return Tags(self.added_tokens)

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        known = {each.name: saved[each.name] for each in fields(cls) if each.name in saved}
        if known.get("reverse"):
            known["reverse"] = cls.from_saved(known["reverse"])
        return cls(**known)

    def goes_back(self, text: str, asked: bool | None = None) -> bool | None:
        """Whether the text is to be translated in `reverse`. None if it is wholly in the language that was asked for.

        Unless the user has `asked`, its script decides.
        """
        if self.reverse is None:
            return False
        words = regex.findall(r"\p{L}+", cover_spans(self.tags.split_off(text)[1], code=" ", markup=" "))

        def votes(own: SourceStyle, other: SourceStyle) -> tuple[int, int, bool, bool]:
            scripts = set(own.scripts) - set(other.scripts)
            found = [word for word in words if script_of(word[-1]) in scripts]
            # A name or an acronym keeps its script in any language, and Latin words are the likelier guests.
            plain = [word for word in found if word.islower() or word[-1].lower() == word[-1].upper()]
            return len(plain), len(found), not scripts, "LATIN" not in scripts

        forward, backward = votes(self, self.reverse), votes(self.reverse, self)
        if asked is None:
            return bool(words) and backward > forward
        source, target = (backward, forward) if asked else (forward, backward)
        return None if target[1] and not source[1] and not source[2] else asked

    @classmethod
    def of(cls, sources: Sequence[str], language: str | None) -> Self:
        """From a sample of the training sources, cleaned."""
        prose = _is_prose(sources)
        several = (has_several_sentences(source, language) for source in sources)
        lengths = sorted(map(len, sources))
        return cls(
            prose=prose,
            single_sentences=prose and statistics.fmean(several) <= 0.25,
            case=_case_of(sources),
            usual_length=lengths[len(lengths) * 99 // 100],
            longest=lengths[-1],
            scripts=_scripts_of(sources),
        )


def _scripts_of(sources: Sequence[str]) -> list[str]:
    """Those that most sentences have."""
    counts = Counter(script for source in sources for script in {*map(script_of, filter(str.isalpha, {*source}))})
    return sorted(script for script, count in counts.items() if 2 * count > len(sources))


def _is_prose(sources: Sequence[str]) -> bool:
    """Mostly letters, and either punctuated as sentences are, or made of many different words, as chat is."""
    text = " ".join(sources)
    letters, digits = sum(map(str.isalpha, text)), sum(map(str.isdigit, text))
    if letters < 2 * digits or statistics.fmean(map(has_words, sources)) < 0.95:
        return False
    ending = regex.compile(rf"{FINAL_MARK}(?:{QUOTE}| )*\Z")
    if statistics.fmean(ending.search(source) is not None for source in sources) >= 0.3:
        return True
    words = regex.findall(r"\p{L}[\p{L}\p{M}]+", text.lower())
    return len(words) >= 3 * len(sources) and len(set(words)) >= 300


def _case_of(sources: Sequence[str]) -> str | None:
    def case(source: str) -> str | None:
        if 2 * sum(letter.islower() or letter.isupper() for letter in source) <= sum(map(str.isalpha, source)):
            return None
        return "lower" if source.islower() else "upper" if source.isupper() else "mixed"

    return statistics.mode(map(case, sources))
