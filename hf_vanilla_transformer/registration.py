"""Tells transformers about the models and the translation task. It changes nothing else of transformers."""

import functools
from contextlib import suppress
from types import ModuleType
from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoModelForSequenceClassification, pipelines
from transformers.pipelines import PIPELINE_REGISTRY

from .model.classifier import VanillaTransformerForSequenceClassification
from .model.configuration import VanillaTransformerConfig
from .model.modeling import VanillaTransformerModel
from .model.pipeline import TASK_WITH_LANGUAGES, TranslationPipeline
from .model.translator import VanillaTransformerForConditionalGeneration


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

    # While it is listed there, even a registered task is refused.
    getattr(pipelines, "REMOVED_TASKS", {}).pop("translation", None)
    PIPELINE_REGISTRY.register_pipeline("translation", TranslationPipeline, AutoModelForSeq2SeqLM, type="text")
    PIPELINE_REGISTRY.task_aliases = TaskAliases(PIPELINE_REGISTRY.task_aliases)
    # This marker makes a pipeline save its code beside any model, Marian's too. Our config does that for ours.
    with suppress(AttributeError):
        delattr(TranslationPipeline, "_registered_impl")

    # The two places where `model/` lets speed in. A saved folder has no `fast/`, and keeps their plain defaults.
    TranslationPipeline.search = _search_all
    VanillaTransformerForConditionalGeneration.projected_loss = _chunked_cross_entropy


# These import on their first call, because it may be the import of `fast/` that is running `register`.
def _search_all(*arguments: Any) -> Any:
    from .fast.batched_search import search_all

    return search_all(*arguments)


def _chunked_cross_entropy(*arguments: Any) -> Any:
    from .fast.chunked_loss import chunked_cross_entropy

    return chunked_cross_entropy(*arguments)
