"""The settings of a search, wherever they were given."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel

from ..paper.search import length_penalty

MAX_EXTRA_LENGTH = 50  # An output is at most this much longer than its input (§6.1).
PENALTY_FORMS = ("power", "paper")
# What `generate()` uses for a setting that nobody gave. transformers has no public name for this table.
STOCK_DEFAULTS: dict[str, Any] = {
    **{"max_length": 20, "min_length": 0, "use_cache": True, "top_k": 50},
    **dict.fromkeys(("num_beams", "num_return_sequences"), 1),
    **dict.fromkeys(("no_repeat_ngram_size", "encoder_no_repeat_ngram_size"), 0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff"), 0.0),
    **dict.fromkeys(("temperature", "top_p", "typical_p"), 1.0),
    **dict.fromkeys(("length_penalty", "repetition_penalty", "encoder_repetition_penalty"), 1.0),
    **dict.fromkeys(("do_sample", "early_stopping", "remove_invalid_values"), False),
    **dict.fromkeys(("output_scores", "return_dict_in_generate"), False),
    **{"num_beam_groups": 1, "diversity_penalty": 0.0},
    **{"num_assistant_tokens": 20, "num_assistant_tokens_schedule": "constant", "assistant_confidence_threshold": 0.4},
    **{"assistant_lookbehind": 10, "target_lookbehind": 10},
}


class GenerationSettings:
    """Finds a setting where `generate()` would: among the arguments, in the given config, then in the model's."""

    def __init__(self, model: PreTrainedModel, given: GenerationConfig | None, arguments: dict[str, Any]) -> None:
        forget_filled_defaults(model.generation_config)
        self.sources = [dict(arguments), vars(given) if given is not None else {}, vars(model.generation_config)]

    def get(self, name: str, default: Any = None) -> Any:
        return next((source[name] for source in self.sources if source.get(name) is not None), default)

    @property
    def penalty(self) -> Callable[[int], float]:
        """A finished hypothesis's length → what its log-probability is divided by."""
        form, alpha = self.get("length_penalty_form", "power"), self.get("length_penalty", 1.0)
        if form not in PENALTY_FORMS:
            raise ValueError(f"length_penalty_form must be one of {PENALTY_FORMS}, not {form!r}.")
        return lambda length: length_penalty(length, alpha) if form == "paper" else length**alpha

    @property
    def fixes_length(self) -> bool:
        return self.get("max_length") is not None or self.get("max_new_tokens") is not None

    def length_limits(self, source_lengths: Tensor, prompt_length: int, most_positions: int) -> Tensor:
        """For each source, the length at which its output stops, counting the decoder's prompt."""
        least = max(self.get("min_length", 0), prompt_length + self.get("min_new_tokens", 0))
        limits = prompt_length + source_lengths + self.get("max_extra_length", MAX_EXTRA_LENGTH)
        return limits.clamp(min=least).clamp(max=most_positions)


def forget_filled_defaults(settings: GenerationConfig) -> None:
    """Undoes `Seq2SeqTrainer`, which fills every empty setting with its default, and so limits outputs to 20 tokens."""
    known = [name for name in STOCK_DEFAULTS if hasattr(settings, name)]
    if all(getattr(settings, name) is not None for name in known):
        for name in known:
            if getattr(settings, name) == STOCK_DEFAULTS[name]:
                setattr(settings, name, None)
