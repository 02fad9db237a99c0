"""The folder that `out` names. A kill at any moment leaves a whole checkpoint or a whole model in it."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from ..data.writing.card import CARD_FILE
from ..data.writing.staging import staged_folder
from ..errors import UserError
from ..model.remote_code import CODE_FILE
from .record import RECORD_FILE

CURVES_FILE, CONFUSION_FILE = "learning_curves.png", "confusion_matrix.png"
# What a model consists of. Nothing else in a folder is ever replaced or uploaded.
MODEL_FILES = (
    *("config.json", "generation_config.json", "model.safetensors", "model-*.safetensors", "*.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "target_tokenizer"),
    *("vocab.json", "target_vocab.json", "vocab-src.json", "vocab-tgt.json", "merges.txt", "source.spm", "target.spm"),
    *(CODE_FILE, CARD_FILE, CURVES_FILE, CONFUSION_FILE, RECORD_FILE),
)
# A folder of format 1 carries its code in these modules. Without the first, the others are someone's own.
FORMAT_1_CODE = [
    f"{module}.py"
    for module in """auto_classes attention attention_getters beam_cache cache checks chunked_loss classifier
    configuration cpu_kernels decoding embeddings generation layers losses masks modeling pretrained remote_code search
    stacks target_tokenizer translation_pipeline translator""".split()
]


def model_files(folder: Path) -> list[Path]:
    patterns = [*MODEL_FILES, *(FORMAT_1_CODE if (folder / FORMAT_1_CODE[0]).exists() else [])]
    return sorted({path for pattern in patterns for path in folder.glob(pattern)})


class RunFolder:
    def __init__(self, path: str | os.PathLike) -> None:
        self.path = Path(path).expanduser()
        self.scratch = self.path / ".unfinished"  # Half-written and half-deleted things stay in here.

    def checkpoints(self) -> list[Path]:
        """Oldest first. Only an unfinished run has any."""
        found = (path for path in self.path.glob("checkpoint-*") if path.name.partition("-")[2].isdecimal())
        return sorted(found, key=lambda path: int(path.name.partition("-")[2]))

    def earlier_run(self, *, resume: bool, overwrite: bool) -> Path | None:
        """The checkpoint or finished run to resume, if any. Refuses a folder that may not be written."""
        if resume and overwrite:
            raise UserError("`resume=True` continues a run and `overwrite=True` replaces it. Give one of them.")
        self._require_writable()
        checkpoints, files = self.checkpoints(), model_files(self.path)
        if overwrite or not (checkpoints or files):
            return None
        latest = checkpoints[-1] if checkpoints else self.path
        is_ours = (latest / RECORD_FILE).is_file()
        if resume and is_ours:
            return latest
        if checkpoints and is_ours:
            raise UserError(
                f"{self.path} holds an unfinished run. Add `resume=True` to go on, or `overwrite=True` to restart."
            )
        held = "a model" if self.path / "config.json" in files else (checkpoints + files)[0].name
        problem = "but no run to resume" if resume else "which training would replace"
        raise UserError(f"{self.path} already holds {held}, {problem}. Choose another `out`, or use `overwrite=True`.")

    def _require_writable(self) -> None:
        nearest = next(path for path in (self.path.absolute(), *self.path.absolute().parents) if os.path.lexists(path))
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise UserError(f"Cannot write to {self.path}: {error.strerror}. Choose another `out`.") from None

    @contextmanager
    def new_checkpoint(self, step: int) -> Iterator[Path]:
        """A folder to fill. It gets its name only when it is whole, and the earlier checkpoint goes after that."""
        with self._explaining_failure(), staged_folder(self.path / f"checkpoint-{step}", self.scratch) as staged:
            yield staged
        self.remove_checkpoints(keep=1)

    @contextmanager
    def new_model(self) -> Iterator[Path]:
        """A folder to fill with the finished model. The last checkpoint stays until all its files are in place."""
        with self._explaining_failure(), staged_folder(self.path, self.scratch, model_files(self.path)) as staged:
            yield staged
        self.remove_checkpoints()

    def remove_checkpoints(self, keep: int = 0) -> None:
        checkpoints = self.checkpoints()
        for checkpoint in checkpoints[: len(checkpoints) - keep]:
            shutil.rmtree(self.scratch, ignore_errors=True)
            checkpoint.rename(self.scratch)
        shutil.rmtree(self.scratch, ignore_errors=True)

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            # `tokenizers` reports a full disk as a bare Exception.
            if not isinstance(error, OSError | SafetensorError) and type(error) is not Exception:
                raise
            raise UserError(
                f"Cannot save to {self.path}: {error}. Earlier checkpoints are whole. "
                "Free some space, then run it again with `resume=True`."
            ) from error
