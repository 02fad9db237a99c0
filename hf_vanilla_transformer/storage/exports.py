"""A CTranslate2 export as a model. This file imports no torch."""

import math
import os
from pathlib import Path
from typing import Self

from ..errors import UserError, import_extra, option
from .checking import COPY_AGAIN, explaining_damage, file_in
from .manifest import manifest_of, read_manifest

SETTINGS_FILE = "translate.json"


class LoadedExport:
    """A loaded export. `model` is the `ctranslate2.Translator`. The folder's own `translate.py` is never run."""

    task = "translation"

    def __init__(self, folder: Path, name: str, device: str | None) -> None:
        import_extra("ctranslate2", "ctranslate2", f"{name}, a CTranslate2 export,")
        from .ctranslate2_program import ExportedModel

        self.folder, self.name, self.device = folder, name, _device_of(device)
        _require_unchanged(folder, name)
        with explaining_damage(name, "The CTranslate2 export in"):
            try:
                self.exported = ExportedModel(folder, *self.device)
                token = self.exported.source_tokens[0]
                [trial] = self.exported.engine.score_batch([[token]], [[]])  # A GPU's libraries load on first use.
            except (RuntimeError, ValueError) as error:
                if self.device[0] == "cpu":
                    raise
                raise UserError(f"CTranslate2 fails on {device}: {error}. Leave out {option('device')}.") from error
        if not math.isfinite(sum(trial.log_probs)):
            raise UserError(f"The export in {name} has NaN or infinite weights. Export the model again.")
        self.model, self.tokenizer, self.config = self.exported.engine, self.exported.tokenizer, self.exported.config

    @classmethod
    def find(cls, source: object, device: str | None) -> Self | None:
        """None unless `source` is an export: loaded, in a folder, or on the Hub."""
        if isinstance(source, cls):
            stays = device in (None, "auto") or _device_of(device) == source.device
            return source if stays else cls(source.folder, source.name, device)
        if not isinstance(source, str | os.PathLike):
            return None
        if not file_in(name := os.fspath(source), SETTINGS_FILE):
            return None
        if os.path.isdir(name):
            return cls(Path(name), name, device)
        from huggingface_hub import snapshot_download

        return cls(Path(snapshot_download(name)), name, device)


def _require_unchanged(folder: Path, name: str) -> None:
    """CTranslate2 does not notice changed weights, and takes defaults for a missing config."""
    for file in ("model.bin", "config.json", "tokenizer_config.json"):
        if not (folder / file).is_file():
            raise UserError(f"The export in {name} has no {file}. {COPY_AGAIN}")
    if (manifest := read_manifest(folder)) and not manifest_of(folder, ["model.bin"]) <= manifest:
        raise UserError(f"The export in {name} does not load: model.bin has changed since it was written. {COPY_AGAIN}")


def _device_of(name: str | None) -> tuple[str, int]:
    """The CPU, unless a GPU is asked for. CTranslate2's own `auto` takes a GPU even where cuBLAS is missing."""
    kind, _, index = ("cpu" if name in (None, "auto") else str(name)).partition(":")
    if kind not in ("cpu", "cuda") or not (index or "0").isdecimal():
        raise UserError(f"A CTranslate2 export cannot run with {option('device', name)}. Use cpu, cuda or cuda:N.")
    return kind, int(index or 0)
