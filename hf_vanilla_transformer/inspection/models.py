"""The model to look inside: a folder, a Hub id, a pipeline, or a model and its tokenizer."""

import os
from typing import Any, TypeAlias, cast

from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..errors import UserError
from ..inference.folders import ModelSource, load
from ..tasks.by_name import TASKS
from ..tasks.loaded_model import LoadedModel, TaskName

Inspectable: TypeAlias = ModelSource | Pipeline | tuple[PreTrainedModel, PreTrainedTokenizerBase]


def open_model(source: Inspectable, task: TaskName | None = None, device: str | None = None) -> LoadedModel:
    """A model that is already in memory stays on its device."""
    if isinstance(source, str | os.PathLike | LoadedModel):
        return load(source, task, device)
    match (source.model, source.tokenizer) if isinstance(source, Pipeline) else source:
        case (model, PreTrainedTokenizerBase() as tokenizer) if hasattr(model, "modules"):
            for found in TASKS.values():
                if any(isinstance(module, found.model_class) for module in model.modules()):  # PEFT wraps the model.
                    return load(LoadedModel(found.name, cast(Any, model), tokenizer), task)
            raise UserError(
                f"A {type(model).__name__} is not this package's translator or classifier. "
                "Load it with hf_vanilla_transformer.load, or convert it first."
            )
    raise UserError(
        f"Cannot look inside a {type(source).__name__}. Give a folder, a Hub id, a pipeline or (model, tokenizer)."
    )


def check_index(index: int, count: int, name: str) -> int:
    """A layer's or a head's number from 0. Negative numbers count from the end."""
    if not isinstance(index, int) or not -count <= index < count:
        raise UserError(f"There is no {name} {index!r}. Choose a {name} from 0 to {count - 1}, or -1 for the last.")
    return index % count
