"""From a user's choice of search to the translator that carries it out."""

import logging
import math
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from ..errors import UserError, option, require_count
from ..fields import language_pair, source_style
from ..storage.exports import LoadedExport
from ..storage.load import Loaded, load, load_ensemble
from ..text.layer import BATCH_SIZE, TextTranslator
from ..text.plain_tokenizer import PlainTokenizer

if TYPE_CHECKING:
    from ..storage.loaded_model import LoadedModel

logger = logging.getLogger(__name__)

MOST_BEAMS = 1000
TOP_P = 0.8  # Label smoothing teaches a model to leave a tenth of the probability on nonsense.
RANGES = {"length_penalty": (-10, 10), "top_p": (0, 1), "temperature": (0, 1000)}


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Each field is a keyword of `translate`. Whatever is None is left to the model's own settings."""

    beams: int | None = None
    n_best: int | None = None  # If it is given, the hypotheses have scores.
    length_penalty: float | None = None
    sample: bool = False
    top_p: float | None = None
    temperature: float | None = None
    seed: int | None = None
    ensemble: Sequence[Any] = ()  # Loaded models.
    compile: bool = False

    def __post_init__(self) -> None:
        if self.beams is not None:
            require_count("beams", self.beams, "Give 1 for greedy search, or more for beam search.")
        if self.n_best is not None:
            require_count(option("n_best"), self.n_best)
        for name in ("beams", "n_best"):
            if (count := getattr(self, name) or 1) > MOST_BEAMS:
                raise UserError(
                    f"{option(name)} is {count:,}, and the limit is {MOST_BEAMS:,}. More than 10 seldom help."
                )
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low < float(value) <= high):
                raise UserError(f"{option(name)} must be a number above {low} and at most {high}, not {value!r}.")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise UserError(f"{option('seed')} must be a whole number of at least 0, not {self.seed!r}.")
        for name in ("top_p", "temperature", "seed"):
            if getattr(self, name) is not None and not self.sample:
                raise UserError(
                    f"{option(name)} is for sampling, and a search has no use for it. Add {option('sample', True)}."
                )
        if self.sample and ((self.beams or 1) > 1 or self.length_penalty is not None):
            raise UserError(
                f"{option('sample', True)} draws its tokens and searches nothing. "
                f"Leave out {option('beams')} and {option('length_penalty')}."
            )
        if not self.sample and (self.n_best or 1) > (self.beams or math.inf):
            raise UserError(
                f"{option('n_best')} is {self.n_best}, and a beam gives one hypothesis. Raise {option('beams')}."
            )

    def for_generate(self, own_beams: int = 1) -> dict[str, Any]:
        beams = 1 if self.sample else self.beams or (self.n_best and max(self.n_best, own_beams))
        options = {"num_beams": beams, "length_penalty": self.length_penalty, "num_return_sequences": self.n_best}
        options["compile"] = self.compile or None
        return {name: value for name, value in options.items() if value is not None}


def open_translator(
    loaded: Loaded,
    language: str | None = None,
    *,
    batch_size: int = BATCH_SIZE,
    split: bool | None = None,
    bare: bool = False,
    to: str | None = None,
    truncation: bool = False,
    ensemble: Any = None,
    **search: Any,
) -> TextTranslator:
    """`search` takes the fields of `SearchOptions`. `language` is the source's, if it is not the model's own."""
    options: dict[str, Any] = {"batch_size": batch_size, "split": split, "bare": bare, "truncation": truncation}
    if isinstance(loaded, LoadedExport):
        translator = _export_translator(loaded, SearchOptions(ensemble=ensemble or (), **search), **options)
    elif isinstance(loaded.tokenizer, PlainTokenizer):
        translator = _paper_translator(loaded, SearchOptions(ensemble=ensemble or (), **search), **options)
    else:
        searching = SearchOptions(ensemble=load_ensemble(loaded, ensemble), **search)
        translator = translator_for(loaded, searching, **options)
    return replace(translator, to=to).reading(language)


def translator_for(loaded: "LoadedModel", search: SearchOptions | None = None, **options: Any) -> TextTranslator:
    """`options` are those of `text_translator`. An ensemble has the first model's settings and text layer."""
    # Imported here, so that an export translates without torch.
    from ..batching import Sources
    from ..fast.batched_search import search_all
    from ..fast.scorer import Sampling
    from ..model.decoding import log_probabilities
    from ..model.generation import GenerationSettings
    from ..model.pipeline import text_translator

    search = search or SearchOptions()
    for number, other in enumerate(search.ensemble, 1):
        _require_same_vocabulary(loaded, other, number)
    models = [loaded.model, *(other.model for other in search.ensemble)]
    options |= search.for_generate(GenerationSettings(loaded.model, None, {}).get("num_beams", 1))
    settings = GenerationSettings(loaded.model, None, options)
    has_beams = settings.get("num_beams", 1) > 1
    if search.length_penalty is not None and not has_beams:
        logger.warning("%s changes nothing with one beam. Raise %s.", option("length_penalty"), option("beams"))

    def scoring(sources: Sources, targets: Sources) -> list[float]:
        """What the search ranks by."""
        pairs = zip(log_probabilities(models, sources, targets), targets, strict=True)
        return [score / settings.penalty(len(target)) if has_beams else score for score, target in pairs]

    seed = secrets.randbits(32) if search.seed is None else search.seed
    sampling = Sampling(search.temperature or 1.0, search.top_p or TOP_P, seed) if search.sample else None
    translator = text_translator(
        loaded.model,
        loaded.tokenizer,
        partial(search_all, ensemble=models[1:], sampling=sampling),
        scoring=scoring if search.n_best else None,
        sorts=search.sample,
        **options,
    )
    translator.token_limit = min(translator.token_limit, *(model.config.max_position_embeddings for model in models))
    return translator


def _paper_translator(paper: Any, search: SearchOptions, *, batch_size: int, **options: Any) -> TextTranslator:
    from ..fast.paper_engine import PaperEngine

    if search != SearchOptions(beams=search.beams) or 2 * (beams := search.beams or 4) > paper.config.vocab_size:
        return open_translator(load(paper.folder, device="cpu"), batch_size=batch_size, **options, **vars(search))
    require_count("batch_size", batch_size)
    config, tokenizer, limit = paper.config, paper.tokenizer, paper.config.max_position_embeddings
    engine = PaperEngine(paper.model, tokenizer, limit, beams, paper.length_penalty, batch_size)
    options |= {"style": source_style(config), "languages": language_pair(config)}
    return TextTranslator(tokenizer=tokenizer, engine=engine, token_limit=limit, **options)


def _export_translator(
    export: LoadedExport,
    search: SearchOptions,
    *,
    batch_size: int,
    split: bool | None,
    bare: bool,
    truncation: bool,
) -> TextTranslator:
    for name in ("sample", "ensemble", "compile"):
        if getattr(search, name):
            raise UserError(f"A CTranslate2 export cannot do {option(name)}. Give the model that it was made from.")
    require_count("batch_size", batch_size)
    options = {
        "beam_size": search.for_generate(export.exported.settings["search"]["beam_size"]).get("num_beams"),
        "length_penalty": search.length_penalty,
        "max_batch_size": batch_size,
        "num_hypotheses": search.n_best,
        "return_scores": search.n_best is not None,
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    return replace(export.exported.text_translator(split, bare, **given), truncation=truncation)


def _require_same_vocabulary(first: "LoadedModel", other: "LoadedModel", number: int) -> None:
    """An ensemble averages probabilities id by id, so every id must mean the same in each model."""
    from ..model.decoding import start_token_id

    def identity(loaded: "LoadedModel") -> tuple[object, ...]:
        config = loaded.model.config
        special_ids = start_token_id(loaded.model), config.eos_token_id
        return loaded.vocabulary_digest(), config.vocab_size, config.target_vocab_size, special_ids

    name = other.model.name_or_path or f"Model {number} of {option('ensemble')}"
    if identity(first) != identity(other):
        raise UserError(
            f"{name} has another vocabulary than the first model, so their probabilities cannot be averaged. "
            "Train them with the same files."
        )
    ours, theirs = first.model.config.languages, other.model.config.languages
    if ours and theirs and ours != theirs:
        raise UserError(f"{name} translates {' to '.join(theirs)}, and the first model {' to '.join(ours)}.")
    if first.model.device != other.model.device:
        raise UserError(f"{name} is on {other.model.device}, and the first model on {first.model.device}.")
