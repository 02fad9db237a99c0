"""Whether a folder's config, weights and tokenizer belong together. transformers loads them even if they do not."""

import logging
import os
from pathlib import Path
from typing import Any

from ..errors import UserError, some
from ..tasks.loaded_model import LoadedModel, without_library_bars

logger = logging.getLogger(__name__)

NO_CONVERSION = "DISABLE_SAFETENSORS_CONVERSION"
MOST_SPARE_ROWS = 128  # An embedding may be padded to a round size.


def read_pretrained(model_class: Any, name: str | os.PathLike, **options: Any) -> tuple[Any, dict[str, Any]]:
    """The model, and transformers' report on its tensors."""
    # For a .bin file on the Hub, transformers would start a thread that asks the Hub to convert it, in the user's name.
    before, os.environ[NO_CONVERSION] = os.environ.get(NO_CONVERSION), "1"
    try:
        with without_library_bars():
            return model_class.from_pretrained(name, output_loading_info=True, ignore_mismatched_sizes=True, **options)
    finally:
        if before is None:
            os.environ.pop(NO_CONVERSION, None)
        else:
            os.environ[NO_CONVERSION] = before


def require_fitting_tensors(name: str | os.PathLike, report: dict[str, Any]) -> None:
    faults = {
        "Missing": report["missing_keys"],
        "Left over": report["unexpected_keys"],
        "Of the wrong shape": [mismatch[0] for mismatch in report["mismatched_keys"]],
    }
    if problems := [f"{what}: {some(sorted(names))}." for what, names in faults.items() if names]:
        raise UserError(
            f"The tensors in {name} do not fit its config.json. {' '.join(problems)} "
            "Undo any change to that file, or save or download the model again."
        )


def require_own_tokenizer(loaded: LoadedModel, name: str | os.PathLike, digest: str | None) -> None:
    """A folder that `save_pretrained` wrote, or one of format 1, has no `digest`. Then only the sizes can tell."""
    rows, tokens = loaded.model.config.vocab_size, len(loaded.tokenizer)
    sizes = f"The model in {name} was made for {rows:,} tokens, and its tokenizer has {tokens:,}."
    remedy = "Put back the tokenizer files that were saved with the weights."
    if digest is not None:
        if digest != loaded.vocabulary_digest():
            problem = sizes if rows != tokens else f"The tokenizer in {name} has other tokens than the model learnt."
            raise UserError(f"{problem} {remedy}")
    elif loaded.tokenizer.vocab_size > rows or (tokens < rows and _was_sized_by_train(name)):
        raise UserError(f"{sizes} {remedy}")
    elif rows - tokens >= MOST_SPARE_ROWS:
        logger.warning("%s If that is another model's tokenizer, the answers are nonsense.", sizes)


def _was_sized_by_train(name: str | os.PathLike) -> bool:
    """A new model gets exactly as many rows as its tokenizer has tokens."""
    record = Path(name, "training.json")
    return record.is_file() and b'"init_from": null' in record.read_bytes()
