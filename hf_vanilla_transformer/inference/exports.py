"""A CTranslate2 export as a model. This file imports no torch."""

import os
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Self

from ..errors import UserError, require_count
from ..extras import import_extra
from ..tasks.search_options import SearchOptions
from ..text.translating import TextTranslator

SETTINGS_FILE = "translate.json"


class LoadedExport:
    """`model` is the `ctranslate2.Translator`. The folder's own `translate.py` is never run."""

    task = "translation"

    def __init__(self, folder: Path, name: str, device: str | None) -> None:
        import_extra("ctranslate2", "ctranslate2", f"{name}, a CTranslate2 export,")
        from .ctranslate2_program import ExportedModel

        kind, _, index = (device or "auto").partition(":")
        try:
            self.exported = ExportedModel(folder, kind, int(index or 0))
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(f"The CTranslate2 export in {name} does not load on device {kind}: {error}") from error
        self.name, self.model, self.tokenizer = name, self.exported.engine, self.exported.tokenizer
        saved = self.exported.settings
        self.config = SimpleNamespace(text_pairs=None, **{key: saved.get(key) for key in ("languages", "column_names")})

    @classmethod
    def find(cls, source: object, device: str | None) -> Self | None:
        """None unless `source` is an export: loaded, in a folder, or on the Hub."""
        if not isinstance(source, str | os.PathLike):
            return source if isinstance(source, cls) else None
        folder = Path(name := os.fspath(source))
        if not folder.exists():
            from huggingface_hub import hf_hub_download, snapshot_download

            with suppress(Exception):  # Whatever is wrong with the name, the search for an ordinary model will say.
                hf_hub_download(name, SETTINGS_FILE)
                folder = Path(snapshot_download(name))
        return cls(folder, name, device) if (folder / SETTINGS_FILE).is_file() else None

    def translator(
        self,
        search: SearchOptions,
        *,
        batch_size: int | None = None,
        split: bool | None = None,
        language: str | None = None,
        truncation: bool = False,
    ) -> TextTranslator:
        for name in ("sample", "ensemble", "compile"):
            if getattr(search, name):
                raise UserError(f"A CTranslate2 export cannot do `{name}`. Give the model that it was made from.")
        if batch_size is not None:
            require_count("batch_size", batch_size)
        options = {
            "beam_size": search.for_generate(self.exported.settings["search"]["beam_size"]).get("num_beams"),
            "length_penalty": search.length_penalty,
            "max_batch_size": batch_size,
            "num_hypotheses": search.n_best,
            "return_scores": search.n_best is not None,
        }
        given = {name: value for name, value in options.items() if value is not None}
        translator = self.exported.text_translator(split, **given)
        translator.language, translator.truncation = language or translator.language, truncation
        return translator
