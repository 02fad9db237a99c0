"""Opens a model folder or Hub id for a command, on the right device, or says why it cannot."""

import os
from pathlib import Path
from typing import Literal, overload

import torch
from safetensors import SafetensorError
from transformers import AutoTokenizer, PreTrainedConfig

from ..errors import UserError
from ..model.configuration import VOCABULARY_DIGEST, VanillaTransformerConfig
from ..tasks import TASKS
from ..tasks.classification import Classifier
from ..tasks.loaded_model import LoadedModel, TaskName
from ..tasks.translation import Translator
from .checking import read_pretrained, require_fitting_tensors, require_own_tokenizer

ModelSource = str | os.PathLike | LoadedModel


def choose_device(name: str | None = None) -> torch.device:
    """The named device, or else a CUDA or Apple GPU if there is one, or else the CPU."""
    present = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    if name in (None, "auto"):
        return present or torch.device("cpu")
    try:
        device = torch.device(str(name))
    except RuntimeError:
        raise UserError(f"`device={name!r}` names no device. Use cpu, cuda, cuda:N or mps.") from None
    if device.type != "cpu" and (
        present is None or present.type != device.type or (device.index or 0) >= torch.accelerator.device_count()
    ):
        raise UserError(f'This machine has no device {name}. Leave out `device`, or use `device="cpu"`.')
    return device


def task_of(name: str | os.PathLike) -> TaskName:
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
            "`convert_checkpoint()` brings in Marian, FSMT and tutorial checkpoints."
        )
    if settings.get("architectures") == ["VanillaTransformerModel"]:
        raise UserError(f"{name} was saved without a head. Give a translator or a classifier.")
    return next(task.name for task in TASKS.values() if task.has_decoder == bool(settings.get("decoder_layers")))


@overload
def load(source: ModelSource, task: Literal["translation"], device: str | None = None) -> LoadedModel[Translator]: ...
@overload
def load(
    source: ModelSource, task: Literal["classification"], device: str | None = None
) -> LoadedModel[Classifier]: ...
@overload
def load(source: ModelSource, task: TaskName | None = None, device: str | None = None) -> LoadedModel: ...
def load(source: ModelSource, task: TaskName | None = None, device: str | None = None) -> LoadedModel:
    """A model in evaluation mode with its tokenizer. With `task`, a model of the other kind is refused."""
    found = source.task if isinstance(source, LoadedModel) else task_of(source)
    if task is not None and found != task:
        name = "The model" if isinstance(source, LoadedModel) else source
        raise UserError(f"{name} is a {TASKS[found].noun}, and this needs a {TASKS[task].noun}.")
    if isinstance(source, LoadedModel):
        return source
    place = choose_device(device)
    try:
        # Half-precision weights save disk space, but a CPU computes best in fp32.
        dtype = torch.float32 if place.type == "cpu" else "auto"
        model, report = read_pretrained(TASKS[found].model_class, source, dtype=dtype)
    except (OSError, ValueError, SafetensorError) as error:
        raise UserError(f"The model in {source} does not load. {error}") from error
    require_fitting_tensors(source, report)
    try:
        tokenizer = AutoTokenizer.from_pretrained(source)
    except ImportError as error:
        raise UserError(f'The tokenizer of {source} needs an extra: run `pip install ".[convert]"`.') from error
    except (OSError, ValueError) as error:
        raise UserError(f"{source} has no tokenizer that loads. Save one there with save_pretrained.") from error
    loaded = LoadedModel(found, model.to(place).eval(), tokenizer)
    require_own_tokenizer(loaded, source, PreTrainedConfig.get_config_dict(os.fspath(source))[0].get(VOCABULARY_DIGEST))
    return loaded
