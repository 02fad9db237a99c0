"""Uploading a model folder to the Hub."""

import logging
import os
from pathlib import Path

from huggingface_hub import CommitOperationAdd, HfApi
from huggingface_hub.utils import validate_repo_id

from ..data.writing.card import CARD_FILE, with_model_name
from ..errors import UserError
from ..inference.loading import task_of
from .run_folder import model_files

logger = logging.getLogger(__name__)


def push(folder: str | os.PathLike, repo: str, *, private: bool = False) -> str:
    """Uploads the model, its tokenizer, card and plots in one commit, and returns the repository's address.

    Checkpoints, data and whatever else the folder holds stay behind.
    """
    folder = Path(folder).expanduser()
    require_repo_name(repo)
    if not folder.is_dir():
        raise UserError(f"There is no folder {folder}. Give the one that training wrote.")
    task_of(folder)
    api = HfApi()
    try:
        address = api.create_repo(repo, private=private or None, exist_ok=True)
        if private and not api.repo_info(address.repo_id).private:
            raise UserError("it exists and is public, so make it private in its settings or choose another name")
        api.create_commit(address.repo_id, _additions(folder, address.repo_id), commit_message="Upload the model")
    except Exception as error:  # The client raises many kinds, and the remedy is the same for all.
        retry = f"push({str(folder)!r}, {repo!r}{', private=True' if private else ''})"
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(
            f"The upload to {repo} failed: {reason}.\nThe model is safe in {folder}. "
            f"Check the connection and `hf auth login`, then retry with:\n  `{retry}`"
        ) from error
    logger.info("Uploaded to %s.", address)
    return str(address)


def require_repo_name(repo: str) -> None:
    try:
        validate_repo_id(repo)
    except ValueError:
        raise UserError(f"{repo!r} is not a Hub repository's name. Write it as user/model-name.") from None


def _additions(folder: Path, repo: str) -> list[CommitOperationAdd]:
    files = [file for path in model_files(folder) for file in (model_files(path) if path.is_dir() else [path])]
    contents: dict[str, Path | bytes] = {file.relative_to(folder).as_posix(): file for file in files}
    if CARD_FILE in contents:
        contents[CARD_FILE] = with_model_name((folder / CARD_FILE).read_text(encoding="utf-8"), repo).encode()
    return [CommitOperationAdd(name, content) for name, content in contents.items()]
