"""A model together with its tokenizer."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, Literal, TypeVar

from transformers import PreTrainedTokenizerBase
from transformers.utils import logging

from ..model.pretrained import VanillaTransformerPreTrainedModel
from ..model.translating import output_tokenizer

TaskName = Literal["translation", "classification"]
Model = TypeVar("Model", bound=VanillaTransformerPreTrainedModel)


@dataclass(frozen=True)
class LoadedModel(Generic[Model]):
    task: TaskName
    model: Model
    tokenizer: PreTrainedTokenizerBase

    @property
    def target_tokenizer(self) -> PreTrainedTokenizerBase:
        """The tokenizer of a translator's output; call it with `text_target=`."""
        return output_tokenizer(self.model, self.tokenizer)

    def save(self, folder: str | os.PathLike) -> None:
        with without_library_bars():
            self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


@contextmanager
def without_library_bars() -> Iterator[None]:
    """transformers draws a progress bar for every load and save, which here take an instant."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)
