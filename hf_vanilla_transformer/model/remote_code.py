"""What lets a saved folder stand alone: a copy of this code, and references to it in `config.json`."""

import functools
import itertools
import os
import warnings
from pathlib import Path
from typing import Any

from ..one_file import HEADER, as_one_file

ENTRY = "modeling_vanilla_transformer"
CODE_FILE = f"{ENTRY}.py"
AUTO_CLASSES = {
    "AutoConfig": "VanillaTransformerConfig",
    "AutoModel": "VanillaTransformerModel",
    "AutoModelForSequenceClassification": "VanillaTransformerForSequenceClassification",
    "AutoModelForSeq2SeqLM": "VanillaTransformerForConditionalGeneration",
}
RUNS_FROM_PACKAGE = __name__.startswith("hf_vanilla_transformer.")


@functools.cache
def stand_alone_code() -> str:
    """Outside the package, this file is that code already."""
    here = Path(__file__)
    return as_one_file(here.with_name("auto_classes.py")) if RUNS_FROM_PACKAGE else here.read_text(encoding="utf-8")


def set_aside(path: Path) -> None:
    """Frees a name without losing the file that has it, or an earlier copy."""
    names = (Path(f"{path}{number or ''}.bak") for number in itertools.count())
    backup = path.rename(next(name for name in names if not os.path.lexists(name)))
    warnings.warn(f"The model needs the name {path}, so that file is now {backup}.", stacklevel=3)


def write_code(folder: str | os.PathLike) -> None:
    path = Path(folder, CODE_FILE)
    if path.exists() and not path.read_bytes().startswith(HEADER.strip().encode()):
        set_aside(path)
    path.write_text(stand_alone_code(), encoding="utf-8")


def add_references(settings: dict[str, Any]) -> dict[str, Any]:
    """Write `auto_map` and `custom_pipelines` afresh, so that a classifier inherits none from a translator."""
    auto_map = dict(settings.get("auto_map") or {})
    for auto_class, name in AUTO_CLASSES.items():
        if auto_map.get(auto_class, name).rpartition(".")[2] == name:  # A user's own subclass keeps its entry.
            auto_map[auto_class] = f"{ENTRY}.{name}"
    settings = _without_translation(settings) | {"auto_map": auto_map}
    if settings["decoder_layers"]:
        translation = {"impl": f"{ENTRY}.TranslationPipeline", "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}
        settings["custom_pipelines"] = settings.get("custom_pipelines", {}) | {"translation": translation}
    else:
        del auto_map["AutoModelForSeq2SeqLM"]
    return settings


def hide_pipeline_reference(settings: dict[str, Any]) -> dict[str, Any]:
    """`pipeline()` demands `trust_remote_code` if it sees the reference, even where the task is registered."""
    return _without_translation(settings) if RUNS_FROM_PACKAGE else settings


def _without_translation(settings: dict[str, Any]) -> dict[str, Any]:
    settings = dict(settings)
    pipelines = settings.pop("custom_pipelines", None) or {}
    if others := {task: entry for task, entry in pipelines.items() if task != "translation"}:
        settings["custom_pipelines"] = others
    return settings
