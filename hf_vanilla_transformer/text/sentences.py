"""Cuts a text into sentences, with `sentencex`. The pieces always join up to the text again."""

from itertools import pairwise

import regex

from .cleaning import BLANK
from .spans import cover_spans, has_words

try:
    from sentencex import get_sentence_boundaries
except ImportError:  # A saved folder may run where only transformers is installed.
    get_sentence_boundaries = None

CAN_SPLIT = get_sentence_boundaries is not None
LINE_BREAK = r"(?>\r\n|[\n\v\f\r\x85\u2028\u2029])"
FINAL_MARK = r"[\p{Sentence_Terminal}…]"
QUOTE = r"[\p{Quotation_Mark}\p{Ps}\p{Pe}]"  # Or a bracket.
_BLANK = regex.compile(rf"(?! ){BLANK}|(?<=\p{{L}}),")  # With a comma, sentencex misses the month in "3. Mai,".
_LINE_BREAK = regex.compile(f"({LINE_BREAK})")
_QUOTE = regex.compile(QUOTE)
_INNER_FINAL_MARK = regex.compile(rf"{FINAL_MARK}(?!\s*\Z)")
_AFTER_ANY_END = regex.compile(rf"(?<={FINAL_MARK} +)\p{{Ll}}|(?<=[!?] +)\d")
_AFTER_CLEAR_END = regex.compile(r"(?<=(?:[!?]|\p{L}{5}\.) +)\p{Ll}|(?<=[!?] +)\d")  # Few abbreviations are that long.
_START = regex.compile(rf"(?<={FINAL_MARK} +)|(?<={FINAL_MARK}{QUOTE} +)\p{{Lu}}")
# A date such as 2026. 12. 26. is one piece, and so is a quotation with a particle written against it.
_NO_START = regex.compile(rf"(?<=\d\. ?)\d|(?<={QUOTE})(?<![」』）])\w")


def split_lines(text: str) -> list[str]:
    """The line breaks are pieces of their own."""
    return _LINE_BREAK.split(text)


def split_paragraphs(text: str) -> list[str]:
    """The blank lines between them are pieces of their own."""
    return regex.split(rf"({LINE_BREAK}(?:[ \t]*+{LINE_BREAK})+)", text)


def split_sentences(line: str, language: str | None = None) -> list[str]:
    """Without a language, the rules are those for English, which suit most languages well enough."""
    if not CAN_SPLIT or not _INNER_FINAL_MARK.search(line):
        return [line]
    # The splitter reads a copy of the same length, in which a link is one word and an emoji is a space.
    view = _BLANK.sub(" ", cover_spans(line, "X", emoji_filler=" "))
    # Some languages' rules wait for a capital, which not every writer gives.
    view = (_AFTER_ANY_END if view.lstrip()[:1].islower() else _AFTER_CLEAR_END).sub("X", view)
    # sentencex keeps a quotation whole, and all that follows an unclosed one. The model needs those split too.
    quoted = (start for start in _sentence_starts(_QUOTE.sub(" ", view), language) if _START.match(view, start))
    starts = {start for start in (*_sentence_starts(view, language), *quoted) if not _NO_START.match(view, start)}
    return [line[start:end] for start, end in pairwise(sorted({0, len(line), *starts}))]


def has_several_sentences(text: str, language: str | None = None) -> bool:
    """Without sentencex, a final mark and a space must do as a sign."""
    pieces = split_sentences(text, language) if CAN_SPLIT else regex.split(rf"{FINAL_MARK}\s|[。！？]", text)
    return sum(map(has_words, pieces)) > 1


def _sentence_starts(text: str, language: str | None) -> set[int]:
    return {found["start_index"] for found in get_sentence_boundaries(primary_language(language or "en"), text)}


def primary_language(code: str) -> str:
    """pt-BR and de_DE → pt and de."""
    return regex.split("[-_]", code)[0].lower()


def split_evenly(sentence: str, most: int) -> list[str]:
    """Pieces of about `most` characters at the longest: after a comma if possible, or else between words."""
    view = cover_spans(sentence, "\0")
    piece = (
        rf"(?s).{{1,{most}}}\Z|.{{{most // 3},{most}}}\p{{Terminal_Punctuation}}\s+|.{{1,{most}}}\s+|\X{{1,{most}}}\0*"
    )
    return [sentence[found.start() : found.end()] for found in regex.finditer(piece, view)]
