"""The one way in for a model, in whatever form a user gives it.

Torch takes seconds to import and a CTranslate2 export does without it, so it waits until a model needs it.
"""

import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Union, overload

from ..data.columns import Columns
from ..data.selection import PAIR
from ..errors import UserError
from ..fields import goes_back_to, has_both_directions
from .exports import LoadedExport

if TYPE_CHECKING:
    from transformers import Pipeline

    from ..model.classifier import Classifier
    from ..model.translator import Translator
    from .loaded_model import LoadedModel, TaskName

Loaded: TypeAlias = Union["LoadedModel", LoadedExport]
AnyModel: TypeAlias = Union[str, os.PathLike, "LoadedModel", LoadedExport, "Pipeline", tuple[Any, Any]]


@overload
def load(source: AnyModel, task: Literal["classification"], device: str | None = None) -> "LoadedModel[Classifier]": ...
@overload
def load(
    source: AnyModel, task: Literal["translation"], device: str | None = None, *, allow_export: Literal[False]
) -> "LoadedModel[Translator]": ...
@overload
def load(
    source: AnyModel, task: "TaskName | None" = None, device: str | None = None, *, allow_export: Literal[False]
) -> "LoadedModel": ...
@overload
def load(source: AnyModel, task: "TaskName | None" = None, device: str | None = None) -> Any: ...
def load(
    source: AnyModel, task: "TaskName | None" = None, device: str | None = None, *, allow_export: bool = True
) -> Any:
    """A `LoadedModel`: a model with its tokenizer. With `task`, a model of the other kind is refused.

    `source` is a folder, a Hub id, a `LoadedModel`, a pipeline or `(model, tokenizer)`. A LoRA adapter is merged into
    its model. An encoder with no head loads only without `task`. A CTranslate2 export gives a `LoadedExport`.

    A saved model comes in evaluation mode, on a GPU if there is one. A model in memory is used as it is, with its
    edits, hooks, mode and device. If `device` names another, a copy goes there.
    """
    if isinstance(source, str | os.PathLike):
        source = os.path.expanduser(source)
    if allow_export and task != "classification" and (export := LoadedExport.find(source, device)):
        return export
    from .model_folder import torch_model

    return torch_model(source, task, device)


def load_to_answer(source: AnyModel, task: "TaskName", device: str | None) -> Any:
    """`load` for a caller that keeps the model to itself, and so can do with a `LoadedPaperModel`."""
    folder = Path(os.path.expanduser(source)) if isinstance(source, str | os.PathLike) else None
    # Once transformers is imported, there is no time to save.
    if folder and os.path.isfile(folder / "model.safetensors") and "transformers" not in sys.modules:
        from .paper_folder import find_paper_model

        if found := find_paper_model(folder, task, device):
            return found
    return load(source, task, device)


def load_ensemble(first: "LoadedModel", others: AnyModel | Iterable[AnyModel] | None) -> list["LoadedModel"]:
    """The translators that join the `first`, on its device."""
    device = str(first.model.device)
    return [load(other, "translation", device, allow_export=False) for other in as_models(others)]


def as_models(given: AnyModel | Iterable[AnyModel] | None) -> list[AnyModel]:
    """One model or several, as a list. `(model, tokenizer)` is one."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and hasattr(given[1], "get_vocab")
    if is_pair or isinstance(given, str) or not isinstance(given, Iterable):
        return [] if given is None else [given]  # type: ignore[list-item]
    return list(given)


def columns_for(loaded: Loaded, columns: Columns | None, to: str | None = None) -> Columns:
    """A model knows which columns it was trained on, and which sides of a corpus are its own."""
    config = loaded.config
    columns = replace(columns or Columns(), remembered=config.column_names or {})
    if config.text_pairs and columns.pair_column is None:
        columns = replace(columns, pair_column=columns.remembered.get(PAIR, [PAIR])[0])
    require_input_form(config, columns.pair_column is not None, "")
    if has_both_directions(config):  # Only the user can name the sides.
        own, to = tuple(config.languages or ()), columns.languages[1] if columns.languages and not to else to
        if to is None:
            return columns
        if goes_back_to(config, to):
            turned = {"source": "target", "target": "source"}
            own, remembered = own[::-1], {turned[side]: names for side, names in columns.remembered.items()}
            columns = replace(columns, remembered=remembered)
        return replace(columns, languages=columns.languages or own)
    with suppress(UserError):  # A converted model may name its languages in some other way.
        if config.languages and columns.languages is None and loaded.task == "translation":
            return replace(columns, languages=config.languages)
    return columns


def require_input_form(config: Any, are_pairs: bool, remedy: str) -> None:
    """A converted model does not say which it learnt, and gets either."""
    if config.text_pairs and not are_pairs:
        raise UserError(f"This model takes two texts. {remedy}")
    if config.text_pairs is False and are_pairs:
        raise UserError("This model learnt single texts, and cannot take two.")
