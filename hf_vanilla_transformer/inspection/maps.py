"""Every layer's and head's attention for one text, together with its tokens."""

import base64
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from torch import Tensor

from ..data.formats.cells import as_text
from ..errors import UserError, option
from ..fields import goes_back_to
from ..inference.classify import Prediction
from ..inference.translate import answer_all, open_translator
from ..model.decoding import start_token_id
from ..storage.load import AnyModel, columns_for, load
from ..storage.loaded_model import LoadedModel
from ..text.layer import Answer
from ..text.spelling import spell
from . import forward, output
from .figures import Figure, attention_figure
from .forward import CAPTIONS, check_index
from .tokens import AttentionMap, Sentence, Token, checked_text, from_ids, read

Head: TypeAlias = int | Literal["mean"] | None
MAX_JOINED_TOKENS = 1024  # The three tensors then take 600 MB in `base`.
FULL_WEIGHT = 2**16 - 1  # The page gets its weights as 16-bit fractions, which is exact to 0.00001.


@dataclass(frozen=True, eq=False)
class SentenceMaps:
    kinds: dict[str, AttentionMap]  # "cross", "encoder" and "decoder", or only "encoder".
    passed: list[str] = field(default_factory=list)  # The names, links and emoji that went round the model.


@dataclass(frozen=True, eq=False)
class AttentionMaps:
    """What `attention_maps` returns. As the last line of a notebook's cell it shows the interactive page."""

    source: str
    target: str | None
    sentences: list[SentenceMaps] = field(repr=False)  # One for each that the model read.
    prediction: Prediction | None = field(default=None, repr=False)

    @cached_property
    def kinds(self) -> dict[str, AttentionMap]:
        """The maps of the whole text."""
        names = self.sentences[0].kinds
        if len(self.sentences) == 1:
            return names
        if (length := sum(len(each.kinds["encoder"].keys.tokens) for each in self.sentences)) > MAX_JOINED_TOKENS:
            raise UserError(
                f"The text has {length:,} tokens, and one map of it may have {MAX_JOINED_TOKENS:,}. "
                "Save the .html page, which draws one sentence at a time, or give fewer sentences."
            )
        return {name: AttentionMap.joined([each.kinds[name] for each in self.sentences]) for name in names}

    @property
    def source_tokens(self) -> list[str]:
        return [token.text for token in self._kind("encoder").keys.tokens]

    @property
    def target_tokens(self) -> list[str]:
        """Row i of `cross` and of `decoder` is the step that wrote token i."""
        return [token.text for token in self._kind("cross").queries.tokens]

    @property
    def decoder_input_tokens(self) -> list[str]:
        """The columns of `decoder`: the start token, then the target without its last token."""
        return [token.text for token in self._kind("decoder").keys.tokens]

    @property
    def encoder(self) -> Tensor:
        return self._kind("encoder").weights

    @property
    def decoder(self) -> Tensor:
        return self._kind("decoder").weights

    @property
    def cross(self) -> Tensor:
        return self._kind("cross").weights

    @property
    def label(self) -> str | list[str] | None:
        return None if self.prediction is None else self.prediction.label

    def words(self) -> Self:
        """The same maps between whole words. Rows still sum to one."""
        merged = [{name: kind.merged() for name, kind in each.kinds.items()} for each in self.sentences]
        return replace(self, sentences=[*map(SentenceMaps, merged, (each.passed for each in self.sentences))])

    def figure(self, kind: str | None = None, layer: int | None = None, head: Head = None) -> Figure:
        """A matplotlib figure of one head, or a grid over every layer or head that is not named."""
        kind, layer, head = self._choose(kind, layer, head)
        return attention_figure(self.kinds[kind], CAPTIONS[kind], layer, head)

    def html(
        self,
        kind: str | None = None,
        layer: int | None = None,
        head: Head = None,
        *,
        off: Collection[str] | None = None,
    ) -> str:
        """The interactive page. It holds everything; the arguments choose what it opens on.

        `off` is for `serve`: the heads that are switched off. With it, the page has a switch.
        """
        kind, layer, head = self._choose(kind, layer, head)
        start = {"kind": kind, "layer": layer, "head": "mean" if head is None else head}
        data = {"sentences": [*map(_packed, self.sentences)], "start": start, "off": off}
        sides = [kind.queries for each in self.sentences for kind in each.kinds.values()]
        has_subwords = any(side != side.merged() for side in sides)
        answer = {"source": self.source, "target": self.target, "prediction": self.prediction}
        return output.render("attention.html", data=data, has_subwords=has_subwords, **answer)

    def to_dict(self) -> dict[str, Any]:
        """Plain lists, as in the JSON file."""
        found: dict[str, Any] = {"source": self.source, "source_tokens": self.source_tokens}
        if self.target is not None:
            found |= {name: getattr(self, name) for name in ("target", "target_tokens", "decoder_input_tokens")}
        elif self.prediction is not None:
            found |= {"label": self.prediction.label, "scores": self.prediction.scores}
        return found | {name: kind.weights.double().round(decimals=8).tolist() for name, kind in self.kinds.items()}

    def save(
        self,
        path: str | PathLike,
        kind: str | None = None,
        layer: int | None = None,
        head: Head = None,
        *,
        overwrite: bool = False,
    ) -> Path:
        """Writes `html()`, `figure()` or `to_dict()`, as the name ends in .html, .png or .svg, or .json."""
        return output.save(self, path, overwrite, *self._choose(kind, layer, head))

    def _repr_html_(self) -> str:
        return output.inline(self.html(), "Attention maps")

    def _kind(self, name: str) -> AttentionMap:
        return self.kinds[self._choose(name, None, None)[0]]

    def _choose(self, kind: str | None, layer: int | None, head: Head) -> tuple[str, int | None, Head]:
        kinds = self.sentences[0].kinds
        if (kind := kind or next(iter(kinds))) not in kinds:
            raise UserError(f"This model has no {kind} attention. Choose {' or '.join(kinds)}.")
        layers, heads = kinds[kind].weights.shape[:2]
        layer = None if layer is None else check_index(layer, layers, "layer")
        return kind, layer, head if head is None or head == "mean" else check_index(head, heads, "head")


def attention_maps(
    model: AnyModel,
    text: str,
    target: str | None = None,
    *,
    pair: str | None = None,
    beams: int | None = None,
    to: str | None = None,
    device: str | None = None,
    max_tokens: int = forward.MAX_TOKENS,
) -> AttentionMaps:
    """The attention of a translator or a classifier on `text`.

    model: a folder, a Hub id, a pipeline, or `(model, tokenizer)`.
    target: a translation to follow. Without it, the maps are of what `translate` gives, with `beams` if given.
    to: the target language, as for `translate`.
    pair: the second text, for a classifier that takes two.
    """
    loaded = load(model, device=device, allow_export=False)
    if loaded.task == "classification":
        for name, value in {"target": target, "beams": beams, "to": to}.items():
            if value is not None:
                raise UserError(f"A classifier writes no translation. Leave out {option(name)}.")
        sentence, segments = forward.read_input(loaded, text, pair, max_tokens)
        attention = forward.encoder_map(loaded, sentence, segments)
        prediction = forward.predict(loaded, sentence, segments) if loaded.has_head else None
        return AttentionMaps(sentence.text, None, [SentenceMaps({"encoder": attention})], prediction)
    if pair is not None:
        raise UserError(f"A translator reads one text. To follow a translation, give it as {option('target')}.")
    if target is None:
        answer = translation_of(loaded, checked_text(text), beams, to)
        answer.warn("The text")
        return maps_of(loaded, text, answer, max_tokens)
    if beams is not None:
        raise UserError(f"With a {option('target')} there is no search. Leave out {option('beams')}.")
    if to is not None:  # Refuses a language that the model cannot write.
        goes_back_to(loaded.config, to)
    source = forward.read_source(loaded, text, max_tokens, columns_for(loaded, None, to).languages)
    given = forward.read_within(loaded, target, max_tokens, target=True)
    return AttentionMaps(source.text, given.text, [SentenceMaps(_three_kinds(loaded, source, given))])


def translation_of(loaded: LoadedModel, text: str, beams: int | None = None, to: str | None = None) -> Answer:
    """What `translate` gives, together with the ids that the model read and wrote for each sentence."""
    (answer,) = answer_all(open_translator(loaded, beams=beams, to=to), [text])
    if answer.too_long:
        raise UserError(f"The text {answer.too_long}")
    return answer


def maps_of(loaded: LoadedModel, text: str, answer: Answer, max_tokens: int = forward.MAX_TOKENS) -> AttentionMaps:
    if not answer.readings:
        raise UserError(
            "This text is left as it is, so there is no translation to draw. "
            f"Give another sentence, or a {option('target')} to follow."
        )
    sentences = []
    for each in answer.readings:
        forward.check_length(loaded, each.source_ids, max_tokens, "text")
        forward.check_length(loaded, each.target_ids, max_tokens, "translation")
        source = read(loaded.tokenizer, each.source)  # Unlike the ids, this knows the words that became <unk>.
        if list(source.ids) != list(each.source_ids):
            source = from_ids(loaded.tokenizer, each.source_ids, target=False).restored(each.source, each.source_spans)
        target = from_ids(loaded.target_tokenizer, each.target_ids, target=True)
        kinds = _three_kinds(loaded, source, target.restored(each.translation, each.target_spans))
        sentences.append(SentenceMaps(kinds, [span for stand_in, span in each.source_spans if span != stand_in]))
    return AttentionMaps(as_text(text), answer.hypotheses[0].text, sentences)


def _three_kinds(loaded: LoadedModel, source: Sentence, target: Sentence) -> dict[str, AttentionMap]:
    (start,), _ = spell(loaded.target_tokenizer, [start_token_id(loaded.model)], target=True)
    inputs = replace(target, tokens=[Token(start, start), *target.tokens[:-1]])
    found = forward.forced_pass(loaded.model, [source], [target])
    return {
        "cross": AttentionMap(forward.stacked(found.cross_attentions), target, source),
        "encoder": AttentionMap(forward.stacked(found.encoder_attentions), source, source),
        "decoder": AttentionMap(forward.stacked(found.decoder_attentions), target, inputs, is_causal=True),
    }


def _packed(sentence: SentenceMaps) -> dict[str, Any]:
    """One sentence as the page's scripts read it."""

    def side(tokens: Sentence, caption: str) -> dict[str, Any]:
        return {"caption": caption, "tokens": tokens.labels, "words": tokens.merged().labels, "groups": tokens.groups}

    kinds = {}
    for name, found in sentence.kinds.items():
        title, queries, keys = CAPTIONS[name]
        fractions = (found.weights.clamp(0, 1) * FULL_WEIGHT).round().numpy().astype("<u2")
        kinds[name] = {
            "name": name,
            "title": title,
            "layers": found.weights.shape[0],
            "heads": found.weights.shape[1],
            "causal": found.is_causal,
            "query": side(found.queries, queries),
            "key": side(found.keys, keys),
            "weights": base64.b64encode(fractions.tobytes()).decode(),
        }
    first = next(iter(sentence.kinds.values()))
    return {"source": first.keys.text, "target": first.queries.text, "passed": sentence.passed, "kinds": kinds}
