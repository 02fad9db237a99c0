"""Fills the templates in `page/`. The result is one file that fetches nothing."""

import base64
import html
from typing import Any

import jinja2

from ..tasks.answers import Prediction
from .attention_map import AttentionMap, Head
from .sentences import Sentence
from .word_scores import WordScores

# What a kind of attention is called, and what its queries and its keys are.
CAPTIONS = {
    "cross": ("Cross attention", "Token being written", "Source"),
    "encoder": ("Encoder self-attention", "Token attending", "Token attended to"),
    "decoder": ("Decoder self-attention", "Token being written", "Tokens written so far"),
}
METHOD_CAPTIONS = {
    "gradients": ("Integrated gradients", "What each word adds to the label's log-odds. Blue is for, orange against."),
    "rollout": ("Attention rollout", "How much the classifier reads of each word, whatever the label. 1 is average."),
}
FULL_WEIGHT = 2**16 - 1  # Weights travel as 16-bit fractions, which is exact to 0.00001.
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "page"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def attention_page(
    kinds: dict[str, AttentionMap],
    source: str,
    target: str | None,
    prediction: Prediction | None,
    kind: str,
    layer: int | None,
    head: Head,
) -> str:
    data = {
        "kinds": {name: _packed(name, found) for name, found in kinds.items()},
        "start": {"kind": kind, "layer": layer, "head": "mean" if head is None else head},
    }
    has_subwords = any(side != side.merged() for found in kinds.values() for side in (found.queries, found.keys))
    return TEMPLATES.get_template("attention.html").render(
        kinds=kinds, source=source, target=target, prediction=prediction, data=data, has_subwords=has_subwords
    )


def explanation_page(explanation: WordScores) -> str:
    template = TEMPLATES.get_template("explanation.html")
    return template.render(explanation=explanation, captions=METHOD_CAPTIONS, shares=shares, shade_of=shade_of)


def shares(scores: list[float]) -> list[float]:
    """How strongly each word is shaded, from 0 to 1."""
    largest = max(map(abs, scores)) or 1
    return [abs(score) / largest for score in scores]


def shade_of(method: str, score: float) -> str:
    """Rollout knows no label, so it must not borrow the colour of "for"."""
    return "unsigned" if method == "rollout" else "for" if score >= 0 else "against"


def inline(page: str, title: str) -> str:
    """For a notebook. A frame keeps its styles and element ids apart from the notebook's, and from other frames'."""
    return f'<iframe title="{title}" style="width:100%;height:720px;border:0" srcdoc="{html.escape(page)}"></iframe>'


def sandboxed(page: str, title: str) -> str:
    """For a web page. This frame keeps its height and scrolls, so that its readout stays in sight on a phone."""
    style = "width:100%;height:88vh;border:0"
    return f'<iframe title="{title}" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'


def _packed(name: str, found: AttentionMap) -> dict[str, Any]:
    title, queries, keys = CAPTIONS[name]
    fractions = (found.weights.clamp(0, 1) * FULL_WEIGHT).round().numpy().astype("<u2")
    return {
        "title": title,
        "layers": found.weights.shape[0],
        "heads": found.weights.shape[1],
        "causal": found.is_causal,
        "query": _side(found.queries, queries),
        "key": _side(found.keys, keys),
        "weights": base64.b64encode(fractions.tobytes()).decode(),
    }


def _side(sentence: Sentence, caption: str) -> dict[str, Any]:
    return {"caption": caption, "tokens": sentence.labels, "words": sentence.merged().labels, "groups": sentence.groups}
