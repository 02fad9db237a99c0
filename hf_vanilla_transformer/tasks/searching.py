"""From a user's choice of search to the translator that carries it out."""

import logging
import secrets
from functools import partial
from typing import Any

from ..errors import UserError
from ..fast.decoding import search_batch
from ..fast.sampling import Sampling
from ..model.batching import Sources
from ..model.generation_settings import GenerationSettings
from ..model.scoring import log_probabilities, start_token_id
from ..model.translating import text_translator
from ..text.translating import Hypothesis, TextTranslator
from .loaded_model import LoadedModel
from .search_options import SearchOptions

logger = logging.getLogger(__name__)


def translator_for(loaded: LoadedModel, search: SearchOptions | None = None, **options: Any) -> TextTranslator:
    """`options` are those of `text_translator`. An ensemble has the first model's settings and text layer."""
    search = search or SearchOptions()
    for number, other in enumerate(search.ensemble, 1):
        _require_same_vocabulary(loaded, other, number)
    models = [loaded.model, *(other.model for other in search.ensemble)]
    options |= search.for_generate(GenerationSettings(loaded.model, None, {}).get("num_beams", 1))
    settings = GenerationSettings(loaded.model, None, options)
    has_beams = settings.get("num_beams", 1) > 1
    if search.length_penalty is not None and not has_beams:
        logger.warning("`length_penalty` changes nothing with one beam. Raise `beams`.")

    def scoring(sources: Sources, targets: Sources) -> list[float]:
        """What the search ranks by."""
        pairs = zip(log_probabilities(models, sources, targets), targets, strict=True)
        return [score / settings.penalty(len(target)) if has_beams else score for score, target in pairs]

    batch_search = partial(search_batch, ensemble=models[1:], sampling=_sampling(search))
    translator = text_translator(
        loaded.model, loaded.tokenizer, batch_search, scoring=scoring if search.n_best else None, **options
    )
    translator.token_limit = min(translator.token_limit, *(model.config.max_position_embeddings for model in models))
    if search.sample:
        draw = translator.search
        translator.search = lambda sources: [sorted(row, key=_rank) for row in draw(sources)]
    return translator


def _sampling(search: SearchOptions) -> Sampling | None:
    seed = secrets.randbits(32) if search.seed is None else search.seed
    return Sampling(search.temperature or 1.0, search.top_p or 1.0, seed) if search.sample else None


def _rank(hypothesis: Hypothesis) -> float:
    return -(hypothesis.score or 0)


def _require_same_vocabulary(first: LoadedModel, other: LoadedModel, number: int) -> None:
    """An ensemble averages probabilities id by id, so every id must mean the same in each model."""

    def identity(loaded: LoadedModel) -> tuple[object, ...]:
        config = loaded.model.config
        special_ids = start_token_id(loaded.model), config.eos_token_id
        return loaded.vocabulary_digest(), config.vocab_size, config.target_vocab_size, special_ids

    name = other.model.name_or_path or f"Model {number} of `ensemble`"
    if identity(first) != identity(other):
        raise UserError(
            f"{name} has another vocabulary than the first model, so their probabilities cannot be averaged. "
            "Train them with the same training and validation files. Without the latter, the seed changes the split."
        )
    ours, theirs = first.model.config.languages, other.model.config.languages
    if ours and theirs and ours != theirs:
        raise UserError(f"{name} translates {' to '.join(theirs)}, and the first model {' to '.join(ours)}.")
    if first.model.device != other.model.device:
        raise UserError(f"{name} is on {other.model.device}, and the first model on {first.model.device}.")
