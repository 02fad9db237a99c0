"""The model card of a folder that a command writes."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCardData

from .markdown import code_block, escape

CARD_FILE = "README.md"
WITHOUT_THE_PACKAGE = (
    "Without the hf-vanilla-transformer package, leave out its import and pass `trust_remote_code=True`."
)


def write_card(folder: Path, title: str, summary: str, snippet: str, rest: Iterable[str], **metadata: Any) -> None:
    """`summary` and `rest` are Markdown. `metadata` is the Hub's header, such as `pipeline_tag`."""
    tags = [*metadata.pop("tags", []), "vanilla-transformer"]
    header = ModelCardData(library_name=metadata.pop("library_name", "transformers"), tags=tags, **metadata)
    parts = [f"---\n{header.to_yaml()}\n---", f"# {escape(title)}", summary, "## Use", code_block(snippet), *rest]
    (folder / CARD_FILE).write_text("\n\n".join(filter(None, parts)) + "\n", encoding="utf-8")


def transformers_snippet(model: str, imported: str, use: str) -> str:
    """The name stands on a line of its own, where `with_model_name` finds it."""
    imports = f"import hf_vanilla_transformer  # Registers the model.\nfrom transformers import {imported}"
    return f"{imports}\n\nmodel = {_literal(model)}\n{use}"


def with_model_name(card: str, name: str) -> str:
    """The card, with its snippet loading the model from `name`."""
    return re.sub(r'(?m)^model = ".*"$', lambda _: f"model = {_literal(name)}", card, count=1)


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
