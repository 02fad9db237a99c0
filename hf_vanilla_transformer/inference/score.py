"""The probability that a translator gives to translations of the user's."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import cast

from ..data.columns import Columns
from ..data.examples import Data, read_pairs
from ..data.formats.tables import listed
from ..data.inputs import LINES_AT_ONCE, TooLong
from ..errors import UserError
from ..model.decoding import token_log_probabilities
from ..storage.answer_tables import is_table
from ..storage.load import AnyModel, columns_for, load
from ..storage.loaded_model import LoadedModel
from ..text.cleaning import clean, require_text
from ..text.spelling import spell
from ..text.words import for_targets


@dataclass(frozen=True)
class PairScore:
    """How likely a translator finds one target."""

    log_probability: float  # Natural, of the target with its end token, with no smoothing and no length penalty.
    tokens: int  # In the target, with its end token.
    target_tokens: list[str] = field(default_factory=list)  # A token with part of a character is spelled as all of it.
    token_log_probabilities: list[float] = field(default_factory=list)  # They add up to `log_probability`.


PairScores = list[PairScore | TooLong | None]


def score(model: AnyModel, data: Data, columns: Columns | None = None, *, device: str | None = None) -> PairScores:
    """One answer for each line or row of `data`; None where it holds no pair."""
    loaded = load(model, "translation", device, allow_export=False)
    columns = columns_for(loaded, columns)
    return _score_all(loaded, (pair or ("", "") for pair in read_pairs(data, columns)), columns.languages)


def score_pairs(model: AnyModel, pairs: Iterable[Sequence[str]], *, device: str | None = None) -> PairScores:
    """As `score`, for (source, target) pairs in memory."""
    if is_table(pairs := listed(pairs), None):
        return score(model, cast(Data, pairs), device=device)

    def checked(number: int, pair: Sequence[str]) -> tuple[str, str]:
        if isinstance(pair, str | dict) or len(pair) != 2:
            raise UserError(f"Pair {number} is not a source and a target. Give a list such as [('Hello', 'Hallo')].")
        return require_text(pair[0], f"Source {number}"), require_text(pair[1], f"Target {number}")

    return _score_all(
        load(model, "translation", device, allow_export=False), (checked(*each) for each in enumerate(pairs, 1))
    )


def _score_all(
    loaded: LoadedModel, pairs: Iterable[tuple[str, str]], languages: Sequence[str] | None = None
) -> PairScores:
    results: PairScores = []
    cleaned = ((clean(source), clean(target)) for source, target in pairs)
    while group := list(islice(cleaned, LINES_AT_ONCE)):
        sources, targets = zip(*group, strict=True)
        tagged = [*zip(loaded.tagged(sources, languages), targets, strict=True)]
        results += _score_group(loaded, tagged, len(results) + 1)
    return results


def _score_group(loaded: LoadedModel, pairs: list[tuple[str, str]], first: int) -> PairScores:
    sources = loaded.tokenizer([source for source, _ in pairs], verbose=False)["input_ids"]
    targets = for_targets(loaded.target_tokenizer)(text_target=[text for _, text in pairs], verbose=False)["input_ids"]
    results: PairScores = [None] * len(pairs)
    limit, rows = loaded.model.config.max_position_embeddings, []
    for row, pair in enumerate(pairs):
        if (length := max(len(sources[row]), len(targets[row]))) > limit:
            results[row] = TooLong(f"Line {first + row} has {length} tokens a side, and the model's limit is {limit}.")
        elif all(pair):
            rows.append(row)
    scores = token_log_probabilities([loaded.model], [sources[row] for row in rows], [targets[row] for row in rows])
    for row, values in zip(rows, scores, strict=True):
        names, _ = spell(loaded.target_tokenizer, targets[row], target=True)
        results[row] = PairScore(math.fsum(values), len(values), names, values)
    return results
