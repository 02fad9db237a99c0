"""The text layer: whole texts in and out, around a model that knows only sentences of token ids.

A sentence is words, which the model translates, and everything else, which passes through. Whatever passes through
comes out exactly once, and no stand-in ever comes out.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, Self

import regex

from ..errors import UserError, option
from .cleaning import clean, peel_blanks, require_text
from .locales import LanguagePair
from .names import NameFinder
from .placing import Placer
from .sentences import (
    CAN_SPLIT,
    has_several_sentences,
    peel,
    split_blocks,
    split_evenly,
    split_sentences,
)
from .spans import PLACEHOLDER, cover_spans, skeleton_of, with_local_numbers
from .stand_ins import Hypothesis, Sentence
from .style import SourceStyle, Tags
from .words import words_of

logger = logging.getLogger(__name__)

BATCH_SIZE = 128  # Sentences that a search takes at once.
FAR_LONGER = 1.5  # Times the longest source in training.
MOST_CHARACTERS = 20_000  # Of one sentence. No model takes as many, and there would be too few keys for its spans.
# Chinese and Japanese put no space between sentences, and a translation into another script needs one.
UNSPACED_END = regex.compile(r"(?<=[\u3000-\u30ff\u4e00-\u9fff\uff00-\uff65\s])\Z")


class Engine(Protocol):
    """What the layer asks of a model, whether PyTorch or CTranslate2 runs it."""

    def search(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        """For each source, its hypotheses, best first."""

    def encode_targets(self, texts: list[str]) -> list[list[Any]]:
        """The tokens of each translation, with the end token."""

    def score(self, sources: list[list[int]], targets: list[list[Any]]) -> list[list[float]]:
        """The log-probability of each token of each target."""


@dataclass(frozen=True)
class Reading:
    """What the model read and wrote for one sentence. Spans are (stand-in, text), from left to right."""

    source: str
    translation: str
    source_ids: Sequence[int]
    target_ids: Sequence[int]
    source_spans: list[tuple[str, str]]
    target_spans: list[tuple[str, str]]


@dataclass
class Answer:
    pieces: list[str | Sentence] = field(default_factory=list)  # A string passes through.
    hypotheses: list[Hypothesis] = field(default_factory=list)
    readings: list[Reading] = field(default_factory=list)  # Of the first hypothesis.
    warnings: list[str] = field(default_factory=list)  # Each reads on from "Line 3".
    is_reversed: bool = False  # By a model of both directions.
    too_long: str | None = None  # Reads on likewise. There are then no hypotheses, unless the text was truncated.

    def for_model(self) -> list[Sentence]:
        sentences = [piece for piece in self.pieces if isinstance(piece, Sentence)]
        return [each for sentence in sentences for each in (sentence, *sentence.remarks.values()) if each.has_words]

    def warn(self, name: str) -> None:
        for warning in self.warnings:
            logger.warning("%s %s", name, warning)


@dataclass(kw_only=True)
class TextTranslator:
    """style: what the model was trained on, or None if its folder does not say.

    split: whether to translate sentence by sentence. None leaves that to the style.
    bare: whether the model gets each text exactly as it is.
    to: the language to translate into. Without it, a model of both directions goes by each text's script.
    """

    tokenizer: Any
    engine: Engine
    token_limit: int
    style: SourceStyle | None = None
    languages: LanguagePair = field(default_factory=LanguagePair)
    split: bool | None = None
    bare: bool = False
    to: str | None = None
    truncation: bool = False
    prefix: str = ""
    hypothesis_count: int = 1

    def __post_init__(self) -> None:
        if self.bare and self.split:
            raise UserError(f"{option('bare', True)} leaves out the text layer, which does the splitting. Choose one.")
        self.words = words_of(self.tokenizer)
        self.is_prose = not self.bare and (self.style.prose if self.style else self.words.suits_prose)
        self.splits = bool(self.style and self.style.single_sentences) if self.split is None else self.split
        self.tags = self.style.tags if self.style else Tags()
        self.has_warned_of_sentences = False
        self.goes_back = None if self.to is None else self.languages.is_source(self.to, self._reverse_style is not None)

    @property
    def _reverse_style(self) -> SourceStyle | None:
        return self.style.reverse if self.style else None

    @cached_property
    def _way_back(self) -> Self:
        style = self._reverse_style
        assert style is not None
        return replace(self, style=style, languages=self.languages.swapped(), prefix=f"{style.tag} ", to=None)

    def reading(self, language: str | None) -> Self:
        """The same, for texts that are said to be in this language."""
        own = self.languages
        if language is None:
            return self
        if self._reverse_style is None:
            return replace(self, languages=replace(own, source=language))
        return replace(self, to=self.to or (own.source if own.swapped().is_source(language, True) else own.target))

    def translate(self, texts: Sequence[object]) -> list[list[Hypothesis]]:
        """Logs the warnings, and refuses a text that is too long before any work is done."""
        answers = [self.read(require_text(text, f"Text {number}")) for number, text in enumerate(texts, 1)]
        for number, answer in enumerate(answers, 1):
            if answer.too_long and not self.truncation:
                raise UserError(f"Text {number} {answer.too_long}")
        for number, answer in enumerate(self.complete(answers), 1):
            answer.warn(f"Text {number}")
        return [answer.hypotheses for answer in answers]

    # 1. A text becomes sentences, and a sentence words and spans.

    def read(self, text: str) -> Answer:
        """An answer that has its sentences, and no hypotheses yet."""
        style, goes_back = self.style, self.goes_back
        if style and style.reverse and not self.bare:
            if text.startswith(tag := str(style.reverse.tag)):  # Typed as for generate().
                goes_back, text = True, text.removeprefix(tag).lstrip()
            if (goes_back := style.goes_back(text, goes_back)) is None:
                return Answer([text], warnings=["is in the target language already, and was left as it is."])
        return replace(self._way_back._read(text), is_reversed=True) if goes_back else self._read(text)

    def _read(self, text: str) -> Answer:
        answer = Answer()
        if self.bare:
            answer.pieces = [Sentence(text if text.strip() else "", prefix=self.prefix)]
        elif not (self.is_prose or self.splits):
            self._warn_of_sentences(text, answer)
            self._warn_of_length(text, answer)
            answer.pieces = [Sentence(clean(text), prefix=self.prefix)]
        else:
            self._warn_of_sentences(text, answer)
            tags, text = self.tags.split_off(text)
            for piece, is_text in self._split(text, answer):
                answer.pieces += self._parse(piece, self.prefix + tags) if is_text else [piece]
        self._check_length(answer)
        return answer

    def _split(self, text: str, answer: Answer) -> Iterator[tuple[str, bool]]:
        if not self.splits and (self.split is False or not self.style):
            self._warn_of_length(text, answer)
            yield text, True
            return
        for block, is_text in split_blocks(text, self.words, self.splits, self.tags.own):
            for piece in (
                split_sentences(block, self.languages.source, self.words) if is_text and self.splits else [block]
            ):
                # A search takes time with the square of the length, and the model would lose most of such a sentence.
                cuts = is_text and self._warn_of_length(piece, answer) and self.style
                for part in split_evenly(piece, max(20, cuts.usual_length)) if cuts else [piece]:
                    yield part, is_text

    def _parse(self, piece: str, prefix: str) -> list[str | Sentence]:
        if not self.is_prose or self.tags.are_in(piece) or len(piece) > MOST_CHARACTERS:
            before, text, after = peel_blanks(piece)
            return [before, Sentence(clean(text), prefix=prefix), after]
        before, text, after = peel(piece)
        skeleton, spans = skeleton_of(clean(text), self.languages, self.words.can_read)
        if not any(map(str.isalpha, skeleton)):
            return [before + with_local_numbers(text, self.languages) + after]
        plain = Sentence(
            "", spans, prefix, is_prose=True, has_placeholders=bool(self.style and self.style.placeholders)
        )
        skeleton, remarks = spans.take_out_remarks(skeleton)
        remarked = {key: replace(plain, skeleton=remark, is_remark=True) for key, remark in remarks.items()}
        return [before, replace(plain, skeleton=skeleton, remarks=remarked), after]

    def _warn_of_sentences(self, text: str, answer: Answer) -> None:
        if self.has_warned_of_sentences:
            return
        if self.splits and not CAN_SPLIT:
            cause = "may hold several sentences, which cannot be split without sentencex. Run: pip install sentencex"
        elif self.style is None and self.split is None:
            cause = (
                "holds several sentences, and the model's folder does not say whether it learnt single ones. "
                f"If it did, it will drop some. Decide with {option('split', True)} or {option('split', False)}."
            )
        else:
            return
        if has_several_sentences(text, self.languages.source):
            self.has_warned_of_sentences = True
            answer.warnings.append(cause)

    def _warn_of_length(self, piece: str, answer: Answer) -> bool:
        """Returns whether the piece is to be translated in parts."""
        if not self.style or len(piece) <= FAR_LONGER * self.style.longest:
            return False
        length = len(clean(cover_spans(piece, code=" ", markup=" ")))
        if length <= FAR_LONGER * self.style.longest:
            return False
        cuts = self.splits and self.is_prose
        answer.warnings.append(
            f"has {length:,} characters in one {'sentence' if self.splits else 'piece'}, and the longest source in "
            f"training had {self.style.longest:,}. " + ("It was translated in parts." if cuts else "Expect errors.")
        )
        return cuts

    def _check_length(self, answer: Answer) -> None:
        sources = (each.prefix + each.for_model(each.skeleton) for each in answer.for_model())
        # A token covers at least a byte, so most sources need not be tokenised to know that they fit.
        long = [source for source in sources if 4 * len(source) + 8 > self.token_limit]
        if long and (most := max(map(len, self._encode(long, truncation=False)))) > self.token_limit:
            answer.too_long = (
                f"has {most} tokens in one piece, and the model's limit is {self.token_limit}. Split or shorten it."
            )

    # 2. The model translates the words.

    def complete(self, answers: list[Answer]) -> list[Answer]:
        """Translates the sentences of all the answers together, so that the search can fill its batches."""
        if turned := [answer for answer in answers if answer.is_reversed]:
            self._way_back._complete(turned)
        self._complete([answer for answer in answers if not answer.is_reversed])
        return answers

    def _complete(self, answers: list[Answer]) -> None:
        fitting = [answer for answer in answers if self.truncation or not answer.too_long]
        sentences = [sentence for answer in fitting for sentence in answer.for_model()]
        self._search(sentences)
        self._retry([sentence for sentence in sentences if sentence.is_prose])
        for answer in fitting:
            answer.hypotheses = [self._join(answer, rank) for rank in range(self.hypothesis_count)]

    def _source(self, sentence: Sentence, skeleton: str) -> str:
        text = sentence.for_model(skeleton)
        if sentence.is_prose:  # After a last comma, as in a greeting, the model would make up the rest.
            text = self.words.in_familiar_case(text.rstrip(",;: "), self.style.case if self.style else None)
        return sentence.prefix + text

    def _encode(self, sources: list[str], truncation: bool = True) -> list[list[int]]:
        limit = self.token_limit if truncation else None
        options = {"truncation": truncation, "max_length": limit, "return_attention_mask": False, "verbose": False}
        return self.tokenizer(sources, **options)["input_ids"]

    def _search(self, sentences: list[Sentence]) -> None:
        if sentences:
            sources = self._encode([self._source(sentence, sentence.skeleton) for sentence in sentences])
            for sentence, ids, outputs in zip(sentences, sources, self.engine.search(sources), strict=True):
                sentence.source_ids, sentence.outputs = ids, outputs

    def _retry(self, sentences: list[Sentence]) -> None:
        """Where the model did not copy a number or a name, it translates the sentence again with stand-ins."""
        learnt, tries = {*self.style.learnt_words.split()} if self.style else (), []
        finder = NameFinder(self.words, self.languages, learnt, self.engine.encode_targets, self._scores)
        for sentence, names in zip(sentences, finder.lost_names(sentences), strict=True):
            changed_a_span = sentence.read_back(sentence.outputs[0].text)[2]
            words = [sentence.skeleton[start:end] for start, end in names]
            sentence.is_beyond_the_model = any(finder.is_noun_phrase(sentence, word) for word in words)
            if (names or changed_a_span) and not sentence.is_beyond_the_model:
                second = sentence.with_all_hidden(names + finder.copied_names(sentence))
                is_needed = changed_a_span or any(map(finder.is_foreign, words)) or not second.has_words
                tries.append((sentence, second, is_needed))
        self._search([second for _, second, _ in tries if second.has_words])
        verdicts = iter(finder.reads_better([(first, second) for first, second, is_needed in tries if not is_needed]))
        for first, second, is_needed in tries:
            if is_needed or next(verdicts):
                vars(first).update(vars(second))  # In place, as its answer holds it.

    def _scores(self, sources: list[tuple[Sentence, str]], targets: list[list[Any]]) -> list[list[float]]:
        """Each source is a sentence, and its skeleton or a changed one."""
        return self.engine.score(self._encode([self._source(*each) for each in sources]), targets)

    # 3. The spans go back, and the sentences become a text again.

    def _join(self, answer: Answer, rank: int) -> Hypothesis:
        """The text that has each sentence's hypothesis of this rank."""
        text, follows_sentence = "", False
        for piece in answer.pieces:
            if isinstance(piece, str):
                text, follows_sentence = text + piece, follows_sentence and not piece
                continue
            gap = " " if follows_sentence and piece.has_words and not UNSPACED_END.search(text[-1:]) else ""
            text, follows_sentence = text + gap + self._finish(piece, rank, answer), piece.has_words
        outputs = [sentence.outputs[rank] for sentence in answer.for_model()]
        score = float(sum(output.score or 0 for output in outputs))
        return Hypothesis(text, score, outputs[0].token_ids if [text] == [each.text for each in outputs] else None)

    def _finish(self, sentence: Sentence, rank: int, answer: Answer) -> str:
        """The sentence as the user gets it. The first hypothesis also gives the answer its readings and warnings."""
        spans, position = sentence.spans, len(answer.readings)
        for key, remark in sentence.remarks.items():
            spans[key].output = self._finish(remark, rank, answer)
        if sentence.is_beyond_the_model or not sentence.has_words:
            if sentence.is_beyond_the_model and rank == 0:
                phrase = spans.typed(sentence.skeleton).strip()
                answer.warnings.append(f"has a phrase that the model cannot translate, left as it is: {phrase}")
            return spans.filled(sentence.skeleton)

        output, missing = sentence.outputs[rank], list[str]()
        if sentence.is_prose:
            target, missing, _ = sentence.read_back(output.text)
            placer = Placer(
                sentence.skeleton,
                target,
                spans,
                lambda targets: self.engine.encode_targets([*map(sentence.for_model, targets)]),
                lambda sources, targets: self._scores([(sentence, source) for source in sources], targets),
            )
            placer.insert_spans(missing)
            target, placer.target = placer.target, sentence.in_its_manner(placer.target, self.words)
            text = sentence.filled(placer.with_markup())
        else:
            text = target = PLACEHOLDER.sub("", output.text) if self.is_prose else output.text
        if rank == 0:
            answer.readings.insert(position, self._reading(sentence, target, text))
            if lost := [spans[key].text for key in missing if spans[key].kind in ("number", "name")]:
                answer.warnings.append(
                    f"has a number or a name that the model left out. Check the place of {', '.join(lost)}."
                )
        return text

    def _reading(self, sentence: Sentence, target: str, text: str) -> Reading:
        spans, stand_ins, output = sentence.spans, sentence.stand_ins(), sentence.outputs[0]
        written = sentence.for_model(target)
        return Reading(
            spans.typed(sentence.skeleton).strip(),
            text.strip(),
            sentence.source_ids,
            (written == output.text and output.token_ids) or self.engine.encode_targets([written])[0],
            [(stand_in, spans[key].text) for key, stand_in in stand_ins.items()],
            [(stand_ins[key], spans[key].output) for key in spans.keys_in(target)],
        )
