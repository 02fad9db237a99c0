"""What a user may choose for a training run. This file imports no torch, so that the command line can read it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..errors import UserError
from ..text.cleaning import clean

CHOICES = {
    "recipe": ("scaled", "paper", "thorough"),
    "optimizer": ("adam", "muon"),
    "precision": ("fp32", "bf16"),
    "report_to": ("tensorboard",),
}
LEAST = {"vocab_size": 259, "epochs": 1, "max_steps": 1, "save_steps": 1, "seed": 0, "batch_tokens": 1}
LEAST |= {"max_length": 2, "warmup_steps": 0, "patience": 1}
MOST = {"vocab_size": 1_000_000, "batch_tokens": 10_000_000, "seed": 2**32 - 1}
FREE_ON_RESUME = ("save_steps", "report_to", "compile")


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is a keyword of `train`. Whatever is None, the run chooses to suit the data and the machine."""

    preset: str | None = None
    config: Mapping[str, Any] | None = None
    add_token: Sequence[str] | None = None
    vocab_size: int | None = None
    epochs: int | None = None
    max_steps: int | None = None
    patience: int | None = None
    save_steps: int | None = None
    seed: int | None = None
    learning_rate: float | None = None
    warmup_steps: int | None = None
    batch_tokens: int | None = None
    optimizer: str | None = None
    weight_decay: float | None = None
    r_drop: float | None = None
    dropout: float | None = None
    subword_dropout: float | None = None
    token_dropout: float | None = None
    adversarial_norm: float | None = None
    piece_sharing: bool | None = None
    robust: bool | None = None
    balance: bool | None = None
    max_length: int | None = None
    recipe: str | None = None
    precision: str | None = None
    tokenize: str | None = None
    report_to: str | None = None
    compile: bool | None = None

    def __post_init__(self) -> None:
        self._tidy_config()
        tags = [self.add_token] if isinstance(self.add_token, str) else self.add_token
        object.__setattr__(self, "add_token", [*dict.fromkeys(tags or ())] or None)
        for tag in self.add_token or ():
            if not isinstance(tag, str) or not tag or tag != clean(tag):
                raise UserError(f"`add_token` takes a tag such as <2ko>, with no spaces around it, not {tag!r}.")
        for name, value in self.given().items():
            if name in LEAST and (type(value) is not int or value < LEAST[name]):
                raise UserError(f"`{name}` must be a whole number of at least {LEAST[name]}, not {value!r}.")
            if name in MOST and isinstance(value, int) and value > MOST[name]:
                raise UserError(f"`{name}` is {value:,}, and the limit is {MOST[name]:,}.")
            if name in CHOICES and value not in CHOICES[name]:
                raise UserError(f"`{name}` must be {' or '.join(CHOICES[name])}, not {value!r}.")
        if self.learning_rate is not None and not 0 < self.learning_rate < math.inf:
            raise UserError(f"`learning_rate` must be a number above 0, such as 0.001, not {self.learning_rate}.")
        for name in ("dropout", "subword_dropout", "token_dropout"):
            if not isinstance(rate := getattr(self, name) or 0, int | float) or not 0 <= rate < 1:
                raise UserError(f"`{name}` must be at least 0 and below 1, not {rate!r}.")
        for name, usual in (("adversarial_norm", 3), ("weight_decay", 0.1), ("r_drop", 3)):
            if not isinstance(value := getattr(self, name) or 0, int | float) or not 0 <= value < math.inf:
                raise UserError(f"`{name}` must be 0 or more, such as {usual}, not {value!r}.")
        if self.epochs and self.max_steps:
            raise UserError("`epochs` and `max_steps` both set the length of the run. Give one of them.")

    def _tidy_config(self) -> None:
        """Two config fields are options in their own right, which the recipe has a say in."""
        if not isinstance(self.config or {}, Mapping):
            raise UserError(f'`config` takes fields with their values, such as {{"d_ff": 512}}, not {self.config!r}.')
        object.__setattr__(self, "config", dict(self.config or {}) or None)
        for name in ("dropout", "vocab_size"):
            if self.config and name in self.config:
                if getattr(self, name) not in (None, self.config[name]):
                    raise UserError(f"`{name}` and `config` give {name} two values. Keep one.")
                object.__setattr__(self, name, self.config[name])

    def given(self) -> dict[str, object]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}

    def for_translators(self) -> str | None:
        """The first option that is given and means nothing to a classifier."""
        if self.recipe == "thorough":
            return 'recipe="thorough"'
        return next((name for name in ("robust", "tokenize", "r_drop") if getattr(self, name)), None)

    def deciding(self) -> dict[str, object]:
        """Those of the given options that make a difference to the weights."""
        return {name: value for name, value in self.given().items() if name not in FREE_ON_RESUME}
