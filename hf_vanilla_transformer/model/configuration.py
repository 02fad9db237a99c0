"""The sizes and switches of a model. The defaults are the paper's base model (Table 3)."""

import copy
import difflib
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, ClassVar, Self

from transformers import PreTrainedConfig

from .remote_code import add_references, without_pipeline_reference, write_code

PRESETS: dict[str, dict[str, Any]] = {
    "tiny": dict(encoder_layers=4, decoder_layers=4, d_model=128, d_ff=256, num_attention_heads=4),
    "small": dict(encoder_layers=3, decoder_layers=3, d_model=256, d_ff=1024, num_attention_heads=4),
    "base": dict(encoder_layers=6, decoder_layers=6, d_model=512, d_ff=2048, num_attention_heads=8),
    "big": dict(encoder_layers=6, decoder_layers=6, d_model=1024, d_ff=4096, num_attention_heads=16, dropout=0.3),
    "compact": dict(encoder_layers=1, decoder_layers=0, d_model=128, d_ff=256, num_attention_heads=4),
    "dialogue": dict(
        encoder_layers=1,
        decoder_layers=0,
        d_model=152,
        d_ff=1024,
        num_attention_heads=8,
        dropout=0.5,
        embedding_dropout=0.5,
        activation_dropout=0.5,
        attention_dropout=0.1,
        norm_first=True,
        classifier_pooling="last",
    ),
}
CHOICES: dict[str, tuple[Any, ...]] = {
    "positions": ("sinusoidal", "learned", "none"),
    "classifier_pooling": ("mean", "max", "first", "last"),
    "classifier_activation": (None, "tanh", "relu"),
    "activation_function": ("relu", "gelu", "swish"),
    "sinusoids": ("paper", "marian", "fairseq"),
}
SWITCHES = (
    "norm_first",
    "final_norm",
    "share_encoder_decoder_embeddings",
    "tie_word_embeddings",
    "output_bias",
    "scale_embedding",
    "embedding_norm",
    "text_pairs",
    "int8_tokens",
    "use_cache",
)
# What Marian, BART, BERT, T5 and PyTorch call our fields. A config stores any name, so these would do nothing.
OTHER_NAMES = {
    "num_attention_heads": "encoder_attention_heads decoder_attention_heads attention_heads num_heads n_heads nhead",
    "d_model": "dim n_embd embedding_size",
    "d_ff": "encoder_ffn_dim ffn_dim intermediate_size dim_feedforward hidden_dim",
    "decoder_d_ff": "decoder_ffn_dim",
    "encoder_layers": "num_layers n_layers num_encoder_layers",
    "decoder_layers": "num_decoder_layers",
    "vocab_size": "src_vocab_size",
    "decoder_vocab_size": "tgt_vocab_size",
    "dropout": "hidden_dropout_prob dropout_rate classifier_dropout encoder_layerdrop decoder_layerdrop",
    "attention_dropout": "attention_probs_dropout_prob",
    "norm_first": "normalize_before encoder_normalize_before decoder_normalize_before",
    "final_norm": "add_final_layer_norm",
    "embedding_norm": "normalize_embedding layernorm_embedding",
    "activation_function": "hidden_act activation",
    "positions": "position_embedding_type static_position_embeddings sinusoidal_pos_embds",
    "output_bias": "add_bias_logits",
    "init_std": "initializer_range",
    "label_smoothing": "label_smoothing_factor",
}
OUR_NAME = {theirs: ours for ours, names in OTHER_NAMES.items() for theirs in names.split()}
UPLOAD_OPTIONS = ("commit_message", "private", "token", "revision", "create_pr")
FORMAT_VERSION = 4  # Of a saved folder. Raise it when older code would misread one.
VOCABULARY_DIGEST = "vocabulary_digest"  # In config.json, it ties the weights to their tokenizer.


class VanillaTransformerConfig(PreTrainedConfig):
    """Settings shared by the three models. `docs/model.md` explains each field."""

    model_type = "vanilla_transformer"
    attribute_map: ClassVar = {"hidden_size": "d_model", "num_hidden_layers": "encoder_layers"}
    keys_to_ignore_at_inference: ClassVar = ["cache", "known"]

    vocab_size: int = 37000
    decoder_vocab_size: int | None = None
    d_model: int = 512
    d_ff: int = 2048
    decoder_d_ff: int | None = None
    num_attention_heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    dropout: float = 0.1
    embedding_dropout: float | None = None
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    positions: str = "sinusoidal"
    max_position_embeddings: int = 5000
    norm_first: bool = False
    final_norm: bool | None = None
    layer_norm_eps: float = 1e-5
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True
    output_bias: bool = False
    label_smoothing: float = 0.0
    classifier_pooling: str = "mean"
    init_std: float = 0.03
    use_cache: bool = True
    pad_token_id: int | None = 0
    bos_token_id: int | None = 1
    eos_token_id: int | list[int] | None = 2
    decoder_start_token_id: int | None = None
    format_version: int = FORMAT_VERSION

    # The name of a subclass of `MultiHeadAttention`, given to `register_attention`, to use in its place.
    self_attention_class: str | None = None
    cross_attention_class: str | None = None

    # What the text layer knows of a translator. `train` and `convert` fill these in.
    languages: list[str] | None = None
    source_style: dict[str, Any] | None = None

    # What a model was trained on. `train` fills these in.
    column_names: dict[str, list[str]] | None = None
    text_pairs: bool | None = None

    # What BERT adds to the paper's encoder.
    embedding_norm: bool = False
    type_vocab_size: int = 0
    sep_token_id: int | None = None
    classifier_activation: str | None = None
    pretrained_from: str | None = None

    # A long text is read in windows of this many tokens. The first few, such as [CLS], belong to every window.
    attention_window: int | None = None
    opening_tokens: int = 0

    # A classifier that `train` fitted on a frozen encoder. See `frozen.py`.
    ngrams: int | None = None
    prototypes: int = 0
    int8_tokens: bool = False

    # Only converted checkpoints depart from the paper in these.
    activation_function: str = "relu"
    scale_embedding: bool = True
    sinusoids: str = "paper"
    position_offset: int = 0
    fixed_length: int | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This model is in format {self.format_version}, and this release reads formats up to "
                f"{FORMAT_VERSION}. Upgrade hf-vanilla-transformer."
            )
        if self.decoder_start_token_id is None:
            self.decoder_start_token_id = self.bos_token_id
        kwargs.pop(VOCABULARY_DIGEST, None)  # It is true of one folder, and not of every model made from its config.
        self.output_attentions = kwargs.pop("output_attentions", False)
        if self.transformers_version is None:
            self._refuse_misspelt(kwargs)
        else:  # A saved model was trained without these, and must still open.
            kwargs = {name: value for name, value in kwargs.items() if name not in OUR_NAME}
        super().__post_init__(**kwargs)
        self.validate()
        self.is_encoder_decoder = self.decoder_layers > 0

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OUR_NAME and not hasattr(type(self), name):
            self.require_fields([name], ())
        super().__setattr__(name, value)

    @classmethod
    def _refuse_misspelt(cls, names: Iterable[str]) -> None:
        """Any other new name is taken for a field of the user's own, as in every transformers config."""
        fields = cls.__dataclass_fields__
        suspects = [name for name in names if name in OUR_NAME or difflib.get_close_matches(name, fields, cutoff=0.85)]
        cls.require_fields(suspects, {*dir(cls), *fields})

    @classmethod
    def from_preset(cls, name: str, **overrides: Any) -> Self:
        """A named size, with any field changed by keyword."""
        if name not in PRESETS:
            raise ValueError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
        cls.require_fields(overrides, {*dir(cls), *cls.attribute_map, "attn_implementation"})
        return cls(**{**PRESETS[name], **overrides})

    @classmethod
    def require_fields(cls, names: Iterable[str], known: Collection[str]) -> None:
        """The constructor stores any keyword, so a misspelt one would silently leave the default in force."""
        if unknown := [name for name in names if name not in known]:
            fields = [name for name in cls.__dataclass_fields__ if name in known]
            guesses = [name for name in fields if str(unknown[0]).lower() in name.split("_")]  # Such as "heads".
            guesses = [OUR_NAME[unknown[0]]] if unknown[0] in OUR_NAME else guesses
            guesses = guesses or difflib.get_close_matches(str(unknown[0]), fields, cutoff=0.5)
            hint = f" Did you mean {' or '.join(guesses)}?" if guesses else ""
            raise ValueError(f"The config has no field {unknown[0]!r}.{hint}")

    @property
    def target_vocab_size(self) -> int:
        return self.vocab_size if self.decoder_vocab_size is None else self.decoder_vocab_size

    def validate(self) -> None:
        """Refuse settings that no model can have."""
        for name in ("vocab_size", "d_model", "d_ff", "num_attention_heads", "encoder_layers"):
            self._require_whole_number(name, least=1)
        self._require_whole_number("max_position_embeddings", least=1)
        for name in ("decoder_layers", "position_offset", "type_vocab_size", "opening_tokens"):
            self._require_whole_number(name, least=0)
        for name in ("decoder_vocab_size", "decoder_d_ff", "fixed_length"):
            if getattr(self, name) is not None:
                self._require_whole_number(name, least=1)
        if self.attention_window is not None:
            self._require_whole_number("attention_window", least=self.opening_tokens + 1)
            if self.decoder_layers or self.positions != "learned":
                raise ValueError("attention_window is for an encoder with learned positions and no decoder.")
        for name in ("dropout", "attention_dropout", "activation_dropout", "label_smoothing"):
            self._require_fraction(name)
        if self.embedding_dropout is not None:
            self._require_fraction("embedding_dropout")
        for name in ("layer_norm_eps", "init_std"):
            if not isinstance(value := getattr(self, name), int | float) or not value > 0:
                raise ValueError(f"{name} must be a number above 0, not {value!r}.")
        for name in SWITCHES:  # A string such as "false" would count as true.
            if (value := getattr(self, name)) not in (True, False, None):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
        if self.d_model % self.num_attention_heads:
            raise ValueError(
                f"d_model ({self.d_model}) must be a multiple of num_attention_heads ({self.num_attention_heads})."
            )
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
        if self.share_encoder_decoder_embeddings and self.target_vocab_size != self.vocab_size:
            raise ValueError(
                f"One embedding matrix cannot serve vocab_size={self.vocab_size} and decoder_vocab_size="
                f"{self.decoder_vocab_size}. Set share_encoder_decoder_embeddings=False."
            )
        self._require_in_vocabulary("pad_token_id", min(self.vocab_size, self.target_vocab_size))
        for name in ("bos_token_id", "eos_token_id", "decoder_start_token_id"):
            self._require_in_vocabulary(name, self.target_vocab_size)

    def _require_whole_number(self, name: str, least: int) -> None:
        if type(value := getattr(self, name)) is not int or value < least:
            raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")

    def _require_fraction(self, name: str) -> None:
        if not isinstance(value := getattr(self, name), int | float) or not 0 <= value < 1:
            raise ValueError(f"{name} must be at least 0 and below 1, not {value!r}.")

    def _require_in_vocabulary(self, name: str, size: int) -> None:
        value = getattr(self, name)
        for token_id in value if isinstance(value, list) else [value]:
            if token_id is not None and token_id not in range(size):
                raise ValueError(f"{name}={value!r} is outside the vocabulary of {size} tokens.")

    # What follows adapts the config to transformers.

    # A plain attribute. The stock property refuses SDPA, but our layers switch to equation 1 when asked for weights.
    output_attentions = False

    def get_text_config(self, decoder: bool | None = None, encoder: bool | None = None) -> Self:
        """The cache and `generate()` read the decoder's depth and vocabulary from this view."""
        if not decoder or encoder or not self.decoder_layers:
            # Trainer writes its tokenizer's special ids here. With two vocabularies, those are not the target's.
            return self if self.decoder_vocab_size is None else copy.copy(self)
        view = copy.copy(self)
        view.vocab_size, view.num_hidden_layers = self.target_vocab_size, self.decoder_layers
        return view

    def to_dict(self) -> dict[str, Any]:
        # A model that was loaded from an older format may have been given fields that only this one has.
        own = {"output_attentions": self.output_attentions, "format_version": FORMAT_VERSION}
        return super().to_dict() | own

    # A saved folder's copy of this file ends here. There, transformers itself saves the code that it loaded.

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Self:
        cls._refuse_misspelt(kwargs)  # The stock method would drop them without a word.
        return super().from_dict(without_pipeline_reference(config_dict), **kwargs)

    def to_diff_dict(self) -> dict[str, Any]:
        return add_references(super().to_diff_dict())

    def save_pretrained(self, save_directory: str | os.PathLike, push_to_hub: bool = False, **kwargs: Any) -> None:
        """Save the settings, and the code that lets the folder load without this package."""
        os.makedirs(save_directory, exist_ok=True)
        write_code(save_directory, translates=self.decoder_layers > 0)
        super().save_pretrained(save_directory, False, **kwargs)
        if push_to_hub:  # The stock method would have sent only the files that it wrote itself.
            options = {name: kwargs[name] for name in UPLOAD_OPTIONS if name in kwargs}
            self.push_to_hub(kwargs.get("repo_id", Path(save_directory).name), **options)
