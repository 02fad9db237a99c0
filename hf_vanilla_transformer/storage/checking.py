"""Finds a saved model's files, and checks that they are whole and belong together.

transformers loads a model even if they do not, and it then gives wrong answers. This file imports no torch.
"""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import UserError, call, first_few

logger = logging.getLogger(__name__)

COPY_AGAIN = "Copy or download it again."
HOW_TO_SAVE = 'Run this beside the model, then convert weights.pt:\n  torch.save(model.state_dict(), "weights.pt")'
ARCHIVE_ENDINGS = (".zip", ".7z", ".rar", ".gz", ".tgz", ".xz", ".bz2", ".egg")
# The JSON files that a library reads. A folder may also hold the user's own.
MODEL_JSON = re.compile(
    r"((generation_|tokenizer_|adapter_)?config|tokenizer|special_tokens_map|added_tokens|translate"
    r"|(target_)?vocab(-src|-tgt)?|(source|target|shared)_vocabulary|model\.safetensors\.index)\.json"
)
MOST_SPARE_ROWS = 128  # An embedding may be padded to a round size.


def file_in(name: str | os.PathLike, file: str) -> str | None:
    """Its path on this machine, or None if the folder or Hub repository has no such file, or does not exist."""
    if os.path.exists(name):
        return path if os.path.isfile(path := os.path.join(name, file)) else None
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(os.fspath(name), file)
    except Exception:  # The client raises many kinds. Reading config.json reports what is wrong with the name.
        return None


def public_name(source: object) -> str:
    """What a saved file may call a model: its Hub id, or its folder's name without the path."""
    if not isinstance(source, str | os.PathLike):
        return "a model in memory"
    return path.resolve().name if (path := Path(source).expanduser()).exists() else os.fspath(source)


def require_model_folder(name: str | os.PathLike) -> None:
    """Says what to give instead of an archive, a single file or the folder above. A Hub id passes."""
    path = Path(name)
    if path.is_file():
        require_unpacked(path)
        remedy = f"Give its folder, {path.resolve().parent}, or for another program's checkpoint first run"
        raise UserError(f"{name} is a file, and a model is a folder. {remedy} {call('convert_checkpoint')}.")
    if path.is_dir() and not (path / "config.json").is_file():
        inner = first_few(sorted(str(config.parent) for config in path.glob("*/config.json")), 3)
        remedy = f"Did you mean {inner}?" if inner else "Give the folder that training wrote."
        raise UserError(f"{name} holds no model: it has no config.json. {remedy}")


def require_unpacked(path: Path) -> None:
    if path.suffix.lower() in ARCHIVE_ENDINGS:
        raise UserError(f"{path} is a zipped or compressed archive. Unzip it, and give what was inside.")


@contextmanager
def explaining_damage(name: str | os.PathLike, what: str) -> Iterator[None]:
    """Around a library's reading of a model. It may fail without naming the damaged file, or silently skip it."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # A damaged file can raise anything.
        _require_whole_files(name)
        reason = str(error).strip().rstrip(".")
        raise UserError(f"{what} {name} does not load: {reason}. If a file is damaged, copy it again.") from error
    _require_whole_files(name)


def _require_whole_files(name: str | os.PathLike) -> None:
    config = file_in(name, "config.json")
    folder = Path(config).parent if config else Path(name)  # For a Hub id, what has been downloaded.
    for path in filter(Path.is_file, [*folder.glob("*"), *folder.glob("target_tokenizer/*")]):
        subject = f"{path.relative_to(folder).as_posix()} in {name}"
        if MODEL_JSON.fullmatch(path.name):
            try:
                json.loads(path.read_text(encoding="utf-8"))
            except ValueError as error:
                raise UserError(f"{subject} is damaged ({error}). Undo any change, or copy it again.") from error


def unreadable(file: object, error: Exception) -> UserError:
    """Why `torch.load` or safetensors raised `error`. Their own advice is to unpickle the file regardless."""
    if code := re.search(r"GLOBAL (\S+)|(TorchScript)", str(error)):
        return UserError(
            f"{file} holds a pickled object ({code[1] or code[2]}), as when a whole model is saved. "
            f"Loading it could run any code, so it is refused. {HOW_TO_SAVE}"
        )
    return UserError(
        f"{file} is truncated, damaged, or neither a PyTorch file nor a .safetensors file. Copy or download it again "
        "(from Git, with `git lfs pull`), and compare its size with the original's."
    )


def require_fitting_tensors(name: str | os.PathLike, report: dict[str, Any]) -> None:
    """`report` is the loading information of `from_pretrained`."""
    faults = {
        "Missing": report["missing_keys"],
        "Left over": report["unexpected_keys"],
        "Of the wrong shape": [mismatch[0] for mismatch in report["mismatched_keys"]],
    }
    if problems := [f"{what}: {first_few(sorted(names))}." for what, names in faults.items() if names]:
        raise UserError(
            f"The tensors in {name} do not fit its config.json. {' '.join(problems)} "
            "Undo any change to that file, or save or download the model again."
        )


def require_finite(model: Any, name: str | os.PathLike) -> None:
    # One NaN or infinity carries over to the sum, which is quicker than testing each weight.
    sums = {key: weight.detach().float().sum() for key, weight in model.named_parameters()}
    if damaged := [key for key, total in sums.items() if not total.isfinite()]:
        raise UserError(
            f"The model in {name} has NaN or infinite weights, in {first_few(damaged, 3)}. Its training diverged, or "
            "its file is damaged. Use an earlier checkpoint, or copy or download it again."
        )


def require_own_settings(model: Any, name: str | os.PathLike, was_saved_whole: bool) -> None:
    """transformers takes its defaults for a missing file, and does not check the types of generation settings."""
    translates = model.can_generate()
    for file in ["tokenizer_config.json", *["generation_config.json"] * translates]:
        if was_saved_whole and not file_in(name, file):
            raise UserError(f"The model in {name} was saved with a {file}, which is missing. {COPY_AGAIN}")
    for key, value in model.generation_config.to_dict().items() if translates else ():
        if isinstance(value, str) and re.search(r"^num_|_(length|penalty|size|tokens|id)$", key):
            raise UserError(f"In generation_config.json in {name}, {key} must be a number, not the text {value!r}.")


def vocabulary_digest(sides: Iterable[tuple[Any, int]]) -> str:
    """A hash of the tokens that have embeddings, in the order of their ids. A side is a tokenizer and its rows."""
    tokens = [
        sorted((index, token) for token, index in tokenizer.get_vocab().items() if index < rows)
        for tokenizer, rows in sides
    ]
    return hashlib.sha256(json.dumps(tokens).encode()).hexdigest()[:16]


def require_own_tokenizer(loaded: Any, name: str | os.PathLike, digest: str | None) -> None:
    """A wrong tokenizer is detected by its hash. Format 1 and `save_pretrained` store none, so there by its size."""
    rows, tokens = loaded.model.config.vocab_size, len(loaded.tokenizer)
    sizes = f"The model in {name} was made for {rows:,} tokens, and its tokenizer has {tokens:,}."
    remedy = "Put back the tokenizer files that were saved with the weights."
    if digest is not None:
        if digest != loaded.vocabulary_digest():
            problem = sizes if rows != tokens else f"The tokenizer in {name} has other tokens than the model learnt."
            raise UserError(f"{problem} {remedy}")
    elif loaded.tokenizer.vocab_size > rows or (tokens < rows and _was_trained_from_scratch(name)):
        raise UserError(f"{sizes} {remedy}")
    elif rows - tokens >= MOST_SPARE_ROWS:
        logger.warning("%s If that is another model's tokenizer, the answers are nonsense.", sizes)


def _was_trained_from_scratch(name: str | os.PathLike) -> bool:
    """Such a model has exactly as many rows as its tokenizer has tokens."""
    record = Path(name, "training.json")
    return record.is_file() and b'"init_from": null' in record.read_bytes()
