"""`config={...}`: the config fields that a user sets for a run."""

import copy
import inspect
from collections.abc import Mapping
from typing import Any

import torch

from ..errors import UserError
from ..model.configuration import VanillaTransformerConfig
from ..tasks.task import Task

FIELDS = inspect.get_annotations(VanillaTransformerConfig).keys()  # Ours, without the many that every config has.
DECIDED_BY = {
    **dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_vocab_size"), "the tokenizer"),
    **dict.fromkeys(("num_labels", "id2label", "label2id", "problem_type", "source_style"), "the data"),
    **dict.fromkeys(("column_names", "text_pairs", "sep_token_id"), "the data"),
    "pretrained_from": "`init_from`",
    "languages": "`languages`",
    "format_version": "the release",
}
FOR_TRANSLATORS = (
    *("decoder_layers", "decoder_d_ff", "decoder_start_token_id"),
    *("share_encoder_decoder_embeddings", "tie_word_embeddings", "output_bias"),
)
FOR_CLASSIFIERS = ("classifier_pooling", "classifier_activation", "fixed_length", "type_vocab_size")


def checked_overrides(task: Task, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """By their own names. A field that the run would ignore is refused, or its experiment would show nothing."""
    fields = {VanillaTransformerConfig.attribute_map.get(name, name): value for name, value in (given or {}).items()}
    for name in fields:
        if name in DECIDED_BY:
            raise UserError(f"`config` cannot change {name}, which comes from {DECIDED_BY[name]}. Leave it out.")
        if name in (FOR_CLASSIFIERS if task.has_decoder else FOR_TRANSLATORS):
            raise UserError(f"{name} means nothing to a {task.noun}. Take it out of `config`.")
    try:
        VanillaTransformerConfig.require_fields(fields, FIELDS - DECIDED_BY.keys() - {"attribute_map"})
    except ValueError as error:
        raise UserError(f"{error} docs/model.md lists what `config` can change.") from None
    if fields.get("decoder_layers") == 0:
        raise UserError("A translator needs a decoder. Give decoder_layers at least 1 in `config`.")
    fields.pop("vocab_size", None)  # It limits the tokenizer, whose true size the model then gets.
    return fields


def with_overrides(config: VanillaTransformerConfig, fields: Mapping[str, Any]) -> VanillaTransformerConfig:
    config = copy.deepcopy(config)
    config.update(dict(fields))
    try:
        config.validate()
    except ValueError as error:
        raise UserError(f"{error} Change it with `config`.") from None
    return config


def describe_overrides(fields: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in fields.items())


def require_same_shapes(task: Task, config: VanillaTransformerConfig, fields: Mapping[str, Any]) -> None:
    """Trained weights fit only a model with the same tensors."""

    def shapes(changes: Mapping[str, Any]) -> dict[str, torch.Size]:
        with torch.device("meta"):
            model = task.model_class(with_overrides(config, changes))
        return {name: weight.shape for name, weight in model.named_parameters()}

    if fields and shapes(fields) != shapes({}):
        changed = describe_overrides({name: value for name, value in fields.items() if value != getattr(config, name)})
        raise UserError(
            f"The weights of `init_from` do not fit a model with {changed}. "
            "Keep that model's shape in `config`, or train a new one."
        )
