"""`save_pretrained(push_to_hub=True)` for a class that saves files of its own."""

import os
from pathlib import Path
from typing import Any

from transformers.utils import PushToHubMixin

UPLOAD_OPTIONS = ("commit_message", "private", "token", "revision", "create_pr")


def upload_saved(saved: PushToHubMixin, folder: str | os.PathLike, options: dict[str, Any]) -> None:
    """The stock upload sends only the files that the stock method wrote. `push_to_hub` sends them all."""
    repo = options.get("repo_id", Path(folder).name)
    saved.push_to_hub(repo, **{name: options[name] for name in UPLOAD_OPTIONS if name in options})
