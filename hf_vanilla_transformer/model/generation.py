"""`generate()` for a translator: the stock search, with the paper's length limit and length penalty (§6.1)."""

# mypy: disable-error-code="override"

import copy
import inspect
import math
import os
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from transformers import (
    GenerationConfig,
    GenerationMixin,
    PreTrainedModel,
    StoppingCriteria,
    StoppingCriteriaList,
)

from ..paper.search import MAX_EXTRA_LENGTH, length_penalty

HEAD_MASKS = ("head_mask", "decoder_head_mask", "cross_attn_head_mask")
ONE_BEAM = ("do_sample", "streamer", "assistant_model", "prompt_lookup_num_tokens")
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
DECODING = {"num_beams": 4, "length_penalty": 0.6, "length_penalty_form": "paper", "max_extra_length": 50}  # §6.1


class GenerationSettings:
    """Finds a setting where `generate()` would: among the arguments, in the given config, then in the model's."""

    def __init__(self, model: PreTrainedModel, given: GenerationConfig | None, arguments: dict[str, Any]) -> None:
        undo_trainer(model)
        self.sources = [dict(arguments), vars(given) if given is not None else {}, vars(model.generation_config)]
        # Whoever asks to sample or to stream means one beam, whatever is saved with the model.
        asked = {name for source in self.sources[:2] for name in ("num_beams", *ONE_BEAM) if source.get(name)}
        if asked and "num_beams" not in asked:
            self.sources[0]["num_beams"] = 1

    def get(self, name: str, default: Any = None) -> Any:
        return next((source[name] for source in self.sources if source.get(name) is not None), default)

    @property
    def has_paper_penalty(self) -> bool:
        if (form := self.get("length_penalty_form", "power")) not in PENALTY_FORMS:
            raise ValueError(f"length_penalty_form must be one of {PENALTY_FORMS}, not {form!r}.")
        return form == "paper"

    @property
    def penalty(self) -> Callable[[int], float]:
        """A finished hypothesis's length → what its log-probability is divided by."""
        alpha, is_papers = self.get("length_penalty", 1.0), self.has_paper_penalty
        return lambda length: length_penalty(length, alpha) if is_papers else length**alpha

    @property
    def fixes_length(self) -> bool:
        return self.get("max_length") is not None or self.get("max_new_tokens") is not None

    def length_limits(self, source_lengths: Tensor, prompt_length: int, most_positions: int) -> Tensor:
        """For each source, the length at which its output stops, counting the decoder's prompt."""
        least = max(self.get("min_length", 0), prompt_length + self.get("min_new_tokens", 0))
        limits = prompt_length + source_lengths + self.get("max_extra_length", MAX_EXTRA_LENGTH)
        return limits.clamp(min=least).clamp(max=most_positions)


def undo_trainer(model: PreTrainedModel) -> None:
    """Takes back two changes that Trainer makes to a model's generation config."""
    settings, config = model.generation_config, model.config
    # It fills every empty setting with its default, and so limits outputs to 20 tokens.
    known = [name for name in STOCK_DEFAULTS if hasattr(settings, name)]
    if all(getattr(settings, name) is not None for name in known):
        for name in known:
            if getattr(settings, name) == STOCK_DEFAULTS[name]:
                setattr(settings, name, None)
    # It writes in its tokenizer's special ids, the end token in front of ours. With two vocabularies they are wrong.
    if isinstance(model, TranslationGenerationMixin) and config.decoder_vocab_size is not None:
        settings.bos_token_id, settings.pad_token_id = config.bos_token_id, config.pad_token_id
        if isinstance(ends := settings.eos_token_id, list) and config.eos_token_id in (ends[1:], *ends[1:2]):
            settings.eos_token_id = config.eos_token_id if len(ends) == 2 else ends[1:]


class PaperAlpha(float):
    """The α of the paper's length penalty. A plain float is that of transformers' n^α."""

    def exponent(self, length: int) -> float:
        """The e for which length^e is the paper's penalty. At length 1, both are 1 for any e."""
        return math.log(length_penalty(length, self), length) if length > 1 else float(self)


class PaperPenaltyMixin(GenerationMixin):
    """The stock beam search divides by length^α in these two methods, and has no public hook for another penalty."""

    def _update_finished_beams(self, **step: Any) -> Any:
        if isinstance(alpha := step.get("length_penalty"), PaperAlpha):
            step["length_penalty"] = alpha.exponent(step["cur_len"] + 1 - step["decoder_prompt_len"])
        return super()._update_finished_beams(**step)

    def _check_early_stop_heuristic(self, **step: Any) -> Any:
        if isinstance(alpha := step.get("length_penalty"), PaperAlpha):
            end = step["max_length"] if step["early_stopping"] == "never" and alpha > 0 else step["cur_len"]
            step["length_penalty"] = alpha.exponent(end - step["decoder_prompt_len"])
        return super()._check_early_stop_heuristic(**step)


class SentenceLengthLimit(StoppingCriteria):
    """Stops each sentence at its own limit, so that its neighbours in the batch make no difference."""

    def __init__(self, limits: Tensor) -> None:
        self.limits = limits

    def __call__(self, input_ids: Tensor, scores: Tensor, **kwargs: Any) -> Tensor:
        hypotheses = len(input_ids) // len(self.limits)
        return (self.limits <= input_ids.shape[1]).repeat_interleave(hypotheses).to(input_ids.device)


class TranslationGenerationMixin(PreTrainedModel, PaperPenaltyMixin):
    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """`GenerationMixin.generate`, with two more settings, which a generation config can hold as well.

        max_extra_length: without `max_length` or `max_new_tokens`, an output ends this many tokens (50)
            after its source's length.
        length_penalty_form: "power" divides a beam's score by n^α, and "paper" by ((5 + n) / 6)^α.
        """
        kwargs.update(zip([*inspect.signature(GenerationMixin.generate).parameters][3:], args, strict=False))
        settings = GenerationSettings(self, generation_config, kwargs)
        kwargs.pop("max_extra_length", None)
        kwargs.pop("length_penalty_form", None)
        if kwargs.get("encoder_outputs") is not None and kwargs.get("head_mask") is not None:
            raise ValueError("head_mask cannot change the given encoder_outputs.")
        for name in HEAD_MASKS:  # The stock method would repeat a tensor's rows for each beam.
            if isinstance(kwargs.get(name), Tensor):
                kwargs[name] = kwargs[name].tolist()
        pad_id = settings.get("pad_token_id")
        changes: dict[str, Any] = {"num_beams": settings.get("num_beams", 1)}
        if not self.get_decoder().suits_a_cache() and not settings.sources[0].get("use_cache"):
            changes["use_cache"] = False

        if (mask := self._source_mask(inputs, kwargs, settings)) is not None:
            kwargs["attention_mask"] = mask
            if not settings.fixes_length:
                source_lengths, prompt_length = mask.sum(dim=-1).long(), self._prompt_length(kwargs, settings)
                limits = settings.length_limits(source_lengths, prompt_length, self.config.max_position_embeddings)
                changes["max_length"] = int(limits.max())
                criteria = [*(kwargs.get("stopping_criteria") or []), SentenceLengthLimit(limits)]
                kwargs["stopping_criteria"] = StoppingCriteriaList(criteria)

        # Beam search takes pad id 0 for "no pad id" and fills with EOS, so it gets an unused id to fill with.
        stand_in = self.config.target_vocab_size
        if settings.get("num_beams", 1) > 1:
            if settings.has_paper_penalty:
                changes["length_penalty"] = PaperAlpha(settings.get("length_penalty", 1.0))
                if not hasattr(GenerationMixin, "_update_finished_beams"):
                    warnings.warn("This release of transformers can only divide a beam's score by n^α.", stacklevel=2)
            if pad_id == 0:
                changes["pad_token_id"] = stand_in
        elif settings.get("length_penalty") is not None:
            changes["length_penalty"] = 1.0  # It means nothing to one beam, and the stock method warns about it.

        if generation_config is None:
            kwargs.update(changes)
        else:
            generation_config = copy.deepcopy(generation_config)
            for name, value in changes.items():
                setattr(generation_config, name, value)
                kwargs.pop(name, None)
        output = super().generate(inputs, generation_config, **kwargs)

        if "pad_token_id" in changes:
            sequences = output if isinstance(output, Tensor) else output.sequences
            sequences.masked_fill_(sequences == stand_in, pad_id)
        return output

    def prepare_inputs_for_generation(self, *args: Any, head_mask: Any = None, **kwargs: Any) -> Any:
        """The encoder has run by now, so its `head_mask` goes no further."""
        return super().prepare_inputs_for_generation(*args, **kwargs)

    def _source_mask(
        self, inputs: Tensor | None, kwargs: dict[str, Any], settings: GenerationSettings
    ) -> Tensor | None:
        """The given mask, or else one that hides the source's padding, which the stock method would attend to."""
        if (mask := kwargs.get("attention_mask")) is not None:
            return mask
        ids = inputs if inputs is not None else kwargs.get("input_ids")
        pad_id = settings.get("pad_token_id")
        if ids is not None:
            can_tell = pad_id is not None and pad_id != settings.get("eos_token_id")
            return (ids != pad_id).long() if can_tell else torch.ones_like(ids)
        states = kwargs["encoder_outputs"][0] if kwargs.get("encoder_outputs") else kwargs.get("inputs_embeds")
        return None if states is None else states.new_ones(states.shape[:2], dtype=torch.long)

    @staticmethod
    def _prompt_length(kwargs: dict[str, Any], settings: GenerationSettings) -> int:
        """With the start token, which the stock method puts in front of a prompt that lacks it."""
        if (prompt := kwargs.get("decoder_input_ids")) is None:
            return 1
        start = torch.as_tensor(settings.get("decoder_start_token_id", settings.get("bos_token_id", -1)))
        return prompt.shape[1] + int((prompt[:, 0] != start.to(prompt.device)).all())

    def compute_transition_scores(
        self, sequences: Tensor, scores: Any, beam_indices: Tensor | None = None, normalize_logits: bool = False
    ) -> Tensor:
        """Each generated token's score. The stock method would index by the size of the source's vocabulary."""
        steps = torch.stack(tuple(scores), dim=1)  # (rows, steps, vocabulary)
        steps = steps.log_softmax(dim=-1) if normalize_logits else steps
        if beam_indices is None:
            beam_indices = torch.arange(len(steps), device=steps.device)[:, None].expand(steps.shape[:2])
        length = int((beam_indices >= 0).sum(dim=1).max())  # A beam that has ended has the index -1.
        rows = beam_indices[:, :length]
        return steps[rows, torch.arange(length), sequences[:, -length:]].masked_fill(rows < 0, 0)

    def save_pretrained(self, save_directory: str | os.PathLike, *args: Any, **kwargs: Any) -> None:
        undo_trainer(self)
        # Loading drops our two settings from a generation config that was derived from the model's. A new one is not.
        if (saved := self.generation_config.to_diff_dict()).keys() & {"max_extra_length", "length_penalty_form"}:
            public = {name: value for name, value in saved.items() if not name.startswith("_")}
            self.generation_config = GenerationConfig(**public)
        super().save_pretrained(save_directory, *args, **kwargs)


def use_the_papers_search(model: PreTrainedModel) -> None:
    vars(model.generation_config).update(DECODING)
