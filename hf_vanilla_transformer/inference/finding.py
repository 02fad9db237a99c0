"""A model's name is a folder or a Hub id."""

import os
from pathlib import Path

from transformers.utils import cached_file


def file_in(name: str | os.PathLike, file: str) -> str | None:
    """Its path on this machine, or None if the model has no such file, or there is no such model."""
    try:
        return cached_file(os.fspath(name), file)
    except (OSError, ValueError):
        return None


def public_name(name: str | os.PathLike) -> str:
    """A Hub id, or a folder's name without its path, which should not be published."""
    return Path(name).resolve().name if Path(name).is_dir() else os.fspath(name)
