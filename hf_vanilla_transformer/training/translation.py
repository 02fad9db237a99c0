"""Training a translator."""

import copy
from dataclasses import asdict, replace
from functools import cached_property
from itertools import chain
from typing import Any

from transformers import PreTrainedTokenizerBase

from ..data.batches import Change, Encoded, TokenBatches, encode_pairs
from ..data.splits import Split
from ..errors import UserError, option
from ..evaluation.metrics import Scores, as_streams, bleu_for, edit_scores, translation_scores
from ..fields import source_style
from ..inference.search_options import SearchOptions, translator_for
from ..inference.translate import best_texts
from ..model.configuration import VanillaTransformerConfig
from ..model.generation import use_the_papers_search
from ..model.translator import Translator
from ..storage.loaded_model import TRANSLATOR, LoadedModel
from ..text.locales import separators_of
from ..text.spans import PLACEHOLDERS
from ..text.style import SourceStyle
from ..text.tokenizer import LEAST_ROWS, drop_rare_tokens, train_tokenizer
from .checkpoints import Record
from .direction import Direction, describe_sources
from .progress import log
from .settings import Settings
from .task import Task, Validation

SAMPLES = 2
LENGTH_PENALTIES = (1.0, 1.4, 1.8, 2.2)  # Above the paper's 0.6, because label smoothing makes outputs too short.
LENGTH_RATIO = 0.98  # Of the references' length.
MOST_BLEU_LOST = 1.0  # A weak model gets longer only by repeating itself.


class Translation(Task):
    kind = TRANSLATOR
    least_warmup_steps = 100  # After fewer, a new translator can settle on one answer for every source.
    least_batch_tokens = 512
    quick_rows = 1000

    @cached_property
    def forward(self) -> Direction:
        return Direction(self.corpus.training, self.corpus.validation, self.corpus.languages, self.corpus.tags)

    @cached_property
    def backward(self) -> Direction:
        return self.forward.reversed(self.corpus.back_tag, self.corpus.seen.trained)

    @property
    def is_reversible(self) -> bool:
        return self.forward.has_two_languages

    def defaults(self, on_gpu: bool) -> dict[str, Any]:
        rows = len(self.corpus.training.rows)
        if on_gpu:
            preset = "tiny" if rows < 50_000 else "small" if rows < 1_000_000 else "base"
        else:
            preset = "tiny" if rows < 500_000 else "small"
        return {"preset": preset, "robust": self.forward.style.prose, "both_directions": bool(self.corpus.back_tag)}

    def usual_steps(self, steps_per_epoch: int) -> int:
        return 4000

    def new_tokenizer(self, settings: Settings) -> PreTrainedTokenizerBase:
        # Each placeholder is shown often, with and without a space before it, so that it becomes one token.
        placeholders = [f" {each}0{each}" for each in PLACEHOLDERS] if settings.robust else []
        repeats = 10 + len(self.corpus.training.rows) // 100
        texts = chain(self.corpus.tokenizer_texts(), (each * repeats for each in placeholders))
        tokenizer = train_tokenizer(texts, settings.vocab_size or 0, clean=True)
        drop_rare_tokens(tokenizer, chain(placeholders * LEAST_ROWS, self.corpus.distinct_rows()))
        return tokenizer

    def new_model(self, config: VanillaTransformerConfig, start: Any = None) -> Translator:
        model = Translator(config)
        if start is None:
            use_the_papers_search(model)
        else:
            model.load_state_dict(start.state_dict())
            model.target_tokenizer = start.target_tokenizer
            model.generation_config = copy.deepcopy(start.generation_config)
        return model

    def encode(self, loaded: LoadedModel, split: Split, settings: Settings) -> Encoded:
        tokenizers = loaded.tokenizer, loaded.target_tokenizer
        encoded = encode_pairs(split.examples.table, split.rows, *tokenizers, settings.max_length, settings.cleaning)
        if not len(encoded.rows):
            raise UserError(
                f"Every pair taken from {split.examples.name} is longer than {settings.max_length} tokens. "
                f"Raise {option('max_length')}, or split the texts into sentences."
            )
        return encoded

    def prepare(self, loaded: LoadedModel, encoded: Encoded, settings: Settings) -> list[str]:
        config, earlier = loaded.config, source_style(loaded.config)
        if settings.recipe == "paper":
            use_the_papers_search(loaded.model)
        style = self.forward.style_to_save(loaded, encoded, settings.robust, earlier)
        if settings.both_directions:
            turned = self.encode(loaded, self.backward.training, settings)
            reverse = self.backward.style_to_save(loaded, turned, settings.robust, earlier and earlier.reverse)
            style = replace(style, reverse=reverse)
        config.languages = list(self.corpus.languages) if self.corpus.languages else config.languages
        separators = {code: found for code in config.languages or () if (found := separators_of(code))}
        config.source_style = asdict(replace(style, separators=separators))
        return [describe_sources(style, settings.robust)]

    def batches(self, loaded: LoadedModel, encoded: Encoded, settings: Settings, *changes: Change) -> TokenBatches:
        if settings.robust and (style := source_style(loaded.config)):
            changes = (self.forward.varied_pairs(loaded, style), *changes)
        return super().batches(loaded, encoded, settings, *changes)

    def backward_batches(self, loaded: LoadedModel, settings: Settings) -> TokenBatches | None:
        if not settings.two_way_steps:
            return None
        # Only a direction that the model keeps needs to be robust.
        style = (source_style(loaded.config) or SourceStyle()).reverse
        changes = [self.backward.varied_pairs(loaded, style)] if settings.robust and style else []
        return super().batches(loaded, self.encode(loaded, self.backward.training, settings), settings, *changes)

    def scores(self, loaded: LoadedModel, split: Split, settings: Settings, quick: bool = False) -> Scores:
        scores = self._scores(loaded, self.forward, split, settings, quick)
        if settings.both_directions and len((turned := self.backward.validation.at_most(len(split.rows))).rows):
            back = self._scores(loaded, self.backward, turned, settings, quick)
            scores |= {"reverse_bleu": back["bleu"], "reverse_chrf": back["chrf"]}
        return scores

    def _scores(self, loaded: LoadedModel, way: Direction, split: Split, settings: Settings, quick: bool) -> Scores:
        outputs, references = self._translate(loaded, way, split, quick), [[target] for target in split.column(1)]
        scores = translation_scores(outputs, references, settings.tokenize)
        return scores if quick else scores | edit_scores(outputs, references)

    def _translate(self, loaded: LoadedModel, way: Direction, split: Split, greedy: bool) -> list[str]:
        to = way.languages[1] if way.languages and self.corpus.back_tag else None
        translator = translator_for(loaded, SearchOptions(beams=1 if greedy else None), truncation=True, to=to)
        return best_texts(translator, split.column(0))

    def samples(self, loaded: LoadedModel) -> list[tuple[str, str]]:
        shown = self.corpus.validation.at_most(SAMPLES)
        return list(zip(shown.column(0), self._translate(loaded, self.forward, shown, greedy=True), strict=True))

    def finish(self, validation: Validation, record: Record) -> None:
        if record.settings.recipe != "paper":
            self._fit_length_penalty(validation)
        record.scores = validation.full_scores()

    def _fit_length_penalty(self, validation: Validation) -> None:
        """Raises it until the output is as long as the references. BLEU itself is too noisy to choose by."""
        search, sample = validation.loaded.model.generation_config, validation.sample
        references = [[target] for target in sample.column(1)]
        bleu = bleu_for(references, validation.settings.tokenize)

        def score_with(penalty: float | None) -> Any:
            search.length_penalty = penalty
            outputs = self._translate(validation.loaded, self.forward, sample, greedy=False)
            return bleu.corpus_score(outputs, as_streams(references))

        if (search.num_beams or 1) == 1:
            return
        own = chosen = search.length_penalty
        first = best = score_with(own)
        for penalty in (each for each in LENGTH_PENALTIES if each > (1.0 if own is None else own)):
            if best.ratio >= LENGTH_RATIO:
                break
            scored = score_with(penalty)
            is_nearer = abs(scored.ratio - LENGTH_RATIO) < abs(best.ratio - LENGTH_RATIO)
            if not is_nearer or scored.score < first.score - MOST_BLEU_LOST:
                break
            chosen, best = penalty, scored
        search.length_penalty = chosen
        if chosen != own:
            log(f"Length penalty: {chosen:g}, as the validation data's translations were too short.")
