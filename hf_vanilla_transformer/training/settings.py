"""The settings of a training run. Each option is declared here once: its flag, keyword, check and record follow.

This file imports no torch, so that the command line shows its help at once.
"""

import difflib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from ..errors import UserError, option

COOLDOWN_SHARE = 0.2  # Of the steps so far, in which the rate falls to 0 (Hägele et al., 2024).


@dataclass(frozen=True)
class Option:
    """A setting that the user may give."""

    type: type
    help: str
    least: float = 0
    most: float = math.inf  # A whole number may reach it. A fraction stays below.
    choices: Sequence[str] = ()
    task: str | None = None  # The only task that it suits.
    decides_weights: bool = True  # If not, it may change when a run is resumed.
    metavar: str | None = None


def _option(default: Any, type: type, help: str, **rules: Any) -> Any:
    return field(default=default, metadata={"option": Option(type, help, **rules)})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`recipe.py` scales many of these defaults. A checkpoint that lacks a field resumes with its default."""

    # The model.
    preset: str | None = _option(
        None, str, "model size: tiny, small, base or big; for a classifier also compact or dialogue", metavar="NAME"
    )
    config: Mapping[str, Any] | None = _option(None, dict, "set a config field, as in d_ff=512", metavar="FIELD=VALUE")
    vocab_size: int | None = _option(None, int, "maximum vocabulary size", least=259, most=1_000_000)
    add_token: Sequence[str] | None = _option(None, list, "keep a tag, such as <2ko>, as one token", metavar="TEXT")
    both_directions: bool = _option(False, bool, "also learn to translate from target to source", task="translation")
    max_length: int = _option(256, int, "skip longer pairs, and cut longer texts (default: 256 tokens)", least=2)

    # The schedule.
    recipe: str = _option(
        "scaled",
        str,
        "scaled suits the data, paper has the paper's values, and thorough trains longer (default: scaled)",
        choices=("scaled", "paper", "thorough"),
    )
    epochs: float = _option(0, int, "passes over the data", least=1)
    max_steps: int = _option(0, int, "number of weight updates, instead of epochs", least=1)
    minutes: float | None = _option(None, float, "time budget, instead of epochs", least=math.ulp(0))
    patience: int | None = _option(None, int, "end early after N validations without improvement", least=1)
    batch_tokens: int = _option(0, int, "batch size in tokens per side, over all processes", least=1, most=10_000_000)
    learning_rate: float = _option(0.0, float, "peak learning rate", least=math.ulp(0))
    warmup_steps: int = _option(0, int, "steps in which the learning rate rises to its peak")
    optimizer: str = _option(
        "adam", str, "adam is the paper's (default: muon for a new translator)", choices=("adam", "muon")
    )
    seed: int = _option(0, int, "random seed for weights, batches and dropout (default: 0)", most=2**32 - 1)

    # Regularisation.
    dropout: float = _option(0.1, float, "dropout rate", most=1)
    weight_decay: float = _option(0.0, float, "weight decay of the matrices, as in AdamW")
    r_drop: float = _option(
        0.0, float, "R-Drop strength: penalises disagreement between two dropout passes", task="translation"
    )
    subword_dropout: float = _option(0.0, float, "probability of splitting an input token in two", most=1)
    token_dropout: float = _option(0.0, float, "probability of dropping an input token", most=1)
    adversarial_norm: float = _option(0.0, float, "adversarial training: size of the push on the embeddings")
    piece_sharing: bool = _option(False, bool, "let a rare token learn from the shorter tokens inside it")
    robust: bool = _option(False, bool, "vary names, numbers and case (default: for prose)", task="translation")
    balance: bool = _option(
        False, bool, "favour rare classes (default: if they are lopsided, and it helps)", task="classification"
    )

    # The machine, and what is reported.
    precision: str = _option("fp32", str, "number format (default: the faster one)", choices=("fp32", "bf16"))
    compile: bool = _option(False, bool, "use torch.compile, for a long run on a GPU", decides_weights=False)
    save_steps: int = _option(0, int, "steps between checkpoints", least=1, decides_weights=False)
    tokenize: str | None = _option(
        None, str, "BLEU tokenizer for validation (default: suits the language)", task="translation", metavar="NAME"
    )
    report_to: str | None = _option(
        None, str, "also log the curves to the subfolder runs", choices=("tensorboard",), decides_weights=False
    )

    # What the recipe alone decides.
    steps_per_epoch: int = 1
    pass_tokens: int = 4096  # A larger batch takes several forward passes.
    validation_steps: int = 1
    averaged_checkpoints: int = 5
    averaging_steps: int = 1
    label_smoothing: float | None = None  # The config's, during the run.
    head_learning_rate: float | None = None  # For a new output layer on a pretrained encoder.
    freezes_tokens: bool = False
    cleaning: bool = False
    calibrates: bool = False
    two_way_steps: int = 0  # Until this step, every second batch is translated backwards.
    cooldown_step: int | None = None  # Where the patience ran out.

    @property
    def last_step(self) -> int:
        if self.cooldown_step is None:
            return self.max_steps
        return min(self.max_steps, self.cooldown_step + math.ceil(self.cooldown_step * COOLDOWN_SHARE))

    def cooling_down(self, step: int) -> "Settings":
        two_way_steps = self.two_way_steps if self.both_directions else min(step, self.two_way_steps)
        return replace(self, cooldown_step=step, two_way_steps=two_way_steps)

    def rate_at(self, step: int) -> float:
        """The learning rate of a step, counted from 1. It rises in a line to `learning_rate`, then decays."""
        if (start := self.cooldown_step) is not None and step > start:
            return self.rate_at(start) * (self.last_step + 1 - step) / (self.last_step + 1 - start)
        if step <= self.warmup_steps:
            return self.learning_rate * step / self.warmup_steps
        if self.recipe == "paper":  # Equation 3, scaled to the run's peak. By default that is the paper's own.
            return self.learning_rate * math.sqrt(max(1, self.warmup_steps) / step)
        return self.learning_rate * (self.max_steps + 1 - step) / (self.max_steps + 1 - self.warmup_steps)

    @property
    def steps_before_r_drop(self) -> int:
        """R-Drop doubles the work of a step, so it waits until the model is about to overfit."""
        return max(self.max_steps // 3, 0 if self.both_directions else self.two_way_steps)

    def r_drop_at(self, step: int) -> float:
        return self.r_drop if step > self.steps_before_r_drop else 0.0

    def work(self, first: int, last: int) -> int:
        """The passes through the model from one step to another, as a measure of their time."""
        return last - first + (max(0, last - max(first, self.steps_before_r_drop)) if self.r_drop else 0)

    def is_averaged(self, step: int) -> bool:
        intervals_left, rest = divmod(self.last_step - step, self.averaging_steps)
        return rest == 0 and intervals_left < self.averaged_checkpoints


OPTIONS: dict[str, Option] = {each.name: each.metadata["option"] for each in fields(Settings) if each.metadata}
Given = dict[str, Any]  # The options that a user gave.


def describes_new_model(given: Given) -> bool:
    """Whether a classifier is to start from scratch. The last two need a vocabulary that we learn."""
    own = ("preset", "config", "vocab_size", "piece_sharing", "subword_dropout")
    return any(map(given.get, own)) or given.get("recipe") == "paper"


def describes_gradient_training(given: Given) -> bool:
    """Otherwise a pretrained encoder stays frozen. Fitting its head is in fp32, and is the same for every seed."""
    return bool(given.keys() - {"seed", "balance", "precision"}) or given.get("precision") == "bf16"


def checked_options(task: str, keywords: Mapping[str, Any]) -> Given:
    """The keywords of `train` that were given, in the types that `Settings` has."""
    if unknown := sorted(keywords.keys() - OPTIONS.keys()):
        guess = "".join(f" Did you mean {option(name)}?" for name in difflib.get_close_matches(unknown[0], OPTIONS, 1))
        raise UserError(f"Training has no option {option(unknown[0])}.{guess}")
    given = {name: _checked(name, value) for name, value in keywords.items() if value not in (None, [], (), {})}

    for name in ("dropout", "vocab_size"):  # These config fields are options too.
        value = given.get("config", {}).get(name)
        if value is not None and given.setdefault(name, _checked(name, value)) != value:
            raise UserError(f"{option(name)} and {option('config')} give {name} two values. Keep one.")
    if len(lengths := [option(name) for name in ("epochs", "max_steps", "minutes") if name in given]) > 1:
        raise UserError(f"{lengths[0]} and {lengths[1]} both set the length of the run. Give one.")
    misplaced = [option(name) for name, value in given.items() if value and OPTIONS[name].task not in (None, task)]
    if task != "translation" and given.get("recipe") == "thorough":
        misplaced.append(option("recipe", "thorough"))
    if misplaced:
        other = "classifier" if task == "translation" else "translator"
        raise UserError(f"{misplaced[0]} is for a {other}. Leave it out.")
    return given


def deciding(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that make a difference to the weights."""
    return {name: value for name, value in settings.items() if name not in OPTIONS or OPTIONS[name].decides_weights}


def _checked(name: str, value: Any) -> Any:
    rule = OPTIONS[name]
    if rule.type is int:
        if isinstance(value, Integral) and int(value) > rule.most:
            raise UserError(f"{option(name)} is {value:,}, and the limit is {rule.most:,}.")
        expected = f"a whole number of at least {rule.least}"
        fits = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= rule.least
    elif rule.type is float:
        expected = "a number above 0" if rule.least else "at least 0"
        expected += f" and below {rule.most}" if rule.most < math.inf else ""
        fits = isinstance(value, Real) and rule.least <= float(value) < rule.most
    elif rule.type is list:
        value = [*dict.fromkeys([value] if isinstance(value, str) else value)]
        expected = "a tag such as <2ko>, with no spaces around it"
        fits = all(isinstance(tag, str) and tag.isprintable() and tag == " ".join(tag.split()) != "" for tag in value)
    elif rule.type is dict:
        expected, fits = 'fields with their values, such as {"d_ff": 512}', isinstance(value, Mapping)
    elif rule.type is bool:
        expected, fits = "True or False", value in (True, False)
    else:
        expected = " or ".join(rule.choices) or "a name"
        fits = value in rule.choices if rule.choices else isinstance(value, str)
    if not fits:
        raise UserError(f"{option(name)} must be {expected}, not {value!r}.")
    return rule.type(value)
