"""What a user may choose for a training run. This file imports no torch, so that the command line can read it."""

import math
from dataclasses import dataclass, fields

from ..errors import UserError

CHOICES = {"recipe": ("scaled", "paper"), "precision": ("fp32", "bf16")}
LEAST = {"vocab_size": 259, "epochs": 1, "max_steps": 1, "save_steps": 1, "seed": 0, "batch_tokens": 1}
LEAST |= {"max_length": 2, "warmup_steps": 0}
MOST = {"vocab_size": 1_000_000, "batch_tokens": 10_000_000, "seed": 2**32 - 1}


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is a keyword of `train`. Whatever is None, the run chooses to suit the data and the machine."""

    preset: str | None = None
    vocab_size: int | None = None
    epochs: int | None = None
    max_steps: int | None = None
    save_steps: int | None = None
    seed: int | None = None
    learning_rate: float | None = None
    warmup_steps: int | None = None
    batch_tokens: int | None = None
    dropout: float | None = None
    subword_dropout: float | None = None
    token_dropout: float | None = None
    adversarial_norm: float | None = None
    piece_sharing: bool | None = None
    robust: bool | None = None
    max_length: int | None = None
    recipe: str | None = None
    precision: str | None = None
    tokenize: str | None = None

    def __post_init__(self) -> None:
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
            if not 0 <= (rate := getattr(self, name) or 0) < 1:
                raise UserError(f"`{name}` must be at least 0 and below 1, not {rate}.")
        if not 0 <= (self.adversarial_norm or 0) < math.inf:
            raise UserError(f"`adversarial_norm` must be 0 or more, such as 3, not {self.adversarial_norm}.")
        if self.epochs and self.max_steps:
            raise UserError("`epochs` and `max_steps` both set the length of the run. Give one of them.")

    def given(self) -> dict[str, object]:
        return {field.name: value for field in fields(self) if (value := getattr(self, field.name)) is not None}
