"""Scoring a model on examples."""

from ..data.columns import Columns
from ..data.examples import Data
from ..inference.loading import ModelSource, load
from ..tasks import TASKS
from ..tasks.metrics import (
    Scores,
)


def evaluate(
    model: ModelSource,
    data: Data,
    columns: Columns | None = None,
    *,
    beams: int | None = None,
    tokenize: str | None = None,
    split: bool | None = None,
    device: str | None = None,
) -> Scores:
    """Scores from 0 to 100.

    A translator gets `bleu`, `chrf` and sacreBLEU's `signature`. A classifier gets `accuracy` (or, if multi-label,
    `micro_f1`), `macro_f1` and the figures of each of its `classes`.
    """
    loaded = load(model, device=device)
    options = {"beams": beams, "tokenize": tokenize, "split": split}
    given = {name: value for name, value in options.items() if value is not None}
    return TASKS[loaded.task].evaluate(loaded, data, columns or Columns(), **given)
