"""A translator with two vocabularies loads and saves the target's tokenizer along with its weights."""

import os
from pathlib import Path, PurePosixPath
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase, PreTrainedTokenizerFast
from transformers.utils import has_file

from .uploading import upload_saved

FOLDER = "target_tokenizer"
HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token")


class TargetTokenizerMixin(PreTrainedModel):
    target_tokenizer: PreTrainedTokenizerBase | None = None

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, *args: Any, **kwargs: Any) -> Any:
        name = pretrained_model_name_or_path
        options = {option: kwargs[option] for option in HUB_OPTIONS if option in kwargs}
        subfolder = PurePosixPath(kwargs.get("subfolder") or "", FOLDER)
        loaded = super().from_pretrained(name, *args, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded  # `output_loading_info` makes it a pair.
        config = model.config
        is_joint = config.share_encoder_decoder_embeddings and config.decoder_vocab_size is None
        may_have_one = name is not None and not is_joint
        if may_have_one and has_file(name, str(subfolder / "tokenizer.json"), **options):
            model.target_tokenizer = PreTrainedTokenizerFast.from_pretrained(name, subfolder=str(subfolder), **options)
        return loaded

    def save_pretrained(
        self, save_directory: str | os.PathLike, is_main_process: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        uploads = False
        if self.target_tokenizer is not None and is_main_process:
            self.target_tokenizer.save_pretrained(Path(save_directory, FOLDER))
            uploads = kwargs.pop("push_to_hub", False)
        super().save_pretrained(save_directory, is_main_process, *args, **kwargs)
        if uploads:
            upload_saved(self, save_directory, kwargs)
