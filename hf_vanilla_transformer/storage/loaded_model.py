"""A model together with its tokenizer."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, Literal, TypeVar

from transformers import PreTrainedTokenizerBase
from transformers.utils import logging

from ..fields import goes_back_to, source_style
from ..model.classifier import Classifier
from ..model.configuration import VOCABULARY_DIGEST, VanillaTransformerConfig
from ..model.modeling import VanillaTransformerModel
from ..model.pipeline import output_tokenizer
from ..model.pretrained import VanillaTransformerPreTrainedModel
from ..model.translator import Translator
from .atomic import copy_permissions
from .checking import vocabulary_digest

TaskName = Literal["translation", "classification"]
Model = TypeVar("Model", bound=VanillaTransformerPreTrainedModel)


@dataclass(frozen=True)
class ModelKind:
    """The model for a task, and what we and transformers call it."""

    task: TaskName
    noun: str
    model_class: type[VanillaTransformerPreTrainedModel]
    pipeline: str
    auto_class: str

    @property
    def has_decoder(self) -> bool:
        return self.model_class is Translator


TRANSLATOR = ModelKind("translation", "translator", Translator, "translation", "AutoModelForSeq2SeqLM")
CLASSIFIER = ModelKind(
    "classification", "classifier", Classifier, "text-classification", "AutoModelForSequenceClassification"
)
KINDS: dict[str, ModelKind] = {kind.task: kind for kind in (TRANSLATOR, CLASSIFIER)}


@dataclass(frozen=True)
class LoadedModel(Generic[Model]):
    """A model with its tokenizer. Every function takes it in place of a folder."""

    task: TaskName
    model: Model
    tokenizer: PreTrainedTokenizerBase

    @property
    def config(self) -> VanillaTransformerConfig:
        return self.model.config

    @property
    def has_head(self) -> bool:
        """A pretrained encoder has none until it is fine-tuned."""
        return not isinstance(self.model, VanillaTransformerModel)

    @property
    def target_tokenizer(self) -> PreTrainedTokenizerBase:
        """The tokenizer of a translator's output; call it with `text_target=`."""
        return output_tokenizer(self.model, self.tokenizer)

    def save(self, folder: str | os.PathLike) -> None:
        with without_library_bars():
            self.model.save_pretrained(folder)
        self.save_tokenizer(folder)
        path = Path(folder, "config.json")
        settings = json.loads(path.read_text(encoding="utf-8")) | {VOCABULARY_DIGEST: self.vocabulary_digest()}
        path.write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n", encoding="utf-8")
        for weights in Path(folder).glob("model*.safetensors"):  # safetensors closes its files to other users.
            copy_permissions(path, weights)

    def save_tokenizer(self, folder: str | os.PathLike) -> None:
        if self.tokenizer.is_fast:  # It keeps the limit of its last call, and would save that too.
            self.tokenizer.backend_tokenizer.no_truncation()
        self.tokenizer.save_pretrained(folder)

    def tagged(self, sources: Iterable[str], languages: Sequence[str] | None = None) -> list[str]:
        """Sources that bypass the text layer must still tell a model of both directions when to go backwards."""
        if not ((style := source_style(self.config)) and style.reverse):
            return list(sources)
        asked, tag = goes_back_to(self.config, languages[1]) if languages else None, str(style.reverse.tag)
        return [
            f"{tag} {source}" if source and not source.startswith(tag) and style.goes_back(source, asked) else source
            for source in sources
        ]

    def vocabulary_digest(self) -> str:
        target = getattr(self.model, "target_tokenizer", None)
        sides = [(self.tokenizer, self.config.vocab_size), (target, self.config.target_vocab_size)]
        return vocabulary_digest(sides[:1] if target is None else sides)


@contextmanager
def without_library_bars() -> Iterator[None]:
    """transformers draws a progress bar for every load and save, which here take an instant."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)
