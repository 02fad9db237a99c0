"""A translator for CTranslate2: its weights, and the program, settings and card that travel with it."""

import copy
import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import ctranslate2
import torch
from ctranslate2 import specs
from torch import Tensor, nn
from transformers import PreTrainedModel

from ..errors import UserError
from ..fields import source_style
from ..model.decoding import log_probabilities
from ..model.generation import GenerationSettings
from ..model.remote_code import as_one_file
from ..model.translator import FOLDER as TARGET_TOKENIZER
from ..model.translator import Translator
from ..paper.search import MAX_EXTRA_LENGTH
from ..storage import ctranslate2_program
from ..storage.cards import write_card
from ..storage.exports import SETTINGS_FILE
from ..storage.loaded_model import LoadedModel
from ..text.locales import separators_of

ACTIVATIONS = {"relu": specs.Activation.RELU, "gelu": specs.Activation.GELU, "swish": specs.Activation.SWISH}
# Generation settings that change which token comes next, and have no counterpart in CTranslate2; with their "off".
INEXPRESSIBLE = {
    "begin_suppress_tokens": [],
    "encoder_no_repeat_ngram_size": 0,
    "encoder_repetition_penalty": 1.0,
    "exponential_decay_length_penalty": None,
    "forced_bos_token_id": None,
    "sequence_bias": [],
}
TOLERANCE = 0.01  # Of the log-probability of a sentence.
SNIPPET = """\
import runpy

translate = runpy.run_path({program!r})["translate"]  # The path to the file in this folder.
print(translate(["Your text here."]))
"""
NOTES = [
    "`python translate.py FILE` in this folder does the same for each line of a file, and `-h` lists its options. The "
    "program prepares a text as the original model's pipeline does, so use it rather than `ctranslate2.Translator` "
    "alone. `translate.json` has its settings.",
    "CTranslate2 has its own beam search, so with several beams its output can differ from that of `generate()`.",
]


def export_ctranslate2(loaded: LoadedModel, folder: Path, name: str, quantization: str) -> None:
    _refuse_inexpressible(loaded.model)
    source_tokens, target_tokens, unused_ids = _vocabularies(loaded)
    for precision in dict.fromkeys(["float32", quantization]):  # Only float32 is exact enough to be checked.
        spec = _transformer_spec(loaded.model)
        _register_tokens(spec, loaded, source_tokens, target_tokens)
        spec.validate()
        spec.optimize(quantization=precision)
        spec.save(str(folder))
        if precision == "float32":
            _check(loaded.model, folder, source_tokens, target_tokens)
    loaded.save_tokenizer(folder)
    if loaded.target_tokenizer is not loaded.tokenizer:
        loaded.target_tokenizer.save_pretrained(folder / TARGET_TOKENIZER)
    _write_program(loaded, _search_settings(loaded.model, target_tokens, unused_ids), folder)
    _write_card(folder, name, quantization)


def _refuse_inexpressible(model: Translator) -> None:
    config, settings = model.config, GenerationSettings(model, None, {})
    if config.self_attention_class or config.cross_attention_class:
        raise UserError("This model has its own kind of attention, and CTranslate2 runs only the paper's.")
    if config.activation_function not in ACTIVATIONS:
        raise UserError(f"CTranslate2 cannot express activation_function={config.activation_function!r}.")
    if config.type_vocab_size:
        raise UserError(f"CTranslate2 cannot express type_vocab_size={config.type_vocab_size}.")
    for name in ("decoder_start_token_id", "eos_token_id"):
        if settings.get(name, getattr(config, name)) is None:
            raise UserError(f"CTranslate2 cannot express {name}=None. Set it in the model's config.json.")
    for name, off in INEXPRESSIBLE.items():
        if (value := settings.get(name, off)) != off:
            raise UserError(f"CTranslate2 cannot express {name}={value}. Take it out of generation_config.json.")


def _vocabularies(loaded: LoadedModel) -> tuple[list[str], list[str], list[int]]:
    """CTranslate2 reads and writes tokens, not ids. Returns each side's, and the target's ids that have no token."""
    config = loaded.model.config
    try:
        target: Any = loaded.target_tokenizer
    except ValueError as error:
        raise UserError(str(error)) from error
    source_names = {index: token for token, index in loaded.tokenizer.get_vocab().items()}
    # Marian's and FSMT's tokenizers keep the target's vocabulary apart.
    target_names = {index: token for token, index in target.get_vocab().items()} if target.is_fast else target.decoder
    return (
        [source_names.get(index, f"<unused {index}>") for index in range(config.vocab_size)],
        [target_names.get(index, f"<unused {index}>") for index in range(config.target_vocab_size)],
        [index for index in range(config.target_vocab_size) if index not in target_names],
    )


def _start_and_end(model: Translator) -> tuple[int, int]:
    settings = GenerationSettings(model, None, {})
    start, end = (
        settings.get(name, getattr(model.config, name)) for name in ("decoder_start_token_id", "eos_token_id")
    )
    return start, end[0] if isinstance(end, list) else end


def _register_tokens(spec: Any, loaded: LoadedModel, source_tokens: list[str], target_tokens: list[str]) -> None:
    spec.register_source_vocabulary(source_tokens)
    spec.register_target_vocabulary(target_tokens)
    start, end = _start_and_end(loaded.model)
    spec.config.decoder_start_token = spec.config.bos_token = target_tokens[start]
    spec.config.eos_token = target_tokens[end]
    # CTranslate2 would add an unknown token that is missing. Byte-level vocabularies have none, and need none.
    spec.config.unk_token = loaded.tokenizer.unk_token or spec.config.eos_token


def _check(model: Translator, folder: Path, source_tokens: list[str], target_tokens: list[str]) -> None:
    """Only the weights are exported, so a hook, a changed layer or a changed attention would be lost."""
    random, length = torch.Generator().manual_seed(0), min(8, model.config.max_position_embeddings - 2)
    sources, targets = (
        torch.randint(len(tokens), (4, length), generator=random).tolist() for tokens in (source_tokens, target_tokens)
    )
    theirs = ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads()).score_batch(
        [[source_tokens[index] for index in row] for row in sources],
        [[target_tokens[index] for index in row] for row in targets],
    )
    exact = model if model.dtype == torch.float32 else copy.deepcopy(model).float()
    ours = log_probabilities([exact], sources, [[*row, _start_and_end(model)[1]] for row in targets])
    error = max(abs(sum(result.log_probs) - score) for result, score in zip(theirs, ours, strict=True))
    if not error <= TOLERANCE:
        raise UserError(
            f"CTranslate2's log-probabilities are {error:.2g} from the model's, so nothing was written. "
            "It cannot follow a hook or a changed layer."
        )


def _transformer_spec(model: Translator) -> Any:
    """CTranslate2's description of a Transformer. Its own Marian loader would zero the start token's embedding."""
    config = model.config
    spec = specs.TransformerSpec.from_config(
        (config.encoder_layers, config.decoder_layers),
        config.num_attention_heads,
        pre_norm=True,
        no_final_norm=not isinstance(model.get_encoder().final_norm, nn.LayerNorm),
        activation=ACTIVATIONS[config.activation_function],
        layernorm_embedding=config.embedding_norm,
    )
    # Set afterwards: the engine runs a final norm after post-norm layers too, but the constructor would omit it.
    spec.encoder.pre_norm = spec.decoder.pre_norm = config.norm_first
    spec.config.layer_norm_epsilon = config.layer_norm_eps
    _fill_stack(spec.encoder, spec.encoder.embeddings[0], model.get_encoder())
    _fill_stack(spec.decoder, spec.decoder.embeddings, model.get_decoder())
    _fill_linear(spec.decoder.projection, model.lm_head)
    return spec


def _fill_stack(spec: Any, embeddings: Any, stack: Any) -> None:
    embeddings.weight = _array(stack.embed_tokens.weight)
    spec.scale_embeddings = stack.config.scale_embedding
    # CTranslate2's own sinusoids are not the paper's, so it gets ours as a table.
    positions = torch.arange(stack.config.max_position_embeddings)
    spec.position_encodings.encodings = _array(stack.embed_positions.encode(positions))
    if stack.embed_norm is not None:
        _fill_norm(spec.layernorm_embedding, stack.embed_norm)
    for layer_spec, layer in zip(spec.layer, stack.layers, strict=True):
        _fill_layer(layer_spec, layer)
    if isinstance(stack.final_norm, nn.LayerNorm):
        _fill_norm(spec.layer_norm, stack.final_norm)


def _fill_layer(spec: Any, layer: Any) -> None:
    attention = layer.self_attn
    _fill_linear(spec.self_attention.linear[0], attention.q_proj, attention.k_proj, attention.v_proj)
    _fill_linear(spec.self_attention.linear[1], attention.out_proj)
    _fill_norm(spec.self_attention.layer_norm, layer.self_attn_norm)
    if attention := getattr(layer, "cross_attn", None):
        _fill_linear(spec.attention.linear[0], attention.q_proj)
        _fill_linear(spec.attention.linear[1], attention.k_proj, attention.v_proj)
        _fill_linear(spec.attention.linear[2], attention.out_proj)
        _fill_norm(spec.attention.layer_norm, layer.cross_attn_norm)
    _fill_linear(spec.ffn.linear_0, layer.feed_forward.fc1)
    _fill_linear(spec.ffn.linear_1, layer.feed_forward.fc2)
    _fill_norm(spec.ffn.layer_norm, layer.feed_forward_norm)


def _fill_linear(spec: Any, *projections: nn.Linear) -> None:
    """Projections of the same input become one matrix."""
    spec.weight = _array(torch.cat([projection.weight for projection in projections]))
    if projections[0].bias is not None:
        spec.bias = _array(torch.cat([projection.bias for projection in projections]))


def _fill_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = _array(norm.weight), _array(norm.bias)


def _array(tensor: Tensor) -> Any:
    """A copy, because CTranslate2 quantises in place."""
    return tensor.detach().float().cpu().numpy().copy()


def _search_settings(model: PreTrainedModel, target_tokens: list[str], unused_ids: list[int]) -> dict[str, Any]:
    """The model's generation settings, under CTranslate2's names."""
    saved = GenerationSettings(model, None, {})
    ends = saved.get("eos_token_id", model.config.eos_token_id)
    banned = [*saved.get("bad_words_ids", []), *([token] for token in [*saved.get("suppress_tokens", []), *unused_ids])]
    optional = dict(
        end_token=[target_tokens[end] for end in ends] if isinstance(ends, list) else None,
        suppress_sequences=[[target_tokens[token] for token in sequence] for sequence in banned],
        repetition_penalty=saved.get("repetition_penalty"),
        no_repeat_ngram_size=saved.get("no_repeat_ngram_size"),
    )
    return dict(
        beam_size=saved.get("num_beams", 1),
        length_penalty=saved.get("length_penalty", 1.0),
        min_decoding_length=saved.get("min_new_tokens", max(saved.get("min_length", 0) - 1, 0)),
        max_input_length=0,  # Or CTranslate2 would cut long texts without a word.
        max_batch_size=64,
        **{name: value for name, value in optional.items() if value},
    )


def _write_program(loaded: LoadedModel, search: dict[str, Any], folder: Path) -> None:
    config, style = loaded.model.config, source_style(loaded.model.config)
    # The program has no Babel to ask, and an older folder does not store these.
    separators = {code: found for code in config.languages or () if (found := separators_of(code))}
    settings = {
        "search": search,
        **_length_limits(loaded.model),
        "token_limit": config.max_position_embeddings,
        "languages": config.languages,
        "column_names": config.column_names,
        "source_style": style and asdict(replace(style, separators=separators)),
    }
    text = json.dumps(settings, ensure_ascii=False, indent=1)
    (folder / SETTINGS_FILE).write_text(text, encoding="utf-8")
    (folder / "translate.py").write_text(as_one_file(Path(ctranslate2_program.__file__)), encoding="utf-8")


def _write_card(folder: Path, name: str, quantization: str) -> None:
    packages = "ctranslate2 tokenizers regex sentencex"
    if not isinstance(ctranslate2_program.open_tokenizer(folder), ctranslate2_program.PlainTokenizer):
        packages += " transformers sentencepiece sacremoses"
    write_card(
        folder,
        "A Transformer translator for CTranslate2",
        f"Exported by hf-vanilla-transformer, with {quantization} weights. "
        f"It needs no PyTorch: `pip install {packages}`.",
        SNIPPET.format(program=f"{name}/translate.py"),
        NOTES,
        library_name="ctranslate2",
        pipeline_tag="translation",
        tags=["ctranslate2"],
    )


def _length_limits(model: PreTrainedModel) -> dict[str, int | None]:
    """The most tokens that `generate()` would write: in all, and beyond the source's length."""
    saved = GenerationSettings(model, None, {})
    forced_end = int(saved.get("forced_eos_token_id") is not None)  # It takes the last token's place.
    most = model.config.max_position_embeddings - 1  # The start token takes the first position.
    if saved.fixes_length:
        most = min(saved.get("max_new_tokens") or saved.get("max_length") - 1, most)
    extra = None if saved.fixes_length else saved.get("max_extra_length", MAX_EXTRA_LENGTH) - forced_end
    return {"max_length": most - forced_end, "max_extra_length": extra}
