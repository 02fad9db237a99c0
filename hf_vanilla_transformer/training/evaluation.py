"""Scoring a model on examples."""

import os
from collections.abc import Sequence
from typing import Any

from ..data.columns import Columns
from ..data.examples import Data
from ..data.pairs import read_references
from ..errors import UserError
from ..inference.loading import ModelSource, load, load_ensemble, with_own_languages
from ..tasks import TASKS
from ..tasks.loaded_model import LoadedModel
from ..tasks.metrics import Evaluation, Scores

ReferenceFiles = str | os.PathLike | Sequence[str | os.PathLike]


def evaluate(
    model: ModelSource,
    data: Data,
    columns: Columns | None = None,
    *,
    reference: ReferenceFiles | None = None,
    beams: int | None = None,
    length_penalty: float | None = None,
    ensemble: Sequence[ModelSource] | None = None,
    tokenize: str | None = None,
    split: bool | None = None,
    device: str | None = None,
) -> Scores:
    """Scores from 0 to 100.

    A translator gets `bleu`, `chrf`, sacreBLEU's `signature`, `exact_match` and the character error rate `cer`.
    Each `reference` file has one more right answer for every row. A classifier gets `accuracy` (or, if multi-label,
    `micro_f1`), `macro_f1` and the figures of each of its `classes`.
    """
    loaded = load(model, device=device)
    options = {"beams": beams, "length_penalty": length_penalty, "tokenize": tokenize, "split": split}
    evaluator = Evaluator(loaded, data, columns, reference=reference or None, ensemble=ensemble or None, **options)
    return evaluator(loaded).scores


class Evaluator:
    """Reads the examples once, as the `first` model needs them, and then scores any model of its kind."""

    def __init__(self, first: LoadedModel, data: Data, columns: Columns | None, **options: Any) -> None:
        self.task, columns = TASKS[first.task], with_own_languages(first, columns)
        self.options = given = {name: value for name, value in options.items() if value is not None}
        if given and not self.task.has_decoder:
            raise UserError(f"`{min(given)}` is for translators, and this model is a classifier. Leave it out.")
        self.examples = self.task.read(data, columns)
        self.languages: Any = columns.languages
        if files := given.get("reference"):
            files = [files] if isinstance(files, str | os.PathLike) else files
            given["reference"] = read_references(files, data, columns)
        if "ensemble" in given:
            given["ensemble"] = load_ensemble(first, given["ensemble"])
        if columns.languages:
            given["language"] = columns.source_language

    def __call__(self, loaded: LoadedModel) -> Evaluation:
        return self.task.evaluate(loaded, self.examples, **self.options)
