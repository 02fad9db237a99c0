"""One direction of a translator's corpus: what its sources are like, and how robust training varies its pairs."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from ..data.augment import Variation, VariedPairs
from ..data.batches import Encoded
from ..data.examples import Examples
from ..data.languages import card_language
from ..data.lexicon import Lexicon
from ..data.splits import Split, input_hashes
from ..errors import UserError, option
from ..fields import goes_back_to, source_style, token_limit
from ..storage.loaded_model import LoadedModel
from ..text.names import learnt_words
from ..text.spans import PLACEHOLDERS
from ..text.style import SourceStyle, Tags
from ..text.tokenizer import LEAST_ROWS, added_tags
from ..text.words import Words
from .settings import Settings

LEXICON_ROWS, STYLE_ROWS = 20_000, 2000
COMMON_WORDS = 100


@dataclass(frozen=True)
class Direction:
    training: Split
    validation: Split
    languages: Sequence[str] | None
    tags: Tags
    tag: str | None = None  # It starts each training source, and tells a model of both directions to go backwards.

    def reversed(self, tag: str | None, trained: np.ndarray) -> "Direction":
        """The same pairs backwards. It validates on those whose new source is not among the hashes `trained`."""
        valid, rows = self.validation.examples.reversed(), self.validation.rows
        return Direction(
            Split(self.training.examples.reversed(tag), self.training.rows),
            Split(valid, rows[~np.isin(input_hashes(valid)[rows], trained)]),
            self.languages and self.languages[::-1],
            self.tags,
            tag,
        )

    @cached_property
    def style(self) -> SourceStyle:
        sources = [self.tags.removed_from(source) for source, _ in self._sample(STYLE_ROWS)]
        return SourceStyle.of(sources, self.languages[0] if self.languages else None)

    @cached_property
    def has_two_languages(self) -> bool:
        """Whether both sides are prose, with different common words. Then a model can tell which way a pair goes."""
        sides = [*zip(*self._sample(STYLE_ROWS), strict=True)]
        ours, theirs = (dict(Counter(" ".join(side).lower().split()).most_common(COMMON_WORDS)) for side in sides)
        is_prose = self.style.prose and SourceStyle.of(sides[1], None).prose
        return is_prose and len(ours.keys() & theirs.keys()) < min(len(ours), len(theirs)) / 3

    def style_to_save(
        self, loaded: LoadedModel, encoded: Encoded, robust: bool, earlier: SourceStyle | None
    ) -> SourceStyle:
        """earlier: that of the model to fine-tune, which keeps what it knew."""
        lengths = pc.utf8_length(self.training.examples.table.column(0)).to_numpy()
        sources = [source for source, _ in self._lexicon_sample] if self.style.prose else []
        learnt = learnt_words(sources, Words(loaded.tokenizer), LEAST_ROWS)
        style = replace(
            self.style,
            learnt_words=" ".join(sorted(learnt.union(earlier.learnt_words.split() if earlier else ()))),
            longest=int(lengths[self.training.rows[encoded.rows]].max()),
            placeholders=robust and self.style.prose and _can_write_placeholders(loaded),
        )
        if earlier and earlier.prose and style.prose:
            longest, placeholders = max(style.longest, earlier.longest), style.placeholders or earlier.placeholders
            style = replace(style, usual_length=earlier.usual_length, longest=longest, placeholders=placeholders)
        return replace(style, added_tokens=added_tags(loaded.tokenizer), tag=self.tag)

    def varied_pairs(self, loaded: LoadedModel, style: SourceStyle) -> VariedPairs:
        sample, split = self._lexicon_sample, self.training
        variation = Variation(sample, Lexicon.of(sample), style, Words(loaded.tokenizer), len(split.rows))
        tokenizers = loaded.tokenizer, loaded.target_tokenizer
        return VariedPairs(split.examples.table, variation, *tokenizers, token_limit(loaded.config))

    @cached_property
    def _lexicon_sample(self) -> list[tuple[str, str]]:
        return self._sample(LEXICON_ROWS)

    def _sample(self, rows: int) -> list[tuple[str, str]]:
        opening = f"{self.tag} " if self.tag else ""
        return [(source.removeprefix(opening), target) for source, target in self.training.at_most(rows).pairs()]


def for_both_directions(
    examples: Sequence[Examples], languages: Sequence[str] | None, start: LoadedModel | None
) -> tuple[Sequence[Examples], Sequence[str], str]:
    """The examples, turned to suit a model to fine-tune; their languages; and the tag of the way back."""
    if start and (style := source_style(start.config)) and style.reverse:
        if languages:
            is_turned = goes_back_to(start.config, languages[1])
        else:
            is_turned = bool(style.goes_back(" ".join(Split.whole(examples[0]).at_most(100).column(0))))
        turned = [each.reversed() for each in examples] if is_turned else examples
        return turned, start.config.languages or (), str(style.reverse.tag)
    if start and start.config.decoder_vocab_size is not None:
        raise UserError(f"This model has a vocabulary for each language, and {option('both_directions')} needs one.")
    languages = languages or (start and start.config.languages) or _named_languages(examples[0])
    if not languages or languages[0] == languages[1]:
        raise UserError(f"{option('both_directions')} needs two language codes. Give them in {option('languages')}.")
    return examples, languages, f"<2{languages[0].replace('-', '_')}>"


def _named_languages(examples: Examples) -> list[str] | None:
    """Those of columns such as ko and en, or of files such as train.de and train.en."""
    names = [name for side in ("source", "target") for name in examples.column_names.get(side, ())]
    codes = [name.lower() for name in names or re.findall(r"\.([a-z]{2})\b", examples.name)[:2]]
    return codes if len(codes) == 2 and all(len(code) == 2 and card_language(code) for code in codes) else None


def describe_directions(settings: Settings) -> list[str]:
    span = "throughout" if settings.both_directions else f"for the first {settings.two_way_steps:,} steps"
    return [f"Directions: both in turn, {span}."] if settings.two_way_steps else []


def describe_sources(style: SourceStyle, robust: bool) -> str:
    if not style.prose:
        kind = "not prose, so the model gets each text as it is"
    elif style.single_sentences:
        kind = "single sentences of prose, so a longer text is translated sentence by sentence"
    else:
        kind = "prose of several sentences, so a text is translated paragraph by paragraph"
    return f"Sources: {kind}." + (" Names, numbers and case are varied in each epoch." if robust else "")


def _can_write_placeholders(loaded: LoadedModel) -> bool:
    """A converted model's vocabulary may have no way to spell them."""
    sides = (loaded.tokenizer, loaded.target_tokenizer)
    return all(PLACEHOLDERS in side.decode(side.encode(PLACEHOLDERS), skip_special_tokens=True) for side in sides)
