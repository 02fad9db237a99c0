"""Opens a model folder or Hub id for a command, on the right device, or says why it cannot."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedConfig, PreTrainedTokenizerBase
from transformers.utils import logging

from .errors import UserError
from .model.classifier import VanillaTransformerForSequenceClassification
from .model.configuration import VanillaTransformerConfig
from .model.translating import output_tokenizer
from .model.translator import VanillaTransformerForConditionalGeneration
from .registration import register

Task = Literal["translation", "classification"]
MODEL_CLASSES: dict[Task, Any] = {
    "translation": VanillaTransformerForConditionalGeneration,
    "classification": VanillaTransformerForSequenceClassification,
}
KINDS: dict[Task, str] = {"translation": "translator", "classification": "classifier"}


@dataclass(frozen=True)
class LoadedModel:
    task: Task
    model: Any
    tokenizer: PreTrainedTokenizerBase

    @property
    def target_tokenizer(self) -> PreTrainedTokenizerBase:
        """The tokenizer of a translator's output; call it with `text_target=`."""
        return output_tokenizer(self.model, self.tokenizer)

    def save(self, folder: str | os.PathLike) -> None:
        with without_library_bars():
            self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


ModelSource = str | os.PathLike | LoadedModel


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else a CUDA or Apple GPU if there is one, or else the CPU."""
    present = torch.accelerator.current_accelerator(check_available=True)
    if name in (None, "auto"):
        return present or torch.device("cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise UserError(f"--device {name} is not a device name. Use cpu, cuda, cuda:N or mps.") from None
    if device.type != "cpu" and (
        present is None or present.type != device.type or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise UserError(f"This machine has no device {name}. Leave out --device, or use --device cpu.")
    return device


def task_of(name: str | os.PathLike) -> Task:
    """What the saved model was made for."""
    if Path(name).is_dir() and not Path(name, "config.json").is_file():
        raise UserError(f"{name} holds no model: it has no config.json. Give the folder that training wrote.")
    try:
        settings, _ = PreTrainedConfig.get_config_dict(os.fspath(name))
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(f"{name} is neither a model folder nor a model that the Hub can supply. {reason}") from error
    if settings.get("model_type") != VanillaTransformerConfig.model_type:
        raise UserError(
            f"{name} is a {settings.get('model_type', 'foreign')} model, not a {VanillaTransformerConfig.model_type}. "
            "`vanilla-transformer convert` brings in Marian, FSMT and tutorial checkpoints."
        )
    if settings.get("architectures") == ["VanillaTransformerModel"]:
        raise UserError(f"{name} was saved without a head. Give a translator or a classifier.")
    return "translation" if settings.get("decoder_layers") else "classification"


@contextmanager
def without_library_bars() -> Iterator[None]:
    """transformers draws a progress bar for every load and save, which here take an instant."""
    previous = logging.set_tqdm_hook(lambda factory, args, kwargs: factory(*args, **kwargs | {"disable": True}))
    try:
        yield
    finally:
        logging.set_tqdm_hook(previous)


@without_library_bars()
def load(source: ModelSource, task: Task | None = None, device: str | None = None) -> LoadedModel:
    """A model in evaluation mode with its tokenizer. With `task`, a model of the other kind is refused."""
    found = source.task if isinstance(source, LoadedModel) else task_of(source)
    if task is not None and found != task:
        name = "The model" if isinstance(source, LoadedModel) else source
        raise UserError(f"{name} is a {KINDS[found]}, and this needs a {KINDS[task]}.")
    if isinstance(source, LoadedModel):
        return source
    register()
    place = choose_device(device)
    try:
        # Half-precision weights save disk space, but a CPU computes best in fp32.
        model = MODEL_CLASSES[found].from_pretrained(source, dtype=torch.float32 if place.type == "cpu" else "auto")
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"The model in {source} does not load. {error}") from error
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
    except ImportError as error:
        raise UserError(f'The tokenizer of {source} needs an extra: run `pip install ".[convert]"`.') from error
    except (OSError, ValueError) as error:
        raise UserError(f"{source} has no tokenizer that loads. Save one there with save_pretrained.") from error
    return LoadedModel(found, model.to(place).eval(), tokenizer)
