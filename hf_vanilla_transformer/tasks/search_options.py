"""A user's choice of search. This file imports no torch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from ..errors import UserError, require_count

MOST_BEAMS = 1000
RANGES = {"length_penalty": (-10, 10), "top_p": (0, 1), "temperature": (0, 1000)}


@dataclass(frozen=True, kw_only=True)
class SearchOptions:
    """Each field is a keyword of `translate`. Whatever is None is left to the model's own settings."""

    beams: int | None = None
    n_best: int | None = None  # If it is given, the hypotheses have scores.
    length_penalty: float | None = None
    sample: bool = False
    top_p: float | None = None
    temperature: float | None = None
    seed: int | None = None
    ensemble: Sequence[Any] = ()  # Loaded models.
    compile: bool = False

    def __post_init__(self) -> None:
        if self.beams is not None:
            require_count("beams", self.beams, "Give 1 for greedy search, or more for beam search.")
        if self.n_best is not None:
            require_count("`n_best`", self.n_best)
        for name in ("beams", "n_best"):
            if (count := getattr(self, name) or 1) > MOST_BEAMS:
                raise UserError(f"`{name}` is {count:,}, and the limit is {MOST_BEAMS:,}. More than 10 seldom help.")
        for name, (low, high) in RANGES.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and low < float(value) <= high):
                raise UserError(f"`{name}` must be a number above {low} and at most {high}, not {value!r}.")
        if self.seed is not None and not (isinstance(self.seed, Integral) and self.seed >= 0):
            raise UserError(f"`seed` must be a whole number of at least 0, not {self.seed!r}.")
        for name in ("top_p", "temperature", "seed"):
            if getattr(self, name) is not None and not self.sample:
                raise UserError(f"`{name}` is for sampling, and a search has no use for it. Add `sample=True`.")
        if self.sample and ((self.beams or 1) > 1 or self.length_penalty is not None):
            raise UserError("`sample` draws its tokens and searches nothing. Leave out `beams` and `length_penalty`.")
        if not self.sample and (self.n_best or 1) > (self.beams or math.inf):
            raise UserError(f"`n_best` is {self.n_best}, and there is only one hypothesis a beam. Raise `beams`.")

    def for_generate(self, own_beams: int = 1) -> dict[str, Any]:
        beams = 1 if self.sample else self.beams or (self.n_best and max(self.n_best, own_beams))
        options = {"num_beams": beams, "length_penalty": self.length_penalty, "num_return_sequences": self.n_best}
        options["compile"] = self.compile or None
        return {name: value for name, value in options.items() if value is not None}
