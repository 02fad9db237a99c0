"""Runs a model and keeps its attention weights, with any heads switched off."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from ..batching import padded_ids, segment_ids, without_dropout
from ..data.formats.cells import as_text
from ..errors import UserError, option
from ..fields import token_limit
from ..inference.classify import Prediction, as_predictions
from ..model.decoding import start_token_id
from ..model.translator import Translator
from ..storage.load import require_input_form
from ..storage.loaded_model import LoadedModel
from ..text.cleaning import clean
from .tokens import AttentionMap, Sentence, Token, checked_text, read, read_pair

MAX_TOKENS = 256  # A side. At this length a page for `base` takes 25 MB.
# What a kind of attention is called, and what its queries and its keys are.
CAPTIONS = {
    "cross": ("Cross attention", "Token being written", "Source"),
    "encoder": ("Encoder self-attention", "Token attending", "Token attended to"),
    "decoder": ("Decoder self-attention", "Token being written", "Tokens written so far"),
}
HeadName: TypeAlias = tuple[str, int, int]  # Its kind, its layer, and its number in that layer.


def read_within(loaded: LoadedModel, text: str, limit: int, *, target: bool = False) -> Sentence:
    name, tokenizer = ("target", loaded.target_tokenizer) if target else ("text", loaded.tokenizer)
    sentence = read(tokenizer, as_text(clean(checked_text(text, name))), target=target)
    check_length(loaded, sentence.ids, limit, name)
    return sentence


def read_source(loaded: LoadedModel, text: str, limit: int, languages: Sequence[str] | None) -> Sentence:
    """For a translator. The tag that sends a model of both directions backwards is a token, and none of the words."""
    sentence = read_within(loaded, text, limit)
    [tagged] = loaded.tagged([sentence.text], languages)
    return sentence if tagged == sentence.text else read_within(loaded, tagged, limit).without_first_word()


def read_input(loaded: LoadedModel, text: str, pair: str | None, limit: int) -> tuple[Sentence, Tensor | None]:
    """For a classifier, which may take a second text. Returns the sentence, and a pair's `token_type_ids`."""
    require_input_form(loaded.config, pair is not None, f"Give the second with {option('pair')}.")
    sentence = read_within(loaded, text, limit)
    if pair is None:
        return sentence, None
    sentence = read_pair(loaded.tokenizer, sentence, read_within(loaded, pair, limit))
    check_length(loaded, sentence.ids, limit, "pair")
    return sentence, segment_ids(torch.tensor([sentence.ids], device=loaded.model.device), loaded.config)


def check_length(loaded: LoadedModel, ids: Sequence[int], limit: int, name: str) -> None:
    length, most = len(ids), token_limit(loaded.config)
    if length > limit and limit < most:
        raise UserError(
            f"The {name} has {length} tokens, and the limit is {limit}. "
            f"Give one shorter sentence, or raise {option('max_tokens')} (the model reads up to {most})."
        )
    if length > most:
        raise UserError(f"The {name} has {length} tokens, and this model's limit is {most}. Give a shorter sentence.")


@torch.no_grad()
def forced_pass(model: Translator, sources: Sequence[Sentence], targets: Sequence[Sentence]) -> Any:
    """The decoder reads each target shifted right, so its row i is the step that writes token i.

    The decoder is causal, so these are the weights that a search used for this target. A beam search's own record
    is in each step's beam order, and mixes in hypotheses that were dropped later.
    """
    ids, mask = padded_ids([source.ids for source in sources], model.config.pad_token_id, model.device)
    inputs = [[start_token_id(model), *target.ids[:-1]] for target in targets]
    shifted, _ = padded_ids(inputs, model.config.pad_token_id, model.device)
    with without_dropout(model):
        return model.base_model(
            input_ids=ids,
            attention_mask=mask,
            decoder_input_ids=shifted,
            output_attentions=True,
            use_cache=False,
            return_dict=True,
        )


def predict(loaded: LoadedModel, sentence: Sentence, segments: Tensor | None) -> Prediction:
    found = _encoded(loaded, sentence, segments, output_attentions=False)
    return as_predictions(loaded.config, found.logits.float(), found.familiarity)[0]


def encoder_map(loaded: LoadedModel, sentence: Sentence, segments: Tensor | None) -> AttentionMap:
    """A classifier's attention, which includes any padding that the model saw."""
    weights = stacked(_encoded(loaded, sentence, segments, output_attentions=True).attentions)
    pad = loaded.tokenizer.pad_token or "<pad>"
    padded = replace(sentence, tokens=sentence.tokens + [Token(pad, pad)] * (weights.shape[-1] - len(sentence.ids)))
    return AttentionMap(weights, padded, padded)


@torch.no_grad()
def _encoded(loaded: LoadedModel, sentence: Sentence, segments: Tensor | None, output_attentions: bool) -> Any:
    model, ids = loaded.model, torch.tensor([sentence.ids], device=loaded.model.device)
    with without_dropout(model):
        return model(input_ids=ids, token_type_ids=segments, output_attentions=output_attentions, return_dict=True)


def stacked(layers: Sequence[Tensor]) -> Tensor:
    """One sentence's weights, from a tensor for each layer → (layers, heads, query, key) on the CPU."""
    weights = torch.cat(tuple(layers)).float().cpu()
    if not weights.isfinite().all():
        raise UserError("The attention weights are not numbers, as after training diverged. Use an earlier checkpoint.")
    return weights


def attention_modules(loaded: LoadedModel) -> dict[str, list[nn.Module]]:
    """For each kind of attention, its module in every layer."""
    modules = {"encoder": [layer.self_attn for layer in loaded.model.get_encoder().layers]}
    if loaded.task == "translation":
        layers = loaded.model.get_decoder().layers
        modules |= {"decoder": [layer.self_attn for layer in layers], "cross": [layer.cross_attn for layer in layers]}
    return modules


def all_heads(loaded: LoadedModel) -> list[HeadName]:
    heads, modules = range(loaded.config.num_attention_heads), attention_modules(loaded)
    return [(kind, layer, head) for kind in modules for layer in range(len(modules[kind])) for head in heads]


@contextmanager
def switched_off(loaded: LoadedModel, heads: Collection[HeadName]) -> Iterator[None]:
    """Gives the modules their `head_mask` directly, so that it holds in whatever function runs the model."""

    def with_mask(mask: Tensor, module: nn.Module, args: tuple[Tensor, ...], kwargs: dict[str, Any]) -> Any:
        return args, kwargs | {"head_mask": mask.to(args[0])}

    modules, width = attention_modules(loaded), loaded.config.num_attention_heads
    with ExitStack() as hooks:
        for kind, layer in {(kind, layer) for kind, layer, _ in heads}:
            mask = torch.tensor([(kind, layer, head) not in heads for head in range(width)])
            hook = modules[kind][layer].register_forward_pre_hook(partial(with_mask, mask), with_kwargs=True)
            hooks.callback(hook.remove)
        yield


def check_index(index: int, count: int, name: str) -> int:
    """A layer's or a head's number from 0. Negative numbers count from the end."""
    if not isinstance(index, int) or not -count <= index < count:
        raise UserError(f"There is no {name} {index!r}. Choose a {name} from 0 to {count - 1}, or -1 for the last.")
    return index % count
