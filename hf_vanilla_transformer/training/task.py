"""What a run asks of its task, and how it validates a model. `translation.py` and `classification.py` are tasks."""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from transformers import PreTrainedTokenizerBase

from ..batching import without_dropout
from ..data.augment import Noise
from ..data.batches import Change, Encoded, TokenBatches
from ..data.splits import Split
from ..evaluation.metrics import Scores
from ..fields import token_limit
from ..model.configuration import VanillaTransformerConfig
from ..paper.loss import IGNORED
from ..storage.loaded_model import LoadedModel, ModelKind
from .checkpoints import Record
from .corpus import Corpus
from .settings import Settings
from .step import loss_options

VALIDATION_BATCH_TOKENS = 2048


class Task(ABC):
    kind: ModelKind
    least_warmup_steps: int
    least_batch_tokens: int
    quick_rows: int  # How many validation rows compare one checkpoint with another.

    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus

    @property
    def is_reversible(self) -> bool:
        """Whether the rows teach something backwards too."""
        return False

    @abstractmethod
    def defaults(self, on_gpu: bool) -> dict[str, Any]:
        """The settings that suit this task and its corpus."""

    @abstractmethod
    def usual_steps(self, steps_per_epoch: int) -> int:
        """Of a default run."""

    @abstractmethod
    def new_tokenizer(self, settings: Settings) -> PreTrainedTokenizerBase: ...

    @abstractmethod
    def new_model(self, config: VanillaTransformerConfig, start: Any = None) -> Any:
        """With the weights of the model `start` where they apply, and random ones elsewhere."""

    @abstractmethod
    def encode(self, loaded: LoadedModel, split: Split, settings: Settings) -> Encoded: ...

    @abstractmethod
    def scores(self, loaded: LoadedModel, split: Split, settings: Settings, quick: bool = False) -> Scores:
        """As `evaluate` would give them. `quick` allows a cheaper search."""

    @abstractmethod
    def finish(self, validation: "Validation", record: Record) -> None:
        """The last steps on the trained model. Its scores go in the record."""

    def prepare(self, loaded: LoadedModel, encoded: Encoded, settings: Settings) -> list[str]:
        """Notes in the config what a new run's rows are like, and returns the same for the user."""
        return []

    def batches(self, loaded: LoadedModel, encoded: Encoded, settings: Settings, *changes: Change) -> TokenBatches:
        noise = Noise(loaded.tokenizer, settings.subword_dropout, settings.token_dropout, token_limit(loaded.config))
        pooled = bool(changes) and not self.corpus.is_format_3  # Noise alone is quick.
        return TokenBatches(encoded, settings.batch_tokens, settings.seed, *changes, noise, pooled=pooled)

    def backward_batches(self, loaded: LoadedModel, settings: Settings) -> TokenBatches | None:
        """Those of the other direction, if the run has one."""
        return None

    def validation_tokens(self, encoded: Encoded) -> int:
        """About how many one quick validation reads."""
        rows = min(self.quick_rows, len(self.corpus.validation.rows)) * (2 if self.corpus.back_tag else 1)
        return int(rows * encoded.lengths.mean())

    def samples(self, loaded: LoadedModel) -> list[tuple[str, str]]:
        """Validation inputs with the model's answers, where those are worth reading during a run."""
        return []


class Validation:
    def __init__(self, task: Task, loaded: LoadedModel, settings: Settings) -> None:
        self.task, self.loaded, self.settings = task, loaded, settings
        self.sample = task.corpus.validation.at_most(task.quick_rows)
        batches = TokenBatches(task.encode(loaded, self.sample, settings), VALIDATION_BATCH_TOKENS, seed=0)
        self.batches = [data.batch(rows) for data, rows in batches.epoch(0)]

    def quick_scores(self) -> Scores:
        """For comparing weights: the loss, and the scores on a sample of the rows."""
        scores = self.task.scores(self.loaded, self.sample, self.settings, quick=True)
        scores.pop("calibration_error", None)  # Calibration comes after the last step.
        return {"loss": self.loss(), **{name: value for name, value in scores.items() if isinstance(value, float)}}

    def full_scores(self) -> Scores:
        return self.task.scores(self.loaded, self.task.corpus.validation, self.settings)

    @torch.no_grad()
    def loss(self, most_batches: int | None = None) -> float:
        model, batches = self.loaded.model, self.batches[:most_batches]
        count = sum(int((batch["labels"] != IGNORED).sum()) for batch in batches)
        options = loss_options(model.config) | {"num_items_in_batch": count}
        on_device = ({name: tensor.to(model.device) for name, tensor in batch.items()} for batch in batches)
        with without_dropout(model):
            return sum(float(model(**batch, **options).loss) for batch in on_device)

    def is_finite(self) -> bool:
        """Weights can be finite and yet so large that the output is not."""
        return all(weight.isfinite().all() for weight in self.loaded.model.parameters()) and math.isfinite(self.loss(1))
