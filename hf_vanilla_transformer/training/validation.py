"""How good the model is on the validation rows."""

import math

import torch

from ..data.batches import TokenBatches
from ..loading import LoadedModel
from ..model.losses import IGNORED
from .corpus import Part
from .evaluation import fitted_ids, score_classifier, translations
from .metrics import Scores, translation_scores

MOST_QUICK_ROWS = {"translation": 1000, "classification": 10_000}
SAMPLES = 2
BATCH_TOKENS = 2048


def deciding_score(scores: Scores) -> str:
    """chrF rather than BLEU, which is 0 or noise for short sentences, small sets and Korean word endings."""
    return next(name for name in ("chrf", "accuracy", "micro_f1") if name in scores)


def merit(scores: Scores) -> tuple[float, float]:
    return scores[deciding_score(scores)], -scores["loss"]


class Validation:
    def __init__(self, loaded: LoadedModel, part: Part, max_length: int) -> None:
        self.loaded, self.whole, self.quick = loaded, part, part.at_most(MOST_QUICK_ROWS[loaded.task])
        encoded = self.quick.encode(loaded, max_length)
        self.batches = [data.batch(rows) for data, rows in TokenBatches(encoded, BATCH_TOKENS, seed=0).epoch(0)]

    def quick_scores(self) -> Scores:
        """For comparing weights: the loss, and scores on a bounded share of the rows, by greedy search."""
        scores = self._score(self.quick, beams=1)
        return {"loss": self.loss(), **{name: value for name, value in scores.items() if isinstance(value, float)}}

    def full_scores(self) -> Scores:
        """As `evaluate` would give them. For a multi-label model, at the threshold that suits these rows best."""
        return self._score(self.whole, beams=None)

    def samples(self) -> list[tuple[str, str]]:
        if self.loaded.task != "translation":
            return []
        texts = self.quick.at_most(SAMPLES).column(0)
        return list(zip(texts, translations(self.loaded, texts, beams=1), strict=True))

    @torch.no_grad()
    def loss(self, most_batches: int | None = None) -> float:
        model, batches = self.loaded.model.eval(), self.batches[:most_batches]
        count = sum(int((batch["labels"] != IGNORED).sum()) for batch in batches)
        options = {"num_items_in_batch": count} | ({"loss_only": True} if self.loaded.task == "translation" else {})
        on_device = ({name: tensor.to(model.device) for name, tensor in batch.items()} for batch in batches)
        return sum(float(model(**batch, **options).loss) for batch in on_device)

    def is_finite(self) -> bool:
        """Weights can be finite and yet so large that the output is not."""
        return all(weight.isfinite().all() for weight in self.loaded.model.parameters()) and math.isfinite(self.loss(1))

    def _score(self, part: Part, beams: int | None) -> Scores:
        if self.loaded.task == "translation":
            return translation_scores(translations(self.loaded, part.column(0), beams), part.column(1))
        sources, _ = fitted_ids(self.loaded, part.column(0))
        return score_classifier(self.loaded, sources, part.label_sets(), choose_threshold=True)
