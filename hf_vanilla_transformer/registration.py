"""Tells transformers about the models and the translation task. Nothing else touches its registries."""

import functools
from types import ModuleType

import wrapt
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification
from transformers.pipelines import PIPELINE_REGISTRY, REMOVED_TASKS

from .fast.chunked_loss import chunked_cross_entropy
from .fast.decoding import search_batch
from .fast.modules import fast_kernels
from .model.auto_classes import (
    TranslationPipeline,
    VanillaTransformerConfig,
    VanillaTransformerForConditionalGeneration,
    VanillaTransformerForSequenceClassification,
    VanillaTransformerModel,
)
from .model.translation_pipeline import TASK_WITH_LANGUAGES
from .trainer_patches import allow_batches_without_labels, keep_target_tokens


class TaskAliases(dict[str, str]):
    """The stock aliases, and `translation_XX_to_YY` for any two languages."""

    def __contains__(self, task: object) -> bool:
        return super().__contains__(task) or TASK_WITH_LANGUAGES.fullmatch(str(task)) is not None

    def __missing__(self, task: str) -> str:
        if task not in self:
            raise KeyError(task)
        return "translation"


@functools.cache
def register(transformers: ModuleType) -> None:
    config = VanillaTransformerConfig
    AutoConfig.register(config.model_type, config, exist_ok=True)
    AutoModel.register(config, VanillaTransformerModel, exist_ok=True)
    AutoModelForSeq2SeqLM.register(config, VanillaTransformerForConditionalGeneration, exist_ok=True)
    AutoModelForSequenceClassification.register(config, VanillaTransformerForSequenceClassification, exist_ok=True)

    REMOVED_TASKS.pop("translation", None)  # While it is listed there, even a registered task is refused.
    PIPELINE_REGISTRY.register_pipeline("translation", TranslationPipeline, AutoModelForSeq2SeqLM, type="text")
    PIPELINE_REGISTRY.task_aliases = TaskAliases(PIPELINE_REGISTRY.task_aliases)
    # This marker makes a pipeline save its code beside any model, Marian's too. Our config does that for ours.
    delattr(TranslationPipeline, "_registered_impl")

    # The three places where `model/` lets speed in. A saved folder has no `fast/`, and keeps their plain defaults.
    TranslationPipeline.search = search_batch
    VanillaTransformerForConditionalGeneration.around_search = fast_kernels
    VanillaTransformerForConditionalGeneration.projected_loss = chunked_cross_entropy

    # Not imported here: Trainer's modules import PEFT, which may be the one that is importing transformers just now.
    wrapt.register_post_import_hook(keep_target_tokens, "transformers.trainer_utils")
    wrapt.register_post_import_hook(allow_batches_without_labels, "transformers.data.data_collator")
