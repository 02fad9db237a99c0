"""A folder that holds the paper's own model, opened with `paper/` alone, so that a command starts at once.

Importing transformers' model classes takes twice as long as importing torch. Whatever this file does not recognise is
left to `load`, which also explains any damage.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load
from torch import Tensor, nn

from ..errors import require_count
from ..paper.layers import DecoderLayer, EncoderLayer
from ..paper.stacks import Encoder
from ..paper.transformer import make_transformer
from ..text.plain_tokenizer import PlainTokenizer
from .checking import require_finite, vocabulary_digest

# An edit to this code must take effect, so it switches the shortcut off. Make it here too, and then update the hash.
KNOWN_CODE = re.compile(r"paper/.*|model/(encoder_decoder|positions|modeling|translator|classifier)\.py")
KNOWN_HASH = "06eb4ca6c1e0"
SPECIAL_IDS = {"pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
# For each file: the fields that must have these values, and the other fields that it may have.
KNOWN_FIELDS: dict[str, tuple[dict[str, Any], str]] = {
    "config.json": (
        SPECIAL_IDS
        | {"model_type": "vanilla_transformer", "format_version": 4, "positions": "sinusoidal", "sinusoids": "paper"}
        | {"activation_function": "relu", "classifier_pooling": "mean", "layer_norm_eps": 1e-5, "norm_first": False}
        | dict.fromkeys(("scale_embedding", "share_encoder_decoder_embeddings", "tie_word_embeddings"), True)
        | dict.fromkeys(("position_offset", "type_vocab_size", "opening_tokens", "prototypes"), 0),
        "vocab_size d_model d_ff num_attention_heads encoder_layers decoder_layers max_position_embeddings "
        "dropout embedding_dropout attention_dropout activation_dropout label_smoothing init_std use_cache dtype "
        "languages source_style column_names id2label label2id problem_type threshold vocabulary_digest "
        "decoder_start_token_id architectures auto_map custom_pipelines is_encoder_decoder transformers_version",
    ),
    "generation_config.json": (
        SPECIAL_IDS
        | {"decoder_start_token_id": 1, "length_penalty_form": "paper", "max_extra_length": 50, "num_beams": 4},
        "length_penalty use_cache transformers_version",
    ),
    "tokenizer_config.json": (
        {"tokenizer_class": "TokenizersBackend", "pad_token": "<pad>", "bos_token": "<s>", "eos_token": "</s>"},
        "backend is_local local_files_only model_input_names model_max_length split_special_tokens",
    ),
}
UNSET = dict.fromkeys(
    ("languages", "source_style", "column_names", "text_pairs", "problem_type", "ngrams", "fixed_length")
)


class PaperClassifier(nn.Module):
    """The encoder, the mean of its states and a linear layer. It is called as the transformers class is."""

    device = torch.device("cpu")

    def __init__(self, config: SimpleNamespace, folder: Path) -> None:
        super().__init__()
        self.name_or_path = str(folder)
        sizes = config.d_model, config.num_attention_heads, config.d_ff
        layers = [EncoderLayer(*sizes) for _ in range(config.encoder_layers)]
        self.config, self.encoder = config, Encoder(config.vocab_size, config.d_model, 0.0, layers)
        self.classifier = nn.Linear(config.d_model, len(config.id2label))

    def forward(self, ids: Tensor, mask: Tensor) -> SimpleNamespace:
        shares = mask / mask.sum(dim=1, keepdim=True)
        return SimpleNamespace(logits=self.classifier((self.encoder(ids, mask.bool()) * shares[..., None]).sum(dim=1)))


@dataclass(frozen=True)
class LoadedPaperModel:
    """It stands for a `LoadedModel` in `translate` and `classify`."""

    task: str
    model: Any
    tokenizer: PlainTokenizer
    config: SimpleNamespace
    folder: Path
    length_penalty: float


def find_paper_model(folder: Path, task: str, device: str | None) -> LoadedPaperModel | None:
    on_cpu = device == "cpu" or (device in (None, "auto") and not torch.accelerator.is_available())
    if on_cpu and code_hash() == KNOWN_HASH:
        # A damaged file can raise anything. Building the model must not use up the caller's random numbers.
        with suppress(Exception), torch.random.fork_rng(devices=[]):
            return _read(folder, task)
    return None


def _read(folder: Path, task: str) -> LoadedPaperModel:
    config, translates = SimpleNamespace(**UNSET | _known_settings(folder / "config.json")), task == "translation"
    require_count("max_position_embeddings", config.max_position_embeddings)
    alpha = _known_settings(folder / "generation_config.json")["length_penalty"] if translates else 0
    if not isinstance(alpha, int | float):
        raise ValueError("The length penalty is no number.")
    tokenizer = PlainTokenizer(folder, _known_settings(folder / "tokenizer_config.json"))
    if vocabulary_digest([(tokenizer, config.vocab_size)]) != config.vocabulary_digest:
        raise ValueError("The tokenizer is another model's.")
    if config.decoder_layers != config.encoder_layers * translates or not (translates or config.text_pairs is False):
        raise ValueError("The decoder has another depth, or the classifier may be given pairs.")
    saved = load((folder / "model.safetensors").read_bytes())
    weights = {name.removeprefix("model."): tensor for name, tensor in saved.items()}
    model: nn.Module
    if translates:
        sizes = config.encoder_layers, config.d_model, config.num_attention_heads, config.d_ff
        model = make_transformer(config.vocab_size, *sizes)
        weights["decoder.embed_tokens.weight"] = weights["projection.weight"] = weights["encoder.embed_tokens.weight"]
    else:
        config.id2label = {int(index): name for index, name in config.id2label.items()}
        model = PaperClassifier(config, folder)
    model.load_state_dict(weights)
    require_finite(model, folder)
    for layer in model.modules():
        if isinstance(layer, EncoderLayer | DecoderLayer):  # A long text's attention weights would fill the memory.
            layer.forward = partial(layer.forward, need_weights=False)  # type: ignore[method-assign]
    return LoadedPaperModel(task, model.eval(), tokenizer, config, folder, alpha)


def _known_settings(file: Path) -> dict[str, Any]:
    """Any other field is known only while it is switched off."""
    settings, (fixed, free) = json.loads(file.read_text(encoding="utf-8")), KNOWN_FIELDS[file.name]
    are_on = {name for name, value in settings.items() if value is not None and value is not False}
    if {name: settings.get(name) for name in fixed} != fixed or not are_on <= {*fixed, *free.split()}:
        raise ValueError(f"{file} has other settings than the paper's.")
    return settings


def code_hash() -> str:
    package = Path(__file__).parents[1]
    names = sorted(file.relative_to(package).as_posix() for file in package.glob("*/*.py"))
    code = "".join((package / name).read_text(encoding="utf-8") for name in names if KNOWN_CODE.fullmatch(name))
    return hashlib.sha256(code.encode()).hexdigest()[:12]
