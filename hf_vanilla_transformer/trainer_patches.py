"""Two faults of the stock Trainer that no method of a model can reach."""

import functools
import sys
from types import ModuleType
from typing import Any

from .model.configuration import VanillaTransformerConfig


def keep_target_tokens(trainer_utils: ModuleType) -> None:
    """Trainer copies its tokenizer's special ids into the config. With two vocabularies those are the source's."""
    stock = trainer_utils.align_special_tokens

    @functools.wraps(stock)
    def align_special_tokens(model: Any, processing_class: Any) -> None:
        config = model.config
        has_two_vocabularies = isinstance(config, VanillaTransformerConfig) and (
            config.decoder_vocab_size is not None or getattr(model, "target_tokenizer", None) is not None
        )
        if not has_two_vocabularies:
            stock(model, processing_class)

    # Trainer's module takes the function when it is imported, which may have happened already.
    for module in filter(None, (trainer_utils, sys.modules.get("transformers.trainer"))):
        vars(module)["align_special_tokens"] = align_special_tokens


def allow_batches_without_labels(data_collator: ModuleType) -> None:
    """The collator gives such a batch `labels=None`, and `Seq2SeqTrainer` takes the key's presence for labels."""
    stock = data_collator.DataCollatorForSeq2Seq.__call__

    @functools.wraps(stock)
    def collate(self: Any, *args: Any, **kwargs: Any) -> Any:
        batch = stock(self, *args, **kwargs)
        if batch.get("labels") is None:
            batch.pop("labels", None)
        return batch

    data_collator.DataCollatorForSeq2Seq.__call__ = collate
