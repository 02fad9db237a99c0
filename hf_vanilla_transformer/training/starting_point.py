"""The model that a run starts from: a new one, or a trained one made ready for new data."""

import copy
from itertools import chain
from typing import Any

import torch

from ..errors import UserError
from ..loading import MODEL_CLASSES, LoadedModel, ModelSource, Task, load
from ..model.configuration import FORMAT_VERSION, VanillaTransformerConfig
from ..text.jamo_tokenizer import train_jamo_tokenizer
from ..text.spans import PLACEHOLDERS
from ..text.tokenizer import train_tokenizer
from .corpus import Corpus
from .options import Options, flag
from .recipe import DECODING, LABEL_SMOOTHING, Recipe


def new_model(task: Task, corpus: Corpus, recipe: Recipe) -> LoadedModel:
    config = VanillaTransformerConfig.from_preset(recipe.preset)
    if task == "translation":
        # Enough of each placeholder, with and without a space before it, to make it one token.
        placeholders = [f" {each}0{each}" * (10 + recipe.rows // 100) for each in PLACEHOLDERS if recipe.robust]
        tokenizer = train_tokenizer(chain(corpus.tokenizer_texts(), placeholders), recipe.vocab_size, clean=True)
    else:
        tokenizer = train_jamo_tokenizer(corpus.tokenizer_texts(), recipe.vocab_size)
    config.vocab_size = len(tokenizer)
    model = _build(task, config, corpus, recipe)
    if recipe.piece_sharing:  # Or a rare token's random start would drown what its pieces teach it.
        model.get_input_embeddings().weight.data *= 0.1
    return LoadedModel(task, model, tokenizer)


def load_for_fine_tuning(source: ModelSource, task: Task, options: Options) -> LoadedModel:
    for name in ("preset", "vocab_size"):
        if name in options.given():
            raise UserError(f"--init-from keeps that model's size and vocabulary. Leave out {flag(name)}.")
    # A classifier can start from a translator's encoder, but a translator needs a decoder too.
    return load(source, "translation" if task == "translation" else None, "cpu")


def fine_tuned_model(task: Task, trained: LoadedModel, corpus: Corpus, recipe: Recipe) -> LoadedModel:
    """A copy of `trained`. A classifier keeps the output weights of the labels that it knows, and gets the rest new."""
    old, config = trained.model, copy.deepcopy(trained.model.config)
    vars(config).pop("threshold", None)
    model = _build(task, config, corpus, recipe)
    if task == "translation":
        model.load_state_dict(old.state_dict())
        model.target_tokenizer, model.generation_config = old.target_tokenizer, copy.deepcopy(old.generation_config)
        if recipe.is_paper:
            vars(model.generation_config).update(DECODING)
        return LoadedModel(task, model, trained.tokenizer)

    model.get_encoder().load_state_dict(old.get_encoder().state_dict())
    known = old.config.id2label if trained.task == "classification" else {}
    with torch.no_grad():
        for old_row, label in known.items():
            if (row := config.label2id.get(label)) is not None:
                model.classifier.weight[row] = old.classifier.weight[old_row]
                model.classifier.bias[row] = old.classifier.bias[old_row]
    return LoadedModel(task, model, trained.tokenizer)


def _build(task: Task, config: VanillaTransformerConfig, corpus: Corpus, recipe: Recipe) -> Any:
    config.format_version = FORMAT_VERSION
    multi_label = corpus.training.examples.multi_label
    config.label_smoothing = 0.0 if multi_label else LABEL_SMOOTHING
    if recipe.options.dropout is not None:
        # A preset that drops out the embeddings and the hidden layer at its one rate goes on doing so.
        for name in ("embedding_dropout", "activation_dropout"):
            if config.dropout and getattr(config, name) == config.dropout:
                setattr(config, name, recipe.options.dropout)
        config.dropout = recipe.options.dropout
    if task == "classification":
        config.id2label = dict(enumerate(corpus.labels))
        config.label2id = {label: index for index, label in enumerate(corpus.labels)}
        config.problem_type = "multi_label_classification" if multi_label else "single_label_classification"
    torch.manual_seed(recipe.seed)
    model = MODEL_CLASSES[task](config)
    if task == "translation":
        vars(model.generation_config).update(DECODING, _from_model_config=False)
    return model
