"""`pipeline("translation")`, which transformers 5 no longer ships: the text layer, joined to a model's search."""

# The base class types its stages for one text at a time, and its loading switches as None.
# mypy: disable-error-code="override,assignment"
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, ClassVar

import torch
from transformers import Pipeline, PreTrainedModel, PreTrainedTokenizerBase

from ..batching import Sources
from ..errors import UserError, require_count
from ..fields import has_both_directions, language_pair, source_style
from ..text.cleaning import require_text
from ..text.layer import BATCH_SIZE, TextTranslator, logger
from ..text.locales import primary_language
from ..text.stand_ins import Hypothesis
from ..text.words import for_targets
from .decoding import Search, generate_all, log_probabilities, start_token_id, token_log_probabilities
from .generation import HEAD_MASKS, GenerationSettings

Scoring = Callable[[Sources, Sources], list[float]]  # Sources and their translations → a score for each pair.
Options = dict[str, Any]
Translations = list[dict[str, Any]]
TASK_WITH_LANGUAGES = re.compile(r"translation_([\w-]+?)_to_([\w-]+)")


def output_tokenizer(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase) -> PreTrainedTokenizerBase:
    """The tokenizer that reads a translator's output ids."""
    if (own := getattr(model, "target_tokenizer", None)) is not None:
        return own
    source_size = model.config.vocab_size
    target_size = getattr(model.config, "decoder_vocab_size", None) or source_size
    # Marian's and FSMT's tokenizers hold both vocabularies; a plain tokenizer.json holds one.
    if target_size != source_size and tokenizer.is_fast:
        raise ValueError(
            f"This model reads {source_size} tokens and writes {target_size}, but has no target tokenizer. "
            "Save one in the model's target_tokenizer subfolder, or set model.target_tokenizer."
        )
    return tokenizer


def _head_masks(options: Options) -> Options:
    return {name: options[name] for name in HEAD_MASKS if name in options}


@dataclass
class ModelEngine:
    """A transformers model, as the text layer uses it. `options` are those of `generate()`."""

    model: PreTrainedModel
    target_tokenizer: Any
    search_all: Search
    batch_size: int
    scoring: Scoring | None
    clean_up_tokenization_spaces: bool | None
    options: Options
    sorts: bool = False  # By score. A search gives its hypotheses in that order, and sampling does not.

    def search(self, sources: list[list[int]]) -> list[list[Hypothesis]]:
        outputs = self.search_all(self.model, sources, self.batch_size, self.options)
        repeated = [source for source, row in zip(sources, outputs, strict=True) for _ in row]
        scores = iter(self.scoring(repeated, [ids for row in outputs for ids in row]) if self.scoring else ())
        decode = partial(
            self.target_tokenizer.decode,
            skip_special_tokens=True,
            clean_up_tokenization_spaces=self.clean_up_tokenization_spaces,
        )
        rows = [[Hypothesis(decode(ids), next(scores, None), ids) for ids in row] for row in outputs]
        return [sorted(row, key=lambda each: -(each.score or 0)) for row in rows] if self.sorts else rows

    def encode_targets(self, texts: list[str]) -> list[list[int]]:
        return for_targets(self.target_tokenizer)(text_target=texts, verbose=False)["input_ids"]

    def score(self, sources: list[list[int]], targets: list[list[int]]) -> list[list[float]]:
        limit = getattr(self.model.config, "max_position_embeddings", None)
        return token_log_probabilities(
            [self.model], sources, [target[:limit] for target in targets], **_head_masks(self.options)
        )


def text_translator(
    model: PreTrainedModel,
    tokenizer: PreTrainedTokenizerBase,
    search_all: Search,
    *,
    split: bool | None = None,
    bare: bool = False,
    to: str | None = None,
    language: str | None = None,
    prefix: str = "",
    truncation: bool = False,
    scoring: Scoring | None = None,
    sorts: bool = False,
    batch_size: int = BATCH_SIZE,
    clean_up_tokenization_spaces: bool | None = None,
    **options: Any,
) -> TextTranslator:
    """`options` are those of `generate()`."""
    settings, config = GenerationSettings(model, options.get("generation_config"), options), model.config
    require_count("num_beams", settings.get("num_beams", 1))
    require_count("batch_size", batch_size)
    for name, mask in _head_masks(options).items():  # The sources are sorted, so a mask cannot have a row for each.
        if mask is not None and torch.as_tensor(mask).dim() != 2:
            raise ValueError(f"{name} must have the shape (layers, heads).")
    target_tokenizer = output_tokenizer(model, tokenizer)
    token_limit = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
    translator = TextTranslator(
        tokenizer=tokenizer,
        engine=ModelEngine(
            model, target_tokenizer, search_all, batch_size, scoring, clean_up_tokenization_spaces, options, sorts
        ),
        token_limit=min(token_limit, tokenizer.model_max_length) if truncation else token_limit,
        style=source_style(config),
        languages=language_pair(config),
        split=split,
        bare=bare,
        to=to,
        truncation=truncation,
        prefix=prefix,
        hypothesis_count=settings.get("num_return_sequences", 1),
    )
    return translator.reading(language)


class TranslationPipeline(Pipeline):
    """A text or a list of texts → `[{"translation_text": ...}, ...]`.

    `docs/model.md` lists the keywords. The others are those of `generate()`, whether they are given here or with a
    call. With `num_return_sequences`, each text of a list gets a list.
    Each stage works on many texts at once, so that their sentences can be sorted into batches of similar length.
    """

    tokenizer: Any
    search: ClassVar[Search] = generate_all  # Importing the package puts `search_all` here.
    _load_tokenizer = True
    _load_processor = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, *args: Any, target_tokenizer: Any = None, **kwargs: Any) -> None:
        kwargs.pop("local_files_only", None)  # `pipeline()` reads it and passes it on.
        if named := TASK_WITH_LANGUAGES.fullmatch(kwargs.get("task") or ""):
            own = (getattr(model.config, "task_specific_params", None) or {}).get(named[0], {})  # T5's has its prefix.
            kwargs = {"src_lang": named[1], "tgt_lang": named[2], **own, **kwargs}
        self.batch_size = kwargs.get("batch_size") or BATCH_SIZE
        super().__init__(model, *args, **kwargs)
        if target_tokenizer is not None:
            model.target_tokenizer = target_tokenizer
        self.target_tokenizer = output_tokenizer(model, self.tokenizer)

    def __call__(self, inputs: Any, *, batch_size: int | None = None, num_workers: Any = None, **kwargs: Any) -> Any:
        """A generator or a dataset of texts gives an iterator, with a list for each text."""
        options = {"batch_size": batch_size or self.batch_size, **kwargs}
        require_count("batch_size", options["batch_size"])
        if isinstance(inputs, list | tuple):
            results = self._translate(list(inputs), **options) if inputs else []
            return [result[0] if len(result) == 1 else result for result in results]
        if isinstance(inputs, dict | bytes):
            raise UserError(f"The translation pipeline takes text, not {type(inputs).__name__}.")
        if isinstance(inputs, str) or not (isinstance(inputs, Iterable) or hasattr(inputs, "__getitem__")):
            return self._translate([inputs], **options)[0]
        return self._stream((require_text(text, f"Text {number}") for number, text in enumerate(inputs, 1)), options)

    def _stream(self, texts: Iterator[str], options: Options) -> Iterator[Translations]:
        while batch := list(islice(texts, options["batch_size"])):
            yield from self._translate(batch, **options)

    def _translate(self, texts: list[str], *, batch_size: int, **options: Any) -> list[Translations]:
        # An iterator passes through the base class as one input, where a list would be taken apart.
        return super().__call__(iter(texts), sentences_at_once=batch_size, **options)

    def _sanitize_parameters(self, **parameters: Any) -> tuple[Options, Options, Options]:
        parameters = {**parameters.pop("generate_kwargs", {}), **parameters}
        parameters.pop("padding", None)  # Each batch is padded as it needs, and padding changes no translation.
        source, target = parameters.pop("src_lang", None), parameters.pop("tgt_lang", None)
        if not has_both_directions(self.model.config):
            self._check_languages(source, target)
        elif target:
            parameters["to"] = target
        if source:
            parameters["language"] = source
        if "truncation" in parameters:
            parameters["truncation"] = parameters["truncation"] not in (False, None, "do_not_truncate")
        form: Options = {
            name: parameters.pop(name)
            for name in ("return_tensors", "return_text", "return_scores")
            if name in parameters
        }
        if "return_scores" in form:
            parameters["scoring"] = (
                partial(log_probabilities, [self.model], **_head_masks(parameters)) if form["return_scores"] else None
            )
        return {}, parameters, form

    def _check_languages(self, *given: str | None) -> None:
        if any(given) and hasattr(self.tokenizer, "set_src_lang_special_tokens"):  # As mBART's and NLLB's have.
            raise UserError(
                'src_lang and tgt_lang would not reach this multilingual model. Use the task "translation", set '
                "tokenizer.src_lang, and pass the target language's token as forced_bos_token_id."
            )
        own = getattr(self.model.config, "languages", None) or []
        for code, trained in zip(given, own, strict=False):
            asked, known = primary_language(code or trained), primary_language(trained)
            if asked != known and len(asked) == len(known):  # deu may well be de.
                logger.warning(
                    "This model translates from %s to %s, whatever is asked: %s changes nothing.", *own, code
                )

    def preprocess(self, texts: Iterator[str]) -> list[str]:
        return list(texts)  # The text layer may tokenise a sentence more than once, so it does that itself.

    def _forward(
        self, texts: list[str], sentences_at_once: int, prefix: str | None = None, **options: Any
    ) -> list[list[Hypothesis]]:
        if prefix is None:
            prefix = getattr(self, "prefix", None) or getattr(self.model.config, "prefix", None) or ""
        options |= {"prefix": prefix, "batch_size": sentences_at_once}
        return text_translator(self.model, self.tokenizer, type(self).search, **options).translate(texts)

    def postprocess(
        self,
        outputs: list[list[Hypothesis]],
        return_tensors: bool = False,
        return_text: bool = False,
        return_scores: bool = False,
    ) -> list[Translations]:
        """As in transformers 4, the ids take the text's place. `return_text` keeps it beside them."""

        def record(hypothesis: Hypothesis) -> dict[str, Any]:
            fields: dict[str, Any] = {"translation_text": hypothesis.text} if return_text or not return_tensors else {}
            if return_tensors:
                ids = (
                    hypothesis.token_ids or for_targets(self.target_tokenizer)(text_target=hypothesis.text)["input_ids"]
                )
                fields["translation_token_ids"] = torch.tensor([start_token_id(self.model), *ids])
            return fields | ({"score": hypothesis.score} if return_scores else {})

        return [[record(hypothesis) for hypothesis in row] for row in outputs]
