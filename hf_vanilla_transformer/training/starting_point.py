"""The model that a run starts from: a new one, or a trained one made ready for new data."""

import copy

import torch

from ..errors import UserError
from ..inference.loading import ModelSource, load
from ..model.configuration import FORMAT_VERSION, VanillaTransformerConfig
from ..model.pretrained import VanillaTransformerPreTrainedModel
from ..tasks.loaded_model import LoadedModel
from ..tasks.task import Task
from ..tasks.translation import use_the_papers_search
from .corpus import Corpus
from .options import Options
from .recipe import Recipe


def new_model(corpus: Corpus, recipe: Recipe) -> LoadedModel:
    config = VanillaTransformerConfig.from_preset(recipe.preset)
    placeholder_count = 10 + recipe.rows // 100 if recipe.robust else 0
    tokenizer = corpus.task.new_tokenizer(corpus.tokenizer_texts(), recipe.vocab_size, placeholder_count)
    config.vocab_size = len(tokenizer)
    model = _build(config, corpus, recipe)
    if recipe.piece_sharing:  # Or a rare token's random start would drown what its pieces teach it.
        model.get_encoder().embed_tokens.weight.data *= 0.1
    return LoadedModel(corpus.task.name, model, tokenizer)


def load_for_fine_tuning(source: ModelSource, task: Task, options: Options) -> LoadedModel:
    for name in ("preset", "vocab_size"):
        if name in options.given():
            raise UserError(f"`init_from` keeps that model's size and vocabulary. Leave out `{name}`.")
    # Every model has an encoder to start from, but only a translator has a decoder.
    return load(source, task.name if task.has_decoder else None, "cpu")


def fine_tuned_model(trained: LoadedModel, corpus: Corpus, recipe: Recipe) -> LoadedModel:
    """A new model with what `trained` knows. That one stays as it is."""
    config = copy.deepcopy(trained.model.config)
    vars(config).pop("threshold", None)
    model = _build(config, corpus, recipe)
    corpus.task.take_over(model, trained.model)
    if recipe.is_paper and model.can_generate():
        use_the_papers_search(model)
    return LoadedModel(corpus.task.name, model, trained.tokenizer)


def _build(config: VanillaTransformerConfig, corpus: Corpus, recipe: Recipe) -> VanillaTransformerPreTrainedModel:
    config.format_version = FORMAT_VERSION
    if recipe.options.dropout is not None:
        # A preset that drops out the embeddings and the hidden layer at its one rate goes on doing so.
        for name in ("embedding_dropout", "activation_dropout"):
            if config.dropout and getattr(config, name) == config.dropout:
                setattr(config, name, recipe.options.dropout)
        config.dropout = recipe.options.dropout
    torch.manual_seed(recipe.seed)
    return corpus.task.new_model(config, corpus.training.examples)
