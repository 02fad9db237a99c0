"""Turns another implementation's checkpoint into a model folder that gives the same outputs."""

import itertools
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..errors import UserError, option
from ..fields import label_names
from ..model.modeling import VanillaTransformerModel
from ..storage.cards import WITHOUT_THE_PACKAGE, escape, example_call, table, transformers_snippet, write_card
from ..storage.checking import require_finite
from ..storage.loaded_model import KINDS, LoadedModel
from ..storage.run_folder import new_folder
from .bert import FAMILIES, bert_config, read_bert
from .inferred_config import config_fields, label_fields, make_config
from .sources import Source, open_source
from .vocabularies import TextOptions, Vocabulary, token_fields
from .weights import build_model

logger = logging.getLogger(__name__)

SIZES = ("encoder_layers", "decoder_layers", "d_model", "d_ff", "num_attention_heads", "vocab_size")


def convert_checkpoint(
    checkpoint: str | os.PathLike,
    out: str | os.PathLike,
    *,
    heads: int | None = None,
    vocab: str | os.PathLike | None = None,
    target_vocab: str | os.PathLike | None = None,
    special_tokens: Mapping[str, str] | None = None,
    add_to_source: str | None = None,
    labels: Sequence[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    rename: Mapping[str, str] | None = None,
    entry: str | None = None,
    encoding: str | None = None,
) -> Path:
    """Convert a checkpoint file, or a folder or Hub id of Marian, FSMT or the BERT family, into the new `out`.

    special_tokens: tokens by role ("pad", "bos", "eos", "unk"), where the vocabulary has unusual names for them.
    add_to_source: the special tokens that training put around a source: "none", "bos", "eos" or "both".
    settings: config fields in which the model departs from its layout, such as {"norm_first": True}.
    rename: parts of tensor names, and what the layout calls them.
    entry: which state dict to take, from a file that holds several.
    encoding: of the vocabulary files, if it is not UTF-8.
    """
    name = os.path.expanduser(checkpoint)
    text = TextOptions(vocab, target_vocab, dict(special_tokens or {}), add_to_source, encoding)
    with new_folder(out) as folder:
        if saved := bert_config(name):
            given = {"heads": heads, "settings": settings or None, "rename": rename or None, "entry": entry}
            if needless := [option(keyword) for keyword, value in given.items() if value is not None] + text.given():
                raise UserError(f"{name} brings its own settings and tokenizer. Leave out {' and '.join(needless)}.")
            layout, (model, tokenizer, notes) = FAMILIES[saved["model_type"]].name, _from_bert(name, saved, labels)
        else:
            text.check(settings or {})
            source = open_source(name, entry, dict(rename or {}))
            fields = config_fields(source, heads, labels, settings or {})
            layout, (model, tokenizer, notes) = source.layout.name, _from_layout(source, fields, text)
        require_finite(model, name)
        if tokenizer is None:
            model.save_pretrained(folder)
        else:
            LoadedModel("translation" if model.config.decoder_layers else "classification", model, tokenizer).save(
                folder
            )
        _write_card(folder, Path(out).expanduser().resolve().name, model, layout, notes)
    logger.info("\n- ".join([f"Converted from the {layout} layout: {model.num_parameters():,} parameters.", *notes]))
    return Path(out).expanduser()


def _from_bert(name: str, saved: dict[str, Any], labels: Sequence[str] | None) -> tuple[Any, Any, list[str]]:
    """The model, its tokenizer, and notes for the user."""
    loaded, notes = read_bert(name, saved)
    if labels is not None and not loaded.has_head:
        raise UserError(f"{name} is an encoder with no classes. Leave out {option('labels')}.")
    loaded.model.config.update(label_fields(labels, loaded.model.config.num_labels))
    return loaded.model, loaded.tokenizer, notes


def _from_layout(source: Source, fields: dict[str, Any], text: TextOptions) -> tuple[Any, Any, list[str]]:
    """The model, its tokenizer if there is one, and notes for the user. `fields` are its config's."""
    reads = writes = None  # The source's vocabulary and the target's.
    if text.vocab is not None:
        if source.tokenizer is not None:
            raise UserError(f"This {source.layout.name} model brings its own tokenizer. Leave out {option('vocab')}.")
        reads, writes = text.vocabularies(fields)
        fields = fields | token_fields(fields, reads, writes)
    model = build_model(source.tensors, source.layout, config := make_config(fields))
    tokenizer = source.tokenizer
    if reads is not None:
        add = text.add_to_source or (source.layout.add_to_source if reads.backend.post_processor is None else None)
        tokenizer = reads.tokenizer(add, config.fixed_length or config.max_position_embeddings)
    if writes is not None:  # Even with one vocabulary: a target ends with EOS, whatever surrounds a source.
        model.target_tokenizer = writes.tokenizer("eos", config.max_position_embeddings)
    if source.generation_config is not None:
        model.generation_config = source.generation_config
        for field, value in fields.items():  # `generate()` takes these from here, and not from the config.
            if field.endswith("_token_id") and value != source.settings[field]:
                setattr(model.generation_config, field, value)
    return model, tokenizer, _notes(source, config, tokenizer, reads, is_joint=writes is reads)


def _notes(source: Source, config: Any, tokenizer: Any, vocabulary: Vocabulary | None, is_joint: bool) -> list[str]:
    """What the conversion had to assume, and how the model must be used."""
    notes = []
    if not source.settings:
        notes.append(
            f"Weights cannot confirm these settings: {config.num_attention_heads} heads, "
            f"{'pre' if config.norm_first else 'post'}-norm, {config.activation_function}, and embeddings "
            f"{'' if config.scale_embedding else 'not '}multiplied by √d_model. They must be those of training."
        )
    if config.fixed_length:
        notes.append(
            f"As in its original, every text is padded to {config.fixed_length} tokens with id {config.pad_token_id}, "
            f"the model attends to that padding, and it pools there ({config.classifier_pooling}). It pads by itself "
            "and ignores attention_mask. Cut a longer text with truncation=True."
        )
    if tokenizer is None:
        notes.append(
            f"There is no tokenizer, so the model takes ids. To get one, convert again with {option('vocab')}."
        )
        if not source.settings and config.decoder_layers:
            notes.append(
                f"generate() starts from id {config.decoder_start_token_id}, ends at id {config.eos_token_id} and pads "
                f"with id {config.pad_token_id}. No vocabulary has confirmed these."
            )
    if vocabulary is not None:
        if vocabulary.is_bare:
            unknown = tokenizer.backend_tokenizer.model.unk_token
            notes.append(
                "The tokenizer only splits at spaces. Prepare text as in training, with the same case, "
                f"punctuation and word or subword splitting. An unknown word becomes {unknown}."
            )
        if is_joint and not config.share_encoder_decoder_embeddings:
            notes.append(
                f"One vocabulary serves both languages. If the target had its own, pass {option('target_vocab')}."
            )
        notes.append(
            f"With its special tokens, a text reads: {_text_template(tokenizer)}. "
            f"If training differed, convert again with {option('add_to_source')}."
        )
    return notes


def _text_template(tokenizer: Any) -> str:
    """Such as `<s> TEXT </s>`."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    tokens = tokenizer.convert_ids_to_tokens(encoded["input_ids"])
    parts = [token if added else "TEXT" for token, added in zip(tokens, encoded["special_tokens_mask"], strict=True)]
    return " ".join(part for part, _ in itertools.groupby(parts))


def _write_card(folder: Path, name: str, model: Any, layout: str, notes: list[str]) -> None:
    config, has_head = model.config, not isinstance(model, VanillaTransformerModel)
    task = KINDS["translation" if config.decoder_layers else "classification"]
    noun, pipeline = (task.noun, task.pipeline) if has_head else ("encoder", "feature-extraction")
    if not has_head:
        snippet = transformers_snippet(name, "pipeline", f'print(pipeline("{pipeline}", model=model)("Your text"))')
    elif (folder / "tokenizer_config.json").exists():
        snippet = transformers_snippet(name, "pipeline", example_call(config))
    else:
        snippet = transformers_snippet(name, task.auto_class, f"model = {task.auto_class}.from_pretrained(model)")
    rows = [(size, getattr(config, size)) for size in SIZES]
    if config.decoder_layers:
        rows.append(("target vocabulary", config.target_vocab_size))
    else:
        rows.append(("labels", ", ".join(label_names(config))) if has_head else ("pooling", config.classifier_pooling))
    write_card(
        folder,
        name,
        f'A Transformer {noun} ("Attention Is All You Need"), converted from a checkpoint in the {layout} '
        "layout by hf-vanilla-transformer. The checkpoint's licence and terms apply to it.",
        snippet,
        [
            WITHOUT_THE_PACKAGE,
            "\n".join(f"- {escape(note)}" for note in notes),
            "## Model",
            table(["Setting", "Value"], [*rows, ("parameters", f"{model.num_parameters():,}")]),
        ],
        pipeline_tag=pipeline,
    )
